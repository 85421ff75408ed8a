// TensorRT's calibration cache: a header, then a line "name: scale" for each tensor.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/support/file.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace qfuse::detail {

inline std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r") + 1);
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

/// The bound that gives this very scale back when it is divided by 127, if there is one.
inline float bound_of_scale(float scale) {
  const float bound = scale * 127;
  for (const float near : {bound, std::nextafter(bound, 0.0F), std::nextafter(bound, 2 * bound)}) {
    if (near / 127 == scale) {
      return near;
    }
  }
  return bound;
}

inline Ranges parse_calibration_cache(std::string_view text) {
  text.remove_prefix(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
  // A name may hold a carriage return, so one ends a line only in a text with no line feed.
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  Ranges ranges;
  bool has_header = false;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find(line_end));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (trimmed(line).empty()) {
      continue;
    }
    if (!has_header) {
      has_header = trimmed(line).starts_with("TRT-");
      if (!has_header) {
        break;
      }
      continue;
    }
    const auto refuse = [&](const std::string& cause) {
      throw DataError("line " + std::to_string(number) + ", " + in_quotes(line.substr(0, 200)) +
                      ", " + cause);
    };
    const std::size_t colon = line.rfind(':');
    const std::string_view digits = trimmed(line.substr(colon + 1));
    std::uint32_t bits = 0;
    if (colon == std::string_view::npos || digits.empty() || digits.size() > 8 ||
        std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16).ptr !=
            digits.data() + digits.size()) {
      refuse("is not a name, a colon and eight hexadecimal digits");
    }
    // Only zero, or an absurd scale, has leading zeros that a writer might leave out.
    if (digits.size() < 8 && bits != 0) {
      refuse("is cut short; copy the file again");
    }
    const float bound = bound_of_scale(std::bit_cast<float>(bits));
    if (!std::isfinite(bound) || bound < 0) {
      refuse("holds a scale that is negative or not finite; calibrate again");
    }
    const Range range{-bound, bound};
    if (ranges.emplace(line.substr(0, colon), range).first->second != range) {
      refuse("gives a second scale for its tensor");
    }
  }
  if (!has_header) {
    throw DataError("it is not a TensorRT calibration cache, which starts with 'TRT-'");
  }
  return ranges;
}

inline std::string format_calibration_cache(const Ranges& ranges) {
  // The header that TensorRT's default calibrator accepts. The lines mean the same under any.
  std::string text = "TRT-8601-EntropyCalibration2\n";
  for (const auto& [name, range] : ranges) {
    if (name.find('\n') != std::string::npos) {
      throw DataError("a calibration cache cannot hold the name " + in_quotes(name) +
                      ", which has a line break; store statistics instead");
    }
    // An empty range stays one, so that its tensor stays float.
    const float scale = std::max({0.0F, -range.min, range.max}) / 127;
    text += name + ": " + hex(std::bit_cast<std::uint32_t>(scale), 8) + "\n";
  }
  return text;
}

} // namespace qfuse::detail
