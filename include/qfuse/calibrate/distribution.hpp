// What calibration remembers of one tensor.
#pragma once

#include "qfuse/calibrate/scan.hpp"
#include "qfuse/graph/tensor.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace qfuse {

/// Extremes, and on request a histogram on each side of zero. The bins span the least power of two
/// above every number; when that doubles, neighbours merge. Nothing is ever rounded, so the result
/// is the same for any order, batching or sharding of the numbers.
struct Distribution {
  /// Always holds zero.
  Range range;
  /// Positive bins, negative bins by size, then the count of exact zeros. Empty without a
  /// histogram.
  std::vector<std::uint64_t> counts;

  [[nodiscard]] float peak() const { return std::max(-range.min, range.max); }
  [[nodiscard]] double bin_width() const { return std::ldexp(1.0, exponent()) / detail::bins; }

  void add(const Tensor& tensor, bool histogram);

  void merge(Distribution other);

  friend bool operator==(const Distribution&, const Distribution&) = default;

private:
  /// Bounded below, so that the number of bins in a unit is a float.
  [[nodiscard]] int exponent() const {
    return std::ilogb(std::max(peak(), 1 / detail::mask_size)) + 1;
  }

  void widen(Range wider);
};

} // namespace qfuse
