// Reads plans, and quantizes test models.
#pragma once

#include "support/judge.hpp"

#include "qfuse/quantize/quantize.hpp"
#include "qfuse/targets/api.hpp"

#include <doctest/doctest.h>

#include <string>

namespace qfuse::testing {

/// What a target decides about a model's nodes, each named by its output.
class Decisions {
public:
  Decisions(const Model& model, const Target& target, const PlanOptions& options = {})
      : placed(place(model, target, options)) {}

  Placement placed;

  /// The quantized inputs, as in "01".
  [[nodiscard]] std::string ports(Value output) const {
    std::string list;
    for (const Plan::Input& input : placed.plan.inputs) {
      list += is(input.node, output) ? std::to_string(input.port) : "";
    }
    return list;
  }

  [[nodiscard]] bool is_fused(Value output) const {
    return std::any_of(placed.plan.fusions.begin(), placed.plan.fusions.end(),
                       [&](const Plan::Fusion& fusion) { return is(fusion.node, output); });
  }

  /// The rule that keeps the node float, or "".
  [[nodiscard]] std::string excluded_by(Value output) const {
    for (const Plan::Exclusion& exclusion : placed.plan.exclusions) {
      if (is(exclusion.node, output)) {
        return exclusion.rule;
      }
    }
    return "";
  }

  [[nodiscard]] bool has_quantized_output(Value output) const {
    return std::any_of(placed.plan.outputs.begin(), placed.plan.outputs.end(),
                       [&](const Plan::Output& entry) {
                         return placed.model.graph[entry.value].name() == output.name();
                       });
  }

private:
  [[nodiscard]] bool is(NodeId node, Value output) const {
    return placed.model.graph[node].output().name() == output.name();
  }
};

/// Quantizes with one range for every tensor. Test models keep about unit variance.
inline Quantized quantize_within(const Model& model, const Target& target, Range range = {-6, 6},
                                 const PlanOptions& options = {}) {
  const Placement placed = place(model, target, options);
  Ranges ranges;
  for (const Value value : detail::measured_values(placed.model.graph, placed.plan)) {
    ranges[detail::range_name(value)] = range;
  }
  return quantize(model, ranges, target, options);
}

} // namespace qfuse::testing
