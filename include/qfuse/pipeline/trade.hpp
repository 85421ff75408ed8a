// What a search could have had for which cost, and what it took.
#pragma once

#include <vector>

namespace qfuse {

struct Trade {
  struct Point {
    /// In bytes of weights, or else as a multiple of what the search began with.
    double cost = 0;
    /// As estimated for the outputs, up to a factor.
    double noise = 0;
  };

  /// The cheapest first.
  std::vector<Point> points{};
  Point taken{};
  bool in_bytes = false;
};

} // namespace qfuse
