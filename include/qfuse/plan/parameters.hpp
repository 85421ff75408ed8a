// The numbers of each quantized type, and the scale and zero point that map a range onto them.
#pragma once

#include "qfuse/graph/tensor.hpp"
#include "qfuse/plan/spec.hpp"
#include "qfuse/support/error.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

struct Levels {
  double lowest;
  double highest;
  /// From this opset on, Q and DQ take the type.
  std::int64_t opset;

  /// How far a symmetric range reaches on each side of zero, in steps.
  [[nodiscard]] double half() const { return std::floor((highest - lowest) / 2); }
};

inline Levels levels_of(ElementType type) {
  switch (type) {
  case ElementType::int8: return {-128, 127, 13};
  case ElementType::uint8: return {0, 255, 13};
  case ElementType::int16: return {-32768, 32767, 21};
  case ElementType::uint16: return {0, 65535, 21};
  case ElementType::int4: return {-8, 7, 21};
  case ElementType::uint4: return {0, 15, 21};
  case ElementType::float8e4m3fn: return {-448, 448, 19};
  default:
    throw OptionError("a quantized tensor can be int8, uint8, int16, uint16, int4, uint4 or "
                      "float8e4m3fn, and not " +
                      to_string(type));
  }
}

/// As in "int16, symmetric, power of two, fixed to [0, 1]".
inline std::string to_text(const Spec& spec) {
  std::string text = to_string(spec.type) + (spec.symmetric ? ", symmetric" : ", asymmetric");
  text += spec.power_of_two ? ", power of two" : "";
  text += spec.signed_scales ? ", signed scales" : "";
  text += spec.block_size != 0 ? ", blocks of " + std::to_string(spec.block_size) : "";
  text += spec.axis ? ", along axis " + std::to_string(*spec.axis) : "";
  switch (spec.source) {
  case Spec::Source::fixed:
    return text + ", fixed to [" + fixed(spec.range.min, 4) + ", " + fixed(spec.range.max, 4) + "]";
  case Spec::Source::derived: return text + ", derived";
  case Spec::Source::run_time: return text + ", at run time";
  default: return text;
  }
}

/// The steps from one end of a spec's range to the other.
inline double steps_of(const Spec& spec) {
  const Levels levels = levels_of(spec.type);
  return spec.symmetric ? 2 * levels.half() : levels.highest - levels.lowest;
}

/// The least float16 that is not below a positive number, or the largest.
inline float half_above(double scale) {
  Float16 half = Float16::from(static_cast<float>(std::clamp(scale, 0x1p-24, 65504.0)));
  if (half.value() < scale && half.value() < 65504) {
    ++half.bits;
  }
  return half.value();
}

/// For `Spec::half_scales`. From 2^-19 on, float16 has five bits or more.
inline float half_if_close(float scale) {
  return scale >= 0x1p-19F && scale <= 65504 ? half_above(scale) : scale;
}

/// The least scale that `real` can hold, that the spec allows, and that is not below `scale`. The
/// product of two is normal.
inline float storable_scale(double scale, const Spec& spec, ElementType real) {
  if (spec.power_of_two) {
    // A range that was made for a power of two may have been rounded up to float32.
    scale = std::exp2(std::ceil(std::log2(scale) - 1e-6));
  }
  if (real == ElementType::float16) {
    return half_above(scale);
  }
  const auto least = static_cast<float>(std::max(scale, 0x1p-60));
  return spec.half_scales ? half_if_close(least) : least;
}

struct Affine {
  float scale = 1;
  std::int32_t zero_point = 0;
};

/// The range is widened to hold 0, which must be exact. An empty one gives scale 1.
inline Affine affine_for(Range range, const Spec& spec, ElementType real, double least_scale = 0) {
  const Levels levels = levels_of(spec.type);
  const double low = std::min(range.min, 0.0F);
  const double high = std::max(range.max, 0.0F);
  if (spec.signed_scales && high > low) {
    const float size = storable_scale(std::max(-low, high) / -levels.lowest, spec, real);
    return {high > -low ? -size : size, 0};
  }
  const double step = (spec.symmetric ? 2 * std::max(-low, high) : high - low) / steps_of(spec);
  const float scale = step == 0 ? 1 : storable_scale(std::max(step, least_scale), spec, real);
  const double zero = spec.symmetric
                          ? levels.highest - levels.half()
                          : std::min(levels.lowest + std::nearbyint(-low / scale), levels.highest);
  return {scale, static_cast<std::int32_t>(zero)};
}

/// The bits of the nearest E4M3 number, for one within its range.
inline std::uint8_t float8_bits(float number) {
  const int exponent = std::ilogb(std::max(std::fabs(number), 0x1p-6F));
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::fabs(number), 3 - exponent)));
  return static_cast<std::uint8_t>((number < 0 ? 128 : 0) + 8 * (exponent + 6) + steps);
}

/// Adding 1.5 * 2^23 rounds to nearest, ties to even, and leaves the integer in the low bits. Those
/// are read as bits, since -ffast-math would cancel a subtraction against the addition.
inline std::int32_t nearest_integer(float number) {
  return std::bit_cast<std::int32_t>(number + 0x1.8p23F) - 0x4b400000;
}

/// A tensor of a quantized type in the making. Each element is set once.
class PackedNumbers {
public:
  PackedNumbers(ElementType type, std::size_t count)
      : type_(type), bits_(bit_width(type)),
        bytes_(std::make_shared<std::vector<std::uint8_t>>((count * bits_ + 7) / 8)),
        data_(bytes_->data()) {}

  /// Rounds a number within the type's range to the nearest that the type holds.
  void set(std::size_t index, float number) {
    const auto code = static_cast<std::uint32_t>(
        type_ == ElementType::float8e4m3fn ? float8_bits(number) : nearest_integer(number));
    if (bits_ == 4) {
      data_[index / 2] |= static_cast<std::uint8_t>((code & 15U) << (index % 2 * 4));
    } else if (bits_ == 8) {
      data_[index] = static_cast<std::uint8_t>(code);
    } else {
      std::memcpy(data_ + 2 * index, &code, 2);
    }
  }

  [[nodiscard]] Tensor tensor(Shape shape) const {
    return {type_, std::move(shape), std::as_bytes(std::span(*bytes_)), bytes_};
  }

private:
  ElementType type_;
  std::size_t bits_;
  std::shared_ptr<std::vector<std::uint8_t>> bytes_;
  std::uint8_t* data_;
};

inline Tensor stored_as(ElementType type, Shape shape, const std::vector<float>& numbers) {
  PackedNumbers packed(type, numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    packed.set(i, numbers[i]);
  }
  return packed.tensor(std::move(shape));
}

} // namespace qfuse::detail
