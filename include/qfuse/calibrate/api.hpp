// Calibrating, quantizing from samples, and comparing: what a user calls.
#pragma once

#include "qfuse/calibrate/comparison.hpp"
#include "qfuse/calibrate/distribution.hpp"
#include "qfuse/calibrate/runner.hpp"
#include "qfuse/calibrate/source.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

enum class Method : std::uint8_t {
  /// The extremes.
  max,
  /// The cut that loses least information, by NVIDIA's measure.
  entropy,
  /// All but the largest 0.001% of the numbers.
  percentile,
  /// The least squared error, from rounding and clipping together. Clipping counts twice,
  /// since its errors all have one sign and unseen samples reach further.
  mse,
};

namespace detail {

inline constexpr Method default_method = Method::mse;

using Distributions = std::map<std::string, Distribution, std::less<>>;

struct Recorded;

} // namespace detail

enum class Effort : std::uint8_t {
  /// One pass over the samples.
  fast,
  /// Further passes equalize channels, correct biases and leave the worst layers float.
  best,
};

/// A figure for a candidate model that is higher the better it is, such as its top-1 accuracy.
using Metric = std::function<double(const Model& candidate)>;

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
  /// The nodes that `Effort::best` or a floor left float.
  std::vector<std::string> kept_float{};
  /// Those left float because outliers would round the rest of an input away.
  std::vector<std::string> with_outliers{};
  /// With a floor, the figure that was reached.
  std::optional<double> score{};
};

/// The extremes and histograms of a model's activations. They serve every target and method.
class Statistics {
public:
  /// Ties them to the model that they were collected on.
  std::uint64_t fingerprint = 0;
  std::uint64_t feeds = 0;

  /// Adds those of other samples. The result equals that of one run over all.
  void merge(const Statistics& other);

  friend bool operator==(const Statistics&, const Statistics&) = default;

private:
  friend detail::Recorded;

  detail::Distributions tensors_;
};

namespace detail {

template <IsModel M>
Calibrated quantize_with(M model, const AnyRunner& runner, const AnySource& samples,
                         const QuantizeOptions& options);

template <IsModel M>
Statistics calibrate_with(M model, const AnyRunner& runner, const AnySource& samples,
                          const CalibrateOptions& options);

} // namespace detail

/// Places Q/DQ for a target, and takes the scales from one pass over the samples.
/// Move the model in, and weights that are folded away are freed early.
template <IsModel M, Runner R, SampleSource S>
Calibrated quantize(M model, const R& runner, const S& samples,
                    const QuantizeOptions& options = {}) {
  return detail::quantize_with(std::move(model), runner, samples, options);
}

/// Statistics of every activation, from one pass over the samples.
template <IsModel M, Runner R, SampleSource S>
Statistics calibrate(M model, const R& runner, const S& samples,
                     const CalibrateOptions& options = {}) {
  return detail::calibrate_with(std::move(model), runner, samples, options);
}

/// Quantizes from statistics of the same model, with no runner.
template <IsModel M>
Calibrated quantize(M model, const Statistics& statistics, const QuantizeOptions& options = {});

Statistics load_statistics(const std::filesystem::path& path);
void save_statistics(const Statistics& statistics, const std::filesystem::path& path);

/// The ranges of a TensorRT calibration cache. They are symmetric, since it stores only scales.
Ranges load_calibration_cache(const std::filesystem::path& path);
void save_calibration_cache(const Ranges& ranges, const std::filesystem::path& path);

} // namespace qfuse
