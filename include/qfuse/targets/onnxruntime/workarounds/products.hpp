// ONNX Runtime fuses a Transpose into the product that reads it. For some operands that kernel is
// wrong, so there the two must not be left side by side.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/rewrite.hpp"

namespace qfuse::detail {

inline bool swaps_last_axes(Node transpose) {
  auto perm = permutation(transpose);
  if (!perm || perm->size() < 2) {
    return false;
  }
  std::iter_swap(perm->end() - 2, perm->end() - 1);
  return is_identity(*perm);
}

/// If the right operand is empty, the kernel forgets to broadcast the left one's batch.
inline bool broadcasts_to_empty(Node product) {
  const Value left = product.input(0);
  const Value right = product.input(1);
  return right.rank() >= 3 && right.extent(0) != 1 && right.extent(-1) == dynamic &&
         left.rank() >= 2 && (left.rank() < right.rank() || left.extent(0) == 1);
}

template <IsModel M> auto product_guards() {
  using namespace pattern;
  using turned = op<"Transpose", as<"matrix">, where<swaps_last_axes>>;
  using product = op<"MatMul", either_order<turned, as<"vector", rank<1>>>>;
  // xᵀ v = v x, and v xᵀ = x v
  const auto turning = rule<"turn-vector-product", product>([](const auto& match, Editor& edit) {
    const bool vector_was_first = match.root().input(0) == match["vector"_c];
    edit.set_input(match.root(), vector_was_first ? 0 : 1, match["matrix"_c]);
    edit.set_input(match.root(), vector_was_first ? 1 : 0, match["vector"_c]);
  });
  // The fused kernel is for floats alone.
  using real = element<ElementType::float32, ElementType::float16, ElementType::float64,
                       ElementType::bfloat16>;
  const auto fence =
      rule<"fence-transpose", op<"MatMul", real, turned, where<broadcasts_to_empty>>>(
          [](const auto& match, Editor& edit) {
            const Type type = match.root().input(1).type();
            edit.set_type(edit.insert_before(match.root(), 1, "Sum"), type);
          });
  return rules(turning, fence);
}

/// With its optimizations off, the runtime packs constant integers without scales that are still to
/// be computed, and then gives nonsense. It leaves those behind an Identity as they are.
template <IsModel M> RewriteReport guard_packed_weights(M& model) {
  using namespace pattern;
  using early = op<"com.microsoft::MatMulNBits", any, constant, none_of<constant>, more_inputs>;
  const Mandatory guard;
  return rewrite(model.graph, rule<"hold-weight", early>([](const auto& match, Editor& edit) {
                   const Type type = match.root().input(1).type();
                   edit.set_type(edit.insert_before(match.root(), 1, "Identity"), type);
                 }));
}

template <IsModel M> RewriteReport guard_products(M& model) {
  const Mandatory guard;
  return rewrite(model.graph, product_guards<M>());
}

} // namespace qfuse::detail
