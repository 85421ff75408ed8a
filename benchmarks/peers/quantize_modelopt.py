"""Quantize a model to INT8 with NVIDIA ModelOpt.

Run this as a process and never import it: ModelOpt patches ONNX Runtime's quantizer.
"""

import shutil
import tempfile
from pathlib import Path

from modelopt.onnx.quantization import quantize

from peer import FeedReader, command_line, limit_threads, stopwatch


def main() -> None:
    arguments = command_line(__doc__).parse_args()
    limit_threads(arguments.threads)
    reader = FeedReader(arguments.calibration, arguments.feeds)
    shapes = [f"{name}:{'x'.join(map(str, x.shape))}" for name, x in reader.get_first().items()]
    with tempfile.TemporaryDirectory() as folder:
        # ModelOpt rewrites its input, and leaves intermediate files beside its output.
        copy, result = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
        shutil.copyfile(arguments.model, copy)
        with stopwatch():
            quantize(
                str(copy),
                quantize_mode="int8",
                calibration_data_reader=reader,
                calibration_method=arguments.method,
                calibration_shapes=",".join(shapes),
                calibration_eps=["cpu"],
                high_precision_dtype="fp32",  # The default, float16, adds an error of its own.
                output_path=str(result),
            )
        shutil.move(result, arguments.output)


if __name__ == "__main__":
    main()
