import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import qfuse

INSTALL = Path(__file__).resolve().parents[1] / "qnn" / "install.sh"
# This build's onnx may lack the opset of 16 bits.
EIGHT_BITS = {"target": "qnn", "quantize_mode": "int8", "min_sqnr": "none"}


@pytest.fixture
def with_provider(tmp_path):
    """Runs the command in a Python that has the provider."""
    done = subprocess.run(["bash", INSTALL, sys.executable], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        pytest.skip("NOT CHECKED: onnxruntime-qnn cannot be installed here")
    paths = os.pathsep.join([done.stdout.strip(), *sys.path])

    def run(model, samples):
        np.savez(tmp_path / "samples.npz", **samples)
        words = [f"--{key.replace('_', '-')}={value}" for key, value in EIGHT_BITS.items()]
        words += ["--calibration-data=samples.npz", "--report=report.json", "-o", "result.onnx"]
        command = [sys.executable, "-m", "qfuse", "quantize", model, *words]
        subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths})
        return json.loads((tmp_path / "report.json").read_text())

    return run


def test_without_the_provider_the_check_says_so(model, images, monkeypatch):
    monkeypatch.setattr(qfuse._npu, "is_installed", lambda: False)
    result = qfuse.quantize(model, images, **EIGHT_BITS)
    assert result.report["on_device"] is None
    assert "the target's own runtime has not run it" in str(result)


def test_the_emulator_judges_the_result(model, name, images, with_provider):
    found = with_provider(model, {name: images})["on_device"]
    assert found["device"] == "Qualcomm's emulator of v73"
    assert found["on_cpu"] == []
    assert found["worst_db"] > 20


def test_a_node_on_the_cpu_is_named(product, tmp_path, with_provider):
    model = onnx.ModelProto.FromString(product.SerializeToString())
    model.graph.node.append(onnx.helper.make_node("Erf", ["y"], ["z"], "stray"))
    model.graph.output[0].name = "z"
    onnx.save(model, tmp_path / "stray.onnx")
    random = np.random.default_rng(0)
    samples = {"x": random.random((8, 96), "f") / 9, "skip": random.random((8, 64), "f")}
    report = with_provider("stray.onnx", samples)
    assert report["on_device"]["on_cpu"] == ["Erf stray"]
    assert report["float_nodes"][0]["nodes"] == ["stray"]
