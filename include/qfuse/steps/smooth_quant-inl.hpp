// The step "smooth-quant".
//
// A transformer's products read a few channels that are a hundred times the rest, and one scale
// leaves the rest a step or two. Where the runtime has no mode that scales at run time, the small
// channels are amplified in front of Q, and the weights shrunk to match (SmoothQuant):
//   x W = (x * g) (W / g)
// TensorRT runs the Mul in the kernel that quantizes.
#pragma once

#include "qfuse/calibrate/outliers.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/channel_scales.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// Layers, by what they read.
using Products = std::map<Channels, std::vector<NodeId>>;

/// The int8 MatMuls by a weight whose input is dominated by outliers.
inline Products products_with_outliers(const Draft& draft, Context& context, const Plan& plan) {
  const ScaleGroups groups(draft.model().graph, plan, activation_spec(context.target().format()));
  Products by_input;
  for (const Layer& layer : context.layers(draft)) {
    const Value input = layer.node().input(0);
    if (!layer.at.path.empty() || !layer.is_static() || !layer.weights.input().last ||
        !plan.ranges.contains(range_name(input))) {
      continue;
    }
    if (const Spec spec = groups.spec(layer.node(), 0);
        spec.type == ElementType::int8 &&
        is_dominated_by_outliers(context.distributions(draft, {{{}, input.id()}}).front(),
                                 plan.ranges.at(range_name(input)), spec)) {
      by_input[layer.weights.input()].push_back(layer.at.id);
    }
  }
  return by_input;
}

/// Whether all but the largest thousandth of a tensor's numbers, zeros apart, have a root mean
/// square under eight steps. Then the outliers are single tokens, and not channels.
inline bool has_outlier_tokens(const Distribution& seen, float peak) {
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
  return std::sqrt(squares / count) < least_steps * peak / 127;
}

/// Scales the input of each group of products where that pays, but for those in `left_out`. The
/// rules must not quantize the new Mul.
inline Draft smoothed(Draft draft, const Products& products, ChannelMoments moments,
                      const std::set<NodeId>& left_out = {}) {
  const auto scale = [&](Model& model) {
    const TiedTables tables(model.graph);
    for (const auto& [channels, ids] : products) {
      if (!left_out.contains(ids.front())) {
        equalize::insert_scales(model.graph, tables, channels,
                                equalize::weights_of(model.graph, ids), moments);
      }
    }
  };
  draft.rewrite(scale, Numbers::stay);
  for (const auto& [channels, ids] : products) {
    if (const Value input = draft.model().graph[ids.front()].input(0);
        input.id() != channels.value) {
      draft.set_precision({{}, input.producer().id()}, {Mode::floating},
                          {Cause::step, "smooth-quant"});
    }
  }
  return draft;
}

/// Leaves float the products that this cannot help, unless the user has listed what to quantize. It
/// costs two more passes over the samples, and none for a model without such products. The tensors
/// of the float model keep their ranges, so a cache that is written from them still fits it.
inline void smooth(Draft& draft, Context& context) {
  const Plan plan = context.plan(draft);
  const Products products = products_with_outliers(draft, context, plan);
  if (products.empty()) {
    return;
  }
  std::vector<Channels> inputs;
  for (const auto& entry : products) {
    inputs.push_back(entry.first);
  }
  ChannelCollector channels(inputs);
  context.collect(draft, channels.values(), std::ref(channels), {"measuring channels"});
  const PlanOptions& asked = context.options().plan;
  const bool may_withdraw = !lists_nodes(asked) && asked.node_modes.empty();
  Ranges ranges = plan.ranges;
  std::set<NodeId> left_out;
  {
    const Draft trial = smoothed(draft, products, channels.moments());
    std::vector<ValueAt> read;
    for (const auto& entry : products) {
      read.push_back({{}, trial.model().graph[entry.second.front()].input(0).id()});
    }
    const std::vector<Distribution> seen = context.distributions(trial, read);
    for (std::size_t i = 0; const auto& [input, ids] : products) {
      const float end = static_cast<float>(equalize::headroom) * seen[i].peak();
      const Range range =
          ranges.try_emplace(range_name(trial.scopes()[read[i]]), Range{-end, end}).first->second;
      if (has_outlier_tokens(seen[i++], std::max(-range.min, range.max)) && may_withdraw) {
        left_out.insert(ids.begin(), ids.end());
      }
    }
  }
  draft = smoothed(draft, products, channels.moments(), left_out);
  draft.set_ranges(std::move(ranges));
  for (const auto& [id, own] : plan.nodes) {
    // The same channels run along the residual stream, where no weight can take a scale back.
    if (left_out.contains(id) ||
        (may_withdraw && own.optional &&
         match<pattern::op<"Add|LayerNormalization">>(draft.model().graph[id]))) {
      draft.withdraw({{}, id}, {Cause::outliers, "outliers"});
    }
  }
}

} // namespace detail

QFUSE_INLINE Step steps::smooth_quant() { return {"smooth-quant", Needs::samples, detail::smooth}; }

} // namespace qfuse
