// Quantizing from samples, checking and comparing: what a user calls.
#pragma once

#include "qfuse/accuracy/check_result.hpp"
#include "qfuse/accuracy/comparison.hpp"
#include "qfuse/calibrate/api.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/support/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace qfuse {

enum class Effort : std::uint8_t {
  /// One pass over the samples.
  fast,
  /// Further passes equalize channels, fit ranges, weights and biases, and leave the worst layers
  /// float.
  best,
};

/// A figure for a candidate model that is higher the better it is, such as its top-1 accuracy.
using Metric = std::function<double(const Model& candidate)>;

namespace detail {
struct RoundingJob;
} // namespace detail

/// How a product's weights are rounded where there are samples and its mode is not `int8`. By
/// default each goes to its nearest integer, within a clipping range that is searched. `gptq()`, in
/// adapters/eigen.hpp, also lets weights make up for each other's errors, and with `Effort::best`
/// does so for static layers too.
struct Rounding {
  void (*compensate)(const detail::RoundingJob&) = nullptr;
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
  /// Run the result on the first few feeds, or on drawn ones, and leave float what the runtime gets
  /// wrong. If that does not mend it, `RunError` is thrown.
  bool check = true;
  /// The outputs that hold logits along their last axis, and are judged by their distributions too.
  /// Unless set, their names and the graph tell.
  std::optional<std::vector<std::string>> logits{};
  Rounding rounding{};
  /// How much run time `Effort::best` may spend on leaving layers float, in percent of the
  /// default's. With 0 it leaves none.
  double float_budget = 10;
};

/// What `Mode::automatic` made of a layer.
struct LayerChoice {
  std::string node;
  Mode mode{};
  std::string reason;
};

struct Calibrated : Quantized {
  /// Those that decided the scales.
  Ranges ranges{};
  /// The nodes whose activations `Effort::best` or a floor left float. Their weights may have 8
  /// bits.
  std::vector<std::string> kept_float{};
  /// Those left float because outliers would round the rest of an input away.
  std::vector<std::string> with_outliers{};
  /// With a floor, the figure that was reached.
  std::optional<double> score{};
  /// Empty if there was no runner, or the check was turned off.
  std::optional<CheckResult> check{};
  /// Empty unless the mode is `Mode::automatic`.
  std::vector<LayerChoice> choices{};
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
};

namespace detail {

template <IsModel M>
Calibrated quantize_with(M model, const AnyRunner& runner, const AnySource& samples,
                         const QuantizeOptions& options);

template <IsModel M>
Placement place_with(M model, const AnyRunner& runner, const AnySource& samples,
                     const QuantizeOptions& options);

/// Ranges, or statistics from which they follow. Null ranges stand for a mode that needs none.
using StoredRanges = std::variant<const Ranges*, const Statistics*>;

template <IsModel M>
Calibrated quantize_stored(M model, StoredRanges stored, const AnyRunner& runner,
                           const AnySource& samples, const QuantizeOptions& options);

} // namespace detail

/// Places Q/DQ for a target, takes the scales from one pass over the samples, and checks the
/// result.
template <IsModel M, Runner R, SampleSource S>
Calibrated quantize(M model, const R& runner, const S& samples,
                    const QuantizeOptions& options = {}) {
  return detail::quantize_with(std::move(model), runner, samples, options);
}

/// The placement that `quantize` arrives at with these samples and options, before its check. For
/// `Mode::automatic` the plan has each layer's mode, with the reason as its rule.
template <IsModel M, Runner R, SampleSource S>
Placement place(M model, const R& runner, const S& samples, const QuantizeOptions& options = {}) {
  return detail::place_with(std::move(model), runner, samples, options);
}

/// Quantizes from statistics of the same model, with no runner.
template <IsModel M>
Calibrated quantize(M model, const Statistics& statistics, const QuantizeOptions& options = {});

/// Takes the scales from `Ranges` or `Statistics`, and uses the samples only to check the result.
template <IsModel M, class Stored, Runner R, SampleSource S>
  requires std::same_as<Stored, Ranges> || std::same_as<Stored, Statistics>
Calibrated quantize(M model, const Stored& stored, const R& runner, const S& samples,
                    const QuantizeOptions& options = {}) {
  return detail::quantize_stored(std::move(model), &stored, runner, samples, options);
}

/// The same with no samples. The result is checked on drawn feeds.
template <IsModel M, class Stored, Runner R>
  requires std::same_as<Stored, Ranges> || std::same_as<Stored, Statistics>
Calibrated quantize(M model, const Stored& stored, const R& runner,
                    const QuantizeOptions& options = {}) {
  return detail::quantize_stored(std::move(model), &stored, runner, {}, options);
}

/// Quantizes in a mode that needs no samples, and checks the result on drawn feeds.
template <IsModel M, Runner R>
Calibrated quantize(M model, const R& runner, const QuantizeOptions& options) {
  const Ranges* const none = nullptr;
  return detail::quantize_stored(std::move(model), none, runner, {}, options);
}

Summary summarize(const Calibrated& result, const Target& target);
std::string to_json(const Summary& summary);

} // namespace qfuse
