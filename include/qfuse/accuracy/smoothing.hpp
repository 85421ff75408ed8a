// A transformer's products read a few channels that are a hundred times the rest, and one scale
// leaves the rest a step or two. Where the runtime has no mode that scales at run time, the quiet
// channels are amplified in front of Q, and the weights shrunk to match (SmoothQuant):
//   x W = (x * g) (W / g)
// TensorRT runs the Mul in the kernel that quantizes.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/accuracy/equalize.hpp"
#include "qfuse/accuracy/recipe.hpp"
#include "qfuse/calibrate/outliers.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace qfuse::detail {

/// Layers, by what they read.
using Products = std::map<Channels, std::vector<NodeId>>;

/// The int8 MatMuls by a weight, if most of their input is drowned.
inline Products drowned_products(const Recipe& recipe, const Statistics& statistics,
                                 const Target& target) {
  const ScaleGroups groups = recipe.groups(target);
  Products by_input;
  for (const Filter& layer : recipe.filters()) {
    const Value input = layer.layer().input(0);
    const Spec spec = groups.spec(layer.layer(), 0);
    const auto seen = Recorded::in(statistics).find(range_name(input));
    if (layer.input().last && spec.type == ElementType::int8 &&
        seen != Recorded::in(statistics).end() && recipe.ranges.contains(range_name(input)) &&
        is_drowned(seen->second, recipe.ranges.at(range_name(input)), spec)) {
      by_input[layer.input()].push_back(layer.layer().id());
    }
  }
  return by_input;
}

/// Whether all but the largest thousandth of a tensor's numbers, zeros apart, have a root mean
/// square under eight steps. Then the outliers are single tokens, and not channels.
inline bool stays_drowned(const Distribution& seen, float reach) {
  constexpr double least_steps = 8;
  if (seen.peak() == 0) {
    return false;
  }
  std::vector<double> counts = magnitudes(seen);
  counts.front() -= static_cast<double>(seen.counts[zero_slots]);
  counts.resize(std::min(percentile_cut(counts, 0.999) + 1, counts.size()));
  double count = 0;
  double squares = 0;
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    const double size = (static_cast<double>(bin) + 0.5) * seen.bin_width();
    count += counts[bin];
    squares += counts[bin] * size * size;
  }
  return std::sqrt(squares / count) < least_steps * reach / 127;
}

/// Amplifies the input of each group of products where that pays, but for those in `spared`.
inline void amplify(Graph& graph, const Products& products, ChannelMoments moments,
                    const std::set<NodeId>& spared = {}) {
  for (const auto& [channels, ids] : products) {
    std::vector<Filter> layers;
    for (const NodeId id : ids) {
      layers.emplace_back(graph[id]);
    }
    if (!spared.contains(ids.front())) {
      equalize::insert_gains(graph, channels, layers, moments);
    }
  }
  settle_names(graph);
}

/// Leaves float the products that this cannot help, unless the user has listed what to quantize. It
/// costs two more passes over the samples, and none for a model without such products. The tensors
/// of the float model keep their ranges, so a cache that is written from them still fits it.
inline void smooth(Recipe& recipe, const Statistics& statistics, const Harness& harness,
                   const Target& target, const QuantizeOptions& options) {
  const Products products =
      target.format().smooths ? drowned_products(recipe, statistics, target) : Products();
  if (products.empty()) {
    return;
  }
  std::vector<Channels> inputs;
  for (const auto& entry : products) {
    inputs.push_back(entry.first);
  }
  const ChannelMoments moments = observe_channels(harness, recipe.prepared, inputs);
  Model trial = recipe.prepared;
  amplify(trial.graph, products, moments);
  std::vector<Value> read;
  for (const auto& entry : products) {
    read.push_back(trial.graph[entry.second.front()].input(0));
  }
  const Statistics again = observe(harness, trial, read, true);
  const bool may_spare = options.plan.nodes_to_quantize.empty() &&
                         options.plan.op_types_to_quantize.empty() &&
                         options.plan.node_modes.empty();
  std::set<NodeId> spared;
  for (const auto& [channels, ids] : products) {
    const std::string& name = range_name(trial.graph[ids.front()].input(0));
    const Distribution& seen = Recorded::in(again).at(name);
    // Once amplified, many channels come near the end of the range, and any of them may pass it.
    const Range range =
        recipe.ranges.try_emplace(name, Range{-1.15F * seen.peak(), 1.15F * seen.peak()})
            .first->second;
    if (may_spare && stays_drowned(seen, std::max(-range.min, range.max))) {
      spared.insert(ids.begin(), ids.end());
    }
  }
  trial = {};
  Graph& graph = recipe.prepared.graph;
  amplify(graph, products, moments, spared);
  // The same channels run along the residual stream, where no weight can take a gain back.
  for (const Plan::Input& input : recipe.plan.inputs) {
    if (may_spare && input.optional &&
        match<pattern::op<"Add|LayerNormalization">>(graph[input.node])) {
      spared.insert(input.node);
    }
  }
  prune_plan(graph, recipe.plan, target.format(),
             [&] { keep_float(graph, recipe.plan, spared, outliers_rule); });
}

} // namespace qfuse::detail
