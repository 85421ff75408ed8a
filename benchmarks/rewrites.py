"""Measure what `lower` or `pool-to-reduce` does to the outputs of models, as a Markdown table.

The feeds of FOLDER/NAME.*.onnx are SAMPLES/NAME.evaluation.npz, stacked on a first axis.
"""

import argparse
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Feeds = list[dict[str, NDArray[Any]]]
Outputs = list[NDArray[np.float64]]


def read_feeds(model: Path, folders: list[Path], count: int) -> Feeds:
    name = model.name.split(".")[0] + ".evaluation.npz"
    with np.load(next(f / name for f in folders if (f / name).exists())) as archive:
        stacked = {key: array[:count] for key, array in archive.items()}
    feeds = zip(*stacked.values(), strict=True)
    return [dict(zip(stacked, map(np.asarray, feed), strict=True)) for feed in feeds]


def run(model: Path, feeds: Feeds, *, fuse: bool = False) -> Outputs:
    """Each output over all feeds. Without `fuse` the graph runs exactly as it is written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not fuse:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    results = zip(*(session.run(None, feed) for feed in feeds), strict=True)
    return [np.concatenate([np.ravel(part) for part in parts], dtype=float) for parts in results]


def sqnr(wanted: Outputs, found: Outputs) -> str:
    """That of the worst output, in dB."""
    pairs = zip(wanted, found, strict=True)
    noise = max(np.sum((a - b) ** 2) / np.sum(a**2) for a, b in pairs)
    return "exact" if noise == 0 else f"{-10 * np.log10(noise):.1f}"


def operators(model: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    graphs = [onnx.load(model).graph]
    while graphs:
        for node in graphs.pop().node:
            counts[node.op_type] += 1
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return counts


def rewrite(qfuse: Path, verb: str, model: Path, result: Path, *options: str) -> Counter[str]:
    subprocess.run([qfuse, verb, model, "-o", result, "--quiet", *options], check=True)
    onnx.checker.check_model(result, full_check=True)
    return operators(result)


def lowering_row(qfuse: Path, model: Path, feeds: Feeds, result: Path) -> list[object]:
    wanted = run(model, feeds)
    row: list[object] = [sqnr(wanted, run(model, feeds, fuse=True))]
    for options in ([], ["--unsigned-weights"], ["--standard-only"], ["--channels-last"]):
        left = rewrite(qfuse, "lower", model, result, *options)
        row.append(sqnr(wanted, run(result, feeds)))
    before = operators(model)
    return [*row, *(f"{before[op]} → {left[op]}" for op in ("Conv", "Transpose"))]


def pooling_row(qfuse: Path, model: Path, feeds: Feeds, result: Path) -> list[object]:
    before = operators(model)
    after = rewrite(qfuse, "simplify", model, result, "--passes", "pool-to-reduce,drop-no-ops")
    pairs = zip(run(model, feeds), run(result, feeds), strict=True)
    error = max(np.max(np.abs(a - b)) / np.max(np.abs(a)) for a, b in pairs)
    counted = ("GlobalAveragePool", "ReduceMean", "Reshape")
    return [f"{error:.1e}", *(f"{before[op]} → {after[op]}" for op in counted)]


TABLES = {
    "lower": (
        lowering_row,
        "Runtime's fusion | `lower` | `--unsigned-weights` | `--standard-only` | "
        "`--channels-last` | Float Conv | Transpose",
    ),
    "pools": (pooling_row, "Relative error | GlobalAveragePool | ReduceMean | Reshape"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qfuse", type=Path, help="the command to measure")
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--samples", type=Path, action="append", required=True)
    parser.add_argument("--feeds", type=int, default=8)
    arguments = parser.parse_args()
    measure, heading = TABLES[arguments.table]
    print(f"| Model | {heading} |\n" + "|---" * (heading.count("|") + 2) + "|")
    with tempfile.TemporaryDirectory() as work:
        for model in arguments.models:
            feeds = read_feeds(model, arguments.samples, arguments.feeds)
            row = measure(arguments.qfuse.resolve(), model, feeds, Path(work) / "result.onnx")
            print("| " + " | ".join(map(str, [model.stem, *row])) + " |", flush=True)


if __name__ == "__main__":
    main()
