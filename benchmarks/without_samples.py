"""Time and peak memory of the modes that need no samples, beside ONNX Runtime's quantize_dynamic.

Usage: without_samples.py QFUSE MODEL...
Each figure is the least of three runs, which take turns. The peer's time leaves out its imports.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

MODES = ("dynamic", "int8-weights", "int4")

PEER = """
import logging, sys, time
import onnx
from onnxruntime.quantization import quantize_dynamic
logging.disable(logging.WARNING)
start = time.process_time()
model = onnx.load(sys.argv[1])
del model.graph.value_info[:]
quantize_dynamic(model, sys.argv[2], ["MatMul", "Gemm", "Gather"], per_channel=True)
print(time.process_time() - start)
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def cost_of(command: list[str], prints_time: bool) -> Cost:
    """Processor time, and the largest resident size, mapped files included."""
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            raise SystemExit(f"{command[0]} failed on {command[2:4]}")
        output.seek(0)
        seconds = float(output.read()) if prints_time else usage.ru_utime + usage.ru_stime
    return Cost(seconds, usage.ru_maxrss * 1024)


def report(qfuse: str, model: Path, result: Path) -> None:
    size = sum(file.stat().st_size for file in model.parent.glob(f"{model.name}*"))
    quantize = [qfuse, "quantize", str(model), "-o", str(result), "--no-check", "--quantize-mode"]
    commands = {mode: [*quantize, mode] for mode in MODES}
    commands["peer"] = [sys.executable, "-c", PEER, str(model), str(result)]
    rounds = [
        {name: cost_of(words, name == "peer") for name, words in commands.items()} for _ in range(3)
    ]
    cells = []
    for name in commands:
        seconds = min(costs[name].seconds for costs in rounds)
        peak = min(costs[name].peak_bytes for costs in rounds)
        cells.append(f"{seconds:.2f} s, {peak / size:.2f}x")
    print(f"| {model.stem} | {size / 1e6:.0f} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    print(f"| Model | MB | {' | '.join(MODES)} | quantize_dynamic |")
    with tempfile.TemporaryDirectory() as folder:
        for model in sys.argv[2:]:
            report(sys.argv[1], Path(model), Path(folder) / "result.onnx")


if __name__ == "__main__":
    main()
