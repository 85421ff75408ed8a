// Fuses Conv-BN-Relu-MaxPool in place, in a Boost graph with operators of its own. It needs no
// ONNX.
#include <qfuse/engine.hpp>

#include <iostream>

namespace own_graph {

using namespace qfuse::pattern;

enum class Kind : std::uint8_t { input, conv, norm, relu, copy, pool, block };
struct Instruction {
  Kind kind = Kind::input;
};
using Ir = boost::adjacency_list<boost::listS, boost::listS, boost::bidirectionalS, Instruction,
                                 qfuse::EdgePorts>;

constexpr std::array<qfuse::Op, 7> ops = {qfuse::Op{}, "Conv",    "BatchNormalization", "Relu",
                                          "Identity",  "MaxPool", "npu::Block"};

struct Traits {
  static qfuse::Op op(Instruction vertex) { return ops[static_cast<std::size_t>(vertex.kind)]; }
  static Instruction vertex(qfuse::Node node) {
    return {static_cast<Kind>(std::ranges::find(ops, node.op()) - ops.begin())};
  }
  static qfuse::EdgePorts ports(qfuse::EdgePorts edge) { return edge; }
  static qfuse::EdgePorts edge(qfuse::EdgePorts ports) { return ports; }
};

using copies = through<op<"Identity">>;
using block = chain<as<"conv", op<"Conv">>, copies, op<"BatchNormalization">, copies, op<"Relu">,
                    copies, op<"MaxPool">>;
constexpr auto fuse = qfuse::rule<"block", block, op<"npu::Block", inputs_of<"conv">>>;

} // namespace own_graph

int main() {
  using enum own_graph::Kind;
  own_graph::Ir ir;
  auto last = add_vertex({input}, ir);
  for (const auto kind : {conv, norm, copy, relu, copy, copy, pool, conv, norm, relu, pool, relu}) {
    const auto next = add_vertex({kind}, ir);
    add_edge(std::exchange(last, next), next, ir);
  }
  std::cout << qfuse::rewrite(ir, own_graph::Traits{}, own_graph::fuse).total() << " fused, "
            << num_vertices(ir) << " vertices left\n";
}
