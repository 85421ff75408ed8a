// Reads plans, and quantizes test models.
#pragma once

#include "support/judge.hpp"

#include "qfuse/emit/scales.hpp"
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
    for (const auto& input : of(output).inputs) {
      list += std::to_string(input.first);
    }
    return list;
  }

  [[nodiscard]] bool is_fused(Value output) const { return of(output).fused_into.has_value(); }

  /// The rule that keeps the node float, or "".
  [[nodiscard]] std::string excluded_by(Value output) const {
    return of(output).exclusion.value_or(Reason()).text;
  }

  [[nodiscard]] bool has_quantized_output(Value output) const {
    return placed.plan.of(namesake(output).id()).output.has_value();
  }

private:
  [[nodiscard]] Value namesake(Value output) const {
    const std::vector<Node> nodes = placed.model.graph.nodes();
    const auto found =
        std::ranges::find(nodes, output.name(), [](Node node) { return node.output().name(); });
    return found == nodes.end() ? Value{} : found->output();
  }

  [[nodiscard]] const NodePlan& of(Value output) const {
    return placed.plan.of(namesake(output).producer().id());
  }
};

inline std::size_t quantized_inputs(const Plan& plan) {
  std::size_t count = 0;
  for (const auto& entry : plan.nodes) {
    count += entry.second.inputs.size();
  }
  return count;
}

/// Those of the main graph.
inline std::vector<Integers> integers_in(const Plan& plan) {
  std::vector<Integers> all;
  for (const auto& entry : plan.nodes) {
    for (const auto& given : entry.second.integers) {
      all.push_back(given.second.choice);
    }
  }
  return all;
}

inline std::size_t quantized_outputs(const Plan& plan) {
  return std::ranges::count_if(plan.values,
                               [](const auto& entry) { return entry.second.output.has_value(); });
}

/// Without those that inherit a scale.
inline std::size_t shared_scales(const Plan& plan) {
  std::size_t count = 0;
  for (const auto& entry : plan.values) {
    count += std::ranges::count_if(entry.second.ties,
                                   [](const auto& tie) { return !tie.choice.inherits; });
  }
  return count;
}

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
