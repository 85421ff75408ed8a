// Replaces an If whose condition is a constant by the branch that it takes.
#pragma once

#include "qfuse/rewrite/editor.hpp"
#include "qfuse/simplify/operands.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace qfuse::detail {

/// Null unless the node is an If that always takes one branch.
inline const Graph* taken_branch(Node node) {
  const Tensor* condition = node.input(0).constant();
  if (!node.is("If") || condition == nullptr || condition->size() != 1 ||
      condition->element_type() != ElementType::boolean) {
    return nullptr;
  }
  const char* name = condition->at<std::uint8_t>(0) != 0 ? "then_branch" : "else_branch";
  const Attribute* branch = AttributeAccess::find(node.attributes(), intern(name));
  return branch != nullptr ? branch->body() : nullptr;
}

/// All that a node reads: its inputs, and then what its bodies capture.
inline std::vector<Value> operands_of(Node node) {
  const Storage& graph = Access::storage(node);
  std::vector<Value> operands;
  for (std::size_t port = 0; port < graph.operand_count(Access::id(node)); ++port) {
    operands.push_back(Access::value(graph, graph.operand(Access::id(node), port)));
  }
  return operands;
}

/// Adds a copy of another graph's node, with its bodies, its names and its types.
inline Node add_copy(Editor& edit, Node node, const std::vector<Value>& operands) {
  const Node copy = edit.add_node(node.op(), operands, node.output_count());
  // The editor has no call that attaches a body. A new vertex needs no record to be taken back.
  auto& graph = const_cast<Storage&>(Access::storage(copy));
  const Vertex& from = Access::vertex(node);
  Vertex& to = graph.at(Access::id(copy));
  *to.details = *from.details;
  to.edited = from.edited;
  to.has_body = from.has_body;
  to.arity = from.arity;
  to.present = from.present;
  for (std::size_t port = 0; port < node.output_count(); ++port) {
    Vertex& result = graph.at(Access::id(copy.output(port)));
    *result.details = *Access::vertex(node.output(port)).details;
    result.omitted = Access::vertex(node.output(port)).omitted;
  }
  return copy;
}

/// If(c) = the branch's nodes. False if the branch holds a sparse tensor, which no edit can add.
inline bool inline_branch(Editor& edit, Node choice) {
  const Graph& branch = *taken_branch(choice);
  const std::vector<Value> results = branch.outputs();
  if (results.size() != choice.output_count() || !branch.inputs().empty()) {
    return false;
  }
  const std::vector<Value> outer = operands_of(choice);
  std::vector<Value> copies(branch.id_limit());
  const auto copy_of = [&](Value inner) -> Value& { return copies[Access::id(inner)]; };
  for (Id id = sink + 1; id < branch.id_limit(); ++id) {
    const Value inner = branch[static_cast<ValueId>(id)];
    const Vertex& vertex = Access::vertex(inner);
    if (vertex.role == Role::captured) {
      copy_of(inner) = outer[choice.input_count() + vertex.port];
    } else if (vertex.role == Role::stored && inner.constant() != nullptr) {
      copy_of(inner) = edit.add_constant(*inner.constant(), inner.name());
    } else if (vertex.role == Role::stored) {
      return false;
    }
  }
  for (const Node node : branch.nodes()) {
    std::vector<Value> operands = operands_of(node);
    std::transform(operands.begin(), operands.end(), operands.begin(), copy_of);
    const Node copy = add_copy(edit, node, operands);
    for (std::size_t port = 0; port < node.output_count(); ++port) {
      copy_of(node.output(port)) = copy.output(port);
    }
  }
  for (std::size_t port = 0; port < results.size(); ++port) {
    const Value result = copy_of(results[port]);
    // The rest of the graph knows the result by the If's name for it.
    if (Access::vertex(results[port]).role != Role::captured && !result.is_graph_output()) {
      edit.rename(result, "");
    }
    edit.replace(choice.output(port), result);
  }
  edit.erase(choice);
  return true;
}

/// Whether an If is left whose condition follows from constants and static shapes alone. `fixed`
/// says that of each value that the graph captures.
inline bool has_fixed_condition(const Graph& graph, const std::vector<bool>& fixed = {}) {
  std::vector<bool> computed(graph.id_limit());
  const auto is_fixed = [&](Value value) {
    const Vertex& vertex = Access::vertex(value);
    return vertex.role == Role::captured
               ? bool{fixed[vertex.port]}
               : !value || vertex.role == Role::stored || computed[Access::id(value)];
  };
  for (const Node node : graph.nodes()) {
    const std::vector<Value> operands = operands_of(node);
    std::vector<bool> captured(operands.size() - node.input_count());
    std::transform(operands.end() - std::ssize(captured), operands.end(), captured.begin(),
                   is_fixed);
    const auto within = [&](const Attribute& attribute) {
      return attribute.body() != nullptr && has_fixed_condition(*attribute.body(), captured);
    };
    if ((node.is("If") && is_fixed(node.input(0))) ||
        std::any_of(node.attributes().begin(), node.attributes().end(), within)) {
      return true;
    }
    const bool known = ((node.is("Shape") || node.is("Size")) && is_static(node.input(0))) ||
                       std::all_of(operands.begin(), operands.end(), is_fixed);
    for (const Value result : node.outputs()) {
      computed[Access::id(result)] = known;
    }
  }
  return false;
}

} // namespace qfuse::detail
