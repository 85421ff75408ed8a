#!/usr/bin/env python3
"""Measures what qfuse and each further rule add to the compile time of a unit, with g++ -O2."""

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


def program(header: str, rules: int) -> str:
    listed = ",".join(RULE.format(name) for name in OPERATORS.split()[:rules])
    use = f"void run(Graph& graph) {{ rewrite(graph, rules({listed})); }}" if rules else ""
    return f"#include <{header}>\nusing namespace qfuse;\nusing namespace qfuse::pattern;\n{use}\n"


def third_party() -> str:
    single = (ROOT / "single_include/qfuse/qfuse.hpp").read_text(encoding="utf-8")
    includes = dict.fromkeys(re.findall(r"^#include <.*>$", single, re.MULTILINE))
    return "#define ONNX_ML 1\n#define ONNX_NAMESPACE onnx\n" + "\n".join(includes) + "\n"


def seconds(code: str, folder: str) -> float:
    command = ["g++", "-std=c++20", "-O2", f"-I{ROOT / folder}", "-x", "c++", "-S", "-o-", "-"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=code.encode(), stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    engine, single = "qfuse/rewrite/rewrite.hpp", program("qfuse/qfuse.hpp", 1)
    units = {
        "The single header's third-party includes": (third_party(), "include"),
        "The single header and one rule": (single, "single_include"),
        "The same with `QFUSE_REWRITING_ONLY`": (
            f"#define QFUSE_REWRITING_ONLY\n{single}",
            "single_include",
        ),
        "`adjacency_list.hpp`": ("#include <boost/graph/adjacency_list.hpp>", "include"),
        "The engine": (program(engine, 0), "include"),
        "The engine and one rule": (program(engine, 1), "include"),
        "The engine and 21 rules": (program(engine, 21), "include"),
    }
    # Taking turns spreads any other load over all of them.
    turns = [[seconds(*unit) for unit in units.values()] for _ in range(parser.parse_args().runs)]
    print("| Unit | Seconds |\n|---|--:|")
    for name, times in zip(units, zip(*turns, strict=True), strict=True):
        print(f"| {name} | {min(times):.1f} |")


if __name__ == "__main__":
    main()
