// Rewrites that leave a model's results as they are, up to float rounding.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/settle.hpp"
#include "qfuse/shapes/doubtful_shapes.hpp"
#include "qfuse/simplify/api.hpp"
#include "qfuse/simplify/cancel_transposes.hpp"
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
#include "qfuse/simplify/pool_to_reduce.hpp"
#include "qfuse/support/error.hpp"
#include "qfuse/support/text.hpp"
#include "qfuse/targets/onnxruntime/workarounds/powers.hpp"
#include "qfuse/targets/onnxruntime/workarounds/products.hpp"
#include "qfuse/targets/onnxruntime/workarounds/reshapes.hpp"

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace qfuse {
namespace detail {

/// Calls `visit(pass, name, run)` for every pass, in the order of `all_passes`. A `run` is compiled
/// only where it is called.
template <Callable Visit> void for_each_pass(const Visit& visit) {
  visit(Pass::inline_functions, "inline-functions", [](auto& m) { return inline_functions(m); });
  visit(Pass::fold_constants, "fold-constants", [](auto& m) {
    RewriteReport report = fold_constants(m);
    return report += merge_computed_reshapes(m);
  });
  visit(Pass::fold_bodies, "fold-bodies", [](auto& m) { return fold_bodies(m); });
  visit(Pass::fold_tables, "fold-tables", [](auto& m) { return fold_tables(m); });
  visit(Pass::drop_no_ops, "drop-no-ops", [](auto& m) { return drop_no_ops(m); });
  visit(Pass::merge_duplicates, "merge-duplicates", [](auto& m) { return merge_duplicates(m); });
  visit(Pass::fold_shapes, "fold-shapes", [](auto& m) { return fold_shapes(m); });
  visit(Pass::merge_reshapes, "merge-reshapes", [](auto& m) { return merge_reshapes(m); });
  visit(Pass::merge_slices, "merge-slices", [](auto& m) { return merge_slices(m); });
  visit(Pass::fold_pads, "fold-pads", [](auto& m) { return fold_pads(m); });
  visit(Pass::fold_batch_norm, "fold-batch-norm", [](auto& m) { return fold_batch_norm(m); });
  visit(Pass::fold_into_layers, "fold-into-layers", [](auto& m) { return fold_into_layers(m); });
  visit(Pass::merge_arithmetic, "merge-arithmetic", [](auto& m) { return merge_arithmetic(m); });
  visit(Pass::cancel_transposes, "cancel-transposes", [](auto& m) { return cancel_transposes(m); });
  visit(Pass::matmul_to_gemm, "matmul-to-gemm", [](auto& m) { return matmul_to_gemm(m); });
  visit(Pass::pool_to_reduce, "pool-to-reduce", [](auto& m) { return pool_to_reduce(m); });
}

template <IsModel M> RewriteReport run_pass(M& model, Pass pass) {
  std::optional<RewriteReport> report;
  for_each_pass([&](Pass each, std::string_view /*name*/, const auto& run) {
    if (each == pass) {
      report = with_sure_shapes(model, [&] { return run(model); });
    }
  });
  if (!report) {
    throw OptionError("there is no pass number " + std::to_string(static_cast<int>(pass)));
  }
  return *report;
}

} // namespace detail

template <IsModel M> RewriteReport simplify(M& model, const SimplifyOptions& options) {
  // How many passes in a row have left nothing to do.
  std::size_t settled = 0;
  RewriteReport report = detail::until_settled([&] {
    RewriteReport round;
    for (std::size_t i = 0; i < options.passes.size() && settled < options.passes.size(); ++i) {
      const RewriteReport found = detail::run_pass(model, options.passes[i]);
      settled = found.total() == 0 ? settled + 1 : 1;
      round += found;
    }
    return round;
  });
  if (report.total() != 0) {
    // Dropping nodes can bring a Transpose next to a product.
    report += detail::guard_products(model);
    detail::guard_packed_weights(model);
    report += detail::guard_powers(model);
  }
  return report;
}

} // namespace qfuse
