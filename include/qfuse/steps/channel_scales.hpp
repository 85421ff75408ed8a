// Chooses scales for the channels of static layers' inputs, from the channels' moments.
#pragma once

#include "qfuse/steps/channel_space.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace qfuse::detail::equalize {

/// Once rescaled, many channels come near the end of a range, and any of them may pass it.
inline constexpr double headroom = 1.15;

/// The noise that rounding its input and its weight adds to a layer's output, up to a factor, if
/// the input's channels were multiplied by `scales`.
inline double predicted_noise(const WeightMatrix& layer, const std::vector<Moments>& seen,
                              const std::vector<double>& scales) {
  double peak = 0;
  std::vector<double> inverse(scales.size());
  std::vector<double> power(scales.size());
  for (std::size_t channel = 0; channel < scales.size(); ++channel) {
    peak = std::max(peak, seen[channel].peak * scales[channel]);
    inverse[channel] = 1 / scales[channel];
    // The bias takes back what the mean adds, though never all of it.
    const double mean = seen[channel].mean();
    power[channel] =
        (seen[channel].variance() + mean * mean / 8) * scales[channel] * scales[channel];
  }
  struct Output {
    double squares = 0;
    double largest = 0;
    double input_power = 0;
  };
  std::vector<Output> outputs(layer.outputs());
  const float* weights = layer.weight().view<float>().data();
  layer.for_each([&](std::size_t index, std::size_t in, std::size_t out) {
    const double square = weights[index] * inverse[in] * weights[index] * inverse[in];
    outputs[out] = {outputs[out].squares + square, std::max(outputs[out].largest, square),
                    outputs[out].input_power + power[in]};
  });
  double noise = 0;
  for (const Output& output : outputs) {
    noise += output.squares * peak * peak / 2 + output.largest * output.input_power;
  }
  return noise;
}

/// The share of a tensor's range that each channel may need. Where channels stand for features,
/// another scene excites others, so a small one is no safer than the rest. That shows in feeds
/// whose peaks stand far above a channel's usual one, and every channel gets room for the largest
/// such surprise.
inline std::vector<double> fill_of(const std::vector<Moments>& seen) {
  double peak = 0;
  double surprise = 0;
  for (const Moments& channel : seen) {
    peak = std::max(peak, channel.peak);
    surprise = std::max(surprise, channel.peak - 1.25 * channel.usual_peak());
  }
  std::vector<double> fill;
  fill.reserve(seen.size());
  for (const Moments& channel : seen) {
    // A few feeds cannot show a surprise.
    const double doubt = std::max(1 / std::max(channel.feeds * channel.feeds, 1.0), 1.0 / 64);
    const double needed = 1.25 * channel.peak + surprise + doubt * peak;
    fill.push_back(needed < peak ? needed / peak : 1);
  }
  return fill;
}

/// The scales that promise the least noise in these layers, or none unless they leave under `worth`
/// of it.
inline std::vector<double> choose_scales(const std::vector<WeightMatrix>& layers,
                                         const ChannelMoments& moments, double worth) {
  std::vector<double> fill;
  std::vector<double> before;
  for (const WeightMatrix& layer : layers) {
    const std::vector<Moments>& seen = moments.at(layer.input());
    const std::vector<double> own = fill_of(seen);
    fill.resize(seen.size());
    std::transform(own.begin(), own.end(), fill.begin(), fill.begin(),
                   [](double a, double b) { return std::max(a, b); });
    before.push_back(predicted_noise(layer, seen, std::vector<double>(seen.size(), 1)));
  }
  std::vector<double> best;
  for (const double strength : {0.25, 0.5, 0.75, 1.0}) {
    std::vector<double> scales = fill;
    for (double& scale : scales) {
      scale = std::pow(scale, -strength);
    }
    double left = 0;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      left += predicted_noise(layers[i], moments.at(layers[i].input()), scales) / before[i];
    }
    if (left /= static_cast<double>(layers.size()); left < worth) {
      worth = left;
      best = std::move(scales);
    }
  }
  return best;
}

inline std::vector<Moments> amplified(std::vector<Moments> seen,
                                      const std::vector<double>& scales) {
  for (std::size_t channel = 0; channel < seen.size(); ++channel) {
    seen[channel].sum *= scales[channel];
    seen[channel].squares *= scales[channel] * scales[channel];
    seen[channel].peak *= scales[channel];
    seen[channel].peaks *= scales[channel];
  }
  return seen;
}

/// Says whether the space is closed, and so needs no Mul.
inline bool fold_scales(Graph& graph, const TiedTables& tables, const Space& space,
                        ChannelMoments& moments) {
  if (!space.is_closed()) {
    return false;
  }
  std::vector<WeightMatrix> measured = space.readers;
  std::erase_if(measured,
                [&](const WeightMatrix& layer) { return !moments.contains(layer.input()); });
  const std::vector<double> scales = choose_scales(measured, moments, worth_folding);
  if (scales.empty()) {
    return true;
  }
  std::set<Channels> changed;
  for (const WeightMatrix& layer : measured) {
    changed.insert(layer.input());
  }
  fold_into(graph, tables, space, scales);
  for (const Channels& channels : changed) {
    moments[channels] = amplified(moments[channels], scales);
  }
  return true;
}

/// Puts a Mul in front of the matrix products that read a value, if that halves their noise.
inline void insert_scales(Graph& graph, const TiedTables& tables, const Channels& channels,
                          const std::vector<WeightMatrix>& layers, ChannelMoments& moments) {
  const std::vector<double> scales = choose_scales(layers, moments, worth_a_mul);
  if (scales.empty()) {
    return;
  }
  multiply_before(graph, tables, layers, scales);
  moments[layers.front().input()] = amplified(moments.at(channels), scales);
}

/// Equalizes the inputs of these layers, and keeps `moments` true. The model computes the same, and
/// its nodes keep their ids. Says whether it changed anything.
inline bool run(Graph& graph, const GraphPlan& plan, const std::vector<WeightMatrix>& layers,
                ChannelMoments& moments) {
  std::map<Channels, std::vector<WeightMatrix>> by_input;
  for (const WeightMatrix& layer : layers) {
    by_input[layer.input()].push_back(layer);
  }
  const std::size_t size_before = graph.id_limit();
  const TiedTables tables(graph);
  std::set<ValueId> visited;
  std::set<ValueId> settled;
  for (const auto& [value, own] : plan.values) {
    // It is rounded where it is made, so nothing after that can help.
    if (own.output) {
      settled.insert(value);
    }
  }
  for (const auto& [channels, readers] : by_input) {
    if (!visited.contains(channels.value)) {
      if (const Space space(graph, channels, visited); fold_scales(graph, tables, space, moments)) {
        for (const Value value : space.values) {
          settled.insert(value.id());
        }
      }
    }
    if (channels.last && !settled.contains(channels.value)) {
      insert_scales(graph, tables, channels, readers, moments);
    }
  }
  return graph.id_limit() != size_before;
}

} // namespace qfuse::detail::equalize
