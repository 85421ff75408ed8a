// A transformer's residual stream holds a few numbers that are hundreds of times the rest. A scale
// that covers them rounds the rest away, for good. No layer needs that stream as integers.
#pragma once

#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/quantize/placement.hpp"

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

/// The rule under which a plan lists the nodes that `spare_outliers` leaves float.
inline constexpr std::string_view outliers_rule = "outliers";

/// Whether half of a tensor's numbers, zeros apart, lie within eight steps of zero, and so keep
/// three bits at most.
inline bool is_drowned(const Distribution& seen, Range range) {
  constexpr double least_steps = 8;
  if (seen.counts.empty() || seen.peak() == 0) {
    return false;
  }
  std::vector<double> counts = magnitudes(seen);
  counts.front() -= static_cast<double>(seen.counts[zero_slots]);
  const double median = (static_cast<double>(percentile_cut(counts, 0.5)) + 0.5) * seen.bin_width();
  return median < least_steps * std::max(-range.min, range.max) / 127;
}

/// Takes Q/DQ off the optional nodes that would round a drowned tensor. No layer depends on those,
/// so the plan needs no new range. The user's lists prevail.
inline void spare_outliers(const Graph& graph, Plan& plan, const PlanOptions& options,
                           Method method, const Statistics& statistics, const Ranges& ranges) {
  // With `max` the samples give no histograms, and stored statistics must give the same model.
  if (method == Method::max || !options.nodes_to_quantize.empty() ||
      !options.op_types_to_quantize.empty()) {
    return;
  }
  std::set<NodeId> spared;
  for (const Plan::Input& input : plan.inputs) {
    if (!input.optional) {
      continue;
    }
    const std::string name = range_name(graph[input.node].input(input.port));
    const auto seen = Recorded::in(statistics).find(name);
    const auto range = ranges.find(name);
    if (seen != Recorded::in(statistics).end() && range != ranges.end() &&
        is_drowned(seen->second, range->second) && spared.insert(input.node).second) {
      plan.exclusions.push_back({input.node, std::string(outliers_rule)});
    }
  }
  std::erase_if(plan.inputs, [&](const Plan::Input& input) { return spared.contains(input.node); });
}

/// The names of the nodes that `spare_outliers` left float.
inline std::vector<std::string> spared_nodes(const Graph& graph, const Plan& plan) {
  std::vector<std::string> names;
  for (const Plan::Exclusion& exclusion : plan.exclusions) {
    if (exclusion.rule == outliers_rule) {
      names.push_back(label(graph[exclusion.node]));
    }
  }
  return names;
}

} // namespace qfuse::detail
