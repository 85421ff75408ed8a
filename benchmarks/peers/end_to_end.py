"""Quantize models for both main targets, and print their SQNR, size and latency."""

from pathlib import Path

import onnx
import onnxruntime

import scores
from feeds import ModelFiles, read_feeds
from latency import latencies, qfuse
from model_table import print_table


def float_convs(model: Path) -> int:
    """How many convolutions ONNX Runtime still runs in float after its own fusions."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(model.with_suffix(".fused"))
    onnxruntime.InferenceSession(model, options)
    nodes = onnx.load(model.with_suffix(".fused"), format="protobuf").graph.node
    return sum(node.op_type in ("Conv", "FusedConv") for node in nodes)


def row(program: Path, files: ModelFiles, folder: Path) -> str:
    feeds = read_feeds(files.evaluation)[:16]
    reference = scores.run(files.model, feeds, optimized=True)
    cells = [files.name, f"{files.model.stat().st_size / 1e6:.1f} MB"]
    for target in "onnxruntime", "tensorrt":
        result = folder / f"{target}.onnx"
        qfuse(program, "quantize", files, "--target", target, "-o", result, "--quiet")
        outputs = scores.run(result, feeds, optimized=target == "onnxruntime")
        cells.append(
            f"{scores.sqnr(reference, outputs):.1f} dB, {result.stat().st_size / 1e6:.1f} MB"
        )
    before, after = latencies([files.model, folder / "onnxruntime.onnx"], feeds[0])
    cells += [f"{before:.1f} → {after:.1f} ms", str(float_convs(folder / "onnxruntime.onnx"))]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    columns = ["Float", "`onnxruntime`", "`tensorrt`", "Latency", "Float Convs"]
    print_table(__doc__, columns, row)
