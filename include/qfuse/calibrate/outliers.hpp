// A transformer's residual stream holds a few numbers that are hundreds of times the rest. A scale
// that covers them rounds the rest away, for good. No layer needs that stream as integers.
#pragma once

#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/quantize/placement.hpp"
#include "qfuse/quantize/unfit_ranges.hpp"

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

/// Whether half of a tensor's numbers, zeros apart, lie within eight steps of zero, and so keep
/// three bits at most.
inline bool is_drowned(const Distribution& seen, Range range, const Spec& spec) {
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

/// Leaves float what the ranges show to be unfit, and then the nodes, other than layers, that would
/// round most of an input away. The user's lists prevail over the latter.
inline void spare_outliers(const Graph& graph, Plan& plan, const Format& format,
                           const PlanOptions& options, Method method, const Statistics& statistics,
                           const Ranges& ranges) {
  spare_unfit_ranges(graph, plan, format, ranges);
  // With `max` the samples give no histograms, and stored statistics must give the same model.
  if (method == Method::max || !options.nodes_to_quantize.empty() ||
      !options.op_types_to_quantize.empty()) {
    return;
  }
  std::vector<bool> rounded_anyway = values_that_layers_read(graph, plan);
  for (const Plan::Output& output : plan.outputs) {
    rounded_anyway[static_cast<Id>(output.value)] = true;
  }
  const ScaleGroups groups(graph, plan, activation_spec(format));
  std::set<NodeId> spared;
  for (const Plan::Input& input : plan.inputs) {
    const Value value = graph[input.node].input(input.port);
    const auto seen = Recorded::in(statistics).find(range_name(value));
    const Range* range = find_range(value, ranges);
    if (seen != Recorded::in(statistics).end() && range != nullptr &&
        ((input.optional && is_drowned(seen->second, *range, groups.finest(value))) ||
         (!rounded_anyway[Access::id(value)] && has_fill(seen->second)))) {
      spared.insert(input.node);
    }
  }
  prune_plan(graph, plan, format, [&] { keep_float(graph, plan, spared, outliers_rule); });
  for (Plan::Body& body : plan.bodies) {
    spare_outliers(open_body(graph[body.node], body_of(graph[body.node], body.attribute)),
                   body.plan, format, options, method, statistics, ranges);
  }
}

/// The names of the nodes that `spare_outliers` left float.
inline std::vector<std::string> spared_nodes(const Model& model, const Plan& plan) {
  return nodes_excluded_by(outliers_rule, model, plan);
}

} // namespace qfuse::detail
