"""One call of a verb in the native module."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from . import _core
from ._options import Progress
from ._results import Findings, Model, QfuseWarning, Result
from ._runtime import Providers, Runtime
from ._samples import Samples, Source
from ._words import in_keywords, words_of


class Proto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


AnyModel = str | os.PathLike[str] | bytes | Proto | Model


class Bar:
    """Shows progress if standard error is a terminal, once the work has taken a second."""

    def __init__(self, stack: ExitStack) -> None:
        from tqdm import tqdm

        self.bar = stack.enter_context(tqdm(disable=None, leave=False, delay=1, unit=""))

    def __call__(self, task: str, done: int, total: int) -> None:
        self.bar.desc, self.bar.total = task, total or None
        self.bar.update(done - self.bar.n)


@dataclass
class Job:
    """What the native module reads and fills in."""

    providers: Providers | None = None
    progress: bool | Progress | None = True
    metric: Callable[[Model], float] | None = None
    format: dict[str, bool] = field(default_factory=dict)
    models: dict[str, _core.Model] = field(default_factory=dict)
    samples: Source | None = None
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)
    made: _core.Model | None = None

    def runtime(self, custom_ops: list[Path], may_saturate: bool) -> Runtime:
        return Runtime(custom_ops, may_saturate, self.providers)

    def take_models(self) -> dict[str, _core.Model]:
        """Gives them up, so that float weights can be freed as they are quantized."""
        models, self.models = self.models, {}
        return models

    def score(self, candidate: _core.Model) -> float:
        assert self.metric is not None
        return float(self.metric(Model(candidate)))

    def advance(self, task: str, done: int, total: int) -> bool:
        return not callable(self.progress) or self.progress(task, done, total) is not False

    def word_for(self, model: AnyModel) -> str:
        if isinstance(model, str | os.PathLike):
            return os.fspath(model)
        word = f"<model {len(self.models) + 1}>"
        if isinstance(model, Model):
            self.models[word] = model._native
        elif isinstance(model, bytes):
            self.models[word] = _core.parse(model)
        elif hasattr(model, "SerializeToString"):
            self.models[word] = _core.parse(model.SerializeToString())
        else:
            raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
        return word

    def run(
        self, words: Sequence[str], samples: Samples | None, *, as_modelopt: bool = False
    ) -> None:
        """`words` starts with the verb."""
        with ExitStack() as stack:
            if isinstance(samples, str | os.PathLike):
                words = [words[0], f"--calibration-data={os.fspath(samples)}", *words[1:]]
            elif samples is not None:
                self.samples = Source(samples, stack)
                words = [words[0], "--calibration-data=<samples>", *words[1:]]
            if self.progress is True:
                self.progress = Bar(stack)
            try:
                _core.call(list(words), as_modelopt, self)
            except _core.Error as error:
                error.args = (in_keywords(str(error)),)
                raise
        if self.samples is not None and self.samples.cut_short:
            self.warnings.append(self.samples.cut_short)
        for warning in self.warnings:
            warnings.warn(in_keywords(warning), QfuseWarning, stacklevel=3 if as_modelopt else 4)

    def findings(self) -> Findings:
        return Findings(self.report, self.text())

    def result(self) -> Result:
        assert self.made is not None
        return Result(_native=self.made, report=self.report, _text=self.text())

    def text(self) -> str:
        return in_keywords("".join(self.lines).rstrip())


def call(
    verb: str,
    models: Sequence[AnyModel],
    samples: Samples | None,
    options: Mapping[str, Any],
    known: Mapping[str, object] | None = None,
) -> Job:
    """Refuses the keywords that are not `known`, if that is given."""
    for keyword in options:
        if known is not None and keyword not in known:
            raise TypeError(f"{verb}() got an unexpected keyword argument '{keyword}'")
    rest = dict(options)
    job = Job(
        rest.pop("providers", None),
        rest.pop("progress", True),
        rest.pop("metric", None),
        rest.pop("format", {}),
    )
    floor = rest.pop("min_metric", None)
    if (job.metric is None) != (floor is None) or None not in (floor, rest.get("min_sqnr")):
        raise _core.OptionError("give metric and min_metric together, and then no min_sqnr")
    if floor is not None:
        rest["min_sqnr"] = floor
    job.run([verb, *words_of(rest), "--", *map(job.word_for, models)], samples)
    return job
