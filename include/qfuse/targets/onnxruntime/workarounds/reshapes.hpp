// ONNX Runtime merges Reshapes in a row whose last shape is static, and fails to load the model if
// the first has a computed target. Folding can make a shape static, so it merges them itself.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/rewrite.hpp"

namespace qfuse::detail {

/// What a file declares for an output may be stale, so there only a constant target counts.
inline bool has_static_result(Node node) {
  const Value result = node.output();
  return is_static(result) && element_count(*result.shape()) != 0 &&
         (!result.is_graph_output() || list_operand(node, "shape", 1) == result.shape());
}

inline Tensor shape_of_result(Node node) { return Tensor::list(*node.output().shape()); }

/// Reshape(Reshape(x, a), b) = Reshape(x, b)
template <IsModel M> auto computed_reshape_rule() {
  using namespace pattern;
  using computed = single_use<op<"Reshape", as<"x">, all_of<any, none_of<constant>>>>;
  using pair = op<"Reshape|Squeeze|Unsqueeze", computed, more_inputs, where<has_static_result>>;
  return rule<"merge-computed-reshape", as<"last", pair>,
              op<"Reshape", as<"x">, computed_constant<shape_of_result, "last">>>;
}

template <IsModel M> RewriteReport merge_computed_reshapes(M& model) {
  const Mandatory guard;
  return rewrite(model.graph, computed_reshape_rule<M>());
}

} // namespace qfuse::detail
