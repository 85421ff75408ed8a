// The definitions for graph.hpp.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE Graph::Graph(std::int64_t opset) { storage_->opsets[""] = opset; }

QFUSE_INLINE Graph::Graph(const Graph& other)
    : storage_(std::make_unique<detail::Storage>(*other.storage_)) {}

QFUSE_INLINE std::vector<Node> Graph::nodes() const& {
  const std::vector<detail::Id> order = detail::topological_order(*storage_);
  std::vector<Node> nodes;
  nodes.reserve(order.size());
  for (const detail::Id id : order) {
    nodes.push_back(detail::Access::node(*storage_, id));
  }
  return nodes;
}

QFUSE_INLINE std::vector<Value> Graph::inputs() const& {
  std::vector<Value> values;
  values.reserve(storage_->inputs.size());
  for (const detail::Id id : storage_->inputs) {
    values.push_back(detail::Access::value(*storage_, id));
  }
  return values;
}

} // namespace qfuse
