"""The verbs' keywords. Most are the command's options, with underscores."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict

from ._results import Model
from ._runtime import Providers
from ._samples import Samples

Path = str | PathLike[str]
Shapes = str | Mapping[str, Sequence[int]]
Mode = Literal["int8", "int16", "auto", "dynamic", "int8-weights", "int4", "fp8"]
Target = Literal["onnxruntime", "tensorrt", "dla", "qnn"]
# Told the task, the steps done and their total, or 0. Returning False stops the work.
Progress = Callable[[str, int, int], bool | None]


class Running(TypedDict, total=False):
    providers: Providers
    progress: bool | Progress
    custom_ops: Sequence[Path]
    calibration_shapes: Shapes


class Rewriting(Running, total=False):
    check: bool


class Lower(Rewriting, total=False):
    channels_last: bool
    standard_only: bool
    unsigned_weights: bool
    cpu: Literal["any", "avx2", "vnni"]


class Placing(Running, total=False):
    target: Target
    quantize_mode: Mode
    node_mode: Mapping[str, Mode | Literal["float"]]
    block_size: int
    nodes_to_exclude: Sequence[str]
    nodes_to_quantize: Sequence[str]
    op_types_to_exclude: Sequence[str]
    op_types_to_quantize: Sequence[str]
    force_op_types: bool
    always_regex: bool
    cpu: Literal["any", "avx2", "vnni"]
    htp_arch: Literal[68, 69, 73, 75, 79, 81]
    float_weights: bool
    high_precision_dtype: Literal["fp32", "fp16", "bf16"]
    op_types_to_exclude_fp16: Sequence[str]
    disable_mha_qdq: bool


class Calibrating(Placing, total=False):
    calibration_method: Literal["max", "entropy", "percentile", "mse"]
    calibration_cache: Path
    calibration_stats: Sequence[Path]
    allow_cache_gaps: bool
    threads: int
    min_sqnr: float | Literal["none"]
    validation_data: Samples
    judged_outputs: Sequence[str]
    metric: Callable[[Model], float]
    min_metric: float
    override_shapes: Shapes
    state: Sequence[str]
    simplify: bool
    opset: int
    check: bool


class Quantize(Calibrating, total=False):
    # Where to write at once. A folder needs it.
    output: Path
    size: int | str
    effort: Literal["fast", "best"]
    float_budget: float
    logits: Sequence[str]
    round_to_nearest: bool
    write_calibration_cache: Path
    # JSON, or a page if it ends in .html.
    report: Path


class Explain(Placing, total=False):
    logits: Sequence[str]
    dot: Path


class Compare(Running, total=False):
    target: Target
    logits: Sequence[str]
    all_layers: bool
    state: Sequence[str]
    report: Path
    threads: int


class Autotune(Calibrating, total=False):
    mode: Literal["quick", "default", "extensive"]
    schemes_per_region: int
    time_budget: float
    seed: int
    state_file: Path
    pattern_cache: Path
    qdq_baseline: Path
    node_filter_list: Path
    warmup_runs: int
    timing_runs: int
    timing_threads: int
    trtexec: Path
    trtexec_timeout: float
    trtexec_benchmark_args: str
    timing_cache: Path
    plugin_libraries: Sequence[Path]
