// Quantizing: what a user calls. Every overload takes the same route, with what it is given.
#pragma once

#include "qfuse/emit/api.hpp"
#include "qfuse/measure/check_result.hpp"
#include "qfuse/measure/comparison.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/support/progress.hpp"

#include <concepts>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

struct Quantized {
  Model model;
  Plan plan;
  /// The convolutions, products and recurrent layers, with those of bodies that have a plan.
  std::size_t layers = 0;
  /// Those whose two operands are quantized, or whose weights are in a mode that asks no more.
  std::size_t quantized_layers = 0;
  /// If no layer is quantized, the reason.
  std::string warning{};
  /// How many of the quantized layers are in each mode.
  std::map<Mode, std::size_t> layers_by_mode{};
  /// The quantized layers that only store their weights as integers, and compute in float.
  std::size_t stored_layers = 0;
  /// The lookups in quantized embedding tables.
  std::size_t quantized_tables = 0;
};

/// What became of a layer.
struct LayerChoice {
  std::string node;
  Mode mode{};
  std::string reason;
  /// The path of the module that it lies in, if the graph tells.
  std::string module{};
};

struct Calibrated : Quantized {
  /// Those that decided the scales.
  Ranges ranges{};
  /// The nodes whose activations the search left float. Their weights may have 8 bits.
  std::vector<std::string> kept_float{};
  /// Those left float because outliers would round the rest of an input away.
  std::vector<std::string> with_outliers{};
  /// With a floor, the figure that was reached.
  std::optional<double> score{};
  /// Empty if there was no runner, or the check was turned off.
  std::optional<CheckResult> check{};
  /// For each layer with a weight, in the model's order.
  std::vector<LayerChoice> choices{};
  /// The floor that was kept, if any.
  std::optional<double> floor{};
  /// Whether the floor and the score are of the options' metric, and not in dB.
  bool has_metric = false;
  /// Whether the mode was `Mode::automatic`.
  bool is_automatic = false;
  /// That of the last search, if there was one.
  std::optional<Trade> trade{};
};

/// What the command says of its result, and writes for `--report`.
struct Summary {
  struct FloatNodes {
    std::string reason;
    std::vector<std::string> nodes;
  };

  struct FloatWeights {
    /// The type of the operators that read them.
    std::string op;
    /// Of all the model's weights.
    double share = 0;
    std::string reason;
  };

  std::string target;
  std::size_t layers = 0;
  std::size_t quantized_layers = 0;
  /// The size of the files that the float model was loaded from.
  std::size_t float_bytes = 0;
  std::size_t bytes = 0;
  std::optional<CheckResult> check{};
  /// The nodes that the rules would have quantized, and calibration or the check did not.
  std::vector<FloatNodes> float_nodes{};
  std::vector<FloatWeights> float_weights{};
  /// Each names its remedy, where there is one.
  std::vector<std::string> warnings{};
  /// These three are as in `Quantized`.
  std::map<Mode, std::size_t> layers_by_mode{};
  std::size_t stored_layers = 0;
  std::size_t quantized_tables = 0;
  std::vector<LayerChoice> choices{};
  /// These two are as in `Calibrated`.
  std::optional<double> floor{};
  std::optional<double> score{};
  /// The model's path within a folder of several, if the caller sets it.
  std::string file{};
  /// These two are as in `Calibrated`.
  bool has_metric = false;
  std::optional<Trade> trade{};
};

/// Refuses options that contradict each other or the target, and with `MissingSamples` those that
/// need more than a call `offers`. `quantize` does this first.
void check_options(const QuantizeOptions& options, Needs offers);

namespace detail {

Calibrated quantize_with(Model model, const Given& given, const QuantizeOptions& options);
Placement place_with(Model model, const Given& given, const QuantizeOptions& options);

/// Counts the layers of a model that `apply_plan` has made.
Quantized summarized(Model model, Plan plan);

template <class S>
concept Stored = std::same_as<S, Ranges> || std::same_as<S, Statistics>;

inline Given with_stored(Given given, const Ranges& ranges) {
  given.ranges = &ranges;
  return given;
}

inline Given with_stored(Given given, const Statistics& statistics) {
  given.statistics = &statistics;
  return given;
}

} // namespace detail

/// Places Q/DQ for a target, fits it to the samples, keeps the floor, and checks the result.
template <Runner R, SampleSource S>
Calibrated quantize(Model model, const R& runner, const S& samples,
                    const QuantizeOptions& options = {}) {
  return detail::quantize_with(std::move(model), {runner, samples}, options);
}

/// The placement that `quantize` arrives at with these samples and options. Its plan has the
/// ranges too, so `apply_plan` makes the same model of it.
template <Runner R, SampleSource S>
Placement place(Model model, const R& runner, const S& samples,
                const QuantizeOptions& options = {}) {
  return detail::place_with(std::move(model), {runner, samples}, options);
}

/// Quantizes from statistics of the same model, with no runner.
Calibrated quantize(Model model, const Statistics& statistics, const QuantizeOptions& options = {});

/// Takes the scales from `Ranges` or `Statistics`, and uses the samples only to check the result.
template <detail::Stored Stored, Runner R, SampleSource S>
Calibrated quantize(Model model, const Stored& stored, const R& runner, const S& samples,
                    const QuantizeOptions& options = {}) {
  return detail::quantize_with(std::move(model), detail::with_stored({runner, samples}, stored),
                               options);
}

/// The same with no samples. The result is checked on drawn feeds.
template <detail::Stored Stored, Runner R>
Calibrated quantize(Model model, const Stored& stored, const R& runner,
                    const QuantizeOptions& options = {}) {
  return detail::quantize_with(std::move(model), detail::with_stored({runner}, stored), options);
}

/// Quantizes in a mode that needs no samples, and checks the result on drawn feeds.
template <Runner R>
Calibrated quantize(Model model, const R& runner, const QuantizeOptions& options = {}) {
  return detail::quantize_with(std::move(model), {runner}, options);
}

/// With neither samples nor a runner, and so with no check.
template <std::same_as<QuantizeOptions> Options>
Calibrated quantize(Model model, const Options& options) {
  return detail::quantize_with(std::move(model), {}, options);
}

/// With no check. `ranges` needs an entry for each tensor that decides a scale.
Calibrated quantize(Model model, const Ranges& ranges, const Target& target,
                    const PlanOptions& options = {});

/// With no check, in modes that need no samples, such as `{.mode = Mode::dynamic}`. If the model is
/// moved in, each float weight is freed as soon as it has been quantized.
Calibrated quantize(Model model, const Target& target, const PlanOptions& options = {});

Summary summarize(const Calibrated& result, const Target& target);
std::string to_json(const Summary& summary);

} // namespace qfuse
