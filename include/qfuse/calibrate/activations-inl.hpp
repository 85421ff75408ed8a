// Statistics of every activation of a model, for any target and method.
#pragma once

#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/plan/inner_layers.hpp"
#include "qfuse/plan/placement.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The same without what lies behind both the last layer and an operator that onnx does not define.
inline std::vector<Value> activations_before_plugins(const Graph& graph) {
  const Storage& storage = storage_of(graph);
  std::vector<bool> behind(graph.id_limit());
  for (const Node node : graph.nodes()) {
    bool unknown = find_schema(node.op(), storage.opsets) == nullptr;
    for (const Value operand : operands_of(node)) {
      unknown = unknown || behind[Access::id(operand)];
    }
    for (const Value output : node.outputs()) {
      behind[Access::id(output)] = unknown;
    }
  }
  std::vector<bool> leads_to_layer(graph.id_limit());
  const std::vector<Node> nodes = graph.nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const auto leads = [&](Value output) { return leads_to_layer[Access::id(output)]; };
    if (match<pattern::linear_op>(*node) || std::ranges::any_of(node->outputs(), leads)) {
      for (const Value operand : operands_of(*node)) {
        leads_to_layer[Access::id(operand)] = true;
      }
    }
  }
  std::vector<Value> values = activations(graph);
  std::erase_if(values, [&](Value value) {
    return behind[Access::id(value)] && !leads_to_layer[Access::id(value)];
  });
  return values;
}

QFUSE_INLINE Statistics calibrate_with(Model model, const AnyRunner& runner,
                                       const AnySource& samples, const CalibrateOptions& options) {
  const Harness harness(model, runner, samples, options.shapes, options.threads, options.progress);
  const std::uint64_t original = fingerprint(model.graph);
  inline_layers(model, {});
  Model common = normalized(std::move(model));
  name_body_values(common.graph);
  const Scopes scopes(common);
  Statistics statistics;
  const auto observe_with = [&](const std::vector<Value>& of_main) {
    std::vector<ValueAt> values;
    for (const Scope& scope : scopes) {
      if (!scope.owner || count_weight_readers(scope.graph) != 0) {
        for (const Value value : scope.owner ? activations(scope.graph) : of_main) {
          values.push_back({scope.path, value.id()});
        }
      }
    }
    observe(harness, scopes, values, true, statistics);
  };
  try {
    observe_with(activations(common.graph));
  } catch (const RunError&) {
    const std::vector<Value> reachable = activations_before_plugins(common.graph);
    if (reachable.size() == activations(common.graph).size()) {
      throw;
    }
    observe_with(reachable);
  }
  statistics.fingerprint = original;
  return statistics;
}

} // namespace qfuse::detail
