// Takes the Transpose out of a product of a matrix and a vector. ONNX Runtime fuses the two into a
// kernel that then gives wrong numbers, so they must not be left side by side.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/simplify/operands.hpp"

#include <algorithm>

namespace qfuse::detail {

inline bool swaps_last_axes(Node transpose) {
  auto perm = permutation(transpose);
  if (!perm || perm->size() < 2) {
    return false;
  }
  std::iter_swap(perm->end() - 2, perm->end() - 1);
  return is_identity(*perm);
}

template <IsModel M> RewriteReport turn_vector_products(M& model) {
  using namespace pattern;
  using turned = op<"Transpose", as<"matrix">, where<swaps_last_axes>>;
  using product = op<"MatMul", either_order<turned, as<"vector", rank<1>>>>;
  // xᵀ v = v x, and v xᵀ = x v
  const auto turning = rule<"turn-vector-product", product>([](const auto& match, Editor& edit) {
    const bool vector_was_first = match.root().input(0) == match["vector"_c];
    edit.set_input(match.root(), vector_was_first ? 0 : 1, match["matrix"_c]);
    edit.set_input(match.root(), vector_was_first ? 1 : 0, match["vector"_c]);
  });
  const Mandatory guard;
  return rewrite(model.graph, turning);
}

} // namespace qfuse::detail
