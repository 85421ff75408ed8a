"""Quantize a model with ONNX Runtime's quantize_static: uint8 activations, per-channel weights."""

import tempfile
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.quantization import CalibrationMethod, QuantFormat, QuantType

from peer import FeedReader, command_line, limit_threads, stopwatch
from scores import LINEAR_OPERATORS

PER_CHANNEL_OPSET = 13
METHODS = {"max": CalibrationMethod.MinMax, "entropy": CalibrationMethod.Entropy}


def prepare(source: Path, folder: Path) -> Path:
    """A copy of the model, upgraded and pre-processed as the quantizer's manual advises."""
    model = onnx.load(source)
    opset = next(o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))
    if opset < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
        model.ir_version = max(model.ir_version, 7)
    upgraded, prepared = folder / "upgraded.onnx", folder / "prepared.onnx"
    onnx.save(model, upgraded)
    try:
        quantization.quant_pre_process(upgraded, prepared)
    except Exception as error:  # Symbolic shape inference gives up with a plain Exception.
        print(f"pre-processing again without symbolic shapes, after {error!r}")
        quantization.quant_pre_process(upgraded, prepared, skip_symbolic_shape=True)
    return prepared


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--reduce-range", action="store_true", help="give weights 7 bits")
    parser.add_argument("--linear-only", action="store_true", help="only Conv, Gemm and the like")
    arguments = parser.parse_args()
    limit_threads(arguments.threads)
    with tempfile.TemporaryDirectory() as folder, stopwatch():
        quantization.quantize_static(
            prepare(arguments.model, Path(folder)),
            arguments.output,
            FeedReader(arguments.calibration, arguments.feeds),
            quant_format=QuantFormat.QDQ,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=arguments.reduce_range,
            op_types_to_quantize=list(LINEAR_OPERATORS) if arguments.linear_only else None,
            calibrate_method=METHODS[arguments.method],
        )


if __name__ == "__main__":
    main()
