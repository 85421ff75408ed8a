import json
import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import onnx
import pytest

import qfuse


def operators(result):
    return {node.op_type for node in result.to_proto().graph.node}


def test_quantize_gives_a_checked_model_and_writes_nothing(model, feeds, sqnr, tmp_path):
    before = set(model.parent.iterdir())
    result = qfuse.quantize(model, feeds)
    assert set(model.parent.iterdir()) == before
    assert result.report["quantized_layers"] == result.report["integer_layers"] == 7
    assert "7 of 8 layers quantized" in str(result)
    assert sqnr(result.serialize()) > 30
    assert result.save(tmp_path / "a.onnx") == result.report["bytes"]
    onnx.checker.check_model(result.to_proto(), full_check=True)
    result.save(tmp_path / "b.onnx", external_data=True)
    assert sqnr(tmp_path / "b.onnx") == sqnr(tmp_path / "a.onnx")
    with pytest.raises(qfuse.FileError, match="input model"):
        result.save(model)


def test_the_command_gives_the_same_bytes(model, images, tmp_path):
    np.save(tmp_path / "samples.npy", images)
    command = [sys.executable, "-m", "qfuse", "quantize", model, "-o", "out.onnx"]
    words = ["--calibration-data", "samples.npy", "--report", "report.json"]
    subprocess.run([*command, *words], cwd=tmp_path, check=True)
    assert (tmp_path / "out.onnx").read_bytes() == qfuse.quantize(model, images).serialize()
    assert json.loads((tmp_path / "report.json").read_text())["checked_feeds"] == 4
    assert subprocess.run([*command, "--nonsense"], cwd=tmp_path, check=False).returncode == 2


def test_a_model_may_be_a_proto_or_bytes(model, feeds):
    want = qfuse.quantize(model, feeds)
    for given in onnx.load(model), model.read_bytes():
        result = qfuse.quantize(given, feeds)
        assert result.serialize() == want.serialize()
        assert result.report["float_bytes"] == pytest.approx(want.report["float_bytes"], rel=0.01)


def test_keywords_reach_the_library(model, feeds, product):
    layer = next(node.name for node in onnx.load(model).graph.node if node.op_type == "Conv")
    result = qfuse.quantize(
        model, feeds, quantize_mode="int8", nodes_to_exclude=[layer], check=False, threads=1
    )
    assert (result.report["quantized_layers"], result.report["checked_feeds"]) == (7, 0)
    assert "MatMulInteger" in operators(qfuse.quantize(product, quantize_mode="dynamic"))
    mixed = qfuse.quantize(product, quantize_mode="dynamic", node_mode={"layer": "int8-weights"})
    assert "MatMulNBits" in operators(mixed)
    fixed = qfuse.quantize(product, quantize_mode="dynamic", override_shapes={"x": (3, 96)})
    assert fixed.to_proto().graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3


def test_the_floor_and_its_samples_can_be_chosen(model, feeds, images):
    assert qfuse.quantize(model, feeds).report["floor"] == 20
    assert qfuse.quantize(model, feeds, min_sqnr="none").report["floor"] is None
    report = qfuse.quantize(model, feeds[:6], validation_data=images[6:], min_sqnr=45.5).report
    assert (report["checked_feeds"], report["held_out"]) == (10, True)
    assert report["score"] >= report["floor"] == 45.5


def test_the_plain_call_needs_no_samples(model, sqnr):
    result = qfuse.quantize(model)
    assert result.report["bytes"] < 0.3 * result.report["float_bytes"]
    assert sqnr(result.serialize()) > 30


def test_a_metric_sets_the_floor(model, feeds, sqnr):
    floor = sqnr(qfuse.quantize(model, feeds).serialize()) + 6
    result = qfuse.quantize(model, feeds, metric=lambda m: sqnr(m.serialize()), min_metric=floor)
    assert sqnr(result.serialize()) >= floor
    with pytest.raises(ZeroDivisionError):
        qfuse.quantize(model, feeds, metric=lambda _: 1 / 0, min_metric=1)
    with pytest.raises(qfuse.OptionError, match="min_metric"):
        qfuse.quantize(model, feeds, metric=lambda _: 1)


def test_the_other_verbs(model, feeds, sqnr):
    plan = qfuse.explain(model, target="tensorrt")
    assert sum(d["decision"] == "quantize-weight" for d in plan.report["decisions"]) >= 7
    assert "quantize-weight" in str(plan)
    assert sqnr(qfuse.simplify(model, ["all"]).serialize()) > 90

    result = qfuse.quantize(model, feeds)
    comparison = qfuse.compare(model, result, iter(feeds))
    assert comparison.report["outputs"][0]["sqnr_db"] == pytest.approx(
        sqnr(result.serialize()), abs=0.5
    )
    lowered = qfuse.lower(result)
    assert "QLinearConv" in operators(lowered)
    assert lowered.report["fired"]
    assert sqnr(lowered.serialize()) > 30

    tuned = qfuse.autotune(model, iter(feeds), schemes_per_region=0, warmup_runs=1, timing_runs=3)
    assert tuned.report["measurements"] > 0
    assert sqnr(tuned.serialize()) > 30


def test_errors_mirror_the_library_and_speak_of_keywords(model, feeds, tmp_path):
    with pytest.raises(qfuse.FileError, match=r"missing\.onnx"):
        qfuse.simplify(tmp_path / "missing.onnx")
    with pytest.raises(qfuse.ModelError):
        qfuse.simplify(b"no model")
    with pytest.raises(qfuse.OptionError, match=r"need none: dynamic, .*; give samples$"):
        qfuse.quantize(model, quantize_mode="int8")
    with pytest.raises(qfuse.OptionError, match="effort"):
        qfuse.quantize(model, feeds, effort="great")
    with pytest.raises(qfuse.RunError, match="has no ImaginaryProvider"):
        qfuse.quantize(model, feeds, providers=["ImaginaryProvider"])
    with pytest.raises(TypeError, match="efort"):
        qfuse.quantize(model, feeds, efort="best")
    with pytest.raises(TypeError, match="a model is"):
        qfuse.simplify(3)
    assert issubclass(qfuse.DataError, qfuse.Error)


def test_a_model_that_the_runtime_refuses_is_a_run_error(product):
    broken = onnx.ModelProto()
    broken.CopyFrom(product)
    broken.graph.node.insert(0, onnx.helper.make_node("Unknown", ["x"], ["u"], domain="own"))
    broken.graph.node[1].input[0] = "u"
    broken.graph.value_info.append(onnx.helper.make_tensor_value_info("u", 1, [None, 96]))
    broken.opset_import.append(onnx.helper.make_opsetid("own", 1))
    with pytest.raises(qfuse.RunError, match="does not know the operator 'Unknown'"):
        qfuse.quantize(broken, [(np.ones((1, 96)), np.ones((1, 64)))], quantize_mode="int8")


def test_a_keyword_is_checked_by_its_type_and_its_range(model, feeds):
    with pytest.raises(qfuse.OptionError, match=r"^threads: 0 is not between 1 and 1024"):
        qfuse.quantize(model, feeds, threads=0)
    with pytest.raises(qfuse.OptionError, match=r"^block_size: it cannot be 'big'"):
        qfuse.quantize(model, quantize_mode="int4", block_size="big")
    with pytest.raises(qfuse.OptionError, match=r"^float_budget: is spent by effort='best'"):
        qfuse.quantize(model, feeds, float_budget=5)
    with pytest.raises(qfuse.OptionError, match="'--effort'"):
        qfuse.explain(model, nodes_to_exclude=["--effort"])


def test_a_result_can_be_pickled(model, feeds):
    result = qfuse.quantize(model, feeds)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.serialize(), copy.report) == (result.serialize(), result.report)
    assert str(copy) == str(result)
    with pytest.raises(qfuse.FileError, match="choose another path"):
        copy.save(model)
    assert pickle.loads(pickle.dumps(qfuse.explain(model))).report["decisions"]


def test_warnings_are_pythons(model, feeds):
    with pytest.warns(qfuse.QfuseWarning, match="samples is not used") as caught:
        qfuse.quantize(
            model,
            feeds,
            calibration_cache=model.parent / "ranges.cache",
            check=False,
            target="tensorrt",
        )
    assert caught[0].filename == __file__


def test_progress_is_told_and_can_stop(model, feeds):
    told = []
    qfuse.quantize(model, feeds, progress=lambda *step: told.append(step))
    assert ("calibrating", 15, 16) in told
    with pytest.raises(qfuse.Interrupted):
        qfuse.quantize(model, feeds, progress=lambda _task, done, _total: done < 3)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_from_another_thread_stops_the_work(model, feeds, threads):
    started = threading.Event()

    def endless():
        while True:
            yield from feeds
            started.set()

    def interrupt():
        started.wait()
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        qfuse.quantize(model, endless(), threads=threads)
    signal.signal(signal.SIGINT, previous)


def test_the_gil_is_released(model):
    """With no forced switches, another thread runs only while this one has let go."""
    ticks, done = [], threading.Event()

    def tick():
        while not done.is_set():
            ticks.append(None)
            time.sleep(0)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    threading.Thread(target=tick).start()
    try:
        before = len(ticks)
        for _ in range(1000):
            if len(ticks) == before:
                qfuse.simplify(str(model), ["all"])
        assert len(ticks) > before
    finally:
        done.set()
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("order", ["qfuse, onnx, onnxruntime", "onnxruntime, onnx, qfuse"])
def test_it_imports_beside_onnx(model, order):
    code = f"import {order}; onnx.checker.check_model(qfuse.simplify({str(model)!r}).to_proto())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_exact_verbs_check_their_result(model, feeds):
    assert qfuse.simplify(model).report["drawn_feeds"] == 4
    assert qfuse.simplify(model, ["all"], feeds).report["checked_feeds"] == 4
    assert "has not been run" in str(qfuse.simplify(model, check=False))
    assert qfuse.lower(qfuse.quantize(model, feeds)).report["left_out"] == []


def test_save_refuses_what_the_result_was_made_from(model, images, tmp_path):
    samples, cache = tmp_path / "samples.npy", tmp_path / "ranges.cache"
    np.save(samples, images)
    result = qfuse.quantize(model, samples, write_calibration_cache=cache)
    for path in (samples, cache):
        before = path.read_bytes()
        for made in (result, qfuse.lower(result)):
            with pytest.raises(qfuse.FileError, match="choose another path"):
                made.save(path)
        assert path.read_bytes() == before


def test_a_folder_is_written_to_its_output(model, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    qfuse.simplify(model).save(source / "model.onnx")
    with pytest.raises(qfuse.OptionError, match=r"^output: a folder needs one"):
        qfuse.quantize(source)
    result = qfuse.quantize(source, output=tmp_path / "small", size=10**7)
    assert (tmp_path / "small" / "model.onnx").stat().st_size == result.report["bytes"]
