// The options of `quantize`, from which its steps follow.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/pipeline/step.hpp"
#include "qfuse/plan/api.hpp"
#include "qfuse/support/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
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
  /// The steps to take, in place of `default_pipeline`. The floor and the check still follow them.
  std::optional<Pipeline> pipeline{};
};

} // namespace qfuse
