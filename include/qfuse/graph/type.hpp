// What is known of a value before the model runs: its element type and its shape.
#pragma once

#include "qfuse/support/error.hpp"
#include "qfuse/support/limits.hpp"
#include "qfuse/support/text.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse {

/// Numbered as in ONNX. `unknown` also stands for what is not a tensor, such as a sequence.
enum class ElementType : std::uint8_t {
  unknown,
  float32,
  uint8,
  int8,
  uint16,
  int16,
  int32,
  int64,
  string,
  boolean,
  float16,
  float64,
  uint32,
  uint64,
  complex64,
  complex128,
  bfloat16,
  float8e4m3fn,
  float8e4m3fnuz,
  float8e5m2,
  float8e5m2fnuz,
  uint4,
  int4,
  float4e2m1,
  float8e8m0,
  uint2,
  int2,
};

/// Extents, outermost first. One that is not known is `dynamic`.
using Shape = std::vector<std::int64_t>;
inline constexpr std::int64_t dynamic = -1;

struct Type {
  ElementType element = ElementType::unknown;
  /// Empty if not even the rank is known.
  std::optional<Shape> shape = std::nullopt;

  friend bool operator==(const Type&, const Type&) = default;
};

namespace detail {

struct ElementFacts {
  std::string_view name;
  std::size_t bits;
};

inline constexpr std::array<ElementFacts, 27> element_facts = {{
    {"unknown", 0},        {"float32", 32},     {"uint8", 8},          {"int8", 8},
    {"uint16", 16},        {"int16", 16},       {"int32", 32},         {"int64", 64},
    {"string", 0},         {"bool", 8},         {"float16", 16},       {"float64", 64},
    {"uint32", 32},        {"uint64", 64},      {"complex64", 64},     {"complex128", 128},
    {"bfloat16", 16},      {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},        {"int4", 4},           {"float4e2m1", 4},
    {"float8e8m0", 8},     {"uint2", 2},        {"int2", 2},
}};

/// The element type with ONNX's number, or `unknown`.
constexpr ElementType element_type_numbered(std::int64_t number) {
  const bool known = number >= 0 && number < static_cast<std::int64_t>(element_facts.size());
  return known ? static_cast<ElementType>(number) : ElementType::unknown;
}

constexpr std::size_t bit_width(ElementType type) {
  return element_facts[static_cast<std::size_t>(type)].bits;
}

constexpr bool is_floating(ElementType type) {
  return type == ElementType::float32 || type == ElementType::float16 ||
         type == ElementType::float64 || type == ElementType::bfloat16;
}

/// Whether no value can have both types.
inline bool contradicts(const Type& a, const Type& b) {
  if (a.element == ElementType::unknown || b.element == ElementType::unknown) {
    return false;
  }
  const auto agree = [](std::int64_t x, std::int64_t y) {
    return x == y || x == dynamic || y == dynamic;
  };
  return a.element != b.element ||
         (a.shape && b.shape &&
          !std::equal(a.shape->begin(), a.shape->end(), b.shape->begin(), b.shape->end(), agree));
}

/// The number of elements, unless an extent is dynamic or the count is past the limit.
inline std::optional<std::int64_t> element_count(const Shape& shape) {
  // Zero extents are skipped, so that the product of any subset of the extents is within the limit
  // too.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || extent > limits::tensor_elements / count) {
      return std::nullopt;
    }
    empty = empty || extent == 0;
    count *= extent == 0 ? 1 : extent;
  }
  return empty ? 0 : count;
}

} // namespace detail

inline std::string to_string(ElementType type) {
  return std::string(detail::element_facts[static_cast<std::size_t>(type)].name);
}

/// As in "[?, 3, 224, 224]".
inline std::string to_string(const Shape& shape) {
  std::string list;
  for (const std::int64_t extent : shape) {
    detail::append_item(list, extent == dynamic ? "?" : std::to_string(extent));
  }
  return "[" + list + "]";
}

inline std::string to_string(const Type& type) {
  return to_string(type.element) + (type.shape ? to_string(*type.shape) : "");
}

} // namespace qfuse
