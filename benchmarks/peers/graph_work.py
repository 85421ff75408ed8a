"""Have a peer place Q/DQ, rewrite or simplify, and print the seconds that the work alone took."""

import argparse
from pathlib import Path

import onnx

import chains
from peer import stopwatch


def place(nodes: int) -> None:
    """ModelOpt's choice of nodes, from a graph that is already in its own form."""
    import onnx_graphsurgeon
    from modelopt.onnx.quantization import int8

    graph = onnx_graphsurgeon.import_onnx(chains.residual_chain(nodes))
    with stopwatch():
        chosen, _ = int8._find_nodes_to_quantize(graph, ["Conv", "Add"])
    if len(chosen) < nodes * 2 // 5:
        raise SystemExit(f"ModelOpt chose only {len(chosen)} nodes")


def rewrite(nodes: int) -> None:
    """onnxscript fuses each Conv with its Relu, in a model that is already in its own form."""
    from onnxscript import ir
    from onnxscript.rewriter import pattern

    rule = pattern.RewriteRule(
        lambda op, x, w: op.Relu(op.Conv(x, w)),
        lambda op, x, w: op.FusedConv(x, w, _domain="com.microsoft"),
    )
    model = ir.serde.deserialize_model(chains.residual_chain(nodes))
    with stopwatch():
        count = rule.apply_to_model(model)
    if count != nodes // 5:
        raise SystemExit(f"onnxscript made {count} rewrites")


def simplify(source: Path, result: Path) -> None:
    """onnxoptimizer's nearest passes. It leaves the arithmetic on the weights to the runtime."""
    import onnxoptimizer

    no_ops = ["cast", "concat", "dropout", "pad", "reshape", "transpose"]
    passes = ["eliminate_identity", *(f"eliminate_nop_{op}" for op in no_ops)]
    passes += ["fuse_bn_into_conv", "eliminate_deadend", "eliminate_unused_initializer"]
    with stopwatch():
        onnx.save(onnxoptimizer.optimize(onnx.load(source), passes), result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["place", "rewrite", "simplify", "write-chain"])
    parser.add_argument("files", type=Path, nargs="*", help="what is read and written")
    parser.add_argument("--nodes", type=int, default=10_000)
    arguments = parser.parse_args()
    match arguments.work:
        case "place":
            place(arguments.nodes)
        case "rewrite":
            rewrite(arguments.nodes)
        case "simplify":
            simplify(*arguments.files)
        case "write-chain":
            onnx.save(chains.unfolded_chain(arguments.nodes), arguments.files[0])


if __name__ == "__main__":
    main()
