// The C++ types behind element types, and conversion between them.
#pragma once

#include "qfuse/graph/type.hpp"

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace qfuse::detail {

/// IEEE 754 binary16. Narrowing rounds to nearest, ties to even.
struct Float16 {
  std::uint16_t bits = 0;

  static Float16 from(float number) {
    const auto sign = static_cast<std::uint16_t>(std::signbit(number) ? 0x8000U : 0U);
    const float size = std::fabs(number);
    std::uint32_t rest = std::isnan(number) ? 0x7e00U : 0x7c00U;
    if (size < 0x1p-14F) {
      rest = static_cast<std::uint32_t>(std::nearbyint(size * 0x1p24F));
    } else if (size < 65520.0F) {
      const std::uint32_t rebased = std::bit_cast<std::uint32_t>(size) - (112U << 23U);
      rest = (rebased + 0xfffU + (rebased >> 13U & 1U)) >> 13U;
    }
    return {static_cast<std::uint16_t>(sign | rest)};
  }

  [[nodiscard]] float value() const {
    const std::uint32_t rest = bits & 0x7fffU;
    const float size = rest >= 0x7c00U ? std::bit_cast<float>(rest << 13U | 0x7f800000U)
                                       : std::bit_cast<float>(rest << 13U) * 0x1p112F;
    return (bits & 0x8000U) != 0 ? -size : size;
  }
};

/// The upper half of a float. Narrowing rounds to nearest, ties to even.
struct BFloat16 {
  std::uint16_t bits = 0;

  static BFloat16 from(float number) {
    const auto wide = std::bit_cast<std::uint32_t>(number);
    const std::uint32_t rounded = (wide + 0x7fffU + (wide >> 16U & 1U)) >> 16U;
    return {static_cast<std::uint16_t>(std::isnan(number) ? 0x7fc0U : rounded)};
  }

  [[nodiscard]] float value() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

/// A byte that is true unless it is 0. Unlike bool, any byte from a file is a valid one.
struct Boolean {
  std::uint8_t bits = 0;

  template <class T>
    requires std::is_arithmetic_v<T>
  static Boolean from(T number) {
    return {static_cast<std::uint8_t>(number != 0)};
  }

  [[nodiscard]] std::uint8_t value() const { return bits != 0 ? 1 : 0; }
};

template <class T> inline constexpr ElementType element_type_of = ElementType::unknown;
template <> inline constexpr ElementType element_type_of<float> = ElementType::float32;
template <> inline constexpr ElementType element_type_of<double> = ElementType::float64;
template <> inline constexpr ElementType element_type_of<Float16> = ElementType::float16;
template <> inline constexpr ElementType element_type_of<BFloat16> = ElementType::bfloat16;
template <> inline constexpr ElementType element_type_of<Boolean> = ElementType::boolean;
template <> inline constexpr ElementType element_type_of<std::int8_t> = ElementType::int8;
template <> inline constexpr ElementType element_type_of<std::int16_t> = ElementType::int16;
template <> inline constexpr ElementType element_type_of<std::int32_t> = ElementType::int32;
template <> inline constexpr ElementType element_type_of<std::int64_t> = ElementType::int64;
template <> inline constexpr ElementType element_type_of<std::uint8_t> = ElementType::uint8;
template <> inline constexpr ElementType element_type_of<std::uint16_t> = ElementType::uint16;
template <> inline constexpr ElementType element_type_of<std::uint32_t> = ElementType::uint32;
template <> inline constexpr ElementType element_type_of<std::uint64_t> = ElementType::uint64;

template <class T>
concept Element = element_type_of<T> != ElementType::unknown;

/// As a cast, except that a float which does not fit an integer saturates, and NaN gives 0.
template <Element To, Element From> To convert(From number) {
  if constexpr (std::same_as<To, From>) {
    return number;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(number.value());
  } else if constexpr (std::same_as<To, Boolean>) {
    return To::from(number);
  } else if constexpr (std::is_class_v<To>) {
    return To::from(static_cast<float>(number));
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    using Limits = std::numeric_limits<To>;
    if (number >= static_cast<From>(Limits::max())) {
      return Limits::max();
    }
    if (number <= static_cast<From>(Limits::min())) {
      return Limits::min();
    }
    return std::isnan(number) ? To{} : static_cast<To>(number);
  } else {
    return static_cast<To>(number);
  }
}

/// Whether C++ can compute with elements of this type.
constexpr bool is_numeric(ElementType type) {
  return type == ElementType::bfloat16 ||
         (type != ElementType::unknown && type != ElementType::string &&
          type <= ElementType::uint64);
}

/// Calls `visit` with a zero of the C++ type that stands for `type`.
template <std::invocable<float> Visit> auto with_element(ElementType type, const Visit& visit) {
  switch (type) {
  case ElementType::float32: return visit(float{});
  case ElementType::float64: return visit(double{});
  case ElementType::float16: return visit(Float16{});
  case ElementType::bfloat16: return visit(BFloat16{});
  case ElementType::boolean: return visit(Boolean{});
  case ElementType::int8: return visit(std::int8_t{});
  case ElementType::int16: return visit(std::int16_t{});
  case ElementType::int32: return visit(std::int32_t{});
  case ElementType::int64: return visit(std::int64_t{});
  case ElementType::uint8: return visit(std::uint8_t{});
  case ElementType::uint16: return visit(std::uint16_t{});
  case ElementType::uint32: return visit(std::uint32_t{});
  case ElementType::uint64: return visit(std::uint64_t{});
  default: throw ModelError("qfuse cannot compute with " + to_string(type) + " elements");
  }
}

} // namespace qfuse::detail
