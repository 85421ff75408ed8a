// The definitions for distribution.hpp.
#pragma once

#include "qfuse/calibrate/distribution.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

namespace qfuse {

QFUSE_INLINE void Distribution::add(const Tensor& tensor, bool histogram) {
  using namespace detail;
  constexpr float largest_half = 65504;
  const Tensor floats = tensor.cast(ElementType::float32);
  const float limit = tensor.element_type() == ElementType::float16 ? largest_half : mask_size;
  counts.resize(histogram ? slots : 0);
  // In stretches that stay in the cache between the two scans.
  constexpr std::size_t stretch = std::size_t{1} << 15U;
  for (std::span rest = floats.view<float>(); !rest.empty();) {
    const std::span part = rest.first(std::min(rest.size(), stretch));
    rest = rest.subspan(part.size());
    Range wider = range;
    scan_extremes(part, limit, wider);
    widen(wider);
    if (histogram) {
      scan_counts(part, limit, static_cast<float>(1 / bin_width()), counts.data());
    }
  }
  for (std::size_t slot = zero_slots + 1; slot < counts.size(); ++slot) {
    counts[zero_slots] += slot < ignored_slots ? counts[slot] : 0;
  }
  counts.resize(histogram ? zero_slots + 1 : 0);
}

QFUSE_INLINE void Distribution::merge(Distribution other) {
  const Range both{std::min(range.min, other.range.min), std::max(range.max, other.range.max)};
  widen(both);
  other.widen(both);
  counts.resize(std::max(counts.size(), other.counts.size()));
  for (std::size_t slot = 0; slot < other.counts.size(); ++slot) {
    counts[slot] += other.counts[slot];
  }
}

QFUSE_INLINE void Distribution::widen(Range wider) {
  using namespace detail;
  const int before = exponent();
  range = wider;
  const int doublings = std::min(exponent() - before, 31);
  for (std::size_t side = 0; doublings > 0 && !counts.empty() && side < 2 * bins; side += bins) {
    for (std::size_t bin = 1; bin < bins; ++bin) {
      counts[side + (bin >> doublings)] += std::exchange(counts[side + bin], 0);
    }
  }
}

} // namespace qfuse
