// From a float model and samples to a Q/DQ model, in one call or by way of statistics.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/accuracy/check.hpp"
#include "qfuse/accuracy/float8_biases.hpp"
#include "qfuse/accuracy/narrowing.hpp"
#include "qfuse/accuracy/refinement.hpp"
#include "qfuse/accuracy/smoothing.hpp"
#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/quantize/quantize.hpp"
#include "qfuse/targets/targets.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// The default's type depends on M, so that only callers compile its rules.
template <IsModel M> Target target_of(const QuantizeOptions& options) {
  using Built = std::conditional_t<IsModel<M>, Target, M>;
  return options.target ? *options.target : onnxruntime_cpu<Built>();
}

/// Each layer's mode, with the rule that gave it.
inline std::vector<LayerChoice> choices_in(const Recipe& recipe) {
  std::vector<LayerChoice> choices;
  for (const auto& [path, model] : scopes_of(recipe.prepared, recipe.plan)) {
    const Plan& plan = *find_plan(recipe.plan, path);
    for (const Node node : model.graph.nodes()) {
      const auto own = std::ranges::find(plan.modes, node.id(), &Plan::NodeMode::node);
      const auto left = std::ranges::find(plan.exclusions, node.id(), &Plan::Exclusion::node);
      if (weight_count(node) != 0 && own != plan.modes.end()) {
        choices.push_back({source_label(model, node), own->mode, own->rule});
      } else if (weight_count(node) != 0 && left != plan.exclusions.end()) {
        choices.push_back({source_label(model, node), Mode::floating, left->rule});
      }
    }
  }
  return choices;
}

/// The model that a recipe makes. With a harness, it is checked against `original`.
template <IsModel M>
Calibrated conclude(Recipe recipe, const Target& target, const QuantizeOptions& options,
                    const Harness* harness = nullptr, const M* original = nullptr) {
  Model result = recipe.build<M>(target);
  std::optional<CheckResult> check;
  if (harness != nullptr) {
    check = Checker<M>(*harness, *original, target, find_logits(original->graph, options.logits))
                .check(recipe, result);
  }
  std::vector<std::string> spared = spared_nodes(recipe.prepared, recipe.plan);
  std::vector<LayerChoice> choices =
      options.plan.mode == Mode::automatic ? choices_in(recipe) : std::vector<LayerChoice>();
  return {summarized(std::move(result), std::move(recipe.plan)),
          std::move(recipe.ranges),
          {},
          std::move(spared),
          std::nullopt,
          std::move(check),
          std::move(choices)};
}

/// All that the default effort does once it has statistics.
inline Recipe recipe_from(Placement placed, const Statistics& statistics, const Target& target,
                          const QuantizeOptions& options) {
  Recipe recipe{std::move(placed.model), std::move(placed.plan)};
  const Graph& graph = recipe.prepared.graph;
  const ScaleGroups groups = recipe.groups(target);
  recipe.ranges = ranges_of(statistics, groups.measured(), options.method, groups);
  add_body_ranges(statistics, graph, recipe.plan, options.method, target.format(), recipe.ranges);
  spare_outliers(graph, recipe.plan, target.format(), options.plan, options.method, statistics,
                 recipe.ranges);
  return recipe;
}

template <IsModel M>
Recipe recipe_from_samples(const Harness& harness, M model, const Target& target,
                           const QuantizeOptions& options) {
  Placement placed = place(std::move(model), target, options.plan);
  Statistics statistics =
      observe(harness, placed.model, measured_values(placed.model.graph, placed.plan),
              options.method != Method::max);
  observe_bodies(harness, placed.model, placed.plan, options.method != Method::max, statistics);
  Recipe recipe = recipe_from(std::move(placed), statistics, target, options);
  smooth(recipe, statistics, harness, target, options);
  correct_float8_biases<M>(recipe, harness, target);
  fit_weights_of(recipe, harness, target, options);
  return recipe;
}

/// Whether the options ask for more than one pass over the samples.
inline bool needs_search(const QuantizeOptions& options) {
  return options.effort == Effort::best || options.min_sqnr || options.plan.mode == Mode::automatic;
}

/// Returns the figure that was reached, if there is a floor.
template <IsModel M>
std::optional<double> finish_search(Refinement<M>& search, const QuantizeOptions& options) {
  if (options.effort == Effort::best && options.plan.mode != Mode::automatic) {
    search.improve();
  }
  search.fit_weights();
  return options.min_sqnr ? std::optional(search.keep_floor(*options.min_sqnr, options.metric))
                          : std::nullopt;
}

inline void check_options(const Model& model, const QuantizeOptions& options) {
  if (options.min_sqnr && !std::isfinite(*options.min_sqnr)) {
    throw OptionError("the floor must be a finite number");
  }
  if (!(options.float_budget >= 0) || std::isinf(options.float_budget)) {
    throw OptionError("the float budget is a percentage, and cannot be " +
                      fixed(options.float_budget, 1));
  }
  find_logits(model.graph, options.logits);
}

template <IsModel M>
Calibrated refine(const Harness& harness, const M& model, const Target& target,
                  const QuantizeOptions& options) {
  Refinement<M> search(harness, model, place(model, target, options.plan), target, options);
  const std::optional<double> score = finish_search(search, options);
  Calibrated result =
      conclude(search.recipe(), target, options, options.check ? &harness : nullptr, &model);
  result.kept_float = search.kept_float();
  result.score = score;
  return result;
}

/// The search runs its candidates, so it stops at a node that the runtime refuses. Then the check
/// finds those nodes in the default's result, and the search starts again without them.
template <IsModel M>
Calibrated refine_around_faults(const Harness& harness, const M& model, const Target& target,
                                QuantizeOptions options) {
  CheckResult first;
  try {
    return refine(harness, model, target, options);
  } catch (const RunError&) {
    if (options.check) {
      first = *conclude(recipe_from_samples(harness, model, target, options), target, options,
                        &harness, &model)
                   .check;
    }
    if (first.at_fault.empty()) {
      throw;
    }
  }
  std::vector<std::string>& excluded = options.plan.nodes_to_exclude;
  excluded.insert(excluded.end(), first.at_fault.begin(), first.at_fault.end());
  Calibrated result = refine(harness, model, target, options);
  std::vector<std::string>& at_fault = result.check->at_fault;
  at_fault.insert(at_fault.begin(), first.at_fault.begin(), first.at_fault.end());
  result.check->fault = first.fault;
  return result;
}

inline void require_same_model(const Statistics& statistics, const Model& model) {
  if (statistics.fingerprint != fingerprint(model.graph)) {
    throw DataError("the statistics were collected on another model, or another version of this "
                    "one; calibrate this model");
  }
}

template <IsModel M>
Calibrated quantize_with(M model, const AnyRunner& runner, const AnySource& samples,
                         const QuantizeOptions& options) {
  if (narrows(options)) {
    return quantize_narrow(model, runner, samples, options);
  }
  check_options(model, options);
  const Harness harness(model, runner, samples, options.plan.shapes, options.threads,
                        options.progress);
  const Target target = target_of<M>(options);
  if (needs_search(options)) {
    return refine_around_faults(harness, model, target, options);
  }
  if (!options.check) {
    return conclude<M>(recipe_from_samples(harness, std::move(model), target, options), target,
                       options);
  }
  return conclude(recipe_from_samples(harness, model, target, options), target, options, &harness,
                  &model);
}

template <IsModel M>
Placement place_with(M model, const AnyRunner& runner, const AnySource& samples,
                     const QuantizeOptions& options) {
  check_options(model, options);
  const Harness harness(model, runner, samples, options.plan.shapes, options.threads,
                        options.progress);
  const Target target = target_of<M>(options);
  if (!needs_search(options)) {
    Recipe recipe = recipe_from_samples(harness, std::move(model), target, options);
    return {std::move(recipe.prepared), std::move(recipe.plan)};
  }
  Refinement<M> search(harness, model, place(model, target, options.plan), target, options);
  finish_search(search, options);
  return {search.recipe().prepared, search.recipe().plan};
}

template <IsModel M>
Recipe recipe_from_stored(M model, StoredRanges stored, const Target& target,
                          const QuantizeOptions& options) {
  if (options.effort == Effort::best || options.min_sqnr) {
    throw OptionError(
        "more effort and a floor both run the model, so they need samples and not statistics");
  }
  if (options.plan.mode == Mode::automatic) {
    throw OptionError("mode 'auto' measures each layer, so it needs samples and not statistics");
  }
  if (const auto* statistics = std::get_if<const Statistics*>(&stored)) {
    require_same_model(**statistics, model);
    return recipe_from(place(std::move(model), target, options.plan), **statistics, target,
                       options);
  }
  const Ranges* given = std::get<const Ranges*>(stored);
  if (given == nullptr) {
    require_modes_without_samples(target, options.plan);
  }
  Placement placed = place(std::move(model), target, options.plan);
  const Ranges ranges = given != nullptr ? *given : Ranges();
  spare_unfit_ranges(placed.model.graph, placed.plan, target.format(), ranges);
  return {.prepared = std::move(placed.model), .plan = std::move(placed.plan), .ranges = ranges};
}

template <IsModel M>
Calibrated quantize_stored(M model, StoredRanges stored, const AnyRunner& runner,
                           const AnySource& samples, const QuantizeOptions& options) {
  if (narrows(options)) {
    return quantize_narrow(model, stored, runner, samples, options);
  }
  const Harness harness(model, runner, samples, options.plan.shapes, options.threads,
                        options.progress);
  const Target target = target_of<M>(options);
  return conclude(recipe_from_stored(model, stored, target, options), target, options,
                  options.check ? &harness : nullptr, &model);
}

} // namespace detail

template <IsModel M>
Calibrated quantize(M model, const Statistics& statistics, const QuantizeOptions& options) {
  if (detail::narrows(options)) {
    return detail::quantize_narrow(model, statistics, options);
  }
  const Target target = detail::target_of<M>(options);
  return detail::conclude<M>(
      detail::recipe_from_stored(std::move(model), &statistics, target, options), target, options);
}

} // namespace qfuse
