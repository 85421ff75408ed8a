// The extent of an axis as a number, or as a symbol for one that is known only at run time.
#pragma once

#include "qfuse/graph/type.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace qfuse {
namespace detail {
struct Symbols;
} // namespace detail

/// Two extents of one graph that compare equal are equal in every run. Others may be or not.
class Extent {
public:
  constexpr Extent(std::int64_t number) : code_(number < 0 ? dynamic : number) {}

  /// The number, or `dynamic` for a symbol.
  [[nodiscard]] constexpr std::int64_t number() const { return code_ < 0 ? dynamic : code_; }

  friend constexpr bool operator==(Extent, Extent) = default;

private:
  friend detail::Symbols;

  std::int64_t code_;
};

using SymbolicShape = std::vector<Extent>;

namespace detail {

/// Symbols are the codes below -1.
struct Symbols {
  static constexpr bool holds(Extent extent) { return extent.code_ < dynamic; }

  /// One that inference has given to all the extents that it found equal.
  static constexpr Extent inferred(std::size_t index) { return coded(index); }

  /// The one that an axis has when nothing is known of it.
  static constexpr Extent of_axis(std::size_t value, std::int64_t axis) {
    return coded((std::size_t{1} << 32U) + value * 256 + static_cast<std::uint8_t>(axis));
  }

  /// A number or a symbol as a word that is not 0, and back.
  static constexpr std::size_t packed(Extent extent) {
    return static_cast<std::size_t>(extent.code_ - dynamic);
  }
  static constexpr Extent unpacked(std::size_t word) {
    Extent extent(0);
    extent.code_ = static_cast<std::int64_t>(word) + dynamic;
    return extent;
  }

private:
  static constexpr Extent coded(std::size_t index) {
    Extent extent(0);
    extent.code_ = -2 - static_cast<std::int64_t>(index);
    return extent;
  }
};

} // namespace detail
} // namespace qfuse
