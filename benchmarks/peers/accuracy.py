"""Print the accuracy, size, latency and time to quantize, of qfuse and of four other quantizers.

Results stay in the work folder, so a second run only scores them again. Delete one to have it made
anew. Accuracy is with the graph run as written, which is what a processor with VNNI computes. SQNR
is that of the worst output, and top-1 needs a `label` in each evaluation feed. Latency is with ONNX
Runtime's default optimizations.
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import scores
from feeds import Array, Feed, ModelFiles, read_feeds
from latency import latencies

HERE = Path(__file__).resolve().parent
# By a short name: the title, the script that drives a peer, and the options.
TOOLS = {
    "plain": ("qfuse, no options", None, ""),
    "int8": ("qfuse `int8`", None, "--quantize-mode int8"),
    "best": ("qfuse `int8 --effort best`", None, "--quantize-mode int8 --effort best"),
    "onnxruntime": ("ONNX Runtime", "quantize_onnxruntime.py", ""),
    "layers": ("ONNX Runtime, layers only", "quantize_onnxruntime.py", "--linear-only"),
    "nncf": ("NNCF", "quantize_nncf.py", ""),
    "nncf7": ("NNCF, 7-bit weights", "quantize_nncf.py", "--reduce-range"),
    "aimet": ("AIMET", "quantize_aimet.py", ""),
    "quark": ("Quark", "quantize_quark.py", ""),
    "adaround": ("Quark, AdaRound", "quantize_quark.py", "--adaround"),
}
# Those whose weights cannot saturate, so that OpenVINO computes the same on every processor.
UNDER_OPENVINO = ("plain", "int8", "nncf7")


def quantize(program: Path, tool: str, files: ModelFiles, result: Path) -> float:
    """The seconds that it took on one thread. A peer's leave out Python's imports."""
    _, script, options = TOOLS[tool]
    log = result.with_suffix(".log")
    if not result.exists():
        command: list[str | Path] = [program, "quantize", files.model, "-o", result]
        command += ["--calibration-data", files.calibration]
        if script:
            command = [sys.executable, HERE / script, files.model, files.calibration, result]
        command += ["--threads", "1", *options.split()]
        with log.open("w") as file:
            start = time.perf_counter()
            subprocess.run(command, cwd=result.parent, stdout=file, stderr=file, check=True)
            print(f"seconds: {time.perf_counter() - start}", file=file)
    return float(re.findall(r"^seconds: (.*)$", log.read_text(), re.MULTILINE)[0])


def worst_sqnr(want: list[Array], got: list[Array]) -> float:
    return min(map(scores.sqnr, want, got))


def under_openvino(model: Path, feeds: list[Feed], want: list[Array]) -> str:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    results, times = [], []
    for feed in feeds:
        start = time.perf_counter()
        results.append(compiled(feed).to_tuple())
        times.append(1e3 * (time.perf_counter() - start))
    got = [np.concatenate(output) for output in zip(*results, strict=True)]
    kernels = [node.get_rt_info() for node in compiled.get_runtime_model().get_ops()]
    layers = [k for k in kernels if k["layerType"].astype(str) in ("Convolution", "FullyConnected")]
    integer = sum(k["runtimePrecision"].astype(str) in ("u8", "i8") for k in layers)
    figures = f"{worst_sqnr(want, got):.1f} dB, {np.median(times):.1f} ms"
    return f"{figures}, {integer} of {len(layers)} layers in INT8"


def print_rows(program: Path, files: ModelFiles, work: Path, tools: list[str]) -> None:
    feeds = read_feeds(files.evaluation)
    labels = [feed.pop("label") for feed in feeds if "label" in feed]

    def top1(outputs: list[Array]) -> str:
        return f"{np.mean(outputs[0].argmax(-1) == labels):.1%}" if labels else ""

    def cost(model: Path, latency: float) -> str:
        return f"{model.stat().st_size / 1e6:.1f} | {latency:.1f}"

    want = scores.run_all(files.model, feeds, optimized=True)
    results = [work / f"{files.name}.{tool}.onnx" for tool in tools]
    seconds = [quantize(program, tool, files, work / f"{files.name}.{tool}.onnx") for tool in tools]
    unquantized, *times = latencies([files.model, *results], feeds[0], sessions=1, rounds=15)
    print(f"| {files.name} | Float | {top1(want)} | | {cost(files.model, unquantized)} | | |")
    for tool, result, latency, taken in zip(tools, results, times, seconds, strict=True):
        got = scores.run_all(result, feeds, optimized=False)
        other = under_openvino(result, feeds, want) if tool in UNDER_OPENVINO else ""
        cells = f"{top1(got)} | {worst_sqnr(want, got):.1f} | {cost(result, latency)} | {taken:.1f}"
        print(f"| | {TOOLS[tool][0]} | {cells} | {other} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("models", type=Path, help="the folder that models.py wrote")
    parser.add_argument("work", type=Path, help="a folder for the results and their logs")
    parser.add_argument("names", nargs="+")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    print("| Model | Quantizer | Top-1 | dB | MB | ms | Seconds to quantize | Under OpenVINO |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    for name in arguments.names:
        files = ModelFiles(arguments.models.resolve(), name)
        print_rows(arguments.program.resolve(), files, arguments.work.resolve(), arguments.tools)


if __name__ == "__main__":
    main()
