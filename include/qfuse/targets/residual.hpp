// Telling the branch of a residual Add from its skip connection.
#pragma once

#include "qfuse/plan/planner.hpp"

#include <cstddef>
#include <iterator>
#include <map>
#include <utility>

namespace qfuse::detail {

/// The deepest node that two nodes both are, or descend from; null if none is near. Blocks are far
/// smaller than the bound, which keeps planning linear whatever the graph.
inline Node common_ancestor(Node a, Node b, const Planner& plan) {
  std::map<std::pair<std::size_t, NodeId>, std::pair<Node, unsigned>> frontier;
  const auto reach = [&](Node node, unsigned sides) {
    if (node) {
      auto& entry = frontier[{plan.depth(node), node.id()}];
      entry = {node, entry.second | sides};
    }
  };
  reach(a, 1);
  reach(b, 2);
  for (int budget = 256; budget > 0 && !frontier.empty(); --budget) {
    const auto [node, sides] = frontier.extract(std::prev(frontier.end())).mapped();
    if (sides == 3) {
      return node;
    }
    for (std::size_t port = 0; port < node.input_count() && budget > 0; ++port, --budget) {
      reach(node.input(port).producer(), sides);
    }
  }
  return {};
}

/// Whether `branch`, which ends a backbone, is the input of an Add that stays float and fuses with
/// it.
inline bool is_residual(Node add, Node branch, Node skip, const Planner& plan) {
  const Node conv = plan.backbone(branch);
  if (plan.backbone(skip) == conv) {
    return false;
  }
  if (plan.backbone(skip)) {
    // Both descend from their common ancestor, so the deeper one is the farther from it.
    return plan.depth(branch) != plan.depth(skip) ? plan.depth(branch) > plan.depth(skip)
                                                  : add.input(1).producer() == branch;
  }
  return conv.output().use_count() == 1 || common_ancestor(branch, skip, plan) != conv;
}

} // namespace qfuse::detail
