"""Measure qfuse's speed and memory beside the peers', and print the table. Needs Python 3.11.

The peers are installed in an environment of their own, and each run of one is a process.
"""

import argparse
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import environment

HERE = Path(__file__).resolve().parent
Command = list[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


@dataclass(frozen=True)
class Row:
    """One piece of work, and what it took each tool. Less is better."""

    work: str
    unit: str
    amounts: dict[str, float]


@dataclass(frozen=True)
class Bench:
    programs: Path
    models: Path
    environment: Path
    folder: Path
    rounds: int

    @cached_property
    def python(self) -> Path:
        return environment.install(self.environment)

    def run(self, command: Command) -> Cost:
        """A peer reports its own time, which leaves out Python's imports."""
        log = self.folder / "log"
        with log.open("w") as output:
            start = time.perf_counter()
            child = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
        if status != 0:
            raise SystemExit(f"{command} failed; see {log}")
        reported = re.search(r"^seconds: (.*)$", log.read_text(), re.MULTILINE)
        return Cost(float(reported[1]) if reported else seconds, usage.ru_maxrss / 1024)

    def race(self, commands: dict[str, Command]) -> dict[str, Cost]:
        """The fastest run of each. Taking turns spreads any other load over all of them."""
        turns = [
            {name: self.run(command) for name, command in commands.items()}
            for _ in range(self.rounds)
        ]
        return {
            name: min((turn[name] for turn in turns), key=lambda cost: cost.seconds)
            for name in commands
        }

    def peer(self, script: str, *words: str | Path) -> Command:
        return [self.python, "-B", HERE / script, *words]

    def engine(self, name: str) -> list[float]:
        """The milliseconds of each case of a benchmark in ../engine/timings.cpp."""
        command: Command = [self.programs / "qfuse-timings", f"--benchmark_filter={name}"]
        command += ["--benchmark_format=json", f"--benchmark_repetitions={self.rounds}"]
        cases: dict[str, list[float]] = {}
        for run in json.loads(subprocess.check_output(command))["benchmarks"]:
            if run["run_type"] == "iteration":
                cases.setdefault(run["run_name"], []).append(run["real_time"])
        return [min(times) for times in cases.values()]

    def quantize(self, name: str, method: str, threads: int, samples: Path) -> Command:
        words: Command = [self.programs / "qfuse", "quantize", self.models / f"{name}.onnx", "-q"]
        words += ["-o", f"{method}-{threads}.onnx", "--calibration-data", samples]
        words += ["--quantize-mode", "int8"]
        return [*words, "--calibration-method", method, "--threads", str(threads), "--no-check"]


def seconds(costs: dict[str, Cost]) -> dict[str, float]:
    return {name: cost.seconds for name, cost in costs.items()}


def calibration(bench: Bench) -> Iterator[Row]:
    for name, title in ("resnet18", "ResNet-18"), ("resnet50", "ResNet-50"):
        model, data = bench.models / f"{name}.onnx", bench.models / f"{name}.calibration.npz"
        for method in "max", "entropy":
            words: Command = [model, data, "peer.onnx", "--method", method, "--threads", "1"]
            costs = bench.race(
                {
                    "qfuse": bench.quantize(name, method, 1, data),
                    "plain inference": [bench.programs / "plain_inference", model, data],
                    "2 threads": bench.quantize(name, method, 2, data),
                }
            )
            costs["ONNX Runtime"] = bench.run(bench.peer("quantize_onnxruntime.py", *words))
            costs["ModelOpt"] = bench.run(bench.peer("quantize_modelopt.py", *words))
            one, two = ((bench.folder / f"{method}-{n}.onnx").read_bytes() for n in (1, 2))
            if one != two:
                raise SystemExit("the result depends on the number of threads")
            yield Row(f"Quantize {title}, {method}", "s", seconds(costs))
        del costs["2 threads"]
        memory = {tool: cost.mebibytes for tool, cost in costs.items()}
        yield Row(f"Peak memory, {title}, entropy", "MiB", memory)


def cost(bench: Bench) -> Iterator[Row]:
    titles = {"resnet18": "ResNet-18", "mobilenet_v3": "MobileNetV3", "minilm": "MiniLM"}
    for name, title in titles.items():
        model, data = bench.models / f"{name}.onnx", bench.models / f"{name}.calibration.npz"
        plain: Command = [bench.programs / "qfuse", "quantize", model, "-o", "plain.onnx", "-q"]
        costs = bench.race(
            {
                "the plain call": [*plain, "--calibration-data", data, "--threads", "1"],
                "int8 with no check": bench.quantize(name, "mse", 1, data),
                "": [bench.programs / "plain_inference", model, data],
            }
        )
        least = costs.pop("")
        for work, own in costs.items():
            times = {"qfuse": own.seconds, "plain inference": least.seconds}
            yield Row(f"{title}, {work}", "s", times)
            peaks = {"qfuse": own.mebibytes, "plain inference": least.mebibytes}
            yield Row(f"Peak memory, {title}, {work}", "MiB", peaks)


def samples(bench: Bench) -> Iterator[Row]:
    data, tenfold = bench.models / "resnet18.calibration.npz", bench.folder / "tenfold"
    tenfold.mkdir(exist_ok=True)
    for copy in range(10):
        (tenfold / f"{copy}.npz").unlink(missing_ok=True)
        (tenfold / f"{copy}.npz").symlink_to(data)
    peaks = {
        name: bench.run(bench.quantize("resnet18", "entropy", 1, path)).mebibytes
        for name, path in (("qfuse", data), ("320 samples", tenfold))
    }
    yield Row("Peak memory, ResNet-18, 32 samples", "MiB", peaks)


def placement(bench: Bench) -> Iterator[Row]:
    small, medium, large = bench.engine("place_for_tensorrt")
    peer = bench.run(bench.peer("graph_work.py", "place")).seconds * 1e3
    yield Row("Place Q/DQ in 10,000 nodes", "ms", {"qfuse": small, "ModelOpt": peer})
    yield Row("Place Q/DQ in 100,000 nodes", "ms", {"qfuse": medium, "a million": large})


def rewriting(bench: Bench) -> Iterator[Row]:
    (ours,) = bench.engine("fuse_conv_relu")
    peer = bench.race({"": bench.peer("graph_work.py", "rewrite")})[""].seconds * 1e3
    yield Row("2,000 Conv+Relu rewrites", "ms", {"qfuse": ours, "onnxscript": peer})


def simplifying(bench: Bench) -> Iterator[Row]:
    # onnxoptimizer does not finish a chain of 10,000 nodes in eight minutes.
    bench.run(bench.peer("graph_work.py", "write-chain", "chain.onnx", "--nodes", "1000"))
    for title, model in (
        ("ResNet-50", bench.models / "resnet50_unfolded.onnx"),
        ("a chain of 1,000 nodes", Path("chain.onnx")),
    ):
        ours: Command = [bench.programs / "qfuse", "simplify", model, "-o", "simple.onnx", "-q"]
        costs = bench.race(
            {
                "qfuse": [*ours, "--passes", "fold-batch-norm,drop-no-ops", "--no-check"],
                "onnxoptimizer": bench.peer("graph_work.py", "simplify", model, "peer.onnx"),
            }
        )
        yield Row(f"Load, simplify and save {title}", "s", seconds(costs))


def latency(bench: Bench) -> Iterator[Row]:
    titles = {"resnet18": "ResNet-18", "resnet50": "ResNet-50"}
    for name, title in (titles | {"mobilenetv2": "MobileNetV2", "minilm": "MiniLM"}).items():
        command = bench.peer("latency.py", bench.programs / "qfuse", bench.models, name)
        found = subprocess.check_output(command, cwd=bench.folder)
        yield Row(f"Run {title} in INT8", "ms", json.loads(found))


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    part.__name__: part
    for part in (cost, calibration, samples, placement, rewriting, simplifying, latency)
}


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def ratio(amount: float, ours: float) -> str:
    sign = "\N{MULTIPLICATION SIGN}" if amount >= ours else "\N{DIVISION SIGN}"
    return sign + figure(max(amount / ours, ours / amount))


def line(row: Row) -> str:
    ours = row.amounts["qfuse"]
    others = "; ".join(
        f"{name} {figure(amount)} {row.unit} ({ratio(amount, ours)})"
        for name, amount in row.amounts.items()
        if name != "qfuse"
    )
    return f"| {row.work} | {figure(ours)} {row.unit} | {others} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="folder with qfuse and the C++ benchmarks")
    parser.add_argument("models", type=Path, help="the folder that models.py wrote")
    parser.add_argument("work", type=Path, help="a folder for scratch files and PART.json")
    parser.add_argument("--environment", type=Path, default=Path("build/peers"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        arguments.programs.resolve(),
        arguments.models.resolve(),
        arguments.environment.resolve(),
        arguments.work.resolve(),
        arguments.rounds,
    )
    print("| Work | qfuse | Beside it (from qfuse's figure) |\n|---|--:|---|")
    for part in arguments.parts:
        rows = list(PARTS[part](bench))
        print("\n".join(map(line, rows)), flush=True)
        (bench.folder / f"{part}.json").write_text(json.dumps([asdict(row) for row in rows]))


if __name__ == "__main__":
    main()
