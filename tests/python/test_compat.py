import inspect
import shutil

import numpy as np
import onnx
import onnxruntime
import onnxruntime.quantization as theirs
import pytest

import qfuse
from qfuse.compat import modelopt
from qfuse.compat import onnxruntime as ours


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def parameters(path, operator):
    """The scale and the zero point of each such node."""
    graph = onnx.load(path).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type == operator]
    return [(stored[node.input[1]], stored.get(node.input[-1])) for node in nodes]


def test_the_signatures_and_enums_are_onnx_runtimes():
    for function in "quantize_static", "quantize_dynamic":
        wanted = list(inspect.signature(getattr(theirs, function)).parameters)
        assert list(inspect.signature(getattr(ours, function)).parameters)[: len(wanted)] == wanted
    for enum in "QuantType", "QuantFormat", "CalibrationMethod":
        members = [{m.name: m.value for m in getattr(module, enum)} for module in (ours, theirs)]
        assert members[0] == members[1]


def test_quantize_static_by_default(model, reader, feeds, tmp_path):
    assert ours.quantize_static(model, tmp_path / "out.onnx", reader) is None
    static = qfuse.quantize(model, feeds, quantize_mode="int8")
    assert (tmp_path / "out.onnx").read_bytes() == static.serialize()


@pytest.mark.parametrize("weight_type", [theirs.QuantType.QInt8, ours.QuantType.QUInt8])
def test_quantize_static_honours_the_format(model, reader, sqnr, tmp_path, weight_type):
    path = tmp_path / "out.onnx"
    signed = weight_type.name == "QInt8"
    ours.quantize_static(
        onnx.load(model),
        path,
        reader,
        per_channel=False,
        activation_type=weight_type,
        weight_type=weight_type,
        calibrate_method=ours.CalibrationMethod.MinMax,
        extra_options={"ActivationSymmetric": signed, "WeightSymmetric": True},
    )
    assert all(scale.size == 1 for scale, _ in parameters(path, "DequantizeLinear"))
    for _, zero in parameters(path, "QuantizeLinear"):
        assert (zero.dtype == np.int8 and zero == 0) if signed else zero.dtype == np.uint8
    weights = [t.data_type for t in onnx.load(path).graph.initializer if len(t.dims) == 4]
    assert weights.count(onnx.TensorProto.INT8 if signed else onnx.TensorProto.UINT8) >= 6
    assert sqnr(path) > 25


def test_quantize_static_as_operators(model, reader, sqnr, tmp_path):
    ours.quantize_static(model, tmp_path / "out.onnx", reader, ours.QuantFormat.QOperator)
    assert "QLinearConv" in operators(tmp_path / "out.onnx")
    assert sqnr(tmp_path / "out.onnx") > 30


@pytest.mark.parametrize("per_channel", [None, False])
@pytest.mark.parametrize("weight_type", [ours.QuantType.QInt8, ours.QuantType.QUInt8])
def test_quantize_dynamic(product, tmp_path, per_channel, weight_type):
    path = tmp_path / "out.onnx"
    ours.quantize_dynamic(product, path, per_channel=per_channel, weight_type=weight_type)
    assert "MatMulInteger" in operators(path)
    stored = [onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer]
    assert next(a for a in stored if a.ndim == 2).dtype == weight_type.name[1:].lower()
    assert any(a.size == 64 for a in stored) == (per_channel is None)
    x = np.random.default_rng(1).standard_normal((4, 96), np.float32)
    feed = {"x": x, "skip": np.zeros((4, 64), np.float32)}
    want, got = (
        onnxruntime.InferenceSession(source).run(None, feed)[0]
        for source in (product.SerializeToString(), path)
    )
    assert np.linalg.norm(got - want) < 0.03 * np.linalg.norm(want)


@pytest.mark.parametrize(
    "arguments",
    [
        {"activation_type": ours.QuantType.QInt16},
        {"weight_type": ours.QuantType.QInt4},
        {"calibrate_method": ours.CalibrationMethod.Distribution},
        {"extra_options": {"WeightSymmetric": False}},
        {"extra_options": {"TensorQuantOverrides": {"x": []}}},
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(model, reader, tmp_path, arguments):
    with pytest.raises(qfuse.OptionError, match=f"cannot honour {next(iter(arguments))}"):
        ours.quantize_static(model, tmp_path / "out.onnx", reader, **arguments)
    assert not list(tmp_path.iterdir())


def test_modelopts_quantize(model, name, images, reader, sqnr, tmp_path):
    source = shutil.copy(model, tmp_path / "net.onnx")
    settings = {"high_precision_dtype": "fp32", "calibration_eps": ["cpu"], "simplify": False}
    assert modelopt.quantize(str(source), "int8", {name: images}, "max", **settings) is None
    path = tmp_path / "net.quant.onnx"
    assert all(zero.dtype == np.int8 for _, zero in parameters(path, "QuantizeLinear"))
    assert sqnr(path) > 25

    other = tmp_path / "other.onnx"
    settings |= {"output_path": other, "calibration_method": "max"}
    modelopt.quantize(source, calibration_data_reader=reader, **settings)
    assert other.read_bytes() == path.read_bytes()
    for argument in "direct_io_types", "use_zero_point", "layers_8bit":
        with pytest.raises(qfuse.OptionError, match=argument):
            modelopt.quantize(source, calibration_data=images, **{argument: True})


@pytest.mark.parametrize("weight_type", [ours.QuantType.QInt8, ours.QuantType.QUInt8])
def test_a_tied_table_is_not_dequantized_whole(tmp_path, weight_type):
    proto = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (int64[n] ids) => (float[n, 512] y) {
            rows = Gather(table, ids)
            y = Gemm<transB = 1>(rows, table)
        }""")
    table = np.random.default_rng(0).standard_normal((512, 64), np.float32)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    ours.quantize_dynamic(proto, tmp_path / "out.onnx", weight_type=weight_type)
    assert "DequantizeLinear" not in operators(tmp_path / "out.onnx")
    got = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {"ids": np.arange(4)})[0]
    assert np.linalg.norm(got - table[:4] @ table.T) < 0.03 * np.linalg.norm(got)


def test_a_reader_can_be_iterated_and_may_end_with_an_empty_feed(model, feeds, tmp_path, sqnr):
    class Reader(ours.CalibrationDataReader):
        def __init__(self):
            self.remaining = iter(feeds)

        def get_next(self):
            return next(self.remaining, {})

    assert len(list(Reader())) == len(feeds)
    ours.quantize_static(model, tmp_path / "out.onnx", Reader())
    assert sqnr(tmp_path / "out.onnx") > 30
