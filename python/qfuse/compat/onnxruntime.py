"""`quantize_static` and `quantize_dynamic` with the arguments of `onnxruntime.quantization`.

Where an argument is left out, qfuse chooses. One that is given is honoured, or refused by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum
from os import PathLike
from typing import Any, NoReturn, Self, TypeVar

from .._call import AnyModel, call
from .._core import OptionError
from .._runtime import Providers
from .._samples import Reader
from .._verbs import lower

__all__ = [
    "CalibrationDataReader",
    "CalibrationMethod",
    "QuantFormat",
    "QuantType",
    "quantize_dynamic",
    "quantize_static",
]

T = TypeVar("T")


class QuantType(Enum):
    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6


class QuantFormat(Enum):
    QOperator = 0
    QDQ = 1


class CalibrationMethod(Enum):
    MinMax = 0
    Entropy = 1
    Percentile = 2
    Distribution = 3


class CalibrationDataReader(ABC):
    """Any class with `get_next` serves as well."""

    @abstractmethod
    def get_next(self) -> Mapping[str, Any] | None:
        """The next feed, or None or an empty one at the end."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Mapping[str, Any]:
        if not (feed := self.get_next()):
            raise StopIteration
        return feed


# The extra options that set a field of the target's format, and those that qfuse meets as it is.
_FORMAT_OPTIONS = {"ActivationSymmetric": "symmetric", "EnableSubgraph": "bodies"}
_MET_OPTIONS = {
    "WeightSymmetric": True,
    "MatMulConstBOnly": True,
    "DedicatedQDQPair": False,
    "SmoothQuant": False,
    "CalibMovingAverage": False,
    "CalibTensorRangeSymmetric": False,
    "ForceQuantizeNoInputCheck": False,
    "QuantizeBias": True,
    "UseQDQContribOps": False,
}


def _refuse(argument: str, why: str) -> NoReturn:
    raise OptionError(f"qfuse cannot honour {argument}: {why}")


def _chosen(argument: str, member: Enum, meanings: Mapping[str, T]) -> T:
    """Goes by the member's name, so that ONNX Runtime's own enums serve too."""
    if getattr(member, "name", None) not in meanings:
        _refuse(f"{argument}={member}", f"it takes {' or '.join(meanings)}")
    return meanings[member.name]


def _options_for(
    per_channel: bool | None, weight_type: QuantType, extra: Mapping[str, Any] | None
) -> dict[str, Any]:
    choices = {} if per_channel is None else {"per_channel": bool(per_channel)}
    if _chosen("weight_type", weight_type, {"QInt8": False, "QUInt8": True}):
        choices["unsigned_weights"] = True
    options: dict[str, Any] = {"format": choices}
    for name, value in (extra or {}).items():
        if name in _FORMAT_OPTIONS:
            choices[_FORMAT_OPTIONS[name]] = bool(value)
        elif name == "AddQDQPairToWeight":
            options["float_weights"] = bool(value)
        elif value is not None and (name not in _MET_OPTIONS or value != _MET_OPTIONS[name]):
            _refuse(f"extra_options['{name}']={value!r}", "it has no such setting")
    return options


def quantize_static(
    model_input: AnyModel,
    model_output: str | PathLike[str],
    calibration_data_reader: Reader,
    quant_format: QuantFormat = QuantFormat.QDQ,
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool | None = None,
    reduce_range: bool = False,
    activation_type: QuantType | None = None,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    calibrate_method: CalibrationMethod | None = None,
    calibration_providers: Providers | None = None,
    extra_options: Mapping[str, Any] | None = None,
    calibration_cache_path: str | PathLike[str] | None = None,
) -> None:
    """Writes a statically quantized model. Weights never saturate, whatever `reduce_range` is."""
    if calibration_cache_path is not None:
        _refuse("calibration_cache_path", "its stored statistics come from `qfuse calibrate`")
    lowers = _chosen("quant_format", quant_format, {"QDQ": False, "QOperator": True})
    options = _options_for(per_channel, weight_type, extra_options)
    if activation_type is not None:
        signed = _chosen("activation_type", activation_type, {"QInt8": True, "QUInt8": False})
        options["format"]["signed_activations"] = signed
    if calibrate_method is not None:
        methods = {"MinMax": "max", "Entropy": "entropy", "Percentile": "percentile"}
        options["calibration_method"] = _chosen("calibrate_method", calibrate_method, methods)
    options |= {
        "quantize_mode": "int8",
        "op_types_to_quantize": op_types_to_quantize,
        "nodes_to_quantize": nodes_to_quantize,
        "nodes_to_exclude": nodes_to_exclude,
        "providers": calibration_providers,
    }
    result = call("quantize", [model_input], calibration_data_reader, options).result()
    (lower(result) if lowers else result).save(model_output, external_data=use_external_data_format)


def quantize_dynamic(
    model_input: AnyModel,
    model_output: str | PathLike[str],
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool | None = None,
    reduce_range: bool = False,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, Any] | None = None,
) -> None:
    """Writes a model in the mode `dynamic`. Weights never saturate, whatever `reduce_range` is."""
    options = _options_for(per_channel, weight_type, extra_options)
    if options.get("float_weights") or options["format"].get("symmetric"):
        _refuse(f"extra_options={extra_options}", "that needs quantize_static")
    options |= {
        "quantize_mode": "dynamic",
        "op_types_to_quantize": op_types_to_quantize,
        "nodes_to_quantize": nodes_to_quantize,
        "nodes_to_exclude": nodes_to_exclude,
    }
    result = call("quantize", [model_input], None, options).result()
    result.save(model_output, external_data=use_external_data_format)
