// The definitions for api.hpp.
#pragma once

#include "qfuse/simplify/api.hpp"
#include "qfuse/simplify/simplify.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE std::vector<Pass> all_passes() {
  using enum Pass;
  return {inline_functions, fold_constants,   fold_bodies,      fold_tables,       drop_no_ops,
          merge_duplicates, fold_shapes,      merge_reshapes,   merge_slices,      fold_pads,
          fold_batch_norm,  fold_into_layers, merge_arithmetic, cancel_transposes, matmul_to_gemm};
}

QFUSE_INLINE Pass pass_named(std::string_view name) {
  std::string known;
  for (std::size_t index = 0; index < detail::pass_names.size(); ++index) {
    if (detail::pass_names[index] == name) {
      return static_cast<Pass>(index);
    }
    detail::append_item(known, detail::pass_names[index]);
  }
  throw OptionError("there is no pass " + detail::in_quotes(name) + "; choose from " + known);
}

} // namespace qfuse
