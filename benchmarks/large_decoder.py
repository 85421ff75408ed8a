"""Writes a Llama-like decoder of 2 billion random weights, 8 GB: large_decoder.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

LAYERS, WIDTH, INNER, HEADS, HEAD_SIZE, VOCABULARY = 28, 2048, 8192, 16, 128, 65536
RANDOM = np.random.default_rng(0)


class Builder:
    def __init__(self, data: Path) -> None:
        self.data = data
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        data.write_bytes(b"")

    def weight(self, *shape: int) -> str:
        numbers = RANDOM.standard_normal(shape, np.float32) * np.float32(0.02) + (len(shape) == 1)
        tensor = TensorProto(name=f"w{len(self.weights)}", dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        with self.data.open("ab") as file:
            place = {"location": self.data.name, "offset": file.tell(), "length": numbers.nbytes}
            numbers.tofile(file)
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        return str(tensor.name)

    def add(self, op: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name))
        self.nodes[-1].attribute.extend(helper.make_attribute(*each) for each in attributes.items())
        return name

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.add("MatMul", x, self.weight(inputs, outputs))

    def normalized(self, x: str) -> str:
        return self.add("LayerNormalization", x, self.weight(WIDTH))

    def block(self, x: str, caches: list[str], lengths: list[str]) -> str:
        packed = self.linear(self.normalized(x), WIDTH, 3 * WIDTH)
        past = [f"past_key_values.{name}" for name in caches]
        heads = self.add(
            "GroupQueryAttention",
            packed,
            "",
            "",
            *past,
            *lengths,
            num_heads=HEADS,
            kv_num_heads=HEADS,
        )
        self.nodes[-1].domain = "com.microsoft"
        self.nodes[-1].output.extend(f"present.{name}" for name in caches)
        x = self.add("Add", x, self.linear(heads, WIDTH, WIDTH))
        even = self.normalized(x)
        gate = self.add("Sigmoid", self.linear(even, WIDTH, INNER))
        inner = self.add("Mul", gate, self.linear(even, WIDTH, INNER))
        return self.add("Add", x, self.linear(inner, INNER, WIDTH))


def main(folder: Path) -> None:
    folder.mkdir()
    net = Builder(folder / "model.onnx.data")
    one = net.add("Constant", value_ints=[1])
    tokens = net.add("ReduceSum", "attention_mask", one, keepdims=0)
    total = net.add("Gather", net.add("Shape", "attention_mask"), net.add("Constant", value_int=1))
    lengths = [
        net.add("Cast", x, to=TensorProto.INT32) for x in (net.add("Sub", tokens, one), total)
    ]
    x = net.add("Gather", net.weight(VOCABULARY, WIDTH), "input_ids")
    caches = [[f"{layer}.key", f"{layer}.value"] for layer in range(LAYERS)]
    for pair in caches:
        x = net.block(x, pair, lengths)
    net.linear(net.normalized(x), WIDTH, VOCABULARY)
    net.nodes[-1].output[0] = "logits"

    value = helper.make_tensor_value_info
    inputs = [
        value("input_ids", TensorProto.INT64, ["batch", "tokens"]),
        value("attention_mask", TensorProto.INT64, ["batch", "total"]),
    ]
    outputs = [value("logits", TensorProto.FLOAT, ["batch", "tokens", VOCABULARY])]
    for name in (name for pair in caches for name in pair):
        inputs += [
            value(f"past_key_values.{name}", TensorProto.FLOAT, ["batch", HEADS, "past", HEAD_SIZE])
        ]
        outputs += [
            value(f"present.{name}", TensorProto.FLOAT, ["batch", HEADS, "total", HEAD_SIZE])
        ]
    graph = helper.make_graph(net.nodes, "decoder", inputs, outputs, net.weights)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), folder / "model.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
