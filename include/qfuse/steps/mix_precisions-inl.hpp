// The step "mix-precisions", the heart of the mode `auto`. Every layer starts in its fastest form.
// A share of that time is then spent on the layers whose noise costs the outputs most.
#pragma once

#include "qfuse/measure/budget.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/candidates.hpp"
#include "qfuse/steps/site_sensitivity.hpp"
#include "qfuse/steps/stored_layers.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// The figures are the SQNR that the outputs would have if this site alone were quantized.
inline std::string reason_for(const LayerSite& site, const LayerCandidate& candidate) {
  const auto figure = [&](const LayerCandidate& each) {
    const double db = -10 * std::log10(std::max(each.noise * site.sensitivity, 1e-10));
    return (db < 99 ? fixed(db, 0) : "over 99") + " dB";
  };
  const LayerCandidate& start = site.candidates.front();
  if (candidate.mode == Mode::int8 || (&candidate == &start && candidate.mode == Mode::dynamic)) {
    return "auto: " + figure(candidate) +
           (candidate.mode == Mode::int8 && site.is_product ? ", and every feed has the same range"
                                                            : " in its fastest form");
  }
  if (&candidate == &start) {
    return "auto: its input holds infinity or NaN";
  }
  if (!site.is_product) {
    return candidate.mode == Mode::floating
               ? "auto: too noisy on integers, and too small to gain from 8-bit weights"
               : "auto: " + figure(start) + " as " + to_string(start.mode) +
                     ", so it computes in float";
  }
  std::string means;
  if (candidate.mode != Mode::dynamic) {
    append_item(means, "a float input");
  }
  if (!candidate.split.empty()) {
    append_item(means, std::to_string(candidate.split.size()) + " of its channels in float");
  }
  if (!candidate.scales.empty()) {
    append_item(means, "channel scales", candidate.by_rows ? ", " : " and ");
  }
  if (candidate.by_rows) {
    append_item(means, "row scales", " and ");
  }
  return "auto: " + figure(start) + " as plain " + to_string(start.mode) + ", " +
         figure(candidate) + " with " + means;
}

/// `share` is of the products' time. Static convolutions are as accurate as they should be unless
/// the model is ruined.
inline std::vector<const LayerCandidate*> best_candidates(const std::vector<LayerSite>& sites,
                                                          double share) {
  // At 45 dB no time is spent, and below 20 dB a model is of little use.
  Budget budget{.least_noise = 3.2e-5, .most_noise = 1e-2};
  std::vector<std::vector<Candidate>> forms;
  double time = 1;
  double in_convolutions = 0;
  for (const LayerSite& site : sites) {
    std::vector<Candidate>& own = forms.emplace_back();
    for (const LayerCandidate& candidate : site.candidates) {
      own.push_back({candidate.time, candidate.noise * site.sensitivity});
    }
    time += own.front().cost;
    in_convolutions += site.candidates.front().mode == Mode::int8 ? own.front().cost : 0;
  }
  budget.share = share * (1 - in_convolutions / time);
  budget.most_noise *= 2 * in_convolutions > time ? 10 : 1;
  std::vector<const LayerCandidate*> candidates;
  for (const std::size_t index : spend(forms, budget)) {
    candidates.push_back(&sites[candidates.size()].candidates[index]);
  }
  return candidates;
}

/// The products of one graph that are rewritten, each with its form.
using Rescalings = std::vector<std::pair<const NodeGroup*, const LayerCandidate*>>;

/// Returns the products that must stay float. Channel scales fold into the mask of a split, but not
/// across the nodes that scale rows. Hence the order.
inline std::vector<NodeId> rescale(Graph& graph, const Rescalings& changes,
                                   const std::function<bool(Node)>& may_change) {
  std::vector<NodeId> sides;
  for (const auto& [readers, candidate] : changes) {
    if (!candidate->split.empty()) {
      std::ranges::copy(split_channels(graph, weights_of(graph, *readers), candidate->split),
                        std::back_inserter(sides));
    }
  }
  const TiedTables tables(graph);
  for (const auto& [readers, candidate] : changes) {
    if (const std::vector<WeightMatrix> layers = weights_of(graph, *readers);
        !candidate->scales.empty()) {
      const auto space = free_space(graph, layers, may_change);
      space ? equalize::fold_into(graph, tables, *space, candidate->scales)
            : equalize::multiply_before(graph, tables, layers, candidate->scales);
    }
  }
  for (const auto& [readers, candidate] : changes) {
    if (candidate->by_rows) {
      scale_rows(graph, weights_of(graph, *readers));
    }
  }
  return sides;
}

inline void take_candidates(Draft& draft, const std::vector<LayerSite>& sites,
                            const std::vector<const LayerCandidate*>& candidates,
                            const std::set<NodeAt>& rescalable) {
  std::map<BodyPath, Rescalings> changes;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    for (const NodeAt& layer : sites[i].layers()) {
      draft.set_precision(layer, {candidates[i]->mode},
                          {Cause::step, reason_for(sites[i], *candidates[i])});
    }
    for (const NodeGroup& readers : sites[i].places) {
      if (!candidates[i]->scales.empty() || candidates[i]->by_rows ||
          !candidates[i]->split.empty()) {
        changes[readers.front().path].emplace_back(&readers, candidates[i]);
      }
    }
  }
  std::vector<NodeAt> sides;
  const auto change_all = [&](Model& model) {
    for (const auto& change : changes) {
      const BodyPath& path = change.first;
      const auto may_change = [&](Node source) { return rescalable.contains({path, source.id()}); };
      edit_at(model.graph, path, [&](Graph& graph) {
        for (const NodeId side : rescale(graph, change.second, may_change)) {
          sides.push_back({path, side});
        }
      });
    }
  };
  if (!changes.empty()) {
    draft.rewrite(change_all, Numbers::stay);
  }
  for (const NodeAt& side : sides) {
    draft.set_precision(side, {Mode::floating},
                        {Cause::step, "auto: its few channels are outliers, too large for 8 bits"});
  }
}

inline constexpr const char* never_reached = "auto: the samples show nothing of it";

/// Calibration leaves a static layer float if no scale serves its input.
inline void store_unfit(Draft& draft, Context& context) {
  const Plan plan = context.plan(draft);
  for (const Scope& scope : draft.scopes()) {
    for (const auto& [id, own] : plan.within(scope.path).nodes) {
      const Cause cause = own.exclusion.value_or(Reason()).cause;
      if ((cause == Cause::unknown_range || cause == Cause::mixed_ranges) &&
          fallback_mode(scope.graph[id], context.target()) == Mode::int8_weights) {
        draft.set_precision({scope.path, id}, {Mode::int8_weights},
                            {Cause::step, cause == Cause::unknown_range
                                              ? never_reached
                                              : "auto: its input joins very different ranges"});
      }
    }
  }
}

/// Says whether any layer got a slower form.
inline bool spend_time(Draft& draft, Context& context, double share) {
  const Draft start = draft;
  SiteFinder finder(start, context);
  const std::set<NodeAt> rescalable = finder.rescalable();
  std::vector<LayerSite> sites = std::move(finder).measure();
  for (const LayerSite& site : sites) {
    for (const NodeAt& layer : site.candidates.empty() ? site.layers() : NodeGroup()) {
      draft.set_precision(layer, {fallback_mode(start.scopes()[layer], context.target())},
                          {Cause::step, never_reached});
    }
  }
  std::erase_if(sites, [](const LayerSite& site) { return site.candidates.empty(); });
  measure_sensitivities(start, context, sites);
  const std::vector<const LayerCandidate*> candidates = best_candidates(sites, share);
  take_candidates(draft, sites, candidates, rescalable);
  store_unfit(draft, context);
  return !std::ranges::equal(candidates, sites, std::less_equal(), &LayerCandidate::time,
                             [](const LayerSite& site) { return site.candidates.front().time; });
}

} // namespace detail

QFUSE_INLINE Step steps::mix_precisions(bool beat_float) {
  const auto run = [beat_float](Draft& draft, Context& context) {
    using namespace detail;
    constexpr double most = 0.25;
    if (!beat_float) {
      spend_time(draft, context, most);
      return;
    }
    const Draft start = draft;
    const std::vector<NodeAt> layers = integer_layers(start, context);
    const double cost = layers.empty() ? 1 : context.cost(start);
    // The times in the budget are only estimates.
    if (spend_time(draft, context, std::clamp(0.8 * (1 / cost - 1), 0.0, most)) &&
        context.cost(draft) > 1) {
      draft = with_stored(start, context.target(), layers);
    }
  };
  return {"mix-precisions", Needs::samples, run};
}

} // namespace qfuse
