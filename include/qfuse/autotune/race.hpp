// Decides whether one model, the challenger, is faster than another, the rival. They are timed
// alternately, so that drift in the machine's speed affects both alike, and a gain counts only if
// it stands out from the noise.
#pragma once

#include "qfuse/autotune/benchmark.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace qfuse::detail::tuning {

struct RaceRules {
  /// The rival's latency over the challenger's must exceed this.
  double threshold = 1;
  /// The most rounds, in each of which both take a short turn.
  std::size_t rounds = 1;
};

struct RaceResult {
  bool faster = false;
  double challenger_ms = 0;
  double rival_ms = 0;
};

inline double median_of(std::vector<double> numbers) {
  std::sort(numbers.begin(), numbers.end());
  return (numbers[numbers.size() / 2] + numbers[(numbers.size() - 1) / 2]) / 2;
}

/// The standard error of the median, by the median absolute deviation, which ignores outliers.
inline double error_of_median(std::vector<double> numbers) {
  const double centre = median_of(numbers);
  for (double& number : numbers) {
    number = std::abs(number - centre);
  }
  // 1.4826 makes a standard deviation of it, and a median's error is 1.2533 times a mean's.
  return 1.4826 * 1.2533 * median_of(numbers) / std::sqrt(static_cast<double>(numbers.size()));
}

/// A sequential test on the median ratio of paired timings. It stops after a few rounds if the
/// challenger is clearly behind; winning takes more.
inline RaceResult race_in_short_turns(const AnyStopwatch& challenger, const AnyStopwatch& rival,
                                      const RaceRules& rules) {
  constexpr std::size_t rounds_to_lose = 4;
  constexpr std::size_t rounds_to_win = 12;
  const double needed = std::log(rules.threshold);
  std::vector<double> gains;
  std::vector<double> rival_times;
  for (std::size_t round = 1;; ++round) {
    const bool leads = round % 2 == 0;
    const double first = leads ? challenger() : rival();
    const double second = leads ? rival() : challenger();
    rival_times.push_back(leads ? second : first);
    gains.push_back(std::log(leads ? second / first : first / second));

    const double gain = median_of(gains);
    const double error = error_of_median(gains);
    const bool last = round >= std::max(rules.rounds, rounds_to_lose);
    const bool wins = gain > needed && gain > (last ? 2 : 3) * error;
    const bool loses = gain + (round < rounds_to_win ? 1.5 : 1) * error <= needed;
    if (last || (round >= rounds_to_win && wins) || (round >= rounds_to_lose && loses)) {
      const double rival_ms = median_of(rival_times);
      return {wins, rival_ms / std::exp(gain), rival_ms};
    }
  }
}

/// For costly measurements. The challenger is first compared with the rival's known latency. If it
/// wins, both run again, and its worse time must beat the rival's better one by more than the
/// noise.
inline RaceResult race_in_long_turns(const AnyStopwatch& challenger, const AnyStopwatch& rival,
                                     double known_ms, const RaceRules& rules) {
  const double first = challenger();
  if (first * rules.threshold >= known_ms) {
    return {false, first, known_ms};
  }
  const double rival_ms = rival();
  const double second = challenger();
  const double worst = std::max(first, second);
  const double best = std::min(known_ms, rival_ms);
  const double noise = std::max(std::abs(first - second), std::abs(known_ms - rival_ms)) / 2;
  return {worst * rules.threshold < best && worst + noise < best, (first + second) / 2, rival_ms};
}

} // namespace qfuse::detail::tuning
