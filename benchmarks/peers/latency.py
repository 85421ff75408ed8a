"""Time qfuse's INT8 model, the float one and that of ONNX Runtime's quantizer, and print JSON."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnxruntime

from feeds import Feed, ModelFiles, read_feeds

PEER = Path(__file__).resolve().with_name("quantize_onnxruntime.py")
PEER_SETTINGS = ((), ("--reduce-range",), ("--linear-only",))
TURN_SECONDS = 0.02


def qfuse(program: Path, verb: str, files: ModelFiles, *words: str | Path) -> None:
    """Runs the command on a model and its samples."""
    command = [program, verb, files.model, "--calibration-data", files.calibration, *words]
    subprocess.run(command, check=True)


def peer_models(files: ModelFiles, folder: Path) -> list[Path]:
    paths = [folder / f"peer{''.join(setting)}.onnx" for setting in PEER_SETTINGS]
    for path, setting in zip(paths, PEER_SETTINGS, strict=True):
        if not path.exists():
            command = [sys.executable, PEER, files.model, files.calibration, path, *setting]
            subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, check=True)
    return paths


def turn(session: onnxruntime.InferenceSession, feed: Feed) -> float:
    """The thread's processor time for the fastest of a few runs, in milliseconds."""
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.thread_time()
        session.run(None, feed)
        times.append(time.thread_time() - start)
    return 1e3 * min(times)


def latencies(models: list[Path], feed: Feed, sessions: int = 3, rounds: int = 40) -> list[float]:
    """Times models in turns. Each counts by its median ratio to the first within a round."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    turns: list[list[float]] = []
    for _ in range(sessions):
        opened = [onnxruntime.InferenceSession(model, options) for model in models]
        for session in opened:
            turn(session, feed)
        for number in range(rounds):
            step = 1 if number % 2 else -1
            turns.append([turn(session, feed) for session in opened[::step]][::step])
    first = statistics.median(times[0] for times in turns)
    return [
        first * statistics.median(times[i] / times[0] for times in turns)
        for i in range(len(models))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("models", type=Path, help="the folder that models.py wrote")
    parser.add_argument("name")
    arguments = parser.parse_args()
    files = ModelFiles(arguments.models.resolve(), arguments.name)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "qfuse.onnx")
        qfuse(
            arguments.program, "quantize", files, "-o", result, "--quiet", "--quantize-mode", "int8"
        )
        models = [result, files.model, *peer_models(files, Path(folder))]
        ours, unquantized, *peers = latencies(models, read_feeds(files.evaluation)[0])
    print(json.dumps({"qfuse": ours, "ONNX Runtime": min(peers), "float": unquantized}))


if __name__ == "__main__":
    main()
