// The step "scale-channels", which is AWQ. The weights of a block share one step size, so the
// errors of those that meet a large input channel count most. Shrinking that channel makes its
// weights larger, and their errors smaller beside them:  x W = (x g) (W / g).
#pragma once

#include "qfuse/pipeline/row_samples.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/taking_forms.hpp"
#include "qfuse/support/linkage.hpp"

#include <cmath>
#include <cstddef>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <vector>

namespace qfuse {
namespace detail {

/// The mean square of each channel. A few rows cannot show that one is always small.
inline std::vector<double> channel_powers(const RowSample& sample) {
  Matrix rows = joined_rows(sample);
  damp_outlier_rows(rows, sample.size());
  std::vector<double> powers;
  for (const Moments& channel : column_moments(rows)) {
    powers.push_back(channel.squares / channel.count);
  }
  const double usual =
      std::reduce(powers.begin(), powers.end()) / static_cast<double>(powers.size());
  for (double& power : powers) {
    power += usual / 10;
  }
  return powers;
}

/// The scales that take each channel half of the way to the others' size, or none unless they
/// promise to leave under `worth` of the noise. That is the power of the inputs times that of the
/// weights.
inline std::vector<double> scales_for_blocks(const std::vector<WeightMatrix>& layers,
                                             const std::vector<double>& powers, double worth) {
  std::vector<double> weights(powers.size());
  for (const WeightMatrix& layer : layers) {
    const std::span numbers = layer.weight().view<float>();
    layer.for_each([&](std::size_t index, std::size_t in, std::size_t /*out*/) {
      weights[in] += numbers[index] * numbers[index];
    });
  }
  const double all_power = std::reduce(powers.begin(), powers.end());
  std::vector<double> scales;
  double scaled_power = 0;
  double scaled_weights = 0;
  for (std::size_t k = 0; k < powers.size(); ++k) {
    const double scale = scales.emplace_back(
        std::pow(powers[k] * static_cast<double>(powers.size()) / all_power, -0.25));
    scaled_power += powers[k] * scale * scale;
    scaled_weights += weights[k] / (scale * scale);
  }
  const double before = all_power * std::reduce(weights.begin(), weights.end());
  return scaled_power * scaled_weights < worth * before ? scales : std::vector<double>();
}

inline void scale_channels(Draft& draft, Context& context, Mode mode) {
  constexpr std::size_t most_feeds = 16;
  constexpr std::size_t rows = 1024;
  const auto is_wanted = [mode](const NodePlan& own) { return own.mode() == mode; };
  std::vector<Site> sites =
      find_sites(draft.scopes(), context.plan(draft), context.target(), is_wanted, mode);
  std::erase_if(sites, [](const Site& site) { return !site.is_product || !site.owns_weights; });
  std::vector<RowRequest> requests;
  for (const Site& site : sites) {
    requests.push_back(rows_of_site(draft, site, rows));
  }
  const std::set<NodeAt> rescalable = rescalable_layers(sites);
  std::vector<Form> forms(sites.size());
  sample_rows(draft, context, requests, most_feeds, [&](std::size_t i, const RowSample& sample) {
    const BodyPath& path = sites[i].first().path;
    const Graph& graph = draft.scopes()[path].graph;
    const std::vector<WeightMatrix> layers = weights_of(graph, sites[i].places.front());
    const auto may_change = [&](Node source) { return rescalable.contains({path, source.id()}); };
    if (!sample.empty()) {
      forms[i].scales = scales_for_blocks(
          layers, channel_powers(sample),
          free_space(graph, layers, may_change) ? equalize::worth_folding : equalize::worth_a_mul);
    }
  });
  std::map<BodyPath, Rescalings> changes;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    for (const NodeGroup& readers : sites[i].places) {
      if (forms[i].rewrites()) {
        changes[readers.front().path].emplace_back(&readers, &forms[i]);
      }
    }
  }
  take_rescalings(draft, changes, rescalable);
}

} // namespace detail

QFUSE_INLINE Step steps::scale_channels(Mode mode) {
  return {"scale-channels", Needs::samples,
          [mode](Draft& draft, Context& context) { detail::scale_channels(draft, context, mode); }};
}

} // namespace qfuse
