"""`quantize` with the arguments of `modelopt.onnx.quantization.quantize`.

They mean what the flags of those names mean to the command.
"""

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._call import Job
from .._core import OptionError
from .._samples import Reader, Samples

__all__ = ["quantize"]

# The arguments that follow the first six, in their order.
_REST = (
    *("calibration_shapes", "calibration_eps", "override_shapes", "op_types_to_quantize"),
    *("op_types_to_exclude", "op_types_to_exclude_fp16", "nodes_to_quantize", "nodes_to_exclude"),
    *("use_external_data_format", "keep_intermediate_files", "output_path", "log_level"),
    *("log_file", "trt_plugins", "trt_plugins_precision", "high_precision_dtype"),
    *("mha_accumulation_dtype", "disable_mha_qdq", "dq_only", "block_size", "use_zero_point"),
    *("passes", "simplify", "calibrate_per_node", "input_shapes_profile", "model_id"),
    *("trust_remote_code", "direct_io_types", "opset", "target_dla", "autotune"),
    *("autotune_output_dir", "autotune_num_schemes_per_region", "autotune_pattern_cache_file"),
    *("autotune_state_file", "autotune_qdq_baseline", "autotune_node_filter_list"),
    *("autotune_verbose", "autotune_use_trtexec", "autotune_timing_cache"),
    *("autotune_warmup_runs", "autotune_timing_runs", "autotune_trtexec_args"),
    *("autotune_remote_model_path", "trt_rtx_backend"),
)
_FLAGS = {
    "autotune_num_schemes_per_region": "autotune_schemes_per_region",
    "autotune_pattern_cache_file": "autotune_pattern_cache",
}


def _values_of(value: object) -> list[str]:
    if isinstance(value, os.PathLike):
        return [os.fsdecode(value)]
    if isinstance(value, Mapping):
        return [",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in value.items())]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [word for item in value for word in _values_of(item)]
    return [str(value)]


def _words_of(arguments: dict[str, Any]) -> list[str]:
    words = []
    for name, value in arguments.items():
        values = [] if value is None or isinstance(value, bool) else _values_of(value)
        if value is True or values:
            words += [f"--{_FLAGS.get(name, name)}", *values]
    return words


def quantize(
    onnx_path: str | os.PathLike[str],
    quantize_mode: str = "int8",
    calibration_data: Samples | None = None,
    calibration_method: str | None = None,
    calibration_cache_path: str | os.PathLike[str] | None = None,
    calibration_data_reader: Reader | None = None,
    *more: object,
    **named: Any,  # noqa: ANN401
) -> None:
    """Writes a model for TensorRT to `output_path`, which is NAME.quant.onnx by default."""
    arguments = dict(zip(_REST, more, strict=False), **named)
    if unknown := sorted(arguments.keys() - set(_REST)):
        raise OptionError(f"qfuse cannot honour {unknown[0]}: it has no such setting")
    if arguments.pop("use_zero_point", False):
        raise OptionError(
            "qfuse cannot honour use_zero_point: TensorRT takes symmetric scales only"
        )
    if calibration_method in ("awq_lite", "awq_full"):
        raise OptionError(
            f"qfuse cannot honour calibration_method='{calibration_method}': it rounds "
            "by GPTQ, which 'awq_clip' asks for"
        )
    # Like the other hints to ModelOpt's calibration, it has no effect.
    arguments.pop("input_shapes_profile", None)
    source = Path(onnx_path)
    arguments |= {
        "onnx_path": source,
        "quantize_mode": quantize_mode,
        "calibration_method": "rtn_dq" if calibration_method == "rtn" else calibration_method,
        "calibration_cache_path": calibration_cache_path,
        "output_path": arguments.get("output_path") or source.with_suffix(".quant.onnx"),
    }
    samples = calibration_data if calibration_data_reader is None else calibration_data_reader
    job = Job()
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(globs := arguments.get("autotune_node_filter_list"), Sequence) and globs:
            file = arguments["autotune_node_filter_list"] = Path(folder) / "globs"
            file.write_text("\n".join(_values_of(globs)), encoding="utf-8")
        job.run_as_modelopt(["quantize", *_words_of(arguments)], samples)
    if str(arguments.get("log_level")).upper() not in ("WARNING", "ERROR"):
        print(job.text(), file=sys.stderr)
