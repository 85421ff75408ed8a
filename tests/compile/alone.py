#!/usr/bin/env python3
"""Compiles each `cpp` block of the docs, and headers, each as a unit of its own.

All headers take about ten minutes of one core, so by default it takes the main entry points,
and two more that change with each commit. --all takes every one.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PREFIX = Path(os.environ.get("QFUSE_PREFIX", CACHE / "qfuse" / "conda"))
COMPILER = [
    *("g++", "-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}"),
    *("-DONNX_ML=1", "-DONNX_NAMESPACE=onnx"),
    *("-isystem", PREFIX / "include/onnxruntime/core/session"),
    *("-isystem", PREFIX / "include/eigen3"),
]
# Snippets see only declarations, which is much faster. vendoring.sh compiles header-only.
SEPARATE = "-DQFUSE_SEPARATE_COMPILATION"
ENTRIES = ["engine.hpp", "onnx.hpp", "pattern/match.hpp", "model/files/load.hpp"]


def snippets():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        for number, code in enumerate(re.findall(r"```cpp\n(.*?)```", page.read_text(), re.DOTALL)):
            yield f"{page.name}, block {number + 1}", code


def headers(every):
    folder = ROOT / "include" / "qfuse"
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.hpp"))
    commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"])
    chosen = names if every else {*ENTRIES, *random.Random(commit).sample(names, 2)}
    return [(name, f'#include "qfuse/{name}"\n') for name in sorted(chosen)]


def compiles(name, code, options):
    command = [*COMPILER, *options, "-fsyntax-only", "-x", "c++", "-"]
    done = subprocess.run(command, input=code, text=True, capture_output=True, check=False)
    if done.returncode:
        print(f"{name} does not compile alone:\n{done.stderr[:3000]}")
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true")
    every = parser.parse_args().all
    jobs = int(os.environ.get("QFUSE_JOBS", os.cpu_count()))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        whole = Path(folder) / "whole.hpp"
        whole.write_text("#include <qfuse/qfuse.hpp>\n")
        subprocess.run([*COMPILER, SEPARATE, "-x", "c++-header", whole], check=True)
        units = [(name, code, []) for name, code in headers(every)]
        for name, code in snippets():
            precompiled = ["-include", whole] if "qfuse/qfuse.hpp" in code else []
            units.append((name, code, [SEPARATE, *precompiled]))
        results = list(pool.map(lambda unit: compiles(*unit), units))
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
