// ONNX Runtime before 1.32 fuses a normalization without looking at the exponent of its Pow. It
// needs ranks for that, which rewriting can bring to light.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/rewrite.hpp"

namespace qfuse::detail {

/// A Sum of one input, which the runtime does not remove, ends its pattern.
template <IsModel M> RewriteReport fence_other_powers(M& model) {
  using namespace pattern;
  using power = as<"power", op<"Pow", any, all_of<any, none_of<splat<2>>>>>;
  using root = chain<op<"ReduceMean", power, more_inputs>, op<"Add", either_order<previous, any>>,
                     op<"Sqrt">>;
  const Mandatory guard;
  return rewrite(model.graph, rule<"fence-power", root>([](const auto& match, Editor& edit) {
                   const Value result = Node(match["power"_c]).output();
                   edit.set_type(edit.insert_after(result, "Sum"), result.type());
                 }));
}

} // namespace qfuse::detail
