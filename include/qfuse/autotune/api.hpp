// Placement by measuring: what a user calls.
#pragma once

#include "qfuse/autotune/benchmark.hpp"
#include "qfuse/autotune/state.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/targets/api.hpp"

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

struct SearchOptions {
  /// The most schemes to measure for one pattern. Its search ends early when a third of this many
  /// in a row bring no gain, or a fifteenth if the pattern is a composite or is in the cache.
  std::size_t schemes_per_pattern = 50;
  /// The most short turns that a model takes in one trial.
  std::size_t timing_runs = 100;
  /// A placement replaces the best so far if it is faster by this factor, and by more than the
  /// noise.
  double performance_threshold = 1.005;
  std::uint64_t seed = 0;
  /// After this time no new placement is tried. It does not include measuring the starting
  /// placements and confirming the winner.
  std::optional<std::chrono::duration<double>> time_budget{};
  /// If not empty, only patterns with a node whose name matches one of these globs are tuned.
  std::vector<std::string> node_filter{};

  /// From earlier searches, on any models.
  PatternCache cache{};
  /// A Q/DQ version of the model, whose placement is tried early.
  std::optional<Model> qdq_baseline{};
  /// From an earlier search on this model, to go on from.
  TuningState state{};
  /// Called after each measurement and at the end, to store the state.
  std::function<void(const TuningState&)> checkpoint{};
};

/// If nothing beats the float model, `model` is the one that was given, in the target's high
/// precision.
struct Tuned : Quantized {
  double latency_ms = 0;
  double float_ms = 0;
  /// The latency of what `quantize` gives with the same options. Infinite if it failed.
  double rules_ms = 0;
  /// The number of trials that this call measured, without those that it found in the state.
  std::size_t measurements = 0;
  /// The cache that was given, and what this search adds to it.
  PatternCache cache{};
  /// Empty if there were no samples, `model` is not quantized, or the check was turned off.
  std::optional<CheckResult> check{};
};

namespace detail::tuning {

Tuned tune(const Model& model, const Given& given, AnyBenchmark benchmark,
           const QuantizeOptions& options, const SearchOptions& search);

} // namespace detail::tuning

/// Calibrates on the samples, and searches for the placement that the benchmark finds fastest. The
/// result is never measured slower than the float model or the target's own plan.
template <Runner R, SampleSource S, Benchmark B>
Tuned autotune(const Model& model, const R& runner, const S& samples, B&& benchmark,
               const QuantizeOptions& options = {}, const SearchOptions& search = {}) {
  return detail::tuning::tune(model, {runner, samples}, detail::tuning::erase_benchmark(benchmark),
                              options, search);
}

/// The same with the runner as the benchmark: one thread on the first sample, by the wall clock.
template <Runner R, SampleSource S>
  requires std::copy_constructible<R>
Tuned autotune(const Model& model, const R& runner, const S& samples,
               const QuantizeOptions& options = {}, const SearchOptions& search = {}) {
  const RunnerBenchmark benchmark(runner,
                                  detail::first_feed(runner, samples, model, options.plan.shapes));
  return autotune(model, runner, samples, benchmark, options, search);
}

/// The same from ranges that are already known. A placement that lacks one counts as failed.
template <Benchmark B>
Tuned autotune(const Model& model, const Ranges& ranges, B&& benchmark,
               const QuantizeOptions& options = {}, const SearchOptions& search = {}) {
  return detail::tuning::tune(model, {.ranges = &ranges},
                              detail::tuning::erase_benchmark(benchmark), options, search);
}

/// The same from statistics of this model.
template <std::same_as<Statistics> S, Benchmark B>
Tuned autotune(const Model& model, const S& statistics, B&& benchmark,
               const QuantizeOptions& options = {}, const SearchOptions& search = {}) {
  return detail::tuning::tune(model, {.statistics = &statistics},
                              detail::tuning::erase_benchmark(benchmark), options, search);
}

/// Takes the scales from `Ranges` or `Statistics`, and uses the samples only to check the result.
template <detail::Stored Stored, Runner R, SampleSource S, Benchmark B>
Tuned autotune(const Model& model, const Stored& stored, const R& runner, const S& samples,
               B&& benchmark, const QuantizeOptions& options = {},
               const SearchOptions& search = {}) {
  return detail::tuning::tune(model, detail::with_stored({runner, samples}, stored),
                              detail::tuning::erase_benchmark(benchmark), options, search);
}

/// A feed for a `RunnerBenchmark`: the first sample, or the first feed if it has no batch axis.
template <Runner R, SampleSource S>
Feed first_sample(const Model& model, const R& runner, const S& samples,
                  const InputShapes& shapes = {}) {
  return detail::first_feed(runner, samples, model, shapes);
}

/// Reads `SearchOptions::node_filter`, one glob a line, but for blank lines and '#' comments.
std::vector<std::string> load_node_filter(const std::filesystem::path& path);

/// A line for each region that a search tunes in a prepared model, then one for each pattern.
std::string regions_table(const Model& prepared);

} // namespace qfuse
