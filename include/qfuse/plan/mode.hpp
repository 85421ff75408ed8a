// The ways in which a layer can be quantized.
#pragma once

#include "qfuse/support/error.hpp"
#include "qfuse/support/text.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace qfuse {

// g++ 12 takes the scoped `Mode::dynamic` to shadow the extent `dynamic`.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
enum class Mode : std::uint8_t {
  /// Integer weights, and activations at scales that samples decide.
  int8,
  /// Integer weights, and activations at scales that each run finds for itself.
  dynamic,
  /// Weights in 8 bits. Activations stay float.
  int8_weights,
  /// Weights in 4 bits, by blocks. Activations stay float.
  int4,
  /// Weights and activations in E4M3, at scales that samples decide.
  fp8,
  /// For each layer, the cheapest of the target's precisions that is accurate enough.
  automatic,
  /// Not quantized.
  floating,
  /// Weights in 8 bits, and activations in 16 at scales that samples decide.
  int16,
};
#pragma GCC diagnostic pop

namespace detail {

inline constexpr std::array<std::string_view, 8> mode_names = {
    "int8", "dynamic", "int8-weights", "int4", "fp8", "auto", "float", "int16"};

constexpr bool is_calibrated(Mode mode) {
  return mode == Mode::int8 || mode == Mode::int16 || mode == Mode::fp8;
}
constexpr bool is_weight_only(Mode mode) {
  return mode == Mode::int8_weights || mode == Mode::int4;
}

} // namespace detail

/// As the command spells it.
inline std::string to_string(Mode mode) {
  return std::string(detail::mode_names.at(static_cast<std::size_t>(mode)));
}

/// The inverse of `to_string`. Throws `OptionError` for any other name.
inline Mode mode_named(std::string_view name) {
  std::string list;
  for (std::size_t index = 0; index < detail::mode_names.size(); ++index) {
    if (detail::mode_names[index] == name) {
      return static_cast<Mode>(index);
    }
    detail::append_item(list, std::string(detail::mode_names[index]));
  }
  throw OptionError("there is no mode " + detail::in_quotes(name) + "; the modes are " + list);
}

} // namespace qfuse
