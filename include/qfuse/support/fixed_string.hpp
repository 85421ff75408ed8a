// A string literal as a template argument.
#pragma once

#include <cstddef>
#include <string_view>

namespace qfuse::detail {

template <std::size_t N> struct FixedString {
  // A plain array takes half the room of a std::array in error messages.
  char characters[N]{}; // NOLINT(*-avoid-c-arrays)

  consteval FixedString(const char (&text)[N]) { // NOLINT(*-avoid-c-arrays)
    for (std::size_t i = 0; i < N; ++i) {
      characters[i] = text[i];
    }
  }

  [[nodiscard]] constexpr std::string_view view() const { return {characters, N - 1}; }

  /// As in `Name + "_bias"`, for the names of a sub-pattern's own captures.
  template <std::size_t M>
  consteval FixedString<N + M - 1> operator+(const char (&more)[M]) const { // NOLINT(*-c-arrays)
    char joined[N + M - 1] = {};                                            // NOLINT(*-c-arrays)
    for (std::size_t i = 0; i < N + M - 1; ++i) {
      joined[i] = i < N - 1 ? characters[i] : more[i - (N - 1)];
    }
    return joined;
  }
};

} // namespace qfuse::detail

namespace qfuse::pattern {

/// The type of a name as a template parameter, as in `template <FixedString Name> using ...`.
using detail::FixedString;

} // namespace qfuse::pattern
