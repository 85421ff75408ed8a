// The options of `quantize`, from which its steps follow.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/pipeline/step.hpp"
#include "qfuse/plan/api.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/support/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

enum class Effort : std::uint8_t {
  /// No more work than the mode and the floor call for.
  fast,
  /// Always equalize channels and fit ranges, weights and biases, and spend the float budget.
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

/// As `min_sqnr`, it removes the floor.
inline constexpr double no_floor = -std::numeric_limits<double>::infinity();

struct QuantizeOptions {
  /// `onnxruntime_cpu()` unless set.
  std::optional<Target> target{};
  /// What to leave out, and shapes for dynamic inputs.
  PlanOptions plan{};
  Method method = detail::default_method;
  Effort effort = Effort::fast;
  /// The least SQNR of the worst output, in dB. Unless set, it is 20 in `Mode::automatic`, and in
  /// another mode 10, if there are samples and the result is checked.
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
  /// The steps to take, in place of `default_pipeline`. The floor and the check still follow them.
  std::optional<Pipeline> pipeline{};
  /// Any `SampleSource`, which must outlive the call. It judges the result, in place of a quarter
  /// of the samples.
  detail::AnySource validation{};
  /// The outputs that count. Unless there are any, all but caches do.
  std::vector<std::string> judged_outputs{};
  /// The most bytes that the result may take, in `Mode::automatic`. Weights get 4 bits until it
  /// fits, and no floor applies unless `min_sqnr` is set.
  std::optional<std::size_t> size{};
};

namespace detail {

/// Stored ranges are those of static int8, and a metric comes with a floor of its own.
inline QuantizeOptions resolved(QuantizeOptions options, Needs offers) {
  if (options.plan.mode == Mode::automatic &&
      (offers == Needs::ranges || offers == Needs::statistics)) {
    options.plan.mode = Mode::int8;
  }
  if (options.min_sqnr.value_or(no_floor) == no_floor) {
    options.metric = nullptr;
  }
  return options;
}

inline constexpr double automatic_floor = 20;
inline constexpr double named_mode_floor = 10;
/// A draft that just reaches a floor would miss it on every other set of feeds.
inline constexpr double floor_margin_db = 1;

/// Of resolved options. Drawn feeds only stand in for real ones, so they must do 3 dB better.
inline std::optional<double> floor_for(const QuantizeOptions& options, Needs offers) {
  if (options.min_sqnr) {
    return *options.min_sqnr == no_floor ? std::nullopt : options.min_sqnr;
  }
  if (options.size) {
    return std::nullopt;
  }
  if (options.plan.mode == Mode::automatic) {
    return automatic_floor + (offers == Needs::samples ? 0 : 3);
  }
  return offers == Needs::samples && options.check ? std::optional(named_mode_floor) : std::nullopt;
}

} // namespace detail

} // namespace qfuse
