#!/usr/bin/env python3
"""Compares qfuse's `tensorrt` plan with ModelOpt's placement, edge by edge."""

import argparse
import json
import subprocess
from collections import Counter
from pathlib import Path

import onnx

# A node's name, its operator, and the port that reads a quantized value.
Edge = tuple[str, str, int]


def planned(program: Path, model: Path) -> set[Edge]:
    words = [program, "explain", model, "--target", "tensorrt", "--json"]
    decisions = json.loads(subprocess.check_output([str(word) for word in words]))["decisions"]
    return {(entry["node"], entry["op"], entry["port"]) for entry in decisions if "port" in entry}


def placed(model: Path) -> set[Edge]:
    nodes = onnx.load(model, load_external_data=False).graph.node
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    return {
        (node.name, node.op_type, port)
        for node in nodes
        for port, name in enumerate(node.input)
        if name in dequantized
    }


def summary(edges: set[Edge]) -> str:
    kinds = Counter(op for _, op, _ in edges)
    return ", ".join(f"{count} {op}" for op, count in sorted(kinds.items())) or "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("models", type=Path, help="holds NAME.onnx")
    parser.add_argument("quantized", type=Path, help="holds NAME.modelopt.onnx")
    arguments = parser.parse_args()
    print("| Model | In both | Only qfuse | Only ModelOpt |\n|---|--:|---|---|")
    for path in sorted(arguments.quantized.glob("*.modelopt.onnx")):
        name = path.name.removesuffix(".modelopt.onnx")
        ours, theirs = planned(arguments.program, arguments.models / f"{name}.onnx"), placed(path)
        differences = f"{summary(ours - theirs)} | {summary(theirs - ours)}"
        print(f"| {name} | {len(ours & theirs)} | {differences} |")


if __name__ == "__main__":
    main()
