// The step "correct-bias". It measures the errors, so it covers the rounding of the input as well
// as of the weight, and the effect of padding. E4M3 has three bits of mantissa, so its weights
// shift a layer's mean far more than INT8's do.
#pragma once

#include "qfuse/emit/bias.hpp"
#include "qfuse/measure/channels.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <utility>
#include <vector>

namespace qfuse {

QFUSE_INLINE Step steps::correct_bias(std::vector<Mode> modes) {
  const auto run = [modes = std::move(modes)](Draft& draft, Context& context) {
    std::vector<Layer> layers = context.layers(draft);
    std::erase_if(layers, [&](const Layer& layer) {
      return !layer.at.path.empty() || std::ranges::count(modes, layer.precision.mode) == 0 ||
             !detail::bias_place(layer.weights).node;
    });
    std::vector<NodeId> nodes;
    std::vector<Channels> results;
    for (const Layer& layer : layers) {
      nodes.push_back(layer.at.id);
      results.push_back(
          {layer.node().output().id(), layer.weights.input().last, layer.weights.outputs()});
    }
    if (nodes.empty()) {
      return;
    }
    detail::ChannelCollector errors(results);
    context.collect_errors(
        draft, nodes, std::ref(errors),
        {"measuring channels", std::clamp<std::size_t>(context.feeds() / 2, 32, 128)});
    const detail::ChannelMoments moments = errors.moments();
    for (std::size_t i = 0; i < layers.size(); ++i) {
      std::vector<double> means;
      std::ranges::transform(moments.at(results[i]), std::back_inserter(means),
                             &detail::Moments::mean);
      draft.shift_bias(layers[i], std::move(means), "correct-bias");
    }
  };
  return {"correct-bias", Needs::samples, run};
}

} // namespace qfuse
