// The nodes that a match covers.
#pragma once

#include "qfuse/graph/handles.hpp"

#include <algorithm>
#include <span>
#include <vector>

namespace qfuse {
namespace detail {
struct Span;
} // namespace detail

/// The nodes that the operator patterns of a rule matched, look-ahead aside.
class MatchedNodes {
public:
  MatchedNodes(const detail::Storage& graph, std::span<const detail::Id> ids)
      : graph_(&graph), ids_(ids) {}

  /// Each node once, in the order of their ids.
  [[nodiscard]] std::vector<Node> nodes() const;

private:
  friend detail::Span;

  const detail::Storage* graph_;
  /// Recorded as the match unwinds, so the node that the pattern reached first is the last here.
  std::span<const detail::Id> ids_;
};

} // namespace qfuse
