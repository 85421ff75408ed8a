// What a caller can ask of a search.
#pragma once

#include "qfuse/autotune/state.hpp"
#include "qfuse/model/model.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

struct SearchOptions {
  /// The most schemes to measure for one pattern. It ends early when a third of this many in a row
  /// bring no gain, or a fifteenth if it is a composite or the cache knows it.
  std::size_t schemes_per_pattern = 50;
  /// The most short turns that a model takes in one trial.
  std::size_t timing_runs = 100;
  /// A placement replaces the best so far if it is faster by this factor, and by more than the
  /// noise.
  double performance_threshold = 1.005;
  std::uint64_t seed = 0;
  /// After this no new placement is tried. Measuring the starts and confirming the winner come on
  /// top.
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

} // namespace qfuse
