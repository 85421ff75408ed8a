#!/usr/bin/env python3
"""Measures what qfuse and each further rule add to the compile time of a unit, with g++ -O2."""

import argparse
import re
import resource
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OPERATORS = [
    "Abs",
    "Acos",
    "Asin",
    "Atan",
    "Ceil",
    "Cos",
    "Cosh",
    "Elu",
    "Erf",
    "Exp",
    "Floor",
    "Log",
    "Neg",
    "Relu",
    "Round",
    "Selu",
    "Sigmoid",
    "Sign",
    "Sin",
    "Sqrt",
    "Tanh",
]
RULE = """
    rule<"{0}", op<"Mul", either_order<as<"x">, op<"{0}", as<"x">>>>>([](auto& match, auto& edit) {{
      edit.fuse(match, "my::{0}", {{match["x"_c]}});
    }})"""


def program(header: str, rules: int) -> str:
    listed = ",".join(RULE.format(name) for name in OPERATORS[:rules])
    use = f"void run(Graph& graph) {{ rewrite(graph, rules({listed})); }}" if rules else ""
    return f"#include <{header}>\nusing namespace qfuse;\nusing namespace qfuse::pattern;\n{use}\n"


def third_party() -> str:
    single = (ROOT / "single_include/qfuse/qfuse.hpp").read_text(encoding="utf-8")
    includes = dict.fromkeys(re.findall(r"^#include <.*>$", single, re.MULTILINE))
    return "#define ONNX_ML 1\n#define ONNX_NAMESPACE onnx\n" + "\n".join(includes) + "\n"


def seconds(code: str, folder: str, runs: int) -> float:
    """The least processor time of some runs."""
    command = ["g++", "-std=c++20", "-O2", f"-I{ROOT / folder}", "-x", "c++", "-S", "-o-", "-"]
    times = []
    for _ in range(runs):
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        subprocess.run(command, input=code.encode(), stdout=subprocess.DEVNULL, check=True)
        times.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    engine = "qfuse/rewrite/rewrite.hpp"
    units = {
        "The single header's third-party includes": (third_party(), "include"),
        "The single header and one rule": (program("qfuse/qfuse.hpp", 1), "single_include"),
        "The engine": (program(engine, 0), "include"),
        "The engine and one rule": (program(engine, 1), "include"),
        "The engine and 21 rules": (program(engine, 21), "include"),
    }
    print("| Unit | Seconds |\n|---|--:|")
    for name, (code, folder) in units.items():
        print(f"| {name} | {seconds(code, folder, runs):.1f} |", flush=True)


if __name__ == "__main__":
    main()
