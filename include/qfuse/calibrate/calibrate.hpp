// From a float model and samples to a Q/DQ model, in one call or by way of statistics.
#pragma once

#include "qfuse/calibrate/refinement.hpp"
#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/quantize/quantize.hpp"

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

/// All that the default effort does once it has statistics.
template <IsModel M>
Calibrated finish(M prepared, Plan plan, const Target& target, const Statistics& statistics,
                  const QuantizeOptions& options) {
  Ranges ranges = ranges_of(statistics, measured_values(prepared.graph, plan), options.method,
                            target.format().symmetric);
  spare_outliers(prepared.graph, plan, options.plan, options.method, statistics, ranges);
  std::vector<std::string> spared = spared_nodes(prepared.graph, plan);
  Model result = apply_plan(std::move(prepared), plan, target, ranges);
  return {summarized(std::move(result), std::move(plan)), std::move(ranges), {}, std::move(spared)};
}

template <IsModel M>
Calibrated refine(const Workbench& bench, const M& model, const Target& target,
                  const QuantizeOptions& options) {
  if (options.min_sqnr && !std::isfinite(*options.min_sqnr)) {
    throw OptionError("the floor must be a finite number");
  }
  Refinement<M> search(bench, model, place(model, target, options.plan), target, options.plan,
                       options.method);
  if (options.effort == Effort::best) {
    search.improve();
  }
  std::optional<double> score;
  if (options.min_sqnr) {
    score = search.keep_floor(*options.min_sqnr, options.metric);
  }
  const Recipe& recipe = search.recipe();
  return {summarized(recipe.cook<M>(target), recipe.plan), recipe.ranges, search.kept_float(),
          search.with_outliers(), score};
}

/// All of them, so that any plan finds its ranges.
inline std::vector<Value> activations(const Graph& graph) {
  std::vector<Value> values;
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    const Value value = graph[static_cast<ValueId>(id)];
    if (is_activation(value)) {
      values.push_back(value);
    }
  }
  return values;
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
  const Workbench bench(model, runner, samples, options.plan.shapes, options.threads,
                        options.progress);
  const Target target = target_of<M>(options);
  if (options.effort == Effort::best || options.min_sqnr) {
    return refine(bench, model, target, options);
  }
  Placement placed = place(std::move(model), target, options.plan);
  const Statistics statistics =
      observe(bench, placed.model, measured_values(placed.model.graph, placed.plan),
              options.method != Method::max);
  return finish<M>(std::move(placed.model), std::move(placed.plan), target, statistics, options);
}

template <IsModel M>
Statistics calibrate_with(M model, const AnyRunner& runner, const AnySource& samples,
                          const CalibrateOptions& options) {
  const Workbench bench(model, runner, samples, options.shapes, options.threads, options.progress);
  const std::uint64_t original = fingerprint(model.graph);
  const Model common = normalized(std::move(model));
  Statistics statistics = observe(bench, common, activations(common.graph), true);
  statistics.fingerprint = original;
  return statistics;
}

} // namespace detail

template <IsModel M>
Calibrated quantize(M model, const Statistics& statistics, const QuantizeOptions& options) {
  if (options.effort == Effort::best || options.min_sqnr) {
    throw OptionError(
        "more effort and a floor both run the model, so they need samples and not statistics");
  }
  detail::require_same_model(statistics, model);
  const Target target = detail::target_of<M>(options);
  Placement placed = place(std::move(model), target, options.plan);
  return detail::finish<M>(std::move(placed.model), std::move(placed.plan), target, statistics,
                           options);
}

} // namespace qfuse
