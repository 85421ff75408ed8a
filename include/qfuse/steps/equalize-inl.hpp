// The step "equalize": cross-layer equalization. channel_space.hpp has the equation.
#pragma once

#include "qfuse/calibrate/methods.hpp"
#include "qfuse/emit/scales.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/channel_scales.hpp"
#include "qfuse/steps/result_scales.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <set>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail::equalize {

inline void run_step(Draft& draft, Context& context) {
  const Plan plan = context.plan(draft);
  std::vector<NodeId> ids;
  for (const Layer& layer : context.layers(draft)) {
    if (layer.is_static() && layer.at.path.empty()) {
      ids.push_back(layer.at.id);
    }
  }
  if (ids.empty()) {
    return;
  }
  bool changed = false;
  Draft even = draft;
  const auto rescale = [&](Model& model) {
    const std::vector<WeightMatrix> layers = weights_of(model.graph, ids);
    const std::vector<WeightMatrix> last = with_float_readers(plan, layers);
    std::set<Channels> wanted;
    std::ranges::transform(layers, std::inserter(wanted, wanted.end()), &WeightMatrix::input);
    std::ranges::transform(last, std::inserter(wanted, wanted.end()), result_of);
    ChannelCollector channels({wanted.begin(), wanted.end()});
    context.collect(draft, channels.values(), std::ref(channels), {"measuring channels"});
    ChannelMoments moments = channels.moments();
    changed = run(model.graph, plan, layers, moments);
    for (const WeightMatrix& layer : last) {
      changed |= !is_derived(layer.layer().output(), Derivation::Kind::rescaled) &&
                 amplify_result(model.graph, layer, moments.at(result_of(layer)));
    }
  };
  even.rewrite(rescale, Numbers::stay);
  if (!changed) {
    return;
  }
  std::vector<ValueAt> rescaled;
  const Graph& graph = even.model().graph;
  const Plan after = context.plan(even);
  const ScaleGroups groups(graph, after, activation_spec(context.target().format()));
  for (const Value value : groups.measured()) {
    if (is_derived(value, Derivation::Kind::rescaled) && !draft.ranges().contains(value.name())) {
      rescaled.push_back({{}, value.id()});
    }
  }
  Ranges ranges = after.ranges;
  if (context.options().method == Method::mse) {
    for (std::size_t i = 0; const Distribution& seen : context.distributions(even, rescaled)) {
      const Value value = graph[rescaled[i++].id];
      ranges[value.name()] = least_squares_range(seen, groups.finest(value), headroom);
    }
  }
  even.set_ranges(std::move(ranges));
  draft = std::move(even);
}

} // namespace detail::equalize

QFUSE_INLINE Step steps::equalize() {
  return {"equalize", Needs::samples, detail::equalize::run_step};
}

} // namespace qfuse
