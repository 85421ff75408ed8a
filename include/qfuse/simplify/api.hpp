// Simplifying: what a user calls.
#pragma once

#include "qfuse/model/functions/functions.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/report.hpp"
#include "qfuse/shapes/api.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse {

enum class Pass : std::uint8_t {
  fold_constants,
  fold_batch_norm,
  drop_no_ops,
  cancel_transposes,
  pool_to_reduce,
  inline_functions,
  fold_tables,
  fold_shapes,
  fold_pads,
  fold_into_layers,
  merge_duplicates,
  merge_reshapes,
  merge_slices,
  merge_arithmetic,
  fold_bodies,
  matmul_to_gemm,
};

/// Every pass but `pool_to_reduce`, in a good order. The command calls this list "all".
std::vector<Pass> all_passes();

/// As in "fold-constants".
std::string to_string(Pass pass);

/// The inverse of `to_string`.
Pass pass_named(std::string_view name);

struct SimplifyOptions {
  std::vector<Pass> passes = {Pass::fold_constants, Pass::fold_batch_norm, Pass::drop_no_ops,
                              Pass::cancel_transposes};
};

/// Runs the passes in turn until none finds more to do. The model keeps its opset, and its inputs
/// and outputs.
template <IsModel M> RewriteReport simplify(M& model, const SimplifyOptions& options = {});

} // namespace qfuse
