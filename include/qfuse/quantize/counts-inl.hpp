// How many layers of a result are quantized, or else why none is.
#pragma once

#include "qfuse/ops/op_classes.hpp"
#include "qfuse/plan/scopes.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline std::string why_nothing_is_quantized(const Scopes& scopes, const Plan& plan,
                                            std::size_t layers) {
  const Graph& graph = scopes[BodyPath()].graph;
  if (layers == 0) {
    return "the target finds no Conv, ConvTranspose, Gemm or MatMul; in subgraphs and local "
           "functions, only onnxruntime looks for them";
  }
  std::map<std::string, std::size_t> by_rule;
  for (const Scope& scope : scopes) {
    for (const auto& [id, own] : plan.within(scope.path).nodes) {
      if (own.exclusion && is_weighted_layer(scope.graph[id])) {
        ++by_rule[own.exclusion->cause == Cause::accuracy ? "accuracy" : own.exclusion->text];
      }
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

/// Adds the layers of a graph that `apply_plan` made. A target may have replaced those that have a
/// precision, and then their tombstones tell what they were.
inline void count_layers(const Graph& graph, const GraphPlan& plan, Quantized& counts) {
  using namespace pattern;
  using dequantized = op<"DequantizeLinear">;
  for (const auto& [id, own] : plan.nodes) {
    if (own.mode() == Mode::int8) {
      continue;
    }
    const Node node = Access::node(storage_of(graph), static_cast<Id>(id));
    const bool stays = static_cast<bool>(graph[id]);
    const bool looks_up = node.is("Gather") || node.is("com.microsoft::EmbedLayerNormalization");
    counts.quantized_tables += looks_up && is_weight_only(own.mode()) ? 1U : 0U;
    if (is_weighted_layer(node)) {
      ++counts.layers_by_mode[own.mode()];
      ++counts.quantized_layers;
      counts.layers += stays ? 0U : 1U;
      counts.stored_layers += stays && !match<any_op<input<1, dequantized>>>(node) ? 1U : 0U;
    }
  }
  for (const Node node : graph.nodes()) {
    counts.layers += is_weighted_layer(node) ? 1U : 0U;
    if (is_weighted_layer(node) && plan.of(node.id()).mode() == Mode::int8 &&
        match<any_op<dequantized, dequantized, more_inputs>>(node)) {
      ++counts.layers_by_mode[Mode::int8];
      ++counts.quantized_layers;
    }
  }
}

QFUSE_INLINE Quantized summarized(Model model, Plan plan) {
  Quantized result{std::move(model), std::move(plan)};
  const Scopes scopes(result.model, result.plan);
  for (const Scope& scope : scopes) {
    count_layers(scope.graph, result.plan.within(scope.path), result);
  }
  if (result.quantized_layers == 0 && result.quantized_tables == 0) {
    result.warning =
        "no layer is quantized: " + why_nothing_is_quantized(scopes, result.plan, result.layers);
  }
  return result;
}

} // namespace qfuse::detail
