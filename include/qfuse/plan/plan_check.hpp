// Refuses a plan that was made for another model, or that contradicts itself.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/plan/plan.hpp"
#include "qfuse/support/error.hpp"

namespace qfuse::detail {

inline void check_plan(const Graph& graph, const GraphPlan& plan) {
  const auto require = [](bool found) {
    if (!found) {
      throw OptionError("the plan was made for another model");
    }
  };
  for (const auto& [id, own] : plan.nodes) {
    const Node node = graph[id];
    require(node && (!own.fused_into || graph[own.fused_into->choice]));
    for (const auto& [port, reason] : own.inputs) {
      require(static_cast<bool>(node.input(port)));
      if (own.exclusion) {
        throw OptionError(
            "rule " + in_quotes(own.exclusion->text) + " keeps " + describe(node) + " float, but " +
            in_quotes(reason.text) +
            " has quantized it; exclude it in Stage::exclude, or take its inputs out of the plan");
      }
    }
    for (const auto& entry : own.integers) {
      require(node.input(entry.first).constant() != nullptr);
    }
  }
  for (const auto& [id, own] : plan.values) {
    require(static_cast<bool>(graph[id]));
    for (const Decided<Tie>& tie : own.ties) {
      require(static_cast<bool>(graph[tie.choice.with]));
    }
  }
}

} // namespace qfuse::detail
