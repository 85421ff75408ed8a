// The definitions for branches.hpp.
#pragma once

#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/rewrite/branches.hpp"
#include "qfuse/rewrite/splice.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <set>
#include <utility>
#include <vector>

namespace qfuse {

QFUSE_INLINE Value Branch::outer(Value value) {
  Value& inner = captures_[value.id()];
  if (value && !inner) {
    const auto port =
        static_cast<std::size_t>(std::ranges::find(*captured_, value) - captured_->begin());
    captured_->resize(std::max(captured_->size(), port + 1), value);
    inner = detail::add_capture(*body_, port, value);
  }
  return inner;
}

QFUSE_INLINE Value Branch::recomputed(Value value) {
  const Graph& around = *around_;
  std::set<NodeId> leading;
  const auto is_copied = [&](Value operand) { return copies_.contains(operand.id()); };
  detail::walk_back({value}, [&](Value next) {
    return next.producer() && !is_copied(next) && leading.insert(next.producer().id()).second;
  });
  const auto inner = [&](Value operand) {
    return is_copied(operand) ? copies_.at(operand.id()) : outer(operand);
  };
  for (const Node node : around.nodes()) {
    std::vector<Value> operands =
        leading.contains(node.id()) ? detail::operands_of(node) : std::vector<Value>();
    if (std::ranges::any_of(operands, is_copied)) {
      std::ranges::transform(operands, operands.begin(), inner);
      const Node copy = detail::add_copy(*edit_, node, operands);
      edit_->rename(copy, "");
      for (std::size_t port = 0; port < node.output_count(); ++port) {
        copies_[node.output(port).id()] = copy.output(port);
        edit_->rename(copy.output(port), "");
        edit_->set_type(copy.output(port), node.output(port).type());
      }
    }
  }
  return inner(value);
}

QFUSE_INLINE Node add_if(Editor& edit, Value condition, const BranchWriter& then,
                         const BranchWriter& otherwise) {
  std::vector<Value> operands;
  const auto written = [&](const BranchWriter& write) {
    auto body = std::make_shared<Graph>();
    detail::storage_of(*body).opsets = detail::storage_of(edit.graph()).opsets;
    detail::Transaction inner(*body);
    Branch branch(edit.graph(), *body, inner, operands);
    for (const Value result : write(branch)) {
      inner.add_output(result);
    }
    inner.commit();
    detail::storage_of(*body).is_body = true;
    return body;
  };
  const std::shared_ptr<const Graph> first = written(then);
  const std::shared_ptr<const Graph> second = written(otherwise);
  const std::vector<Value> results = first->outputs();
  if (results.size() != second->outputs().size()) {
    throw RewriteError("the branches of an If must have the same number of results");
  }
  operands.insert(operands.begin(), condition);
  const Node node = edit.add_node("If", operands, results.size());
  // A new vertex needs no record to be taken back.
  auto& vertex = const_cast<detail::Vertex&>(detail::Access::vertex(node));
  vertex.arity = vertex.present = 1;
  vertex.has_body = true;
  vertex.details->attributes = {detail::AttributeAccess::make("then_branch", first),
                                detail::AttributeAccess::make("else_branch", second)};
  for (std::size_t port = 0; port < results.size(); ++port) {
    edit.set_type(node.output(port), results[port].type());
  }
  return node;
}

} // namespace qfuse
