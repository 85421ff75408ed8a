// How one edge is quantized: its element type, its granularity, and where its parameters come from.
#pragma once

#include "qfuse/graph/type.hpp"
#include "qfuse/plan/range.hpp"

#include <cstdint>
#include <optional>

namespace qfuse {

struct Spec {
  enum class Source : std::uint8_t {
    /// The range that calibration finds, or that a constant has.
    calibrated,
    /// The `range` below.
    fixed,
    /// For a layer's bias: the input's scale times the weight's.
    derived,
    /// The range of each run, by DynamicQuantizeLinear, which gives asymmetric uint8.
    run_time,
  };

  /// int8, uint8, int16, uint16, int4, uint4 or float8e4m3fn; for a derived bias, int32.
  ElementType type = ElementType::int8;
  /// Whether 0 lies in the middle of the type's numbers.
  bool symmetric = true;
  /// Scales are powers of two, so that a shift can apply them.
  bool power_of_two = false;
  /// A constant may have a scale for each index along this axis. Otherwise there is one.
  std::optional<std::int64_t> axis{};
  /// If not 0, there is a scale for each run of this many elements along `axis`.
  std::int64_t block_size = 0;
  Source source = Source::calibrated;
  Range range{};
  /// Scales are rounded up to numbers that float16 holds, so that a target may store them so. One
  /// that this would make much coarser stays as it is.
  bool half_scales = false;
  /// For symmetric blocks of int4 or int8. The largest number of a block becomes the type's lowest,
  /// which a positive scale would leave unused. So a scale may be negative.
  bool signed_scales = false;

  friend bool operator==(const Spec&, const Spec&) = default;
};

} // namespace qfuse
