"""Print what `qfuse quantize` costs in time and memory, beside plain inference on its samples.

Plain inference is `plain_inference`, built beside the command: it loads the model in the same
ONNX Runtime with default optimizations, and runs every feed on one thread.
"""

import argparse
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

Command = list[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mebibytes: float


def run(command: Command) -> Cost:
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status != 0:
        raise SystemExit(f"{command} failed")
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def least(costs: list[Cost]) -> Cost:
    return Cost(
        min(cost.seconds for cost in costs),
        min(cost.cpu_seconds for cost in costs),
        min(cost.mebibytes for cost in costs),
    )


def report(programs: Path, model: Path, rounds: int, work: Path) -> None:
    data = model.with_suffix(".calibration.npz")
    (work / "tenfold").mkdir()
    for copy in range(10):
        (work / "tenfold" / f"{copy}.npz").symlink_to(data.resolve())

    def quantize(method: str, threads: int, samples: Path = data) -> Command:
        output = work / f"{method}-{threads}-{samples.stem}.onnx"
        words: Command = [programs / "qfuse", "quantize", model, "-q", "-o", output]
        words += ["--calibration-data", samples, "--calibration-method", method]
        return [*words, "--threads", str(threads)]

    commands: dict[str, Command] = {"plain inference": [programs / "plain_inference", model, data]}
    commands |= {method: quantize(method, 1) for method in ("max", "mse", "entropy")}
    commands["entropy, 2 threads"] = quantize("entropy", 2)
    # Taking turns spreads any other load over all of them.
    turns = [{name: run(command) for name, command in commands.items()} for _ in range(rounds)]
    costs = {name: least([turn[name] for turn in turns]) for name in commands}
    costs["entropy, ten times the samples"] = run(quantize("entropy", 1, work / "tenfold"))
    plain = costs["plain inference"]
    for name, cost in costs.items():
        cells = [
            f"{cost.seconds:.2f} s ({cost.seconds / plain.seconds:.2f})",
            f"{cost.cpu_seconds:.2f} s ({cost.cpu_seconds / plain.cpu_seconds:.2f})",
            f"{cost.mebibytes:.0f} MiB ({cost.mebibytes / plain.mebibytes:.2f})",
        ]
        print(f"| {model.stem} | {name} | {' | '.join(cells)} |", flush=True)
    one, two = (work / f"entropy-{threads}-{data.stem}.onnx" for threads in (1, 2))
    if one.read_bytes() != two.read_bytes():
        raise SystemExit("the result depends on the number of threads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="folder with qfuse and plain_inference")
    parser.add_argument("models", type=Path, nargs="+", help="each beside NAME.calibration.npz")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print("| Model | Work | Wall time | CPU time | Peak memory |\n|---|---|---|---|---|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as work:
            report(arguments.programs.resolve(), model, arguments.rounds, Path(work))


if __name__ == "__main__":
    main()
