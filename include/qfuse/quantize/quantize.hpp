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

inline std::string why_nothing_is_quantized(const Model& model, const Plan& plan,
                                            std::size_t layers) {
  const Graph& graph = model.graph;
  if (layers == 0) {
    return "the target finds no Conv, ConvTranspose, Gemm or MatMul; in subgraphs and local "
           "functions, only onnxruntime looks for them";
  }
  std::map<std::string, std::size_t> by_rule;
  for_each_plan(model, plan, [&](const Model& part, const Plan& own, const std::string& /*path*/) {
    for (const Plan::Exclusion& exclusion : own.exclusions) {
      if (is_weighted_layer(part.graph[exclusion.node])) {
        ++by_rule[exclusion.rule];
      }
    }
  });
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
/// mode, and then their tombstones tell what they were.
inline void count_layers(const Graph& graph, const Plan& plan, Quantized& counts) {
  using namespace pattern;
  using dequantized = op<"DequantizeLinear">;
  std::map<NodeId, Mode> modes;
  for (const Plan::NodeMode& stated : plan.modes) {
    const Node node = Access::node(storage_of(graph), static_cast<Id>(stated.node));
    const bool stays = static_cast<bool>(graph[stated.node]);
    const bool looks_up = node.is("Gather") || node.is("com.microsoft::EmbedLayerNormalization");
    counts.quantized_tables += looks_up && is_weight_only(stated.mode) ? 1U : 0U;
    if (is_weighted_layer(node) && stated.mode != Mode::int8) {
      modes[stated.node] = stated.mode;
      ++counts.layers_by_mode[stated.mode];
      ++counts.quantized_layers;
      counts.layers += stays ? 0U : 1U;
      counts.stored_layers += stays && !match<any_op<input<1, dequantized>>>(node) ? 1U : 0U;
    }
  }
  for (const Node node : graph.nodes()) {
    counts.layers += is_weighted_layer(node) ? 1U : 0U;
    if (is_weighted_layer(node) && !modes.contains(node.id()) &&
        match<any_op<dequantized, dequantized, more_inputs>>(node)) {
      ++counts.layers_by_mode[Mode::int8];
      ++counts.quantized_layers;
    }
  }
  for (const Plan::Body& body : plan.bodies) {
    if (const Node owner = graph[body.node]) {
      count_layers(body_of(owner, body.attribute), body.plan, counts);
    }
  }
}

inline Quantized summarized(Model model, Plan plan) {
  Quantized result{std::move(model), std::move(plan)};
  count_layers(result.model.graph, result.plan, result);
  if (result.quantized_layers == 0 && result.quantized_tables == 0) {
    result.warning = "no layer is quantized: " +
                     why_nothing_is_quantized(result.model, result.plan, result.layers);
  }
  return result;
}

/// What to tell a user who has no samples.
inline std::string modes_without_samples(const Target& target) {
  std::string list;
  for (const Mode mode : target.modes()) {
    if (!is_calibrated(mode)) {
      append_item(list, to_string(mode));
    }
  }
  return list.empty() ? "" : "; the modes that need none: " + list;
}

inline void require_modes_without_samples(const Target& target, const PlanOptions& options) {
  check_modes(target, options);
  const auto require_none = [&](Mode mode) {
    if (is_calibrated(mode)) {
      throw OptionError("mode " + in_quotes(to_string(mode)) + " needs samples" +
                        modes_without_samples(target));
    }
  };
  require_none(options.mode);
  for (const PlanOptions::NodeMode& entry : options.node_modes) {
    require_none(entry.mode);
  }
}

} // namespace detail

template <IsModel M>
Quantized quantize(M model, const Ranges& ranges, const Target& target,
                   const PlanOptions& options) {
  if (options.mode == Mode::automatic) {
    throw OptionError("mode 'auto' measures each layer, so it needs samples and not just ranges");
  }
  Placement placed = place(std::move(model), target, options);
  detail::spare_unfit_ranges(placed.model.graph, placed.plan, target.format(), ranges);
  Model result = apply_plan(std::move(placed.model), placed.plan, target, ranges);
  return detail::summarized(std::move(result), std::move(placed.plan));
}

template <IsModel M> Quantized quantize(M model, const Target& target, const PlanOptions& options) {
  detail::require_modes_without_samples(target, options);
  return quantize(std::move(model), Ranges(), target, options);
}

template <std::same_as<Placement> P> void allow_gaps(Ranges& ranges, const P& placement) {
  detail::fill_gaps(placement.model.graph, placement.plan, ranges);
}

} // namespace qfuse
