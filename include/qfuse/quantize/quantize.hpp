// Quantizing from ranges that are already known.
#pragma once

#include "qfuse/ops/op_classes.hpp"
#include "qfuse/quantize/insertion.hpp"
#include "qfuse/quantize/placement.hpp"

#include "qfuse/quantize/unfit_ranges.hpp"

#include <cstddef>
#include <map>
#include <string>
#include <utility>

namespace qfuse {
namespace detail {

inline std::string why_nothing_is_quantized(const Graph& graph, const Plan& plan,
                                            std::size_t layers) {
  if (layers == 0) {
    return "the main graph has no Conv, ConvTranspose, Gemm or MatMul; subgraphs and local "
           "functions stay float";
  }
  std::map<std::string, std::size_t> by_rule;
  for (const Plan::Exclusion& exclusion : plan.exclusions) {
    if (match<pattern::linear_op>(graph[exclusion.node])) {
      ++by_rule[exclusion.rule];
    }
  }
  const auto is_unfit = [](Node node) {
    const ElementType type = node.input(0).element_type();
    return match<pattern::linear_op>(node) && type != ElementType::float32 &&
           type != ElementType::float16;
  };
  const std::vector<Node> nodes = graph.nodes();
  if (std::cmp_equal(std::ranges::count_if(nodes, is_unfit), layers)) {
    return "their operands are of type " +
           to_string(std::ranges::find_if(nodes, is_unfit)->input(0).element_type()) +
           "; export the model in float32 or float16";
  }
  std::string list;
  for (const auto& [rule, count] : by_rule) {
    append_item(list, std::to_string(count) + " by " + in_quotes(rule));
  }
  return list.empty() ? "no rule selects a layer with float32 or float16 operands"
                      : "layers are excluded: " + list;
}

/// Counts the layers of a model that `apply_plan` made.
inline Quantized summarized(Model model, Plan plan) {
  using namespace pattern;
  using quantized = any_op<op<"DequantizeLinear">, op<"DequantizeLinear">, more_inputs>;
  Quantized result{std::move(model), std::move(plan)};
  for (const Node node : result.model.graph.nodes()) {
    if (match<linear_op>(node)) {
      ++result.layers;
      result.quantized_layers += match<quantized>(node) ? 1U : 0U;
    }
  }
  if (result.quantized_layers == 0) {
    result.warning = "no layer is quantized: " +
                     why_nothing_is_quantized(result.model.graph, result.plan, result.layers);
  }
  return result;
}

} // namespace detail

template <IsModel M>
Quantized quantize(M model, const Ranges& ranges, const Target& target,
                   const PlanOptions& options) {
  Placement placed = place(std::move(model), target, options);
  detail::spare_unfit_ranges(placed.model.graph, placed.plan, target.format(), ranges);
  Model result = apply_plan(std::move(placed.model), placed.plan, target, ranges);
  return detail::summarized(std::move(result), std::move(placed.plan));
}

} // namespace qfuse
