"""One call of a verb in the native module."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from . import _core
from ._options import Progress
from ._results import Findings, Model, QfuseWarning, Result
from ._runtime import Providers, Runtime
from ._samples import Samples, Source


class Proto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


AnyModel = str | os.PathLike[str] | bytes | Proto | Model


class Bar:
    """Shows progress if standard error is a terminal, once the work has taken a second."""

    def __init__(self, stack: ExitStack) -> None:
        from tqdm import tqdm

        self.bar = stack.enter_context(tqdm(disable=None, leave=False, delay=1, unit=""))

    def __call__(self, task: str, done: int, total: int) -> None:
        if done < self.bar.n:
            self.bar.reset()
        self.bar.desc, self.bar.total = task, total or None
        self.bar.update(done - self.bar.n)


@dataclass
class Job:
    """What the native module reads and fills in."""

    providers: Providers | None = None
    progress: bool | Progress | None = True
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)
    made: _core.Model | None = None
    page: str = ""

    @property
    def shows_pages(self) -> bool:
        """Whether this is a notebook."""
        return "ipykernel" in sys.modules

    def runtime(self, custom_ops: list[Path], may_saturate: bool) -> Runtime:
        return Runtime(custom_ops, may_saturate, self.providers)

    def advance(self, task: str, done: int, total: int) -> bool:
        return not callable(self.progress) or self.progress(task, done, total) is not False

    @contextmanager
    def running(
        self, sets: Sequence[Samples | None], depth: int
    ) -> Iterator[list[bytes | Source | None]]:
        """Gives each set as a path or a source. `depth` counts the calls up to the user's."""
        with ExitStack() as stack:
            if self.progress is True:
                self.progress = Bar(stack)
            given = [None if each is None else native_samples(each, stack) for each in sets]
            yield given
            self.warnings += [s.cut_short for s in given if isinstance(s, Source) and s.cut_short]
        for warning in self.warnings:
            warnings.warn(warning, QfuseWarning, stacklevel=depth + 3)

    def run_as_modelopt(self, words: list[str], samples: Samples | None) -> None:
        with self.running([samples], depth=2) as (given,):
            if isinstance(given, bytes):
                words, given = [*words, "--calibration_data_path", os.fsdecode(given)], None
            _core.call_as_modelopt(words, given, self)

    def findings(self) -> Findings:
        return Findings(self.report, self.text(), self.page)

    def result(self) -> Result:
        assert self.made is not None
        return Result(_native=self.made, report=self.report, _text=self.text(), _page=self.page)

    def text(self) -> str:
        return "".join(self.lines).rstrip()


def native_model(model: AnyModel) -> bytes | _core.Model:
    """A path comes as its bytes."""
    if isinstance(model, str | os.PathLike):
        return os.fsencode(model)
    if isinstance(model, Model):
        return model._native
    if isinstance(model, bytes):
        return _core.parse(model)
    if hasattr(model, "SerializeToString"):
        return _core.parse(model.SerializeToString())
    raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")


def native_samples(samples: Samples, stack: ExitStack) -> bytes | Source:
    """A path comes as its bytes."""
    if isinstance(samples, str | os.PathLike):
        return os.fsencode(samples)
    return Source(samples, stack)


def plain(value: object) -> object:
    """The same value, with text for a path, a list for an iterable and a dict for a mapping."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [plain(item) for item in value]
    return value


def metric_floor(
    metric: Callable[[Model], float] | None, least: float | None
) -> tuple[Callable[[_core.Model], float], float] | None:
    if metric is None and least is None:
        return None
    if metric is None or least is None:
        raise _core.OptionError("give metric and min_metric together")
    return lambda candidate: float(metric(Model(candidate))), least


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
    job = Job(rest.pop("providers", None), rest.pop("progress", True))
    floor = metric_floor(rest.pop("metric", None), rest.pop("min_metric", None))
    check = rest.pop("check", None)
    validation = rest.pop("validation_data", None)
    rest |= {name: str(rest[name]) for name in ("min_sqnr", "size") if rest.get(name) is not None}
    keywords = {keyword: plain(value) for keyword, value in rest.items()}
    keywords |= {"metric": floor, "no_check": check is not None and not check}
    with job.running([samples, validation], depth=2) as given:
        keywords["calibration_data"], keywords["validation_data"] = given
        outcome = _core.call(verb, list(map(native_model, models)), keywords, job)
    job.report, job.made, job.page = outcome
    return job
