// What a search leaves behind: a state to resume from, and a cache for other models.
// adapters/yaml.hpp stores both.
#pragma once

#include "qfuse/autotune/scheme.hpp"
#include "qfuse/support/error.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace qfuse {
namespace detail::tuning {

struct PatternSchemes {
  std::string signature;
  /// The number of nodes.
  std::size_t size = 0;
  std::vector<Scheme> schemes{};

  friend bool operator==(const PatternSchemes&, const PatternSchemes&) = default;
};

/// The result of timing one placement against another.
struct Trial {
  enum class Verdict : std::uint8_t { not_faster, faster, failed, inaccurate };

  /// A digest of the two placements, and of the step of the search that compared them.
  std::string key{};
  Verdict verdict = Verdict::not_faster;
  double latency_ms = unmeasured;
  /// The other placement's latency at that time.
  double rival_ms = unmeasured;
  std::string timestamp{};

  friend bool operator==(const Trial&, const Trial&) = default;
};

} // namespace detail::tuning

/// Good schemes for patterns, which spare a search on another model most of its measurements.
struct PatternCache {
  /// A scheme that differs from a faster one in fewer points than this is not kept.
  std::size_t minimum_distance = 4;
  /// 0 is no limit.
  std::size_t max_entries_per_pattern = 32;
  std::vector<detail::tuning::PatternSchemes> patterns{};

  friend bool operator==(const PatternCache&, const PatternCache&) = default;
};

/// A search depends only on its seed and on the results of its trials. So it resumes by replaying
/// from the start, and looks up each trial here before it measures.
struct TuningState {
  /// A digest of the model, the target and the benchmark. Empty in a new state, and in ModelOpt's.
  std::string fingerprint{};
  std::vector<detail::tuning::Trial> trials{};
  /// The schemes of the state that ModelOpt wrote, if the search began with one.
  std::vector<detail::tuning::PatternSchemes> inherited{};

  // The rest follows from the trials, and is what ModelOpt's layout holds.
  double baseline_ms = detail::tuning::unmeasured;
  double performance_threshold = 1;
  /// The signature of the pattern that is being tuned, if any.
  std::string current_pattern{};
  std::vector<detail::tuning::PatternSchemes> patterns{};

  friend bool operator==(const TuningState&, const TuningState&) = default;
};

/// A state comes from a search on another model, or with another target or benchmark.
struct StateMismatch : DataError {
  using DataError::DataError;
};

} // namespace qfuse
