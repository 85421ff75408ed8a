// Where a node or a value lies in a model that has bodies.
#pragma once

#include "qfuse/graph/handles.hpp"

#include <concepts>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

/// The nodes, each with one of its attributes, that lead from the main graph to a body. That of the
/// main graph is empty.
using BodyPath = std::vector<std::pair<NodeId, std::string>>;

namespace detail {

template <std::regular Key> struct Address {
  BodyPath path;
  Key id{};

  friend auto operator<=>(const Address&, const Address&) = default;
};

} // namespace detail

using NodeAt = detail::Address<NodeId>;
using ValueAt = detail::Address<ValueId>;

} // namespace qfuse
