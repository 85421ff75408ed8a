"""The synthetic models of the speed comparison: long chains of small residual blocks."""

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

IMAGE = [1, 16, 8, 8]
KERNEL = (16, 16, 1, 1)


def node(op: str, inputs: list[str], output: str) -> NodeProto:
    return helper.make_node(op, inputs, [output], name=f"{op}_{output}")


def constant(name: str, shape: tuple[int, ...]) -> TensorProto:
    return numpy_helper.from_array(np.full(shape, 0.1, np.float32), name)


def assemble(nodes: list[NodeProto], constants: list[TensorProto]) -> ModelProto:
    first, last = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, IMAGE)
        for name in ("x0", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def residual_chain(size: int) -> ModelProto:
    """Blocks of Conv, Relu, Conv, Add and Relu, as in ../engine/graphs.hpp, with their shapes."""
    nodes = []
    for i in range(size // 5):
        nodes += [
            node("Conv", [f"x{i}", "w"], f"a{i}"),
            node("Relu", [f"a{i}"], f"b{i}"),
            node("Conv", [f"b{i}", "w"], f"c{i}"),
            node("Add", [f"c{i}", f"x{i}"], f"d{i}"),
            node("Relu", [f"d{i}"], f"x{i + 1}"),
        ]
    return onnx.shape_inference.infer_shapes(assemble(nodes, [constant("w", KERNEL)]))


def unfolded_chain(size: int) -> ModelProto:
    """Blocks of Conv, BatchNormalization, Identity, Add and Relu, each with weights of its own."""
    nodes, constants = [], []
    for i in range(size // 5):
        statistics = [f"{part}{i}" for part in ("scale", "shift", "mean", "variance")]
        constants += [constant(f"w{i}", KERNEL), *(constant(name, (16,)) for name in statistics)]
        nodes += [
            node("Conv", [f"x{i}", f"w{i}"], f"a{i}"),
            node("BatchNormalization", [f"a{i}", *statistics], f"b{i}"),
            node("Identity", [f"b{i}"], f"c{i}"),
            node("Add", [f"c{i}", f"x{i}"], f"d{i}"),
            node("Relu", [f"d{i}"], f"x{i + 1}"),
        ]
    return assemble(nodes, constants)
