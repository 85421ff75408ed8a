// The sizes of linear operators, on which it depends whether integers make them faster.
#pragma once

#include "qfuse/graph/handles.hpp"

#include <algorithm>
#include <cstdint>

namespace qfuse::detail {

/// An M x K matrix times a K x N one. An extent that is not known is `dynamic`.
struct ProductSize {
  std::int64_t k;
  std::int64_t n;

  explicit ProductSize(Node product) {
    const Value right = product.input(1);
    const bool transposed = product.attribute<std::int64_t>("transB", 0) != 0;
    k = right.extent(transposed || right.rank() == 1 ? -1 : -2);
    n = right.rank() == 1 ? 1 : right.extent(transposed ? -2 : -1);
    if (k == dynamic) {
      k = product.input(0).extent(product.attribute<std::int64_t>("transA", 0) != 0 ? -2 : -1);
    }
    if (n == dynamic) {
      n = product.output().extent(-1);
    }
  }
};

/// A Conv's weight is [outputs, inputs of one group, kernel...].
struct ConvSize {
  std::int64_t outputs;
  std::int64_t inputs;
  std::int64_t groups;
  std::int64_t shortest_side;
  std::int64_t longest_side;

  explicit ConvSize(Node conv)
      : outputs(conv.input(1).extent(0)), inputs(conv.input(1).extent(1)),
        groups(conv.attribute<std::int64_t>("group", 1)), shortest_side(conv.input(1).extent(2)),
        longest_side(shortest_side) {
    for (std::int64_t axis = 3; axis < conv.input(1).rank(); ++axis) {
      shortest_side = std::min(shortest_side, conv.input(1).extent(axis));
      longest_side = std::max(longest_side, conv.input(1).extent(axis));
    }
  }
};

constexpr bool is_known_below(std::int64_t extent, std::int64_t bound) {
  return extent != dynamic && extent < bound;
}

} // namespace qfuse::detail
