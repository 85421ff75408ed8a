// Formatting for messages and reports. Names come from files and may hold any bytes, so they are
// escaped.
#pragma once

#include <boost/nowide/utf/utf.hpp>

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "qfuse/support/compiler.hpp"

namespace qfuse::detail {

/// The low `digits` hexadecimal digits of a number, in lower case.
inline std::string hex(std::uint64_t number, std::size_t digits) {
  std::string text(digits, '0');
  for (; digits > 0; number >>= 4U) {
    text[--digits] = std::string_view("0123456789abcdef")[number & 15U];
  }
  return text;
}

using Utf8 = boost::nowide::utf::utf_traits<char>;

/// Control characters, line separators and the marks that reorder what a terminal shows.
inline bool is_control(std::uint32_t point) {
  return point < 0x20 || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
         (point >= 0x2066 && point <= 0x2069);
}

/// Writes control characters and stray bytes as \uXXXX, and puts a backslash before `special`.
QFUSE_NOINLINE inline std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  while (!text.empty()) {
    auto end = text.begin();
    const std::uint32_t point = Utf8::decode(end, text.end());
    const bool valid = boost::nowide::utf::is_valid_codepoint(point);
    const auto length = valid ? static_cast<std::size_t>(end - text.begin()) : 1;
    if (!valid) {
      result += "\\u" + hex(static_cast<std::uint8_t>(text.front()), 4);
    } else if (is_control(point)) {
      result += "\\u" + hex(point, 4);
    } else {
      result += special.find(text.front()) == std::string_view::npos ? "" : "\\";
      result += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return result;
}

/// Text that is safe on one line of a terminal.
inline std::string printable(std::string_view text) { return escaped(text, ""); }

/// A name as it stands in a message.
QFUSE_COLD inline std::string in_quotes(std::string_view name) {
  return "'" + printable(name) + "'";
}

/// Appends an item to a list such as "a, b".
inline void append_item(std::string& list, std::string_view item, std::string_view between = ", ") {
  list += list.empty() ? "" : between;
  list += item;
}

/// As in "a, b, c and 4 more".
inline std::string first_few(const std::vector<std::string>& names) {
  constexpr std::size_t most = 3;
  std::string list;
  for (std::size_t i = 0; i < names.size() && i < most; ++i) {
    append_item(list, names[i]);
  }
  return names.size() > most ? list + " and " + std::to_string(names.size() - most) + " more"
                             : list;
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

/// As in "44.6 MB".
inline std::string file_size(std::size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) {
    return fixed(size / 1e9, 2) + " GB";
  }
  return size >= 1e6 ? fixed(size / 1e6, 1) + " MB" : fixed(size / 1e3, 1) + " kB";
}

} // namespace qfuse::detail
