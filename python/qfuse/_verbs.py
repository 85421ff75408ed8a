"""The command's verbs as functions."""

from collections.abc import Sequence
from typing import Unpack

from ._call import AnyModel, call
from ._options import Autotune, Compare, Explain, Lower, Quantize, Rewriting
from ._results import Findings, Result
from ._samples import Samples


def quantize(
    model: AnyModel, samples: Samples | None = None, **options: Unpack[Quantize]
) -> Result:
    """Quantizes a float model, and checks the result on held-out samples or on drawn feeds.

    `model` is a path, an `onnx.ModelProto` or a `Model`. `samples` is an iterable of feeds, a
    reader with `get_next`, one feed that holds them all, or a path. The target `onnxruntime`
    also does without. The keywords are the options of `qfuse quantize`.
    """
    return call("quantize", [model], samples, options, Quantize.__annotations__).result()


def explain(
    model: AnyModel, samples: Samples | None = None, **options: Unpack[Explain]
) -> Findings:
    """Shows where Q/DQ goes, and by which rule. With samples it shows what `quantize` decides."""
    return call("explain", [model], samples, options, Explain.__annotations__).findings()


def compare(
    original: AnyModel, quantized: AnyModel, samples: Samples, **options: Unpack[Compare]
) -> Findings:
    """Shows how close two models are, where the noise starts, and their sizes and latencies."""
    models = [original, quantized]
    return call("compare", models, samples, options, Compare.__annotations__).findings()


def simplify(
    model: AnyModel,
    passes: Sequence[str] | None = None,
    samples: Samples | None = None,
    **options: Unpack[Rewriting],
) -> Result:
    """Folds constants and removes needless operators. `passes=["all"]` does the most.

    The result is run beside the source, on the first few samples or on drawn feeds.
    """
    known = {**Rewriting.__annotations__, "passes": None}
    return call("simplify", [model], samples, {"passes": passes, **options}, known).result()


def lower(model: AnyModel, samples: Samples | None = None, **options: Unpack[Lower]) -> Result:
    """Turns a Q/DQ model into integer operators, and checks the result as `simplify` does."""
    return call("lower", [model], samples, options, Lower.__annotations__).result()


def autotune(
    model: AnyModel, samples: Samples | None = None, **options: Unpack[Autotune]
) -> Result:
    """Quantizes with the placement that is measured to be the fastest."""
    return call("autotune", [model], samples, options, Autotune.__annotations__).result()
