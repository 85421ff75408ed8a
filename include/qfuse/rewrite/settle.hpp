// The one loop to a fixed point.
#pragma once

#include "qfuse/rewrite/report.hpp"

#include <concepts>
#include <string>

namespace qfuse::detail {

/// Takes rounds until one finds nothing. Every round leaves a right model, so it may stop at the
/// cap, and then says so.
template <std::invocable Round>
RewriteReport until_settled(const Round& round, int most_rounds = 256) {
  RewriteReport report;
  for (int count = 0; count < most_rounds; ++count) {
    const RewriteReport found = round();
    report += found;
    if (found.total() == 0) {
      return report;
    }
  }
  report.refused["more-rounds"] = "it had not settled after " + std::to_string(most_rounds);
  return report;
}

/// The cap for rounds that each infer the whole model, so that their number does not grow with it.
inline constexpr int most_inferring_rounds = 32;

} // namespace qfuse::detail
