// A program on the engine alone, which vendoring.sh links without ONNX.
#include "qfuse/engine.hpp"

constexpr int figure(std::size_t place) { return qfuse::version[place] - '0'; }
static_assert(QFUSE_VERSION == figure(0) * 10000 + figure(2) * 100 + figure(4));

int main() {
  using namespace qfuse::pattern;
  qfuse::Graph graph;
  qfuse::edit_graph(graph, [](qfuse::Editor& edit) {
    const qfuse::Value x = edit.add_input("x", {});
    edit.add_output(edit.add("Relu", {edit.add("Relu", {x})}));
  });
  const auto once = qfuse::rule<"once", op<"Relu", all_of<op<"Relu">, none_of<copy_op>>>>(
      [](const auto& match, qfuse::Editor& edit) { edit.bypass(match.root()); });
  return qfuse::rewrite(graph, once).total() == 1 && graph.nodes().size() == 1 ? 0 : 1;
}
