// NumPy's array format.
#pragma once

#include "qfuse/graph/type.hpp"
#include "qfuse/runtime/pieces.hpp"
#include "qfuse/support/error.hpp"
#include "qfuse/support/limits.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline constexpr std::size_t npy_header_limit = std::size_t{1} << 16U;

struct NpyHeader {
  ElementType type = ElementType::unknown;
  Shape shape;
  /// An element is `units` numbers of `unit` bytes. Only strings have several: they are padded with
  /// zeros, and hold bytes or UTF-32.
  std::size_t unit = 0;
  std::size_t units = 1;
  bool big_endian = false;
  bool fortran_order = false;
  /// Where the elements start.
  std::size_t offset = 0;

  [[nodiscard]] std::size_t width() const { return unit * units; }
  [[nodiscard]] std::size_t data_size() const {
    return static_cast<std::size_t>(element_count(shape).value()) * width();
  }
};

[[noreturn]] inline void refuse_npy_header() {
  throw DataError("its NumPy header is malformed; save it again with numpy.save");
}

/// What follows `'key':` in the header, which is a Python dictionary.
inline std::string_view npy_field(std::string_view dictionary, std::string_view key) {
  const std::size_t colon = dictionary.find(':', dictionary.find(key));
  const std::size_t start =
      colon == std::string_view::npos ? colon : dictionary.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) {
    refuse_npy_header();
  }
  return dictionary.substr(start);
}

inline void read_npy_type(std::string_view field, NpyHeader& header) {
  using enum ElementType;
  constexpr std::array<std::pair<std::string_view, ElementType>, 12> codes = {{
      {"f2", float16},
      {"f4", float32},
      {"f8", float64},
      {"i1", int8},
      {"i2", int16},
      {"i4", int32},
      {"i8", int64},
      {"u1", uint8},
      {"u2", uint16},
      {"u4", uint32},
      {"u8", uint64},
      {"b1", boolean},
  }};
  if (field.front() == '[') {
    throw DataError("it holds records; save one plain array for each input");
  }
  std::string_view code = field.substr(1, field.find(field.front(), 1) - 1).substr(0, 16);
  header.big_endian = code.starts_with('>');
  code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
  if (code.starts_with('O')) {
    throw DataError("it holds pickled Python objects, which qfuse does not load; save plain arrays "
                    "with numpy.savez(file, name=array), and strings as array.astype(str)");
  }
  for (const auto& [known, type] : codes) {
    header.type = code == known ? type : header.type;
  }
  header.unit = bit_width(header.type) / 8;
  if (code.starts_with('U') || code.starts_with('S')) {
    std::uint32_t length = 0;
    const auto [end, error] = std::from_chars(code.data() + 1, code.data() + code.size(), length);
    if (error != std::errc() || end != code.data() + code.size() || length == 0) {
      refuse_npy_header();
    }
    header.type = string;
    header.unit = code.starts_with('U') ? 4 : 1;
    header.units = length;
  }
  if (header.type == unknown) {
    throw DataError("its elements are of type " + in_quotes(code) +
                    "; save them as real numbers or strings");
  }
}

inline Shape read_npy_shape(std::string_view field) {
  if (field.front() != '(' || field.find(')') == std::string_view::npos) {
    refuse_npy_header();
  }
  field = field.substr(1, field.find(')') - 1);
  Shape shape;
  for (std::size_t at = 0; (at = field.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto [end, error] =
        std::from_chars(field.data() + at, field.data() + field.size(), shape.emplace_back());
    if (error != std::errc() || shape.size() > limits::rank) {
      refuse_npy_header();
    }
    at = static_cast<std::size_t>(end - field.data());
  }
  if (!element_count(shape)) {
    throw DataError("its shape " + to_string(shape) + " is negative or too large");
  }
  return shape;
}

/// Reads the header from the first bytes of a file of `size` bytes, and checks that the data is
/// there.
inline NpyHeader parse_npy_header(std::string_view bytes, std::size_t size) {
  if (!bytes.starts_with("\x93NUMPY") || bytes.size() < 12) {
    throw DataError(bytes.empty() ? "it is empty"
                    : bytes.starts_with("version https://git-lfs")
                        ? "it is a Git LFS pointer; fetch the samples with 'git lfs pull'"
                        : "it is not a NumPy array; save samples with numpy.save or numpy.savez");
  }
  const std::size_t start = bytes[6] == 1 ? 10 : 12;
  std::uint32_t length = 0;
  std::memcpy(&length, bytes.data() + 8, start - 8);
  if (bytes[6] < 1 || bytes[6] > 3 || length > std::min(bytes.size(), npy_header_limit) - start) {
    refuse_npy_header();
  }
  const std::string_view dictionary = bytes.substr(start, length);
  NpyHeader header;
  read_npy_type(npy_field(dictionary, "descr"), header);
  header.fortran_order = npy_field(dictionary, "fortran_order").starts_with("True");
  header.shape = read_npy_shape(npy_field(dictionary, "shape"));
  header.offset = start + length;
  if (static_cast<std::size_t>(element_count(header.shape).value()) >
      std::numeric_limits<std::size_t>::max() / 2 / header.width()) {
    refuse_npy_header();
  }
  if (header.offset + header.data_size() > size) {
    throw DataError("it is cut short: " + to_string(Type{header.type, header.shape}) + " takes " +
                    std::to_string(header.data_size()) + " bytes; save or copy it again");
  }
  return header;
}

/// The bytes of `count` elements from `first` on, in row-major order, out of all the array's
/// `data`.
inline std::string npy_elements(const NpyHeader& header, std::string_view data, std::size_t first,
                                std::size_t count) {
  const std::size_t width = header.width();
  if (!header.fortran_order || count == 0) {
    return std::string(data.substr(first * width, count * width));
  }
  std::string bytes(count * width, '\0');
  for (std::size_t i = 0; i < count; ++i) {
    // Converts a row-major index to a column-major one, by reversing its mixed-radix digits.
    std::size_t rest = first + i;
    std::size_t place = 0;
    for (auto extent = header.shape.rbegin(); extent != header.shape.rend(); ++extent) {
      const auto base = static_cast<std::size_t>(*extent);
      place = place * base + rest % base;
      rest /= base;
    }
    data.copy(&bytes[i * width], width, place * width);
  }
  return bytes;
}

inline void swap_byte_order(std::string& bytes, std::size_t width) {
  for (char* element = bytes.data(); element != bytes.data() + bytes.size(); element += width) {
    std::reverse(element, element + width);
  }
}

inline std::string utf8_from_utf32(std::string_view bytes) {
  std::string text;
  for (; !bytes.empty(); bytes.remove_prefix(4)) {
    std::uint32_t point = 0;
    std::memcpy(&point, bytes.data(), 4);
    if (!boost::nowide::utf::is_valid_codepoint(point)) {
      throw DataError("a string holds U+" + hex(point, 8) +
                      ", which is no character; mend it, or save the strings as bytes");
    }
    Utf8::encode(point, std::back_inserter(text));
  }
  return text;
}

/// A tensor from some of an array's elements, in row-major order and as the file has them.
inline Tensor npy_tensor(const NpyHeader& header, Shape shape, std::string bytes) {
  if (header.big_endian) {
    swap_byte_order(bytes, header.unit);
  }
  if (header.type != ElementType::string) {
    return owning(header.type, std::move(shape), std::move(bytes));
  }
  std::vector<std::string> strings;
  for (std::string_view rest = bytes; !rest.empty(); rest.remove_prefix(header.width())) {
    const std::string_view padded = rest.substr(0, header.width());
    std::string& text =
        strings.emplace_back(header.unit == 1 ? std::string(padded) : utf8_from_utf32(padded));
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return {std::move(shape), strings};
}

} // namespace qfuse::detail
