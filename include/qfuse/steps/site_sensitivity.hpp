// How much of each site's noise comes out of the model.
#pragma once

#include "qfuse/steps/candidates.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Shares `noise` out among the outputs of some products as rounding their input would: by the
/// sizes of their weights.
inline void add_noise_sizes(const std::vector<WeightMatrix>& layers, double noise,
                            std::map<NodeId, std::vector<float>>& sizes) {
  double total = 0;
  for (const WeightMatrix& layer : layers) {
    std::vector<float>& squares = sizes[layer.layer().id()];
    squares.resize(layer.outputs());
    const std::span weights = layer.weight().view<float>();
    layer.for_each([&](std::size_t index, std::size_t, std::size_t out) {
      squares[out] += weights[index] * weights[index];
    });
    total = std::accumulate(squares.begin(), squares.end(), total);
  }
  for (const WeightMatrix& layer : layers) {
    for (float& size : sizes[layer.layer().id()]) {
      size = static_cast<float>(std::sqrt(size * noise / total));
    }
  }
}

/// For sites of one kind. `time` is that of all sites on integers, in nanoseconds.
inline void measure_sensitivities(const Draft& draft, Context& context,
                                  const std::vector<LayerSite*>& sites, bool by_white_noise,
                                  double time) {
  // About ten seconds' worth of runs, but between one and a half and eight for each of 200 sites.
  const auto round = static_cast<double>(std::min<std::size_t>(sites.size(), 200) + 4);
  SurveyOptions how{static_cast<std::size_t>(std::clamp(1e10 / (4 * time), 1.5 * round, 8 * round)),
                    sites.size() / 4 + 1};
  std::vector<NodeGroup> groups;
  std::vector<double> doses;
  for (const LayerSite* site : sites) {
    groups.push_back(site->layers());
    how.shares.push_back(site->candidates.front().noise / site->signal);
    doses.push_back(site->candidates.front().noise);
    if (by_white_noise) {
      const double least = std::ranges::min(site->candidates, {}, &LayerCandidate::noise).noise;
      doses.back() = std::max(4 * least, 1e-6 * site->signal);
      for (const NodeGroup& readers : site->places) {
        add_noise_sizes(weights_of(draft.model().graph, readers), doses.back(), how.white_noise);
      }
    }
  }
  const std::vector<Sensitivity> found = context.sensitivity(draft, groups, how);
  for (std::size_t i = 0; i < sites.size(); ++i) {
    // Where outputs are labels or boxes, a few feeds may show no effect at all.
    sites[i]->sensitivity = std::max(sites[i]->is_product ? 1e-3 / sites[i]->signal : 0,
                                     found[i].worst / std::max(doses[i], 1e-300));
  }
}

/// A product's own error can be so large that the outputs no longer follow it, and would then say
/// nothing of its better forms. So where it can, it gets noise of about the size that those leave.
inline void measure_sensitivities(const Draft& draft, Context& context,
                                  std::vector<LayerSite>& sites) {
  // By whether they lie in the main graph, and whether they are products.
  std::map<std::pair<bool, bool>, std::vector<LayerSite*>> kinds;
  double time = 1;
  for (LayerSite& site : sites) {
    const bool in_main = std::ranges::all_of(site.layers(), &BodyPath::empty, &NodeAt::path);
    kinds[{in_main, site.is_product}].push_back(&site);
    time += site.candidates.front().time;
  }
  for (const auto& [kind, alike] : kinds) {
    measure_sensitivities(draft, context, alike, kind.first && kind.second, time);
  }
}

} // namespace qfuse::detail
