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
inline constexpr Method default_method = Method::mse;
} // namespace detail

enum class Effort : std::uint8_t {
  /// One pass over the samples.
  fast,
  /// Further passes equalize channels, correct biases and leave the worst layers
  /// float.
  best,
};

struct QuantizeOptions {
  /// `onnxruntime_cpu()` unless set.
  std::optional<Target> target{};
  /// What to leave out, and shapes for dynamic inputs.
  PlanOptions plan{};
  Method method = detail::default_method;
  Effort effort = Effort::fast;
  /// Leave layers float, as few as will do, until the worst output has this SQNR in dB on the
  /// samples.
  std::optional<double> min_sqnr{};
  /// If set, `min_sqnr` is a floor for this figure instead.
  Metric metric{};
  /// Feeds that run at once; 0 is one for each processor. The result does not depend on it.
  std::size_t threads = 0;
  Progress progress{};
};

struct CalibrateOptions {
  InputShapes shapes{};
  std::size_t threads = 0;
  Progress progress{};
};

struct Calibrated : Quantized {
  /// Those that decided the scales.
  Ranges ranges{};
  /// The nodes that were left float for the sake of accuracy. The plan's exclusions give the
  /// reasons: "outliers", or "kept-float" for those that a search chose, which come first.
  std::vector<std::string> kept_float{};
  /// With a floor, the figure that was reached.
  std::optional<double> score{};
};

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
  return {summarized(std::move(result), std::move(plan)), std::move(ranges), std::move(spared)};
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
          score};
}

template <IsModel M>
Calibrated quantize_on(const Workbench& bench, M model, const Target& target,
                       const QuantizeOptions& options) {
  if (options.effort == Effort::best || options.min_sqnr) {
    return refine(bench, model, target, options);
  }
  Placement placed = place(std::move(model), target, options.plan);
  const Statistics statistics =
      observe(bench, placed.model, measured_values(placed.model.graph, placed.plan),
              options.method != Method::max);
  return finish<M>(std::move(placed.model), std::move(placed.plan), target, statistics, options);
}

/// Every floating-point value that is not a constant, so that any plan finds its ranges.
inline std::vector<Value> activations(const Graph& graph) {
  std::vector<Value> values;
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    const Value value = graph[static_cast<ValueId>(id)];
    if (is_floating(value.element_type()) && value.constant() == nullptr && value.use_count() > 0) {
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

} // namespace detail

/// Places Q/DQ for a target, and takes the scales from one pass over the samples.
/// Move the model in, and weights that are folded away are freed early.
template <IsModel M, Runner R, SampleSource S>
Calibrated quantize(M model, const R& runner, const S& samples,
                    const QuantizeOptions& options = {}) {
  const detail::Workbench bench(model, runner, samples, options.plan.shapes, options.threads,
                                options.progress);
  return detail::quantize_on(bench, std::move(model), detail::target_of<M>(options), options);
}

/// Statistics of every activation, from one pass over the samples.
template <IsModel M, Runner R, SampleSource S>
Statistics calibrate(M model, const R& runner, const S& samples,
                     const CalibrateOptions& options = {}) {
  const detail::Workbench bench(model, runner, samples, options.shapes, options.threads,
                                options.progress);
  const std::uint64_t fingerprint = detail::fingerprint(model.graph);
  const Model common = detail::normalized(std::move(model));
  Statistics statistics = detail::observe(bench, common, detail::activations(common.graph), true);
  statistics.fingerprint = fingerprint;
  return statistics;
}

/// Quantizes from statistics of the same model, with no runner.
template <IsModel M>
Calibrated quantize(M model, const Statistics& statistics, const QuantizeOptions& options = {}) {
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
