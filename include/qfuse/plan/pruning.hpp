// Taking nodes out of a finished plan. That only ever drops Q/DQ pairs, so it needs no new range.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/plan/plan.hpp"
#include "qfuse/plan/scopes.hpp"

#include <algorithm>
#include <concepts>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Whether a layer or a table is quantized, by the plan or in the model as it came.
inline bool quantizes_layers(const Scopes& scopes, const Plan& plan, const OpTable& operators) {
  const auto is_layer = [&](Node node) {
    return is_weighted_layer(node) || operators[node.op()].is(OpClass::linear) ||
           !node.op().is_standard() || (node.is("Gather") && node.input(0).constant() != nullptr);
  };
  const auto came_quantized = [](Node node) {
    return is_weighted_layer(node) && node.input(0).producer().is("DequantizeLinear");
  };
  return std::ranges::any_of(scopes, [&](const Scope& scope) {
    const auto at_layer = [&](const auto& entry) {
      return entry.second.is_quantized() && is_layer(scope.graph[entry.first]);
    };
    return std::ranges::any_of(plan.within(scope.path).nodes, at_layer) ||
           std::ranges::any_of(scope.graph.nodes(), came_quantized);
  });
}

/// Producers first, and those of the main graph before those of its bodies.
inline std::vector<NodeAt> quantized_nodes(const Scopes& scopes, const Plan& plan) {
  std::vector<NodeAt> nodes;
  for (const Scope& scope : scopes) {
    const GraphPlan& own = plan.within(scope.path);
    for (const Node node : scope.graph.nodes()) {
      if (own.of(node.id()).is_quantized()) {
        nodes.push_back({scope.path, node.id()});
      }
    }
  }
  return nodes;
}

inline bool quantizes_anything(const GraphPlan& plan) {
  return std::ranges::any_of(plan.nodes,
                             [](const auto& entry) { return entry.second.is_quantized(); });
}

/// The names of the nodes that a plan leaves float for this cause.
inline std::vector<std::string> nodes_excluded_for(Cause cause, const Scopes& scopes,
                                                   const Plan& plan) {
  std::vector<std::string> names;
  for (const Scope& scope : scopes) {
    for (const auto& [id, own] : plan.within(scope.path).nodes) {
      if (own.exclusion && own.exclusion->cause == cause && scope.graph[id]) {
        names.push_back(scopes.name_of({scope.path, id}));
      }
    }
  }
  return names;
}

/// Neither their inputs nor their results, nor those of what was fused into them, stay quantized.
inline void keep_float(const Graph& graph, GraphPlan& plan, const std::set<NodeId>& nodes,
                       const Reason& reason) {
  if (nodes.empty()) {
    return;
  }
  std::set<NodeId> kernels = nodes;
  for (auto& [id, own] : plan.nodes) {
    if (own.fused_into && nodes.contains(own.fused_into->choice)) {
      kernels.insert(id);
      own.fused_into.reset();
    }
  }
  for (auto& [id, own] : plan.values) {
    if (kernels.contains(graph[id].producer().id())) {
      own.output.reset();
    }
  }
  for (const NodeId node : nodes) {
    NodePlan& own = plan.nodes[node];
    own = {.specs = std::move(own.specs), .exclusion = reason};
  }
}

/// The same for the quantized nodes, anywhere in a model, for which a test holds.
template <std::predicate<NodeAt> Holds>
void keep_float_if(const Scopes& scopes, Plan& plan, const Reason& reason, const Holds& holds) {
  for (const Scope& scope : scopes) {
    std::set<NodeId> nodes;
    for (const auto& [id, own] : plan.within(scope.path).nodes) {
      if (own.is_quantized() && holds(NodeAt{scope.path, id})) {
        nodes.insert(id);
      }
    }
    keep_float(scope.graph, plan.within(scope.path), nodes, reason);
  }
}

inline void keep_all_float(const Scopes& scopes, Plan& plan) {
  keep_float_if(scopes, plan, {Cause::no_layer, "no-layer"}, [](const NodeAt&) { return true; });
  for (const Scope& scope : scopes) {
    for (auto& entry : plan.within(scope.path).values) {
      entry.second = {.spec = std::move(entry.second.spec)};
    }
  }
}

/// Leaves no Q/DQ pair on the values whose ids are set in `unfit`.
inline void keep_values_float(const Graph& graph, GraphPlan& plan, const std::vector<bool>& unfit,
                              const Reason& reason) {
  std::set<NodeId> nodes;
  for (const auto& [id, own] : plan.nodes) {
    for (const auto& input : own.inputs) {
      if (unfit[Access::id(graph[id].input(input.first))]) {
        nodes.insert(id);
      }
    }
  }
  for (auto& [id, own] : plan.values) {
    if (own.output && unfit[static_cast<Id>(id)]) {
      const NodeId producer = graph[id].producer().id();
      const auto& head = plan.of(producer).fused_into;
      nodes.insert(head ? head->choice : producer);
    }
    std::erase_if(own.ties, [&](const Decided<Tie>& tie) {
      return !tie.choice.inherits && unfit[static_cast<Id>(tie.choice.with)];
    });
  }
  keep_float(graph, plan, nodes, reason);
}

/// By id, whether a quantized layer reads a value, perhaps through copy operators.
inline std::vector<bool> values_that_layers_read(const Graph& graph, const GraphPlan& plan) {
  std::vector<bool> read(graph.id_limit());
  for (const auto& [id, own] : plan.nodes) {
    for (const auto& input : own.inputs) {
      if (match<pattern::linear_op>(graph[id])) {
        read[Access::id(graph[id].input(input.first))] = true;
      }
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
