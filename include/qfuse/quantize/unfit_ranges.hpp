// What the ranges alone, and so a cache too, can show to be better left float.
#pragma once

#include "qfuse/quantize/format.hpp"
#include "qfuse/quantize/pruning.hpp"
#include "qfuse/quantize/tied_tables.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace qfuse::detail {

inline float peak_of(Value value, const Ranges& ranges) {
  const Range* range = find_range(value, ranges);
  return range == nullptr ? 0 : std::max(-range->min, range->max);
}

/// An empty range says that the samples showed nothing of a tensor, so any scale would be a guess.
/// In a body so does a missing one, since caches hold the main graph's alone.
inline std::vector<bool> unknown_ranges(const Graph& graph, const ScaleGroups& groups,
                                        const Ranges& ranges) {
  std::vector<bool> unknown(graph.id_limit());
  for (const Value value : groups.measured()) {
    const Range* range = find_range(value, ranges);
    if (range != nullptr ? *range == Range{} : storage_of(graph).is_body) {
      unknown[groups.leader(value)] = true;
    }
  }
  for (const Value value : groups.paired()) {
    unknown[Access::id(value)] = unknown[groups.leader(value)];
  }
  return unknown;
}

/// A detector joins scores below 1 with coordinates in the hundreds, and a scale for both rounds
/// the scores away. A layer is given up only for probabilities, since the quiet half of a feature
/// map may not matter.
inline std::vector<bool> mixed_ranges(const Graph& graph, const Plan& plan,
                                      const ScaleGroups& groups, const Ranges& ranges) {
  using namespace pattern;
  // The steps that the smallest part has to span.
  constexpr double least_steps = 8;
  constexpr double least_for_layer = 4;
  struct Parts {
    bool has_probabilities = false;
    /// The least peak among the tensors that were joined into this one.
    float least = unbounded;
  };
  const std::vector<bool> for_layer = values_that_layers_read(graph, plan);
  std::vector<Parts> parts(graph.id_limit());
  std::vector<bool> mixed(graph.id_limit());
  for (const Node node : graph.nodes()) {
    Parts held{.has_probabilities = match<op<"Sigmoid|HardSigmoid|Softmax">>(node).has_value()};
    for (const Value input : match<copy_op>(node) ? node.inputs() : std::vector<Value>()) {
      const Parts& part = parts[Access::id(input)];
      const float peak = part.has_probabilities ? 1 : peak_of(input, ranges);
      held.has_probabilities = held.has_probabilities || part.has_probabilities;
      held.least =
          std::min({held.least, part.least, node.is("Concat") && peak > 0 ? peak : unbounded});
    }
    for (const Value output : node.outputs()) {
      const Id id = Access::id(output);
      const double step = 2 * peak_of(output, ranges) / (steps_of(groups.finest(output)) + 1);
      parts[id] = held;
      mixed[id] = for_layer[id] ? held.has_probabilities && least_for_layer * step > 1
                                : least_steps * step > held.least;
    }
  }
  // Copies that inherit a scale have no range of their own.
  for (const Plan::Tie& tie : plan.ties) {
    if (tie.inherits && mixed[static_cast<Id>(tie.with)]) {
      mixed[static_cast<Id>(tie.value)] = true;
    }
  }
  return mixed;
}

/// One float reader would keep a shared weight in the file as floats, beside its integers.
inline void scale_unreached_at_run_time(const Graph& body, Plan& plan, const Ranges& ranges) {
  const std::string rule(unreached_rule);
  const std::vector<Node> nodes = body.nodes();
  const auto is_shared = [&](Node layer) {
    return Access::vertex(layer.input(1)).role == Role::captured ||
           std::ranges::any_of(nodes, [&](Node gather) { return looks_tied(layer, gather); });
  };
  std::erase_if(plan.exclusions, [&](const Plan::Exclusion& exclusion) {
    const Node node = body[exclusion.node];
    const LinearLayer layer(node);
    if (exclusion.rule != unknown_range_rule || !layer.is_product() || layer.transposes_data() ||
        layer.weight().constant() == nullptr || layer.weight().rank() != 2 || !is_shared(node)) {
      return false;
    }
    if (const Range* range = find_range(layer.data(), ranges);
        range == nullptr || *range != Range{}) {
      return false;
    }
    plan.inputs.insert(plan.inputs.end(), {{node.id(), 0, rule}, {node.id(), 1, rule}});
    plan.input_specs.push_back({node.id(), 0, run_time_spec, rule});
    plan.modes.push_back({node.id(), Mode::dynamic, rule});
    return true;
  });
}

/// Gives an empty range, which leaves its readers float, to each value that lacks one.
inline void fill_gaps(const Graph& graph, const Plan& plan, Ranges& ranges) {
  for (const Value value : measured_values(graph, plan)) {
    if (find_range(value, ranges) == nullptr) {
      ranges[range_name(value)] = {};
    }
  }
}

inline void spare_unfit_ranges(const Graph& graph, Plan& plan, const Format& format,
                               const Ranges& ranges) {
  prune_plan(graph, plan, format, [&] {
    const ScaleGroups groups(graph, plan, activation_spec(format));
    keep_values_float(graph, plan, unknown_ranges(graph, groups, ranges), unknown_range_rule);
    keep_values_float(graph, plan, mixed_ranges(graph, plan, groups, ranges), mixed_ranges_rule);
    for (Plan::Body& body : plan.bodies) {
      const Graph inner = open_body(graph[body.node], body_of(graph[body.node], body.attribute));
      spare_unfit_ranges(inner, body.plan, format, ranges);
      if (format.dynamic_if_unreached) {
        scale_unreached_at_run_time(inner, body.plan, ranges);
      }
    }
  });
}

} // namespace qfuse::detail
