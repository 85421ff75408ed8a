// Statistics of activations, and the ranges that follow from them: what a user calls.
#pragma once

#include "qfuse/calibrate/distribution.hpp"
#include "qfuse/plan/range.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/support/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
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

/// The inputs that were the same in every feed, each with a digest of its contents.
using SteadyInputs = std::map<std::string, std::uint64_t, std::less<>>;
struct Recorded;

} // namespace detail

struct CalibrateOptions {
  InputShapes shapes{};
  std::size_t threads = 0;
  Progress progress{};
};

/// The extremes and histograms of a model's activations. They serve every target and method.
class Statistics {
public:
  /// Ties them to the model that they were collected on.
  std::uint64_t fingerprint = 0;
  std::uint64_t feeds = 0;

  /// Adds those of other samples. The result equals that of one run over all.
  void merge(const Statistics& other);

  [[nodiscard]] std::size_t tensor_count() const { return tensors_.size(); }

  friend bool operator==(const Statistics&, const Statistics&) = default;

private:
  friend detail::Recorded;

  detail::Distributions tensors_;
  detail::SteadyInputs steady_inputs_;
};

namespace detail {

Statistics calibrate_with(Model model, const AnyRunner& runner, const AnySource& samples,
                          const CalibrateOptions& options);

} // namespace detail

/// Statistics of every activation, from one pass over the samples.
template <Runner R, SampleSource S>
Statistics calibrate(Model model, const R& runner, const S& samples,
                     const CalibrateOptions& options = {}) {
  return detail::calibrate_with(std::move(model), runner, samples, options);
}

Statistics load_statistics(const std::filesystem::path& path);
void save_statistics(const Statistics& statistics, const std::filesystem::path& path);

/// Several files, merged. One that was collected on another model is a `DataError`.
Statistics load_statistics_for(const Model& model, const std::vector<std::filesystem::path>& paths);

/// The ranges of a TensorRT calibration cache. They are symmetric, since it stores only scales.
Ranges load_calibration_cache(const std::filesystem::path& path);
void save_calibration_cache(const Ranges& ranges, const std::filesystem::path& path);

/// The text that `save_calibration_cache` writes.
std::string to_calibration_cache(const Ranges& ranges);

} // namespace qfuse
