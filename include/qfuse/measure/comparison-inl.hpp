// The definitions for comparison.hpp.
#pragma once

#include "qfuse/measure/compare.hpp"
#include "qfuse/measure/comparison.hpp"
#include "qfuse/support/linkage.hpp"

#include <numeric>
#include <vector>

namespace qfuse::detail {

QFUSE_INLINE Comparison compare_with(const Model& original, const Model& quantized,
                                     const AnyRunner& runner, const AnySource& samples,
                                     const CompareOptions& options) {
  Harness harness(original, runner, samples, options.shapes, options.threads, options.progress);
  if (options.most_feeds != 0) {
    std::vector<std::size_t> first(options.most_feeds);
    std::iota(first.begin(), first.end(), 0);
    harness = harness.only(std::move(first));
  }
  if (interface_of(original.graph) != interface_of(quantized.graph)) {
    throw ModelError("the models have different inputs or outputs, " +
                     interface_of(original.graph) + " and " + interface_of(quantized.graph) +
                     "; compare a model with a version of itself");
  }
  Comparison result;
  const bool ruined =
      compare_outputs(harness, original, quantized,
                      options.optimize.value_or(!is_foreign(quantized)), options, result);
  // NaN in a layer is of interest only if some reaches an output.
  compare_layers(harness, original, quantized, ruined ? LoneNaN::ruins : LoneNaN::is_skipped,
                 options.histograms, result);
  time_both(harness, original, quantized, result);
  return result;
}

} // namespace qfuse::detail
