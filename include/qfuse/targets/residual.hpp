// Telling the branch of a residual Add from its skip connection.
#pragma once

#include "qfuse/quantize/planner.hpp"

#include <cstddef>
#include <map>
#include <optional>
#include <utility>

namespace qfuse::detail::placement {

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

/// The input of an Add that stays float and fuses with it, if the Add is residual.
inline std::optional<std::size_t> branch_port(Node add, const Planner& plan) {
  const Node first = add.input(0).producer();
  const Node second = add.input(1).producer();
  const Node first_conv = plan.backbone(first);
  const Node second_conv = plan.backbone(second);
  if (first_conv == second_conv) {
    return std::nullopt;
  }
  if (first_conv && second_conv) {
    // Both descend from their common ancestor, so the deeper one is the farther from it.
    return plan.depth(first) > plan.depth(second) ? 0 : 1;
  }
  const Node conv = first_conv ? first_conv : second_conv;
  const bool forks_at_conv =
      conv.output().use_count() > 1 && common_ancestor(first, second, plan) == conv;
  return forks_at_conv ? std::nullopt : std::optional<std::size_t>(first_conv ? 0 : 1);
}

} // namespace qfuse::detail::placement
