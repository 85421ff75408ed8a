#!/usr/bin/env python3
"""Measures what each single header adds to the compile time of a unit, with g++ -O2."""

import argparse
import re
import resource
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OPERATORS = (
    "Abs Acos Asin Atan Ceil Cos Cosh Elu Erf Exp Floor Log Neg Relu Round Selu Sigmoid Sign Sin "
    "Sqrt Tanh"
)
RULE = """
    rule<"{0}", op<"Mul", either_order<as<"x">, op<"{0}", as<"x">>>>>([](auto& match, auto& edit) {{
      edit.fuse(match, "my::{0}", {{match["x"_c]}});
    }})"""
SEPARATE = "#define QFUSE_SEPARATE_COMPILATION\n"
COMPILER = ["g++", "-std=c++20", "-O2", f"-I{ROOT / 'single_include'}", "-x", "c++", "-o-", "-"]


def program(tier: str, rules: int) -> str:
    listed = ",".join(RULE.format(name) for name in OPERATORS.split()[:rules])
    files = 'void files() { Model model = load("a"); run(model.graph); save(model, "b"); }\n'
    return (
        f"#include <qfuse/{tier}.hpp>\nusing namespace qfuse;\nusing namespace qfuse::pattern;\n"
        f"void run(Graph& graph) {{ rewrite(graph, rules({listed})); }}\n"
        + ("" if tier == "engine" else files)
    )


def third_party(code: str) -> str:
    """The includes that a single header makes in this unit, and nothing else."""
    text = subprocess.check_output([*COMPILER, "-E", "-dI"], input=code, text=True)
    includes, file = [], ""
    for line in text.splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            file = marker[1]
        elif line.startswith("#include") and "single_include" in file:
            # As in the header: <sys/mman.h> has a macro that onnx uses as a name.
            includes += [line, "#undef MAP_TYPE"]
    return "#define ONNX_ML 1\n#define ONNX_NAMESPACE onnx\n" + "\n".join(includes) + "\n"


def seconds(code: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*COMPILER, "-S"], input=code.encode(), stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--tiers", nargs="+", default=["engine", "onnx", "qfuse"])
    arguments = parser.parse_args()
    print("| Header | Mode | Third-party includes | One rule | Ratio | 21 rules |")
    print("|---|---|--:|--:|--:|--:|")
    for tier in arguments.tiers:
        for mode, macro in {"Header-only": "", "Separate": SEPARATE}.items():
            units = [macro + program(tier, rules) for rules in (1, 21)]
            units.append(third_party(units[0]))
            # Taking turns spreads any other load over all of them.
            turns = [[seconds(unit) for unit in units] for _ in range(arguments.runs)]
            one, many, bare = (min(times) for times in zip(*turns, strict=True))
            cells = f"{bare:.1f} s | {one:.1f} s | {one / bare:.2f} | {many:.1f} s"
            print(f"| `{tier}.hpp` | {mode} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
