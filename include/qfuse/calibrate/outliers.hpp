// A transformer's residual stream holds a few numbers that are hundreds of times the rest. A scale
// that covers them rounds the rest away, for good. No layer needs that stream as integers.
#pragma once

#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/plan/pruning.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>
#include <vector>

namespace qfuse::detail {

/// Whether half of a tensor's numbers, zeros apart, lie within eight steps of zero, and so keep
/// three bits at most.
inline bool is_dominated_by_outliers(const Distribution& seen, Range range, const Spec& spec) {
  constexpr double least_steps = 8;
  if (seen.counts.empty() || seen.peak() == 0) {
    return false;
  }
  std::vector<double> counts = magnitudes(seen);
  counts.front() -= static_cast<double>(seen.counts[zero_slots]);
  const double median = (static_cast<double>(percentile_cut(counts, 0.5)) + 0.5) * seen.bin_width();
  return median < least_steps * std::max(-range.min, range.max) / levels_of(spec.type).half();
}

/// Whether a tensor's largest numbers stand far apart from all the others, as a fill value does.
inline bool has_fill(const Distribution& seen) {
  if (seen.counts.empty() || seen.peak() == 0) {
    return false;
  }
  std::vector<double> counts = magnitudes(seen);
  counts.front() -= static_cast<double>(seen.counts[zero_slots]);
  const auto gap = counts.begin() + std::ssize(counts) / 8;
  return std::accumulate(counts.begin(), gap, 0.0) > 0 &&
         std::accumulate(gap, counts.begin() + std::ssize(counts) * 3 / 4, 0.0) == 0;
}

/// Leaves float the nodes, other than layers, that would round most of an input away.
inline void drop_outliers(const Graph& graph, GraphPlan& plan, const Format& format,
                          const Statistics& statistics, const Ranges& ranges) {
  std::vector<bool> rounded_anyway = values_that_layers_read(graph, plan);
  for (const auto& [id, own] : plan.values) {
    rounded_anyway[static_cast<Id>(id)] = rounded_anyway[static_cast<Id>(id)] || own.output;
  }
  const ScaleGroups groups(graph, plan, activation_spec(format));
  std::set<NodeId> nodes;
  for (const auto& [id, own] : plan.nodes) {
    for (const auto& input : own.inputs) {
      const Value value = graph[id].input(input.first);
      const auto seen = Recorded::in(statistics).find(range_name(value));
      const Range* range = find_range(value, ranges);
      if (seen != Recorded::in(statistics).end() && range != nullptr &&
          ((own.optional && is_dominated_by_outliers(seen->second, *range, groups.finest(value))) ||
           (!rounded_anyway[Access::id(value)] && has_fill(seen->second)))) {
        nodes.insert(id);
      }
    }
  }
  keep_float(graph, plan, nodes, {Cause::outliers, "outliers"});
}

} // namespace qfuse::detail
