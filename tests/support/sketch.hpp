// Builds and prints graphs for the tests of the engine, which need no ONNX.
#pragma once

#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/rewrite/transaction.hpp"

#include <set>
#include <string>
#include <vector>

namespace qfuse::testing {

class Sketch {
public:
  Graph graph;
  detail::Transaction edit{graph};
  Value x = edit.add_input("x", {ElementType::float32, Shape{1, 4}});

  Node op(Op op, const std::vector<Value>& inputs, Attributes attributes = {}) {
    return edit.add_node(op, inputs, 1, std::move(attributes));
  }

  /// Applies operators one after another, and returns the last node.
  Node line(Value from, const std::vector<Op>& ops) {
    for (const Op next : ops) {
      from = edit.add(next, {from});
    }
    return from.producer();
  }

  Value constant(float number) { return edit.add_constant(Tensor::scalar(number)); }

  Graph& finish(const std::vector<Value>& outputs) {
    for (const Value output : outputs) {
      edit.rename(output, "y" + std::to_string(graph.outputs().size()));
      edit.add_output(output);
    }
    edit.commit();
    return graph;
  }
};

/// The operators of a graph, in order, as in "Conv Relu".
inline std::string ops_of(const Graph& graph) {
  std::string text;
  for (const Node node : graph.nodes()) {
    detail::append_item(text, node.op().name(), " ");
  }
  return text;
}

/// What edits have recorded about a node or a value.
inline std::string history_of(const detail::Handle& handle) {
  const detail::Vertex& vertex = detail::Access::vertex(handle);
  const auto& derivation = vertex.details->derivation;
  return "edited " + std::to_string(static_cast<int>(vertex.edited)) + " origin " +
         std::to_string(vertex.origin) + " into " + std::to_string(vertex.details->folded_into) +
         " rank " + std::to_string(vertex.rank) + (vertex.omitted ? " omitted" : "") +
         (derivation ? " from " + derivation->source : "") + " ";
}

/// All that a graph holds, including the order of uses and what edits have recorded.
inline std::string dump(const Graph& graph) {
  std::string text;
  const auto id = [](auto handle) {
    return std::to_string(detail::Access::id(handle)) + handle.name() + " ";
  };
  for (std::size_t i = 0; i < graph.id_limit(); ++i) {
    if (const Node node = graph[static_cast<NodeId>(i)]) {
      text += "\n" + id(node) + history_of(node) + std::string(node.op().name()) +
              std::to_string(node.attributes().size()) + " <- ";
      for (const Value input : node.inputs()) {
        text += id(input);
      }
    } else if (const Value value = graph[static_cast<ValueId>(i)]) {
      text += "\n" + id(value) + history_of(value) + to_string(value.type()) + " -> ";
      for (std::size_t use = 0; use < value.use_count(); ++use) {
        text += id(value.use(use).node) + std::to_string(value.use(use).port) + " ";
      }
    }
  }
  return text;
}

/// Whether nodes read only live values made before them, and uses and operands agree.
inline bool is_sound(const Graph& graph) {
  std::set<NodeId> made;
  std::size_t operands = 0;
  std::size_t uses = 0;
  for (const Node node : graph.nodes()) {
    for (const Value input : node.inputs()) {
      operands += input ? 1U : 0U;
      if (input &&
          (!graph[input.id()] || (input.producer() && !made.contains(input.producer().id())))) {
        return false;
      }
    }
    made.insert(node.id());
  }
  for (std::size_t i = 0; i < graph.id_limit(); ++i) {
    const Value value = graph[static_cast<ValueId>(i)];
    for (const Use use : value.readers()) {
      ++uses;
      if (!graph[use.node.id()] || use.node.input(use.port) != value) {
        return false;
      }
    }
  }
  const auto outputs = graph.outputs();
  return uses == operands && std::all_of(outputs.begin(), outputs.end(), [&](Value output) {
           return graph[output.id()].is_graph_output();
         });
}

} // namespace qfuse::testing
