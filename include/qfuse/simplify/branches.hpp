// Replaces an If whose condition is a constant by the branch that it takes.
#pragma once

#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/editor.hpp"
#include "qfuse/rewrite/splice.hpp"

#include <algorithm>
#include <cstdint>
#include <iterator>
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

/// If(c) = the branch's nodes. False if the branch holds a sparse tensor, which no edit can add.
inline bool inline_branch(Editor& edit, Node choice) {
  const Graph& branch = *taken_branch(choice);
  return branch.outputs().size() == choice.output_count() && branch.inputs().empty() &&
         splice(edit, choice, branch);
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
