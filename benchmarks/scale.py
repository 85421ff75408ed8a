#!/usr/bin/env python3
"""Runs the command on very long, very wide and very heavy models, and prints time and memory."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import NodeProto, TensorProto, helper, numpy_helper

Nodes = Callable[[int], Iterator[NodeProto]]
IMAGE = [1, 16, 4, 4]


def chain(size: int) -> Iterator[NodeProto]:
    for i in range(size):
        kind = ("Conv", "Relu", "Identity", "Tanh")[i % 4]
        yield helper.make_node(kind, [f"t{i}", "w"][: 1 + (kind == "Conv")], [f"t{i + 1}"])


def fan(size: int) -> Iterator[NodeProto]:
    yield helper.make_node("Identity", ["t0"], ["hub"])
    for i in range(size):
        yield helper.make_node("Conv", ["hub", "w"], [f"t{i + 1}"])
    yield helper.make_node("Sum", [f"t{i + 1}" for i in range(size)], ["sum"])


def ladder(size: int) -> Iterator[NodeProto]:
    for i in range(size):
        yield helper.make_node("Conv", [f"t{i}", "w"], [f"a{i}"])
        yield helper.make_node("Identity", [f"t{i}"], [f"b{i}"])
        yield helper.make_node("Add", [f"a{i}", f"b{i}"], [f"t{i + 1}"])


def write(
    folder: Path, nodes: list[NodeProto], weights: list[TensorProto], shape: list[int]
) -> None:
    """Writes model.onnx, and a range for each of its tensors."""
    first, last = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name in ("t0", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "scale", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    lines = [f"{name}: 3d214285\n" for name in ["t0", *(node.output[0] for node in nodes)]]
    (folder / "ranges").write_text("TRT-8601-MinMaxCalibration\n" + "".join(lines))


def measure(program: Path, folder: Path, verb: str, *more: str) -> tuple[float, float]:
    """Processor seconds and peak megabytes of one run."""
    cache = ["--calibration-cache", "ranges"]
    usual = {
        "explain": [],
        "quantize": ["-o", "out.onnx", *cache],
        "calibrate": ["-o", "statistics", "--calibration-data", "samples.npy"],
        "compare": ["out.onnx", "--data", "samples.npy"],
    }
    words = [verb, "model.onnx", *usual.get(verb, ["-o", "out.onnx"]), "--quiet", *more]
    # GNU time starts the command, because a child's peak memory begins at its parent's.
    timer = ["/usr/bin/time", "-f", "%U %S %M", "-o", "usage"]
    subprocess.run([*timer, program, *words], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    user, system, kibibytes = map(float, (folder / "usage").read_text().split())
    return user + system, kibibytes * 1024 / 1e6


def graphs(program: Path, folder: Path) -> None:
    weight = numpy_helper.from_array(np.eye(16, dtype=np.float32).reshape(16, 16, 1, 1), "w")
    shapes: list[tuple[Nodes, int]] = [(chain, 1_000_000), (fan, 100_000), (ladder, 10_000)]
    print("| Graph | `explain` | `simplify` | `quantize` |\n|---|--:|--:|--:|")
    for nodes, full in shapes:
        for size in full // 10, full:
            write(folder, list(nodes(size)), [weight], IMAGE)
            runs = [measure(program, folder, "explain", "--target", "tensorrt")]
            runs += [measure(program, folder, verb) for verb in ("simplify", "quantize")]
            cells = " | ".join(f"{seconds:.2f} s" for seconds, _ in runs)
            print(f"| {nodes.__name__} of {size:,} | {cells} |", flush=True)


def heavy(program: Path, folder: Path, layers: int = 45, width: int = 4096) -> None:
    block = np.random.default_rng(0).standard_normal((width, width), np.float32) / np.float32(64)
    weights = []
    with (folder / "weights").open("wb") as file:
        for i in range(layers):
            weight = TensorProto(name=f"w{i}", dims=block.shape, data_type=TensorProto.FLOAT)
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="weights")
            weight.external_data.add(key="offset", value=str(file.tell()))
            file.write(np.roll(block, i, axis=0).data)
            weights.append(weight)
    nodes = [helper.make_node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(layers)]
    write(folder, nodes, weights, [1, width])
    size = (folder / "weights").stat().st_size / 1e6
    np.save(folder / "samples.npy", block[:2] * 64)
    for verb in "explain", "simplify", "lower", "quantize", "calibrate", "compare":
        seconds, peak = measure(program, folder, verb)
        onnx.checker.check_model(folder / ("model.onnx" if verb == "explain" else "out.onnx"))
        print(f"{verb} of {size:.0f} MB: {seconds:.1f} s, peak {peak / size:.2f} times its size")
    wanted = np.random.default_rng(1).standard_normal((1, width), np.float32)
    found = ort.InferenceSession(folder / "out.onnx").run(None, {"t0": wanted})[0]
    for i in range(layers):
        wanted = wanted @ np.roll(block, i, axis=0)
    ratio = np.sum(wanted**2) / np.sum((wanted - found) ** 2)
    print(f"the result runs: {10 * np.log10(ratio):.1f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("part", choices=["graphs", "heavy"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        part = graphs if arguments.part == "graphs" else heavy
        part(arguments.program.resolve(), Path(folder))


if __name__ == "__main__":
    main()
