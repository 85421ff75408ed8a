// The two loops that see every activation. With g++ and clang they are written on vector types, so
// they are fast at any level of optimization. Four lanes are SSE2 or NEON, which every such
// processor has; AVX2 and AVX-512 are used where it turns out to have them. One lane is plain C++.
#pragma once

#include "qfuse/ops/masks.hpp"
#include "qfuse/plan/range.hpp"
#include "qfuse/support/compiler.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace qfuse::detail {

/// Bins on each side of zero.
inline constexpr std::size_t bins = 2048;
/// Zeros, and what is ignored, are spread over a counter a lane: one counter would be a bottleneck.
inline constexpr std::size_t lanes = 8;
inline constexpr std::size_t zero_slots = 2 * bins;
inline constexpr std::size_t ignored_slots = zero_slots + lanes;
/// Positive bins, negative bins, zeros, and what is ignored.
inline constexpr std::size_t slots = ignored_slots + lanes;

/// The scans take a multiple of this many numbers.
inline constexpr std::size_t scan_block = 32;

template <std::size_t Lanes> struct Scan;

template <> struct Scan<1> {
  static void extremes(std::span<const float> numbers, float limit, Range& range) {
    range = {std::min(range.min, 0.0F), std::max(range.max, 0.0F)};
    for (const float x : numbers) {
      if (std::fabs(x) < limit) {
        range = {std::min(range.min, x), std::max(range.max, x)};
      }
    }
  }

  static void tally(std::span<const float> numbers, float limit, float bins_per_unit,
                    std::uint64_t* counts) {
    for (const float x : numbers) {
      if (const float size = std::fabs(x); size < limit && size != 0) {
        ++counts[static_cast<std::size_t>(size * bins_per_unit) + (x < 0 ? bins : 0)];
      } else {
        ++counts[size < limit ? zero_slots : ignored_slots];
      }
    }
  }
};

#ifdef QFUSE_VECTOR_OF
using BaseScan = Scan<4>;

template <std::size_t Lanes> struct Vectors;
template <> struct Vectors<4> {
  using Floats = float QFUSE_VECTOR_OF(16);
  using Ints = std::int32_t QFUSE_VECTOR_OF(16);
};
template <> struct Vectors<8> {
  using Floats = float QFUSE_VECTOR_OF(32);
  using Ints = std::int32_t QFUSE_VECTOR_OF(32);
};
template <> struct Vectors<16> {
  using Floats = float QFUSE_VECTOR_OF(64);
  using Ints = std::int32_t QFUSE_VECTOR_OF(64);
};

template <std::size_t Lanes> struct Scan {
  using Floats = typename Vectors<Lanes>::Floats;
  using Ints = typename Vectors<Lanes>::Ints;

  QFUSE_ALWAYS_INLINE static void widen(const float* at, float limit, Floats& low, Floats& high) {
    Floats x;
    std::memcpy(&x, at, sizeof x);
    const auto size = reinterpret_cast<Floats>(reinterpret_cast<Ints>(x) & 0x7fffffff);
    x = size < limit ? x : Floats{};
    low = x < low ? x : low;
    high = x > high ? x : high;
  }

  QFUSE_ALWAYS_INLINE static void extremes(std::span<const float> numbers, float limit,
                                           Range& range) {
    Floats low{};
    Floats high{};
    Floats other_low{};
    Floats other_high{};
    const float* const end = numbers.data() + numbers.size();
    for (const float* at = numbers.data(); at != end; at += 2 * Lanes) {
      widen(at, limit, low, high);
      widen(at + Lanes, limit, other_low, other_high);
    }
    for (std::size_t lane = 0; lane < Lanes; ++lane) {
      range.min = std::min({range.min, low[lane], other_low[lane]});
      range.max = std::max({range.max, high[lane], other_high[lane]});
    }
  }

  QFUSE_ALWAYS_INLINE static void tally(std::span<const float> numbers, float limit,
                                        float bins_per_unit, std::uint64_t* counts) {
    constexpr std::size_t batch = 512;
    Ints lane{};
    for (std::size_t i = 0; i < Lanes; ++i) {
      lane[i] = static_cast<std::int32_t>(i % lanes);
    }
    const Ints zero = lane + static_cast<std::int32_t>(zero_slots);
    const Ints ignored = lane + static_cast<std::int32_t>(ignored_slots);
    std::array<std::uint32_t, batch> buffer; // NOLINT(*-member-init): filled before it is read.
    std::uint32_t* const found = buffer.data();
    for (std::size_t start = 0; start < numbers.size(); start += batch) {
      const float* const at = numbers.data() + start;
      const std::size_t count = std::min(batch, numbers.size() - start);
      for (std::size_t i = 0; i < count; i += Lanes) {
        Floats x;
        std::memcpy(&x, at + i, sizeof x);
        // Masks come from shifts, since g++ takes AVX-512's lanes one by one to combine
        // comparisons.
        const auto bits = reinterpret_cast<Ints>(x);
        const Ints size = bits & 0x7fffffff;
        const Ints measured = (size - std::bit_cast<std::int32_t>(limit)) >> 31;
        const Ints bin =
            QFUSE_CONVERT_VECTOR(reinterpret_cast<Floats>(size & measured) * bins_per_unit, Ints) +
            ((bits >> 31) & static_cast<std::int32_t>(bins));
        const Ints slot = ((size == 0 ? zero : bin) & measured) | (ignored & ~measured);
        std::memcpy(found + i, &slot, sizeof slot);
      }
      for (std::size_t i = 0; i < count; i += 4) {
        ++counts[found[i]];
        ++counts[found[i + 1]];
        ++counts[found[i + 2]];
        ++counts[found[i + 3]];
      }
    }
  }
};
#else
using BaseScan = Scan<1>;
#endif

#ifdef QFUSE_X86_TARGET
QFUSE_X86_TARGET("avx2")
inline void extremes_avx2(std::span<const float> numbers, float limit, Range& range) {
  Scan<8>::extremes(numbers, limit, range);
}

QFUSE_X86_TARGET("avx2")
inline void tally_avx2(std::span<const float> numbers, float limit, float bins_per_unit,
                       std::uint64_t* counts) {
  Scan<8>::tally(numbers, limit, bins_per_unit, counts);
}

QFUSE_X86_TARGET("avx512f,avx512dq")
inline void extremes_avx512(std::span<const float> numbers, float limit, Range& range) {
  Scan<16>::extremes(numbers, limit, range);
}

QFUSE_X86_TARGET("avx512f,avx512dq")
inline void tally_avx512(std::span<const float> numbers, float limit, float bins_per_unit,
                         std::uint64_t* counts) {
  Scan<16>::tally(numbers, limit, bins_per_unit, counts);
}
#endif

/// The numbers past the last whole block, filled up with some that are ignored.
inline std::array<float, scan_block> last_block(std::span<const float> numbers) {
  std::array<float, scan_block> block{};
  block.fill(mask_size);
  const auto rest = numbers.last(numbers.size() % block.size());
  std::copy(rest.begin(), rest.end(), block.begin());
  return block;
}

inline std::span<const float> whole_blocks(std::span<const float> numbers) {
  return numbers.first(numbers.size() - numbers.size() % scan_block);
}

/// Widens a range to hold zero and the numbers smaller than `limit` in size.
inline void scan_extremes(std::span<const float> numbers, float limit, Range& range) {
  BaseScan::extremes(last_block(numbers), limit, range);
#ifdef QFUSE_X86_TARGET
  if (QFUSE_X86_HAS("avx512dq")) {
    extremes_avx512(whole_blocks(numbers), limit, range);
    return;
  }
  if (QFUSE_X86_HAS("avx2")) {
    extremes_avx2(whole_blocks(numbers), limit, range);
    return;
  }
#endif
  BaseScan::extremes(whole_blocks(numbers), limit, range);
}

/// Counts each number in one of `slots` counters. Those under `limit` must fall within the bins.
inline void scan_counts(std::span<const float> numbers, float limit, float bins_per_unit,
                        std::uint64_t* counts) {
  BaseScan::tally(last_block(numbers), limit, bins_per_unit, counts);
#ifdef QFUSE_X86_TARGET
  if (QFUSE_X86_HAS("avx512dq")) {
    tally_avx512(whole_blocks(numbers), limit, bins_per_unit, counts);
    return;
  }
  if (QFUSE_X86_HAS("avx2")) {
    tally_avx2(whole_blocks(numbers), limit, bins_per_unit, counts);
    return;
  }
#endif
  BaseScan::tally(whole_blocks(numbers), limit, bins_per_unit, counts);
}

} // namespace qfuse::detail
