// The definitions for order.hpp.
#pragma once

#include "qfuse/graph/order.hpp"

namespace qfuse::detail {

[[gnu::noinline]] QFUSE_INLINE std::vector<Id> live_nodes(const Storage& graph) {
  std::vector<Id> nodes(graph.size());
  std::size_t count = 0;
  for (Id id = 0; id < nodes.size(); ++id) {
    nodes[count] = id;
    count += graph.is_live_node(id) ? 1U : 0U;
  }
  nodes.erase(nodes.begin() + static_cast<std::ptrdiff_t>(count), nodes.end());
  return nodes;
}

[[gnu::noinline]] QFUSE_INLINE std::vector<Id> topological_order(const Storage& graph) {
  if (graph.is_sorted()) {
    return live_nodes(graph);
  }
  std::vector<Id> order;
  order.reserve(graph.size() / 2);
  std::vector<std::uint8_t> seen(graph.size());
  struct Visit {
    Id node;
    /// The next operand to follow.
    std::size_t port;
  };
  std::vector<Visit> path;
  const auto enter = [&](Id node) {
    if (std::exchange(seen[node], 1) == 0) {
      path.push_back({node, 0});
    }
  };
  seen[nothing] = 1;
  for (Id start = 0; start < seen.size(); ++start) {
    if (graph.is_live_node(start)) {
      enter(start);
    }
    while (!path.empty()) {
      if (Visit& last = path.back(); last.port < graph.operand_count(last.node)) {
        enter(graph.at(graph.operand(last.node, last.port++)).producer);
      } else {
        order.push_back(last.node);
        path.pop_back();
      }
    }
  }
  return order;
}

} // namespace qfuse::detail
