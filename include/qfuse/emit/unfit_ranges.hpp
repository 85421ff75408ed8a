// What the ranges alone, and so a cache too, can show to be better left float.
#pragma once

#include "qfuse/emit/scales.hpp"
#include "qfuse/emit/tied_tables.hpp"
#include "qfuse/plan/format.hpp"
#include "qfuse/plan/pruning.hpp"

#include <algorithm>
#include <functional>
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
inline std::vector<bool> mixed_ranges(const Graph& graph, const GraphPlan& plan,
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
  for (const Node node : graph.nodes()) {
    for (const Value output : node.outputs()) {
      for (const auto& [tie, reason] : plan.of(output.id()).ties) {
        if (tie.inherits && mixed[static_cast<Id>(tie.with)]) {
          mixed[Access::id(output)] = true;
        }
      }
    }
  }
  return mixed;
}

/// One float reader would keep a shared weight in the file as floats, beside its integers.
inline void scale_unreached_at_run_time(const Graph& body, GraphPlan& plan, const Ranges& ranges) {
  const Reason reason{Cause::unknown_range, "unreached"};
  const TiedTables tables(body);
  const auto is_shared = [&](Node layer) {
    return Access::vertex(layer.input(1)).role == Role::captured ||
           !tables.lookups_of(layer).empty();
  };
  for (auto& [id, own] : plan.nodes) {
    const LinearLayer layer(body[id]);
    const Range* range = find_range(layer.data(), ranges);
    if (own.exclusion && own.exclusion->cause == Cause::unknown_range && layer.is_product() &&
        !layer.transposes_data() && layer.weight().constant() != nullptr &&
        layer.weight().rank() == 2 && range != nullptr && *range == Range{} &&
        is_shared(body[id])) {
      own.exclusion.reset();
      own.inputs = {{0, reason}, {1, reason}};
      own.specs[0] = {run_time_spec, reason};
      own.precision = {Precision{Mode::dynamic}, reason};
    }
  }
}

inline void drop_unfit_ranges(const Graph& graph, GraphPlan& plan, const Format& format,
                              const Ranges& ranges) {
  const ScaleGroups groups(graph, plan, activation_spec(format));
  if (groups.paired().empty()) {
    return;
  }
  keep_values_float(graph, plan, unknown_ranges(graph, groups, ranges),
                    {Cause::unknown_range, "unknown-range"});
  keep_values_float(graph, plan, mixed_ranges(graph, plan, groups, ranges),
                    {Cause::mixed_ranges, "mixed-ranges"});
  if (format.dynamic_if_unreached && storage_of(graph).is_body) {
    scale_unreached_at_run_time(graph, plan, ranges);
  }
}

} // namespace qfuse::detail
