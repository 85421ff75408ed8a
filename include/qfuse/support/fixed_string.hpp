// A string literal as a template argument.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace qfuse::detail {

template <std::size_t N> struct FixedString {
  std::array<char, N> characters{};

  consteval FixedString(const char (&text)[N]) { // NOLINT(*-avoid-c-arrays)
    for (std::size_t i = 0; i < N; ++i) {
      characters[i] = text[i];
    }
  }

  [[nodiscard]] constexpr std::string_view view() const { return {characters.data(), N - 1}; }
};

} // namespace qfuse::detail
