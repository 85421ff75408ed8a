// The orders in which the nodes of a graph are visited.
#pragma once

#include "qfuse/graph/storage.hpp"

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Out of line, or each caller would hold a copy of the vector's growth.
[[gnu::noinline]] inline void append(std::vector<Id>& ids, Id id) { ids.push_back(id); }

/// Live nodes, in the order in which they were added.
[[gnu::noinline]] inline std::vector<Id> live_nodes(const Storage& graph) {
  std::vector<Id> nodes(graph.size());
  std::size_t count = 0;
  for (Id id = 0; id < nodes.size(); ++id) {
    nodes[count] = id;
    count += graph.is_live_node(id) ? 1U : 0U;
  }
  nodes.erase(nodes.begin() + static_cast<std::ptrdiff_t>(count), nodes.end());
  return nodes;
}

/// Live nodes, producers first, and otherwise in the order in which they were added.
[[gnu::noinline]] inline std::vector<Id> topological_order(const Storage& graph) {
  if (graph.is_sorted()) {
    return live_nodes(graph);
  }
  std::vector<Id> order;
  order.reserve(graph.size() / 2);
  std::vector<std::uint8_t> seen(graph.size());
  std::vector<Id> path; // Pairs of a node and the port at which to go on.
  seen[nothing] = 1;
  for (Id start = 0; start < seen.size(); ++start) {
    if (!graph.is_live_node(start) || std::exchange(seen[start], 1) != 0) {
      continue;
    }
    for (Id node = start, port = 0;;) {
      if (port < graph.operand_count(node)) {
        const Id producer = graph.at(graph.operand(node, port++)).producer;
        if (std::exchange(seen[producer], 1) == 0) {
          append(path, std::exchange(node, producer));
          append(path, std::exchange(port, 0));
        }
        continue;
      }
      order.push_back(node);
      if (path.empty()) {
        break;
      }
      port = path.back();
      node = path[path.size() - 2];
      path.erase(path.end() - 2, path.end());
    }
  }
  return order;
}

} // namespace qfuse::detail
