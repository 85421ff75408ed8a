// The definitions for order.hpp.
#pragma once

#include "qfuse/graph/order.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstdint>

namespace qfuse::detail {

QFUSE_NOINLINE QFUSE_INLINE std::vector<Id> live_nodes(const Storage& graph) {
  std::vector<Id> nodes(graph.size());
  std::size_t count = 0;
  for (Id id = 0; id < nodes.size(); ++id) {
    nodes[count] = id;
    count += graph.is_live_node(id) ? 1U : 0U;
  }
  nodes.erase(nodes.begin() + static_cast<std::ptrdiff_t>(count), nodes.end());
  return nodes;
}

QFUSE_NOINLINE QFUSE_INLINE std::vector<Id> topological_order(const Storage& graph) {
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

QFUSE_INLINE Id spread_ranks(Storage& graph) {
  for (const Id node : topological_order(graph)) {
    std::uint64_t rank = 0;
    for (std::size_t port = 0; port < graph.operand_count(node); ++port) {
      const Id producer = graph.at(graph.operand(node, port)).producer;
      // Only in a cycle does a node come before one of its producers has a rank.
      if (producer != nothing && graph.at(producer).rank == 0) {
        return node;
      }
      rank = std::max(rank, graph.at(producer).rank);
    }
    graph.at(node).rank = rank + Storage::rank_stride;
  }
  return nothing;
}

} // namespace qfuse::detail
