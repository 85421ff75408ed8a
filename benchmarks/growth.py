#!/usr/bin/env python3
"""Prints how much longer each verb takes on ten times the layers, or ten times the bodies.

It needs Linux's `perf`, which tells the command's own time from that of ONNX Runtime.
"""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

IMAGE = [1, 16, 16, 16]
DATA = "--calibration-data samples.npy"
LAYER_VERBS = [
    f"quantize {DATA}",
    f"quantize {DATA} --quantize-mode int8",
    f"quantize {DATA} --quantize-mode int8 --effort best",
    f"quantize {DATA} --quantize-mode int8 --min-sqnr 40",
    f"calibrate {DATA}",
    "compare int8.onnx --data samples.npy",
]
BODY_VERBS = ["explain", "simplify", "quantize --quantize-mode dynamic"]


def image(name: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, IMAGE)


def weight(name: str, random: np.random.Generator) -> TensorProto:
    """Near the identity, so that a deep chain neither fades nor explodes."""
    numbers = np.eye(16) + 0.02 * random.standard_normal((16, 16))
    return numpy_helper.from_array(numbers.astype(np.float32).reshape(16, 16, 1, 1), name)


def layers(count: int, random: np.random.Generator) -> GraphProto:
    nodes: list[NodeProto] = []
    for i in range(count):
        nodes.append(helper.make_node("Conv", [f"t{i}", f"w{i}"], [f"c{i}"]))
        nodes.append(helper.make_node("Relu", [f"c{i}"], [f"t{i + 1}"]))
    weights = [weight(f"w{i}", random) for i in range(count)]
    return helper.make_graph(nodes, "layers", [image("t0")], [image(f"t{count}")], weights)


def bodies(count: int, random: np.random.Generator) -> GraphProto:
    def branch(name: str) -> GraphProto:
        conv = helper.make_node("Conv", ["t0", f"{name}_w"], [name])
        return helper.make_graph([conv], name, [], [image(name)], [weight(f"{name}_w", random)])

    nodes = [
        helper.make_node("ReduceSum", ["t0"], ["total"], keepdims=0),
        helper.make_node("Cast", ["total"], ["flag"], to=TensorProto.BOOL),
    ]
    for i in range(count):
        branches = {"then_branch": branch(f"a{i}"), "else_branch": branch(f"b{i}")}
        nodes.append(helper.make_node("If", ["flag"], [f"y{i}"], **branches))
    nodes.append(helper.make_node("Sum", [f"y{i}" for i in range(count)], ["sum"]))
    return helper.make_graph(nodes, "bodies", [image("t0")], [image("sum")])


def seconds(program: Path, folder: Path, line: str) -> tuple[float, float]:
    """Processor time on one thread: all of it, and that outside shared libraries and the kernel."""
    verb, *words = line.split()
    words += [] if verb in ("explain", "compare") else ["-o", "out"]
    words += ["--threads", "1"] if "samples.npy" in words else []
    record = ["perf", "record", "--quiet", "-e", "cpu-clock", "-F", "4000", "-o", "profile"]
    command: list[str | Path] = [*record, program, verb, "model.onnx", "--quiet", *words]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    report = ["perf", "report", "-i", "profile", "--stdio", "--sort", "dso", "-n"]
    table = subprocess.run(report, cwd=folder, capture_output=True, text=True, check=True).stdout
    samples = {name: int(count) for count, name in re.findall(r"% +(\d+) +(\S+)", table)}
    return sum(samples.values()) / 4000, samples[program.name] / 4000


def write(folder: Path, graph: GraphProto) -> None:
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def print_rows(
    program: Path,
    folder: Path,
    make: Callable[[int, np.random.Generator], GraphProto],
    size: int,
    lines: list[str],
) -> None:
    times = []
    for count in size, 10 * size:
        write(folder, make(count, np.random.default_rng(0)))
        if make is layers:
            seconds(program, folder, f"quantize {DATA} --quantize-mode int8 --no-check")
            (folder / "out").replace(folder / "int8.onnx")
        times.append([seconds(program, folder, line) for line in lines])
    for line, (small, own_small), (large, own_large) in zip(lines, *times, strict=True):
        verb = re.sub(r"( int8.onnx)? --(calibration-)?data \S+", "", line)
        print(
            f"| `{verb}` | {size:,} {make.__name__} | {small:.2f} s | {large / small:.1f} "
            f"| {own_large / own_small:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    program = parser.parse_args().program.resolve()
    print("| Verb | On | Takes | Ten times that | In qfuse's own code |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        samples = np.random.default_rng(1).standard_normal((16, *IMAGE), np.float32)
        np.save(folder / "samples.npy", samples)
        print_rows(program, folder, layers, 40, LAYER_VERBS)
        print_rows(program, folder, bodies, 500, BODY_VERBS)


if __name__ == "__main__":
    main()
