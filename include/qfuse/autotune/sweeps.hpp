// Groups of insertion points that are switched together across the whole model. A change to one
// pattern is often lost in the noise of the model's latency, and adds conversions on both its
// sides; a change to a whole group has neither problem.
#pragma once

#include "qfuse/autotune/region.hpp"
#include "qfuse/autotune/space.hpp"
#include "qfuse/ops/linear.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::tuning {

using SwitchGroup = std::vector<std::size_t>;

/// Nodes of one kind run the same kernel. Those that work on one pixel, as in a squeeze-excitation
/// branch, are a kind of their own whatever their operator.
inline std::string kernel_kind(Node node) {
  const Value output = node.output();
  if (output.rank() == 4 && output.extent(2) == 1 && output.extent(3) == 1) {
    return "one pixel";
  }
  if (node.is("Conv")) {
    const LinearLayer layer(node);
    return layer.groups() > 1                 ? "grouped Conv"
           : layer.kernel_sides().second == 1 ? "1x1 Conv"
                                              : "Conv";
  }
  return std::string(node.op().name());
}

/// The switches of each kind, the largest group first.
inline std::vector<SwitchGroup> switches_by_kind(const SearchSpace& space) {
  std::map<std::string, SwitchGroup> kinds;
  for (std::size_t i = 0; i < space.switches().size(); ++i) {
    kinds[kernel_kind(space.switches()[i].node)].push_back(i);
  }
  std::vector<SwitchGroup> groups;
  groups.reserve(kinds.size());
  for (auto& kind : kinds) {
    groups.push_back(std::move(kind.second));
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const auto& a, const auto& b) { return a.size() > b.size(); });
  return groups;
}

/// Cuts the switches into at most eight stretches, from the model's inputs to its outputs. Tensors
/// shrink and weights grow along the way, which signatures do not see. A cut lies where few values
/// cross, since each may need a conversion.
inline std::vector<SwitchGroup> switches_by_depth(const SearchSpace& space,
                                                  const NodeOrder& order) {
  constexpr std::size_t stretches = 8;
  // For each node, how many values are live: produced before it, and read by it or later.
  std::vector<std::ptrdiff_t> crossing(order.size() + 1);
  for (std::size_t index = 0; index < order.size(); ++index) {
    for (const Value output : order[index].outputs()) {
      std::size_t last = index;
      for (const Use& use : output.readers()) {
        last = std::max(last, order.index(use.node));
      }
      ++crossing[index + 1];
      --crossing[last + 1];
    }
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  const auto& switches = space.switches();
  const auto width = [&](std::size_t i) {
    return std::pair(crossing[order.index(switches[i].node)],
                     !match<pattern::linear_op>(switches[i].node));
  };
  std::vector<SwitchGroup> groups;
  for (std::size_t part = 1, start = 0; part <= stretches; ++part) {
    std::size_t cut = part * switches.size() / stretches;
    const std::size_t earliest = (start + cut) / 2;
    for (std::size_t i = cut; part < stretches && i > earliest; --i) {
      cut = width(i) < width(cut) ? i : cut;
    }
    if (cut > start) {
      groups.emplace_back(cut - start);
      std::iota(groups.back().begin(), groups.back().end(), std::exchange(start, cut));
    }
  }
  return groups;
}

} // namespace qfuse::detail::tuning
