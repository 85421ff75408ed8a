"""Prints accuracy in Qualcomm's emulator: npu.py QFUSE MODELS NAME

MODELS holds the files that models.py writes. Evaluation feeds that also have a `label` are scored
by top-1, and any others by the cosine of sentence embeddings. It needs onnxruntime-qnn.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from math import prod
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxruntime_qnn
from onnxruntime import quantization
from onnxruntime.quantization.execution_providers import qnn
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

import scores
from feeds import Array, Feed, ModelFiles, read_feeds

OPTIONS = ("", "--quantize-mode int16", "--quantize-mode int8 --min-sqnr none")


class Reader:
    def __init__(self, feeds: list[Feed]) -> None:
        self.rest = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.rest, None)


def by_the_recipe(files: ModelFiles, activations: str, path: Path) -> None:
    """With a scale for each channel, on static shapes, and after its own preparation."""
    feeds = read_feeds(files.calibration)
    model = onnx.load(files.model)
    for name, array in feeds[0].items():
        make_input_shape_fixed(model.graph, name, list(array.shape))
    opset = max(model.opset_import[0].version, 13)
    onnx.save(onnx.version_converter.convert_version(model, opset), path)
    qnn.qnn_preprocess_model(path, path, fuse_layernorm=True)
    kinds = quantization.QuantType
    config = qnn.get_qnn_qdq_config(
        path,
        Reader(feeds),
        activation_type=kinds[activations],
        weight_type=kinds.QInt8,
        per_channel=True,
    )
    config.calibration_data_reader = Reader(feeds)
    quantization.quantize(path, path, config)


def emulated(model: Path, feeds: list[Feed]) -> Array:
    """On a v73 of Snapdragon 8 Gen 2. A node that the NPU lacks may run on the CPU."""
    options = onnxruntime.SessionOptions()
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == onnxruntime_qnn.EP_NAME]
    settings = {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), "soc_model": "43"}
    options.add_provider_for_devices(devices[:1], settings | {"htp_arch": "73"})
    session = onnxruntime.InferenceSession(model, options, enable_fallback=False)
    return np.concatenate([session.run(None, feed)[0] for feed in feeds])


def wide_share(model: Path) -> float:
    """Of the numbers that QuantizeLinear gives, conversions included."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(model), data_prop=True).graph
    quantized = {node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    by_width: Counter[int] = Counter()
    for tensor in (each.type.tensor_type for each in graph.value_info if each.name in quantized):
        width = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
        by_width[width] += prod(axis.dim_value for axis in tensor.shape.dim)
    return by_width[2] / by_width.total()


def main(qfuse: str, files: ModelFiles, result: Path) -> None:
    onnxruntime.register_execution_provider_library(
        onnxruntime_qnn.EP_NAME, onnxruntime_qnn.get_library_path()
    )
    feeds = read_feeds(files.evaluation)
    labels = [feed.pop("label") for feed in feeds if "label" in feed]
    wanted = scores.run(files.model, feeds, optimized=True)

    def score(output: Array) -> str:
        if labels:
            return f"{np.mean(output.argmax(-1) == labels):.1%}"
        mask = np.concatenate([feed["attention_mask"] for feed in feeds])
        return f"{scores.embedding_cosine(wanted, output, mask):.4f}"

    def show(name: str, share: str = "") -> None:
        output = emulated(result, feeds)
        print(f"| {name} | {score(output)} | {scores.sqnr(wanted, output):.1f} | {share} |")

    print(f"| Float | {score(wanted)} | | |")
    for options in OPTIONS:
        command = [qfuse, "quantize", str(files.model), "--target", "qnn", "-o", str(result)]
        command += ["--calibration-data", str(files.calibration), *options.split()]
        subprocess.run(command, check=True)
        show(f"qfuse {options}", f"{wide_share(result):.0%}")
    for activations in ("QUInt16", "QUInt8"):
        by_the_recipe(files, activations, result)
        show(f"The recipe, {activations}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(sys.argv[1], ModelFiles(Path(sys.argv[2]), sys.argv[3]), Path(work) / "result.onnx")
