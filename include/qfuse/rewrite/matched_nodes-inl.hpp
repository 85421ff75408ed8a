// The definitions for matched_nodes.hpp.
#pragma once

#include "qfuse/rewrite/matched_nodes.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE std::vector<Node> MatchedNodes::nodes() const {
  std::vector<Node> nodes;
  nodes.reserve(ids_.size());
  for (const detail::Id id : ids_) {
    nodes.push_back(detail::Access::node(*graph_, id));
  }
  std::sort(nodes.begin(), nodes.end(), [](Node a, Node b) { return a.id() < b.id(); });
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

} // namespace qfuse
