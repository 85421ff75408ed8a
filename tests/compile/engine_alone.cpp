// A program on the engine alone, which vendoring.sh links without ONNX.
#include "qfuse/rewrite/rewrite.hpp"

int main() {
  using namespace qfuse::pattern;
  qfuse::Graph graph;
  qfuse::edit_graph(graph, [](qfuse::Editor& edit) {
    const qfuse::Value x = edit.add_input("x", {});
    edit.add_output(edit.add("Relu", {edit.add("Relu", {x})}));
  });
  const auto once = qfuse::rule<"once", op<"Relu", op<"Relu">>>(
      [](const auto& match, qfuse::Editor& edit) { edit.bypass(match.root()); });
  return qfuse::rewrite(graph, once).total() == 1 && graph.nodes().size() == 1 ? 0 : 1;
}
