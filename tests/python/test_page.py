import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import qfuse

HOSTILE = "</div><script>document.body.remove()</script><img src=x>"


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def in_browser(page):
    if (browser := shutil.which("chromium")) is None:
        pytest.skip("NOT CHECKED: there is no chromium to open the page")
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command = [browser, *options, f"--user-data-dir={page.parent}/profile", "--dump-dom", page]
    return Document(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def chain(names):
    nodes = [
        onnx.helper.make_node("MatMul", [f"t{i}", "w"], [f"t{i + 1}"], name)
        for i, name in enumerate(names)
    ]
    ends = [onnx.helper.make_tensor_value_info(f"t{i}", 1, [1, 32]) for i in (0, len(names))]
    weight = onnx.numpy_helper.from_array(np.eye(32, dtype=np.float32), "w")
    graph = onnx.helper.make_graph(nodes, "chain", ends[:1], ends[1:], [weight])
    opsets = [onnx.helper.make_opsetid("", 17)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)


def test_a_browser_shows_thousands_of_layers_and_takes_names_as_text(tmp_path):
    names = [f"/block{i // 4}/part{i}/MatMul" for i in range(2000)]
    page = tmp_path / "page.html"
    qfuse.quantize(chain([*names, HOSTILE]), quantize_mode="dynamic", check=False, report=page)
    shown = in_browser(page)
    assert not shown.tags & {"script", "img", "link", "a"}
    assert any("<script>document.body.remove()" in text for text in shown.texts)
    assert {"/block499", "part1999/MatMul"} <= set(shown.texts)


def test_both_verbs_write_a_page(model, images, tmp_path):
    result = qfuse.quantize(model, images, report=tmp_path / "quantize.html")
    qfuse.compare(model, result, images, report=tmp_path / "compare.html")
    for name in "quantize.html", "compare.html":
        shown = Document((tmp_path / name).read_text())
        assert "svg" in shown.tags
        assert {"Size", "Signal to noise", "/block1/first"} <= set(shown.texts)
    result.save(saved := tmp_path / "result.onnx")
    with pytest.raises(qfuse.Error):
        qfuse.compare(model, saved, images, report=saved)


def test_a_result_shows_itself_in_a_notebook(model, images, monkeypatch):
    assert "Signal to noise" not in qfuse.quantize(model, images)._repr_html_()
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert "Signal to noise" in qfuse.quantize(model, images)._repr_html_()
    assert qfuse.simplify(model)._repr_html_() is None
