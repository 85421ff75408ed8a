"""Quantize one model in one way and score the result, or recall the figures from a work folder."""

import hashlib
import json
import subprocess
import sys
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np

import scores
from feeds import Array, Feed, ModelFiles, read_feeds


@cache
def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Setting:
    """One way to run one quantizer."""

    name: str
    target: str
    program: Path  # The qfuse command, or the script that drives a peer.
    options: tuple[str, ...] = ()
    package: str | None = None  # The peer's name on PyPI.

    def identity(self) -> str:
        """What tells this build of the quantizer from others."""
        return version(self.package) if self.package else file_hash(self.program)

    def command(self, files: ModelFiles, output: Path) -> list[str | Path]:
        if self.package:
            paths = [files.model, files.calibration, output]
            return [sys.executable, self.program, *paths, *self.options]
        data: list[str | Path] = ["--calibration-data", files.calibration, "--target", self.target]
        return [
            self.program,
            "quantize",
            files.model,
            "-o",
            output,
            "--no-check",
            *data,
            *self.options,
        ]


@dataclass(frozen=True)
class Figures:
    """How a quantized model did. Which optional figures it has depends on the model's task."""

    layers: int
    sqnr: float
    accuracy: float | None = None
    agreement: float | None = None
    cosine: float | None = None

    @property
    def headline(self) -> tuple[float, float]:
        """What settings are ranked by: the task's own figure, if any, and then SQNR."""
        return self.accuracy or self.cosine or 0.0, self.sqnr


class Row:
    """A float model, and the cells measured on it."""

    def __init__(self, files: ModelFiles, work: Path) -> None:
        self.files = files
        self.folder = work / files.name

    @cached_property
    def feeds(self) -> list[Feed]:
        return read_feeds(self.files.evaluation)

    @cached_property
    def reference(self) -> Array:
        """The float model's output on the evaluation feeds."""
        path = self.stem("float").with_suffix(".npy")
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            np.save(path, scores.run(self.files.model, self.feeds, optimized=True))
        output: Array = np.load(path)
        return output

    def float_accuracy(self) -> float:
        return scores.top1(np.load(self.files.labels), self.reference)

    def recall(self, setting: Setting) -> Figures | None:
        """The stored figures, if they come from this model, these samples and this quantizer."""
        path = self.cell(setting).with_suffix(".json")
        return Figures(**json.loads(path.read_text())) if path.exists() else None

    def tried(self, setting: Setting) -> bool:
        """Whether the quantizer has run to its end, be that a result or a failure."""
        return any(self.cell(setting).with_suffix(end).exists() for end in (".json", ".failed"))

    def measure(self, setting: Setting) -> bool:
        """Quantize, score and store both results. A quantizer that fails leaves only its log."""
        cell = self.cell(setting)
        model, log = cell.with_suffix(".onnx"), cell.with_suffix(".log")
        self.folder.mkdir(parents=True, exist_ok=True)
        with log.open("w") as file:
            command = setting.command(self.files, model)
            status = subprocess.run(command, stdout=file, stderr=file, check=False).returncode
        if status != 0:
            log = log.replace(cell.with_suffix(".failed"))
            print(f"{setting.name} failed on {self.files.name}: see {log}", file=sys.stderr)
            return False
        cell.with_suffix(".json").write_text(json.dumps(asdict(self.score(model, setting.target))))
        return True

    def score(self, model: Path, target: str) -> Figures:
        output = scores.run(model, self.feeds, optimized=target == "onnxruntime")
        layers, sqnr = scores.quantized_layers(model), scores.sqnr(self.reference, output)
        if self.files.labels.exists():
            return Figures(layers, sqnr, accuracy=scores.top1(np.load(self.files.labels), output))
        if "attention_mask" in self.feeds[0]:
            mask = np.concatenate([feed["attention_mask"] for feed in self.feeds])
            cosine = scores.embedding_cosine(self.reference, output, mask)
            return Figures(layers, sqnr, cosine=cosine)
        return Figures(layers, sqnr, agreement=scores.top1(self.reference.argmax(-1), output))

    def cell(self, setting: Setting) -> Path:
        return self.stem(setting.name, setting.identity(), setting.target, *setting.options)

    def stem(self, name: str, *key: str) -> Path:
        """A path without a suffix, which changes with the model, samples, runtime and key."""
        inputs = (self.files.model, self.files.calibration, self.files.evaluation)
        text = " ".join([*map(file_hash, inputs), version("onnxruntime"), *key])
        return self.folder / f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
