// The definitions for comparison.hpp.
#pragma once

#include "qfuse/measure/compare.hpp"
#include "qfuse/measure/comparison.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <vector>

namespace qfuse::detail {

QFUSE_INLINE Comparison compare_with(const Model& original, const Model& quantized,
                                     const AnyRunner& runner, const AnySource& samples,
                                     const CompareOptions& options) {
  const Harness harness(original, runner, samples, options.shapes, options.threads,
                        options.progress);
  if (interface_of(original.graph) != interface_of(quantized.graph)) {
    throw ModelError("the models have different inputs or outputs, " +
                     interface_of(original.graph) + " and " + interface_of(quantized.graph) +
                     "; compare a model with a version of itself");
  }
  const std::vector<Node> nodes = quantized.graph.nodes();
  const bool foreign = std::any_of(nodes.begin(), nodes.end(), [](Node node) {
    return node.is("QuantizeLinear") && node.input(0).constant() == nullptr &&
           node.input(2).element_type() == ElementType::int8;
  });
  Comparison result;
  const bool ruined = compare_outputs(harness, original, quantized,
                                      options.optimize.value_or(!foreign), options, result);
  // NaN in a layer is of interest only if some reaches an output.
  compare_layers(harness, original, quantized, ruined ? LoneNaN::ruins : LoneNaN::is_skipped,
                 result);
  time_both(harness, original, quantized, result);
  return result;
}

} // namespace qfuse::detail
