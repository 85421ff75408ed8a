"""Runs results in Qualcomm's emulator, with the fallback to the CPU off."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_qnn as qnn

TRANSFORMER = """<ir_version: 9, opset_import: ["" : 17]>
block (int64[batch, tokens] ids, int64[batch, tokens] mask) => (float[batch, tokens, 32] y)
<int64[4] heads = {0, 0, 2, 16}, int64[3] joined = {0, 0, 32}, int64[2] axes = {1, 2},
 float one = {1}, float half = {0.5}, float root = {1.4142135}, float four = {4},
 float lowest = {-3.4028234e38}> {
    x = Gather(table, ids)
    q0 = MatMul(x, wq)  q1 = Add(q0, bq)  q2 = Reshape(q1, heads)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, heads)
    q = Transpose<perm = [0, 2, 1, 3]>(q2)
    k = Transpose<perm = [0, 2, 3, 1]>(k1)
    v = Transpose<perm = [0, 2, 1, 3]>(v1)
    m0 = Unsqueeze(mask, axes)  m1 = Cast<to = 1>(m0)  m2 = Sub(one, m1)  m = Mul(m2, lowest)
    s0 = MatMul(q, k)  s1 = Div(s0, four)  s = Add(s1, m)  p = Softmax(s)
    c0 = MatMul(p, v)  c1 = Transpose<perm = [0, 2, 1, 3]>(c0)  c = Reshape(c1, joined)
    r = Add(x, c)  n = LayerNormalization(r, gain)
    u0 = MatMul(n, wu)  u = Add(u0, bu)
    g0 = Div(u, root)  g1 = Erf(g0)  g2 = Add(g1, one)  g3 = Mul(u, g2)  g = Mul(g3, half)
    d = MatMul(g, wd)  y = Add(n, d)
}"""
JUMPS = {"Less", "Greater", "Equal", "Floor", "Ceil", "Round", "Sign"}
SQUARE = (32, 32)
WEIGHTS = {"wq": SQUARE, "wk": SQUARE, "wv": SQUARE, "wu": (32, 64), "wd": (64, 32)}
TERMS = {"table": (100, 32), "bq": (32,), "bu": (64,), "gain": (32,)}


def emulate(model, feeds, architecture=73, chip=None):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {"backend_path": qnn.get_qnn_htp_path(), "htp_arch": str(architecture)}
    settings |= {"offload_graph_io_quantization": "0"} | ({"soc_model": chip} if chip else {})
    device = next(d for d in ort.get_ep_devices() if d.ep_name == qnn.EP_NAME)
    options.add_provider_for_devices([device], settings)
    session = ort.InferenceSession(model, options, enable_fallback=False)
    return [session.run(None, feed) for feed in feeds]


def on_cpu(model, feeds):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    return [session.run(None, feed) for feed in feeds]


def sqnr(want, got):
    """Of the worst output that holds floats."""
    figures = [99.0]
    for i, output in enumerate(want[0]):
        if output.dtype.kind == "f":
            a, b = (np.array([run[i] for run in runs], np.float64) for runs in (want, got))
            figures.append(10 * np.log10((np.sum(a**2) + 1e-9) / (np.sum((a - b) ** 2) + 1e-18)))
    return np.min(figures)


def require(name, figure, least):
    print(f"{name}: {figure:.1f} dB", file=sys.stderr)
    assert figure >= least, f"{name} is below {least:.1f} dB"


def check_model(qfuse, work, model, samples, unseen, cases):
    np.savez(work / "samples.npz", **samples)
    for words, least in cases:
        result, report = work / "result.onnx", work / "report.json"
        command = [qfuse, "quantize", model, "--target", "qnn", "-o", result, "--report", report]
        command += ["--calibration-data", work / "samples.npz", *words.split()]
        subprocess.run(command, check=True)
        assert "on the CPU" not in str(json.loads(report.read_text())["float_nodes"])
        got = emulate(result, unseen, 68 if "68" in words else 73)
        require(f"{model.name} {words}", sqnr(on_cpu(model, unseen), got), least)


def check_demo(qfuse, work, demo):
    model = demo / "fashion.onnx"
    name = onnx.load(model).graph.input[0].name
    images = np.load(demo / "test_images.npy")[:8].astype(np.float32)
    unseen = [{name: image[None]} for image in images]
    samples = {name: np.load(demo / "calibration.npy")[:16]}
    cases = [("", 20), ("--quantize-mode int16", 30), ("--size 180kB", 12)]
    check_model(qfuse, work, model, samples, unseen, cases)


def check_transformer(qfuse, work):
    random = np.random.default_rng(0)
    block = onnx.parser.parse_model(TRANSFORMER)
    for name, shape in (WEIGHTS | TERMS).items():
        numbers = random.standard_normal(shape) / (shape[0] ** 0.5 if name in WEIGHTS else 1)
        block.graph.initializer.append(onnx.numpy_helper.from_array(numbers.astype("f"), name))
    onnx.save(block, work / "block.onnx")
    ids = random.integers(0, 100, (20, 12))
    # Only the unseen feeds are padded.
    samples = {"ids": ids[:16], "mask": np.ones((16, 12), np.int64)}
    padded = np.arange(12)[None] < 3
    unseen = [{"ids": row[None], "mask": padded.astype(np.int64)} for row in ids[16:]]
    cases = [("--min-sqnr 34", 28), ("--quantize-mode int16", 30)]
    cases += [("--quantize-mode int16 --htp-arch 68", 28), ("--quantize-mode int8", 12)]
    check_model(qfuse, work, work / "block.onnx", samples, unseen, cases)


def check_random_graph(folder):
    feeds = {}
    for path in folder.glob("*.pb"):
        tensor = onnx.load_tensor(path)
        own = feeds.setdefault(path.name.split(".")[0], {})
        own[tensor.name] = onnx.numpy_helper.to_array(tensor)
    feeds = [feeds[key] for key in sorted(feeds)[:2]]
    (result,) = folder.glob("quantize*.onnx")
    want = on_cpu(folder / "model.onnx", feeds)
    written = sqnr(want, on_cpu(result, feeds))
    # A result that is one step off can tip a comparison.
    jumps = any(node.op_type in JUMPS for node in onnx.load(result).graph.node)
    least = min(written - 6, 10 if jumps else 25)
    require(folder.name, sqnr(want, emulate(result, feeds, chip="43")), least)


def main():
    parser = argparse.ArgumentParser()
    for name in "qfuse", "random_graphs", "demo":
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        check_demo(given.qfuse, work, given.demo)
        check_transformer(given.qfuse, work)
        kept = work / "random"
        subprocess.run([given.random_graphs, "1", "24", "--qnn", "--keep", kept], check=True)
        folders = sorted(kept.iterdir())
        assert len(folders) >= 8
        for folder in folders:
            check_random_graph(folder)


if __name__ == "__main__":
    main()
