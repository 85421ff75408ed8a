"""Prints top-1, size and latency of the plain call: classifiers.py QFUSE MODELS NAME...

MODELS holds the files that models.py writes, with feeds of your own labelled pictures: each
evaluation feed also has a `label`. The peer is ONNX Runtime's quantizer, in three settings.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import scores
from feeds import ModelFiles, read_feeds
from language import milliseconds, ours
from latency import peer_models


def print_rows(program: Path, files: ModelFiles, work: Path) -> None:
    feeds = read_feeds(files.evaluation)
    labels = [feed.pop("label") for feed in feeds]
    ours(program, "auto", files, work / "qfuse.onnx")
    models = [files.model, work / "qfuse.onnx", *peer_models(files, work)]
    for model, time in zip(models, milliseconds(models, feeds[0]), strict=True):
        top1 = np.mean(scores.run(model, feeds, optimized=True).argmax(-1) == labels)
        size = model.stat().st_size / 1e6
        print(f"| {files.name} | {model.stem} | {size:.1f} | {time:.1f} | {top1:.1%} |", flush=True)


if __name__ == "__main__":
    print("| Model | Quantizer | MB | ms | Top-1 |\n|---|---|--:|--:|--:|")
    for name in sys.argv[3:]:
        with tempfile.TemporaryDirectory() as folder:
            print_rows(Path(sys.argv[1]), ModelFiles(Path(sys.argv[2]), name), Path(folder))
