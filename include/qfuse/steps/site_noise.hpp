// What each form of a site costs, and how much of its noise comes out of the model.
#pragma once

#include "qfuse/steps/product_forms.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <numeric>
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

/// Between two and eight rounds over the sites: as many as six passes over the samples allow, or
/// more for a model that is quick to run.
inline SurveyOptions survey_of(const std::vector<Site*>& sites, const Draft& draft,
                               Context& context) {
  if (sites.empty()) {
    return {};
  }
  constexpr double quick_terms = 2e10;
  double terms = 1;
  for (const Scope& scope : draft.scopes()) {
    for (const Node node : scope.graph.nodes()) {
      terms +=
          context.work(draft, {scope.path, node.id()}).terms * (is_weighted_layer(node) ? 1 : 20);
    }
  }
  const auto round = static_cast<double>(std::min<std::size_t>(sites.size(), 200) + 4);
  const double runs = std::max(6 * static_cast<double>(context.feeds()), quick_terms / terms);
  return {static_cast<std::size_t>(std::clamp(runs, 2 * round, 8 * round)), sites.size() / 4 + 1};
}

inline std::vector<NodeGroup> groups_of(const std::vector<Site*>& sites) {
  std::vector<NodeGroup> groups;
  std::ranges::transform(sites, std::back_inserter(groups), &Site::nodes);
  return groups;
}

/// A product's own error can be so large that the outputs no longer follow it, and would then say
/// nothing of its better forms. So in the main graph it gets white noise of about the size that
/// those leave.
inline void survey_products(const Draft& draft, Context& context, const std::vector<Site*>& sites,
                            bool in_main_graph) {
  SurveyOptions how = survey_of(sites, draft, context);
  std::vector<double> doses;
  for (const Site* site : sites) {
    how.shares.push_back(site->forms.front().noise / site->signal);
    double& dose = doses.emplace_back(site->forms.front().noise);
    if (in_main_graph) {
      for (const Form& form : site->forms) {
        dose = form.noise > 0 ? std::min(dose, 8 * form.noise) : dose;
      }
      dose = std::max(dose, 1e-6 * site->signal);
      for (const NodeGroup& readers : site->places) {
        add_noise_sizes(weights_of(draft.model().graph, readers), dose, how.white_noise);
      }
    }
  }
  const std::vector<Sensitivity> found = context.sensitivity(draft, groups_of(sites), how);
  for (std::size_t i = 0; i < sites.size(); ++i) {
    // Where outputs are labels or boxes, a few feeds may show no effect at all.
    sites[i]->sensitivity =
        std::max(1e-3 / sites[i]->signal, found[i].worst / std::max(doses[i], 1e-300));
  }
}

/// A node that leaves the static kernels around it needs a conversion on each side.
inline Form form_on(const Rung& rung, const Rung& current, bool rounds_result, const NodeWork& work,
                    const Target& target) {
  Form form{precision_of(rung), work.time(rung.time), work.weights * rung.bytes};
  if (rounds_result && !is_calibrated(rung.mode)) {
    form.time += 2 * time_of_pass(target.ladders.conversion, work.sides / 2) +
                 (current.time.layout + rung.time.layout) * work.sides;
  }
  return form;
}

/// Measures each site's last form, which the draft has for it. No floor is met while an output has
/// another size.
inline void survey_last_forms(const Draft& draft, Context& context, const std::vector<Site*>& sites,
                              const SurveyOptions& how) {
  const std::vector<Sensitivity> found = context.sensitivity(draft, groups_of(sites), how);
  for (std::size_t i = 0; i < sites.size(); ++i) {
    sites[i]->forms.back().noise = found[i].noise + (found[i].resizes ? 1 : 0);
  }
}

/// A site that cannot be rescaled has its own rung, a higher one, and float. From quantized
/// activations that is the fastest, and else the next. The first two are measured by their own
/// errors.
inline void survey_others(const Draft& draft, Context& context, const Plan& plan,
                          const std::vector<Site*>& sites) {
  if (sites.empty()) {
    return;
  }
  const Target& target = context.target();
  const auto add = [&](Site& site, const Rung* rung) {
    const Node node = draft.scopes()[site.first()];
    const Rung& current = rung_in(plan.of(site.first()), ladder_of(node, target));
    NodeWork work = context.work(draft, site.first());
    work.weights += node.is("Gather") && node.input(0).constant() != nullptr
                        ? static_cast<double>(node.input(0).constant()->size())
                        : 0;
    site.forms.push_back(form_on(
        rung != nullptr ? *rung : current, current,
        plan.within(site.first().path).of(node.output().id()).output.has_value(), work, target));
    site.forms.back().is_current = rung == nullptr;
  };
  for (Site* site : sites) {
    add(*site, nullptr);
  }
  survey_last_forms(draft, context, sites, survey_of(sites, draft, context));

  Draft raised = draft;
  std::vector<Site*> with_next;
  for (Site* site : sites) {
    const NodePlan& own = plan.of(site->first());
    std::vector<const Rung*> above = rungs_above(draft.scopes()[site->first()], own, target);
    above.resize(above.size() > 1 && above.back()->mode == Mode::floating ? above.size() - 1
                                                                          : above.size());
    const NodeWork work = context.work(draft, site->first());
    const Rung* next =
        is_weight_only(own.mode())
            ? above.front()
            : std::ranges::min(above, {}, [&](const Rung* rung) { return work.time(rung->time); });
    if (next->mode != Mode::floating && !has_users_mode(own)) {
      add(*site, next);
      raised.set_precision(site->first(), precision_of(*next), {Cause::step, "trial"});
      with_next.push_back(site);
    }
  }
  const Plan next_plan = context.plan(raised);
  std::erase_if(with_next, [&](Site* site) {
    const NodePlan& own = next_plan.of(site->first());
    const bool is_refused = !own.is_quantized() || own.mode() != site->forms.back().precision.mode;
    site->forms.resize(is_refused ? 1 : 2);
    return is_refused;
  });
  survey_last_forms(raised, context, with_next, {2 * (with_next.size() + 4), with_next.size()});

  for (Site* site : sites) {
    if (const Rung& last = ladder_of(draft.scopes()[site->first()], target).back(); last.searched) {
      add(*site, &last);
    }
  }
}

/// Gives every site its forms and its sensitivity.
inline void measure_sites(const Draft& draft, Context& context, const Plan& plan,
                          std::vector<Site>& sites) {
  const auto those = [&](const auto& holds) {
    std::vector<Site*> chosen;
    for (Site& site : sites) {
      if (holds(site)) {
        chosen.push_back(&site);
      }
    }
    return chosen;
  };
  add_product_forms(draft, context, plan, rescalable_layers(sites),
                    those([](const Site& site) { return site.is_product; }));
  for (const bool in_main_graph : {true, false}) {
    const auto is_alike = [&](const Site& site) {
      return site.is_product && !site.forms.empty() &&
             std::ranges::all_of(site.nodes(), &BodyPath::empty, &NodeAt::path) == in_main_graph;
    };
    survey_products(draft, context, those(is_alike), in_main_graph);
  }
  survey_others(draft, context, plan, those([](const Site& site) { return !site.is_product; }));
}

} // namespace qfuse::detail
