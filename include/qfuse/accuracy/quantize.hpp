// From a float model and samples to a Q/DQ model, in one call or by way of statistics.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/accuracy/check.hpp"
#include "qfuse/accuracy/refinement.hpp"
#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/quantize/quantize.hpp"
#include "qfuse/targets/targets.hpp"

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

/// The model that a recipe makes. With a harness, it is checked against `original`.
template <IsModel M>
Calibrated conclude(Recipe recipe, const Target& target, const Harness* harness = nullptr,
                    const M* original = nullptr) {
  Model result = recipe.build<M>(target);
  std::optional<CheckResult> check;
  if (harness != nullptr) {
    check = Checker<M>(*harness, *original, target).check(recipe, result);
  }
  std::vector<std::string> spared = spared_nodes(recipe.prepared, recipe.plan);
  return {summarized(std::move(result), std::move(recipe.plan)),
          std::move(recipe.ranges),
          {},
          std::move(spared),
          std::nullopt,
          std::move(check)};
}

/// All that the default effort does once it has statistics.
inline Recipe recipe_from(Placement placed, const Statistics& statistics, const Target& target,
                          const QuantizeOptions& options) {
  Recipe recipe{std::move(placed.model), std::move(placed.plan)};
  const Graph& graph = recipe.prepared.graph;
  const ScaleGroups groups = recipe.groups(target);
  recipe.ranges = ranges_of(statistics, groups.measured(), options.method, groups);
  spare_outliers(graph, recipe.plan, target.format(), options.plan, options.method, statistics,
                 recipe.ranges);
  return recipe;
}

template <IsModel M>
Recipe recipe_from_samples(const Harness& harness, M model, const Target& target,
                           const QuantizeOptions& options) {
  Placement placed = place(std::move(model), target, options.plan);
  const Statistics statistics =
      observe(harness, placed.model, measured_values(placed.model.graph, placed.plan),
              options.method != Method::max);
  return recipe_from(std::move(placed), statistics, target, options);
}

template <IsModel M>
Calibrated refine(const Harness& harness, const M& model, const Target& target,
                  const QuantizeOptions& options) {
  if (options.min_sqnr && !std::isfinite(*options.min_sqnr)) {
    throw OptionError("the floor must be a finite number");
  }
  Refinement<M> search(harness, model, place(model, target, options.plan), target, options.plan,
                       options.method);
  if (options.effort == Effort::best) {
    search.improve();
  }
  std::optional<double> score;
  if (options.min_sqnr) {
    score = search.keep_floor(*options.min_sqnr, options.metric);
  }
  Calibrated result = conclude(search.recipe(), target, options.check ? &harness : nullptr, &model);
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
      first =
          *conclude(recipe_from_samples(harness, model, target, options), target, &harness, &model)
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
  const Harness harness(model, runner, samples, options.plan.shapes, options.threads,
                        options.progress);
  const Target target = target_of<M>(options);
  if (options.effort == Effort::best || options.min_sqnr) {
    return refine_around_faults(harness, model, target, options);
  }
  if (!options.check) {
    return conclude<M>(recipe_from_samples(harness, std::move(model), target, options), target);
  }
  return conclude(recipe_from_samples(harness, model, target, options), target, &harness, &model);
}

template <IsModel M>
Recipe recipe_from_stored(M model, StoredRanges stored, const Target& target,
                          const QuantizeOptions& options) {
  if (options.effort == Effort::best || options.min_sqnr) {
    throw OptionError(
        "more effort and a floor both run the model, so they need samples and not statistics");
  }
  if (const auto* statistics = std::get_if<const Statistics*>(&stored)) {
    require_same_model(**statistics, model);
    return recipe_from(place(std::move(model), target, options.plan), **statistics, target,
                       options);
  }
  Placement placed = place(std::move(model), target, options.plan);
  const Ranges& ranges = *std::get<const Ranges*>(stored);
  spare_unfit_ranges(placed.model.graph, placed.plan, target.format(), ranges);
  return {.prepared = std::move(placed.model), .plan = std::move(placed.plan), .ranges = ranges};
}

template <IsModel M>
Calibrated quantize_stored(M model, StoredRanges stored, const AnyRunner& runner,
                           const AnySource& samples, const QuantizeOptions& options) {
  const Harness harness(model, runner, samples, options.plan.shapes, options.threads,
                        options.progress);
  const Target target = target_of<M>(options);
  return conclude(recipe_from_stored(model, stored, target, options), target,
                  options.check ? &harness : nullptr, &model);
}

} // namespace detail

template <IsModel M>
Calibrated quantize(M model, const Statistics& statistics, const QuantizeOptions& options) {
  const Target target = detail::target_of<M>(options);
  return detail::conclude<M>(
      detail::recipe_from_stored(std::move(model), &statistics, target, options), target);
}

} // namespace qfuse
