"""Print what --effort best gains in accuracy, and what it costs in the result's latency."""

from pathlib import Path

import scores
from feeds import ModelFiles, read_feeds
from latency import latencies, qfuse
from model_table import print_table

EFFORTS = ("fast", "best")


def row(program: Path, files: ModelFiles, folder: Path) -> str:
    results = [folder / f"{effort}.onnx" for effort in EFFORTS]
    for effort, result in zip(EFFORTS, results, strict=True):
        qfuse(program, "quantize", files, "-o", result, "--effort", effort, "--quiet")
    feeds = read_feeds(files.evaluation)
    reference = scores.run(files.model, feeds, optimized=True)
    unquantized, *times = latencies([files.model, *results], feeds[0])
    cells = [
        f"{scores.sqnr(reference, scores.run(result, feeds, optimized=True)):.1f} dB, "
        f"{time:.1f} ms ({scores.quantized_layers(result)})"
        for result, time in zip(results, times, strict=True)
    ]
    ratio = times[1] / times[0]
    return f"| {files.name} | {unquantized:.1f} ms | {' | '.join(cells)} | {ratio:.2f} |"


if __name__ == "__main__":
    columns = ["Float", "Default", "`--effort best`", "Best's time over the default's"]
    print_table(__doc__, columns, row)
