// The one timer.
#pragma once

#include "qfuse/support/clock.hpp"
#include "qfuse/support/progress.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <vector>

namespace qfuse::detail {

/// Never 0.
inline double milliseconds_of(const std::function<void()>& job,
                              double (*clock)() = os::wall_milliseconds) {
  const double start = clock();
  job();
  return std::max(clock() - start, 1e-6);
}

/// The runs of one job, in milliseconds.
struct Timing {
  /// The fastest first.
  std::vector<double> runs;

  [[nodiscard]] double least() const { return runs.front(); }
  [[nodiscard]] double median() const { return runs[runs.size() / 2]; }
};

enum class Patience : bool { until_first_is_far_ahead, to_the_end };

/// Times jobs over at least three rounds and about `duration` milliseconds. They take turns, so
/// that all meet the same load. A short job runs twice in a turn, since it would otherwise find the
/// caches cold.
inline std::vector<Timing> time_in_turns(const std::vector<std::function<void()>>& jobs,
                                         const Progress& progress, double duration,
                                         Patience patience = Patience::until_first_is_far_ahead) {
  constexpr std::size_t most_rounds = 200;
  std::vector<Timing> times(jobs.size());
  double spent = 0;
  for (std::size_t round = 0; round < 3 || (round < most_rounds && spent < duration); ++round) {
    report(progress, "timing", round, 0);
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      std::vector<double>& runs = times[i].runs;
      for (int run = round > 0 && runs.front() < duration / 20 ? 2 : 1; run > 0; --run) {
        const double taken = milliseconds_of(jobs[i]);
        runs.insert(std::ranges::upper_bound(runs, taken), taken);
        spent += taken;
      }
    }
    const auto is_far_behind = [&](const Timing& other) {
      return times.front().least() < 0.7 * other.least();
    };
    if (patience == Patience::until_first_is_far_ahead && spent > duration / 5 &&
        std::all_of(times.begin() + 1, times.end(), is_far_behind)) {
      break;
    }
  }
  return times;
}

} // namespace qfuse::detail
