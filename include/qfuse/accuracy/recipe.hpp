// All that a Q/DQ model is built from, which a search can vary.
#pragma once

#include "qfuse/accuracy/bias.hpp"
#include "qfuse/calibrate/calibrate.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace qfuse::detail {

struct Recipe {
  Model prepared;
  Plan plan;
  /// The nodes that the plan leaves float because a search chose so.
  std::vector<NodeId> kept{};
  /// For every value that a plan with more nodes left float is likely to need.
  Ranges ranges{};
  Shifts shifts{};

  template <IsModel M = Model> [[nodiscard]] Model build(const Target& target) const {
    M model = prepared;
    correct_biases(model.graph, plan, shifts);
    return apply_plan(std::move(model), plan, target, ranges);
  }

  [[nodiscard]] ScaleGroups groups(const Target& target) const {
    return {prepared.graph, plan, activation_spec(target.format())};
  }

  /// The quantized layers whose weights are known, in the graph's order.
  [[nodiscard]] std::vector<Filter> filters() const {
    const std::map<NodeId, Plan> parts = split_by_node(prepared.graph, plan);
    std::vector<Filter> layers;
    for (const Node node : prepared.graph.nodes()) {
      if (const Filter layer(node);
          layer && parts.contains(node.id()) && node.input(0).constant() == nullptr) {
        layers.push_back(layer);
      }
    }
    return layers;
  }
};

/// What `plan` measures, and what may need a range of its own once its neighbours stay float.
inline std::vector<Value> reachable_values(const Graph& graph, const Plan& plan) {
  std::vector<Value> values = measured_values(graph, plan);
  const auto add = [&](Value value) {
    if (is_activation(value)) {
      values.push_back(value);
    }
  };
  for (const Plan::Input& input : plan.inputs) {
    add(graph[input.node].input(input.port));
  }
  for (const Plan::Output& output : plan.outputs) {
    add(graph[output.value]);
  }
  std::sort(values.begin(), values.end(), [](Value a, Value b) { return a.id() < b.id(); });
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

} // namespace qfuse::detail
