// Taking nodes out of a finished plan. That only ever drops Q/DQ pairs, so it needs no new range.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/quantize/body_plans.hpp"
#include "qfuse/quantize/plan.hpp"
#include "qfuse/quantize/scales.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

/// The rules under which a plan lists what was taken out of it.
inline constexpr std::string_view unknown_range_rule = "unknown-range";
inline constexpr std::string_view unreached_rule = "unreached";
inline constexpr std::string_view mixed_ranges_rule = "mixed-ranges";
inline constexpr std::string_view outliers_rule = "outliers";
inline constexpr std::string_view runtime_fault_rule = "runtime-fault";

inline constexpr std::string_view no_layer_rule = "no-layer";

/// Whether a layer or a table is quantized, by the plan or in the model as it came.
inline bool quantizes_layers(const Graph& graph, const Plan& plan, const OpTable& operators = {}) {
  const auto at_layer = [&](const Plan::Input& input) {
    const Node node = graph[input.node];
    return is_weighted_layer(node) || operators[node.op()].is(OpClass::linear) ||
           !node.op().is_standard() || (node.is("Gather") && node.input(0).constant() != nullptr);
  };
  const auto in_body = [&](const Plan::Body& body) {
    return quantizes_layers(body_of(graph[body.node], body.attribute), body.plan, operators);
  };
  const auto came_quantized = [](Node node) {
    return is_weighted_layer(node) && node.input(0).producer().is("DequantizeLinear");
  };
  return std::ranges::any_of(plan.inputs, at_layer) || std::ranges::any_of(plan.bodies, in_body) ||
         std::ranges::any_of(graph.nodes(), came_quantized);
}

/// The nodes with a quantized input or body, producers first.
inline std::vector<NodeId> quantized_nodes(const Graph& graph, const Plan& plan) {
  std::vector<bool> quantized(graph.id_limit());
  for (const Plan::Input& input : plan.inputs) {
    quantized[static_cast<Id>(input.node)] = true;
  }
  for (const Plan::Body& body : plan.bodies) {
    if (quantizes_anything(body.plan)) {
      quantized[static_cast<Id>(body.node)] = true;
    }
  }
  std::vector<NodeId> nodes;
  for (const Node node : graph.nodes()) {
    if (quantized[Access::id(node)]) {
      nodes.push_back(node.id());
    }
  }
  return nodes;
}

/// The names of the nodes that a rule keeps float, with those in bodies.
inline std::vector<std::string> nodes_excluded_by(std::string_view rule, const Model& model,
                                                  const Plan& plan) {
  std::vector<std::string> names;
  for_each_plan(model, plan, [&](const Model& part, const Plan& own, const std::string& /*path*/) {
    for (const Plan::Exclusion& exclusion : own.exclusions) {
      if (const Node node = part.graph[exclusion.node]; node && exclusion.rule == rule) {
        names.push_back(source_label(part, node));
      }
    }
  });
  return names;
}

/// Neither their inputs nor their results, nor those of what was fused into them, stay quantized.
inline void keep_float(const Graph& graph, Plan& plan, const std::set<NodeId>& nodes,
                       std::string_view rule) {
  std::set<NodeId> kernels = nodes;
  for (const Plan::Fusion& fusion : plan.fusions) {
    if (nodes.contains(fusion.into)) {
      kernels.insert(fusion.node);
    }
  }
  std::erase_if(plan.inputs, [&](const Plan::Input& input) { return nodes.contains(input.node); });
  std::erase_if(plan.bodies, [&](const Plan::Body& own) { return nodes.contains(own.node); });
  std::erase_if(plan.modes, [&](const Plan::NodeMode& own) { return nodes.contains(own.node); });
  std::erase_if(plan.roundings,
                [&](const Plan::Rounding& own) { return nodes.contains(own.node); });
  std::erase_if(plan.outputs, [&](const Plan::Output& output) {
    return kernels.contains(graph[output.value].producer().id());
  });
  std::erase_if(plan.fusions,
                [&](const Plan::Fusion& fusion) { return kernels.contains(fusion.node); });
  for (const NodeId node : nodes) {
    plan.exclusions.push_back({node, std::string(rule)});
  }
}

inline void keep_all_float(const Graph& graph, Plan& plan) {
  std::set<NodeId> nodes;
  for (const Plan::Input& input : plan.inputs) {
    nodes.insert(input.node);
  }
  keep_float(graph, plan, nodes, no_layer_rule);
  plan.outputs.clear();
  plan.ties.clear();
  for (Plan::Body& body : plan.bodies) {
    keep_all_float(body_of(graph[body.node], body.attribute), body.plan);
  }
}

/// Calls `prune()`. If that leaves the plan's last layer float, all else stays float too.
template <std::invocable Prune>
void prune_plan(const Graph& graph, Plan& plan, const Format& format, const Prune& prune) {
  const bool had_layers =
      format.needs_layers && !storage_of(graph).is_body && quantizes_layers(graph, plan);
  prune();
  if (had_layers && !quantizes_layers(graph, plan)) {
    keep_all_float(graph, plan);
  }
}

/// Leaves no Q/DQ pair on the values whose ids are set in `unfit`.
inline void keep_values_float(const Graph& graph, Plan& plan, const std::vector<bool>& unfit,
                              std::string_view rule) {
  std::set<NodeId> nodes;
  for (const Plan::Input& input : plan.inputs) {
    if (unfit[Access::id(graph[input.node].input(input.port))]) {
      nodes.insert(input.node);
    }
  }
  std::set<NodeId> producers;
  for (const Plan::Output& output : plan.outputs) {
    if (unfit[static_cast<Id>(output.value)]) {
      producers.insert(graph[output.value].producer().id());
    }
  }
  for (const Plan::Fusion& fusion : plan.fusions) {
    if (producers.erase(fusion.node) != 0) {
      nodes.insert(fusion.into);
    }
  }
  nodes.merge(producers);
  keep_float(graph, plan, nodes, rule);
  std::erase_if(plan.ties, [&](const Plan::Tie& tie) {
    return !tie.inherits && unfit[static_cast<Id>(tie.with)];
  });
}

/// By id, whether a quantized layer reads a value, perhaps through copy operators.
inline std::vector<bool> values_that_layers_read(const Graph& graph, const Plan& plan) {
  std::vector<bool> read(graph.id_limit());
  for (const Plan::Input& input : plan.inputs) {
    if (match<pattern::linear_op>(graph[input.node])) {
      read[Access::id(graph[input.node].input(input.port))] = true;
    }
  }
  const std::vector<Node> nodes = graph.nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (match<pattern::copy_op>(*node) &&
        std::ranges::any_of(node->outputs(), [&](Value out) { return read[Access::id(out)]; })) {
      for (const Value input : node->inputs()) {
        read[Access::id(input)] = true;
      }
    }
  }
  return read;
}

} // namespace qfuse::detail
