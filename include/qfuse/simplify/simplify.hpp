// Rewrites that leave a model's results as they are, up to float rounding.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/simplify/api.hpp"
#include "qfuse/simplify/cancel_transposes.hpp"
#include "qfuse/simplify/doubtful_shapes.hpp"
#include "qfuse/simplify/drop_no_ops.hpp"
#include "qfuse/simplify/fold_batch_norm.hpp"
#include "qfuse/simplify/fold_bodies.hpp"
#include "qfuse/simplify/fold_constants.hpp"
#include "qfuse/simplify/fold_into_layers.hpp"
#include "qfuse/simplify/fold_pads.hpp"
#include "qfuse/simplify/fold_shapes.hpp"
#include "qfuse/simplify/fold_tables.hpp"
#include "qfuse/simplify/matmul_to_gemm.hpp"
#include "qfuse/simplify/merge_arithmetic.hpp"
#include "qfuse/simplify/merge_duplicates.hpp"
#include "qfuse/simplify/merge_reshapes.hpp"
#include "qfuse/simplify/merge_slices.hpp"
#include "qfuse/simplify/norm_guard.hpp"
#include "qfuse/simplify/pool_to_reduce.hpp"
#include "qfuse/simplify/product_guards.hpp"
#include "qfuse/simplify/reshape_guard.hpp"
#include "qfuse/support/error.hpp"
#include "qfuse/support/text.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse {
namespace detail {

inline constexpr std::array<std::string_view, 16> pass_names = {
    "fold-constants", "fold-batch-norm",  "drop-no-ops",      "cancel-transposes",
    "pool-to-reduce", "inline-functions", "fold-tables",      "fold-shapes",
    "fold-pads",      "fold-into-layers", "merge-duplicates", "merge-reshapes",
    "merge-slices",   "merge-arithmetic", "fold-bodies",      "matmul-to-gemm"};

template <IsModel M> RewriteReport run_pass(M& model, Pass pass) {
  switch (pass) {
  case Pass::fold_constants: {
    RewriteReport report = fold_constants(model);
    return report += merge_computed_reshapes(model);
  }
  case Pass::fold_batch_norm: return fold_batch_norm(model);
  case Pass::drop_no_ops: return drop_no_ops(model);
  case Pass::cancel_transposes: return cancel_transposes(model);
  case Pass::pool_to_reduce: return pool_to_reduce(model);
  case Pass::inline_functions: return inline_functions(model);
  case Pass::fold_tables: return fold_tables(model);
  case Pass::fold_shapes: return fold_shapes(model);
  case Pass::fold_pads: return fold_pads(model);
  case Pass::fold_into_layers: return fold_into_layers(model);
  case Pass::merge_duplicates: return merge_duplicates(model);
  case Pass::merge_reshapes: return merge_reshapes(model);
  case Pass::merge_slices: return merge_slices(model);
  case Pass::merge_arithmetic: return merge_arithmetic(model);
  case Pass::fold_bodies: return fold_bodies(model);
  case Pass::matmul_to_gemm: return matmul_to_gemm(model);
  }
  throw OptionError("there is no pass number " + std::to_string(static_cast<int>(pass)));
}

} // namespace detail

template <IsModel M> RewriteReport simplify(M& model, const SimplifyOptions& options) {
  RewriteReport report;
  const std::size_t count = options.passes.size();
  for (std::size_t turn = 0, settled = 0; settled < count; ++turn) {
    const RewriteReport found = detail::with_sure_shapes(
        model, [&] { return detail::run_pass(model, options.passes[turn % count]); });
    settled = found.total() == 0 ? settled + 1 : 1;
    report += found;
  }
  if (report.total() != 0) {
    // Dropping nodes can bring a Transpose next to a product.
    report += detail::guard_products(model);
    report += detail::guard_powers(model);
  }
  return report;
}

} // namespace qfuse
