// What each node of a plan would get wrong by itself, from one run of one model.
#pragma once

#include "qfuse/emit/api.hpp"
#include "qfuse/emit/scales.hpp"
#include "qfuse/model/names.hpp"
#include "qfuse/targets/onnxruntime/workarounds/as_defined.hpp"

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// What the rounding error of a node is called in the models that measure or inject it.
inline std::string error_name(NodeId id) {
  return "qfuse.error." + std::to_string(static_cast<Id>(id));
}

/// Inference may not have reached the result of a node that is quantized.
inline ElementType result_element(Node node) {
  return is_floating(node.output().element_type()) ? node.output().element_type()
                                                   : node.input(0).element_type();
}

/// The float model, with a quantized shadow beside some nodes. A shadow reads the same float inputs
/// as its node, and nothing reads the shadow, so no error reaches another.
struct Shadows {
  Model model;
  /// For each node, its shadow's first result less its own.
  std::vector<ValueAt> errors;
};

/// Whether a shadow also rounds its result, where the plan has its node do so.
enum class Results : bool { exact, rounded };

/// The plan must quantize each of `nodes`.
inline Shadows with_shadows(Model prepared, const Plan& plan, const Target& target,
                            std::span<const NodeId> nodes, Results results) {
  Graph& graph = prepared.graph;
  // Shadows are new readers, and have no ties, so the ranges are settled before they come.
  const ScaleGroups groups(graph, plan, activation_spec(target.format()));
  const std::vector<Range> pools = groups.pooled(plan.ranges);
  std::vector<std::pair<Value, Range>> settled;
  const auto settle = [&](Value value, Value as) {
    settled.emplace_back(value, pools[groups.leader(as)]);
  };
  const std::size_t outputs = graph.outputs().size();
  Plan shadows;
  edit_graph(graph, [&](Editor& edit) {
    for (const NodeId id : nodes) {
      const Node node = graph[id];
      const Node shadow =
          edit.add_node(node.op(), node.inputs(), node.output_count(), node.attributes());
      const Value error = edit.add("Sub", {shadow.output(), node.output()});
      const Type type{result_element(node), node.output().shape()};
      edit.set_type(shadow.output(), type);
      edit.set_type(error, type);
      edit.rename(error, error_name(id));
      edit.add_output(error);
      NodePlan& own = shadows.nodes[shadow.id()] = plan.of(id);
      own.bias_shift.reset();
      own.fused_into.reset();
      for (const auto& [port, reason] : own.inputs) {
        settle(node.input(port), node.input(port));
        if (node.input(port).constant() == nullptr) {
          own.specs[port] = {groups.spec(node, port), reason};
        }
      }
      if (const auto& output = plan.of(node.output().id()).output;
          output && results == Results::rounded) {
        shadows.values[shadow.output().id()] = {output, {{groups.spec(node.output()), *output}}};
        settle(shadow.output(), node.output());
      }
    }
  });
  settle_names(graph);
  Ranges own;
  for (const auto& [value, range] : settled) {
    own[range_name(value)] = range;
  }
  Shadows result{insert_pairs(std::move(prepared), shadows, target, own), {}};
  if (!target.format().run_optimized) {
    result.model = as_defined(std::move(result.model));
  }
  const std::vector<Value> all = result.model.graph.outputs();
  for (const Value error : std::span(all).subspan(outputs)) {
    result.errors.push_back({{}, error.id()});
  }
  return result;
}

} // namespace qfuse::detail
