import tracemalloc

import numpy as np
import onnx
import pytest

import qfuse


class Foreign:
    """A tensor of another library, which offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def in_one_buffer(images):
    buffer = images[:1].copy()
    for image in images:
        buffer[0] = image
        yield buffer


def test_every_form_of_samples_gives_the_same_model(model, name, images, feeds, reader, tmp_path):
    np.save(tmp_path / "samples.npy", images)
    want = qfuse.quantize(model, feeds).serialize()
    forms = {
        "generator": (feed for feed in feeds),
        "reader": reader,
        "array": images,
        "one feed": {name: images},
        "path": tmp_path / "samples.npy",
        "batches with labels": [(images[:5], np.arange(5)), (images[5:], np.arange(11))],
        "other keys": [feed | {"label": object()} for feed in feeds],
        "DLPack": (Foreign(image) for image in images),
        "strided and big-endian": [np.asfortranarray(images).astype(">f8")],
        "a reused buffer": in_one_buffer(images),
    }
    for form, samples in forms.items():
        assert qfuse.quantize(model, samples).serialize() == want, form


def test_a_loader_that_shuffles_is_read_once(model, feeds):
    class Loader:
        passes = 0

        def __iter__(self):
            self.passes += 1
            return iter(feeds if self.passes == 1 else feeds[::-1])

    loader = Loader()
    options = {"min_sqnr": 50, "threads": 2}
    result = qfuse.quantize(model, loader, **options)
    assert loader.passes == 1
    assert result.serialize() == qfuse.quantize(model, feeds, **options).serialize()


def test_memory_does_not_grow_with_the_samples(product):
    def peak(count):
        random = np.random.default_rng(0)
        feeds = ((random.random((8, 96)), random.random((8, 64))) for _ in range(count))
        tracemalloc.start()
        qfuse.quantize(product, feeds, check=False, progress=False)
        bytes_held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return bytes_held

    assert peak(300) < peak(30) + 200_000


def test_strings_and_sequences_pass_through_the_runtime(product):
    proto = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        g (string[batch, 96] text) => (seq(float[]) rows, string[batch, 96] echo) {
            x = Cast<to = 1>(text)
            p = MatMul(x, w)
            rows = SplitToSequence(p)
            echo = Identity(text)
        }""".replace("float[]", "float[1, 64]")
    )
    proto.graph.initializer.extend(product.graph.initializer)
    texts = np.random.default_rng(0).random((6, 96)).astype(str)
    report = qfuse.quantize(proto, texts).report
    assert report["quantized_layers"] == 1
    assert report["outputs"][0]["sqnr_db"] > 30


def test_bad_samples_get_a_clear_error(model, name, images):
    with pytest.raises(qfuse.DataError, match="no samples"):
        qfuse.quantize(model, iter([]))
    with pytest.raises(qfuse.DataError, match=r"feed 0 has the keys \['pixels'\]"):
        qfuse.quantize(model, [{"pixels": images}])
    with pytest.raises(qfuse.DataError, match=f"input '{name}' of feed 1"):
        qfuse.quantize(model, [images, images.astype(np.complex64)])
    with pytest.raises(qfuse.DataError, match="have shape"):
        qfuse.quantize(model, [np.zeros((2, 5))])


def test_the_users_own_exception_comes_through(model, feeds):
    def failing():
        yield from feeds
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        qfuse.quantize(model, failing(), threads=2)


@pytest.fixture
def rows_model(product):
    """The same layer with one input."""
    proto = onnx.ModelProto()
    proto.CopyFrom(product)
    del proto.graph.input[1], proto.graph.node[1]
    proto.graph.output[0].name = "p"
    return proto


def test_a_nested_list_is_one_array(rows_model):
    rows = np.random.default_rng(1).standard_normal((6, 96), np.float32)
    want = qfuse.quantize(rows_model, [rows]).serialize()
    for samples in ([rows.tolist()], rows.tolist(), {"x": rows.tolist()}):
        assert qfuse.quantize(rows_model, samples).serialize() == want


def test_the_columns_that_a_loader_makes_of_lists_are_refused(rows_model):
    columns = [Foreign(column.copy()) for column in np.ones((96, 96), np.float32).T]
    for feed in (columns, {"x": columns}, (columns, np.zeros(96))):
        with pytest.raises(qfuse.DataError, match="let the dataset return arrays"):
            qfuse.quantize(rows_model, [feed])


def test_an_endless_loader_is_bounded(rows_model, monkeypatch):
    monkeypatch.setattr("qfuse._samples.MOST_FEEDS", 20)
    random = np.random.default_rng(1)
    endless = iter(lambda: {"x": random.standard_normal((1, 96), np.float32)}, None)
    with pytest.warns(qfuse.QfuseWarning, match="first 20 feeds"):
        qfuse.quantize(rows_model, endless)


def test_a_label_is_not_fed_to_an_input_with_a_default(rows_model):
    rows_model.graph.node.insert(0, onnx.helper.make_node("Mul", ["x", "gain"], ["loud"]))
    rows_model.graph.node[1].input[0] = "loud"
    rows_model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(2), "gain"))
    rows_model.graph.input.append(onnx.helper.make_tensor_value_info("gain", 1, []))
    rows = np.random.default_rng(1).standard_normal((6, 96), np.float32)
    want = qfuse.quantize(rows_model, [rows]).serialize()
    assert qfuse.quantize(rows_model, [(rows, 7)]).serialize() == want
