// Names come from files and may hold anything. These functions keep them plain text.
#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

/// The low `digits` hexadecimal digits of a number, in lower case.
inline std::string hex(std::uint64_t number, std::size_t digits) {
  std::string text(digits, '0');
  for (; digits > 0; number >>= 4U) {
    text[--digits] = std::string_view("0123456789abcdef")[number & 15U];
  }
  return text;
}

/// One character of UTF-8. A `length` of 0 means that the bytes are not valid.
struct CodePoint {
  std::uint32_t value = 0;
  std::size_t length = 0;

  /// Control characters, line separators and the marks that reorder what a terminal shows.
  [[nodiscard]] bool is_control() const {
    return value < 0x20 || (value >= 0x7f && value < 0xa0) ||
           (value >= 0x2028 && value <= 0x202e) || (value >= 0x2066 && value <= 0x2069);
  }
};

inline CodePoint first_code_point(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text.front());
  if (lead < 0x80) {
    return {lead, 1};
  }
  const std::size_t length = 2U + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) {
    return {};
  }
  std::uint32_t value = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((static_cast<std::uint8_t>(next) & 0xc0U) != 0x80) {
      return {};
    }
    value = value << 6U | (static_cast<std::uint8_t>(next) & 0x3fU);
  }
  const bool overlong = (length == 3 && value < 0x800) || (length == 4 && value < 0x10000);
  const bool surrogate = value >= 0xd800 && value < 0xe000;
  return overlong || surrogate || value > 0x10ffff ? CodePoint{} : CodePoint{value, length};
}

/// Writes control characters and stray bytes as \uXXXX, and puts a backslash before `special`.
[[gnu::noinline]] inline std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    if (point.length == 0) {
      result += "\\u" + hex(static_cast<std::uint8_t>(text.front()), 4);
    } else if (point.is_control()) {
      result += "\\u" + hex(point.value, 4);
    } else {
      result += special.find(text.front()) == std::string_view::npos ? "" : "\\";
      result += text.substr(0, point.length);
    }
    text.remove_prefix(point.length == 0 ? 1 : point.length);
  }
  return result;
}

/// Text that is safe on one line of a terminal.
inline std::string printable(std::string_view text) { return escaped(text, ""); }

/// A name as it stands in a message.
[[gnu::cold, gnu::noinline]] inline std::string in_quotes(std::string_view name) {
  return "'" + printable(name) + "'";
}

/// A JSON string, quotes included.
inline std::string json_string(std::string_view text) { return '"' + escaped(text, "\"\\") + '"'; }

/// Appends an item to a list such as "a, b".
inline void append_item(std::string& list, std::string_view item, std::string_view between = ", ") {
  list += list.empty() ? "" : between;
  list += item;
}

/// As in "a, b".
inline std::string joined(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) {
    append_item(list, printable(name));
  }
  return list;
}

/// A number with this many decimals.
inline std::string fixed(double number, int decimals) {
  std::array<char, 400> text{};
  char* const first = text.data();
  return {
      first,
      std::to_chars(first, first + text.size(), number, std::chars_format::fixed, decimals).ptr};
}

} // namespace qfuse::detail
