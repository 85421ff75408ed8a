// Replaces a node by a copy of the graph that it runs: a branch, or a function's body.
#pragma once

#include "qfuse/rewrite/editor.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <iterator>
#include <set>
#include <string>
#include <vector>

namespace qfuse::detail {

/// All that a node reads: its inputs, and then what its bodies capture.
inline std::vector<Value> operands_of(Node node) {
  const Storage& graph = Access::storage(node);
  std::vector<Value> operands;
  for (std::size_t port = 0; port < graph.operand_count(Access::id(node)); ++port) {
    operands.push_back(Access::value(graph, graph.operand(Access::id(node), port)));
  }
  return operands;
}

/// Visits some values, and once each those from which they follow. It goes no further back from a
/// value for which `visit` returns false.
template <std::predicate<Value> Visit> void walk_back(std::vector<Value> open, const Visit& visit) {
  for (std::set<ValueId> seen; !open.empty();) {
    const Value value = open.back();
    open.pop_back();
    if (value && seen.insert(value.id()).second && visit(value) && value.producer()) {
      std::ranges::copy(operands_of(value.producer()), std::back_inserter(open));
    }
  }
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

/// `inner` takes the inputs of `owner`, or captures what `owner` captures, and has at least its
/// outputs. `prefix` goes in front of each copied name. False if `inner` holds a sparse tensor,
/// which no edit can add.
inline bool splice(Editor& edit, Node owner, const Graph& inner, const std::string& prefix = {}) {
  const std::vector<Value> outer = operands_of(owner);
  std::vector<Value> copies(inner.id_limit());
  const auto copy_of = [&](Value value) -> Value& { return copies[Access::id(value)]; };
  const auto prefixed = [&](const std::string& name) {
    return name.empty() ? name : prefix + name;
  };
  const std::vector<Value> inputs = inner.inputs();
  for (std::size_t port = 0; port < inputs.size(); ++port) {
    copy_of(inputs[port]) = owner.input(port);
  }
  for (Id id = sink + 1; id < inner.id_limit(); ++id) {
    const Value value = inner[static_cast<ValueId>(id)];
    const Vertex& vertex = Access::vertex(value);
    if (vertex.role == Role::captured) {
      copy_of(value) = outer[owner.input_count() + vertex.port];
    } else if (vertex.role == Role::stored && value.constant() != nullptr) {
      copy_of(value) = edit.add_constant(*value.constant(), prefixed(value.name()));
    } else if (vertex.role == Role::stored) {
      return false;
    }
  }
  for (const Node node : inner.nodes()) {
    std::vector<Value> operands = operands_of(node);
    std::transform(operands.begin(), operands.end(), operands.begin(), copy_of);
    const Node copy = add_copy(edit, node, operands);
    edit.rename(copy, prefixed(node.name()));
    for (std::size_t port = 0; port < node.output_count(); ++port) {
      copy_of(node.output(port)) = copy.output(port);
      edit.rename(copy.output(port), prefixed(node.output(port).name()));
    }
  }
  const std::vector<Value> results = inner.outputs();
  for (std::size_t port = 0; port < owner.output_count(); ++port) {
    const Value result = copy_of(results[port]);
    const Role role = Access::vertex(results[port]).role;
    // The rest of the graph knows the result by the owner's name for it.
    if (role != Role::captured && role != Role::input && !result.is_graph_output() &&
        !owner.output(port).name().empty()) {
      edit.rename(result, "");
    }
    edit.replace(owner.output(port), result);
  }
  edit.erase(owner);
  return true;
}

} // namespace qfuse::detail
