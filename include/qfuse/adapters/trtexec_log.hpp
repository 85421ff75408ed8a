// Reading what trtexec prints.
#pragma once

#include "qfuse/support/text.hpp"

#include <google/protobuf/io/strtod.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

/// Takes the first line off a text.
inline std::string_view take_log_line(std::string_view& log) {
  const std::string_view line = log.substr(0, log.find('\n'));
  log.remove_prefix(std::min(log.size(), line.size() + 1));
  return line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0));
}

/// The median of the last line like "[I] Latency: min = ..., median = 1.23 ms".
inline std::optional<double> trtexec_median(std::string_view log, std::string_view heading) {
  constexpr std::string_view label = " median = ";
  std::optional<double> latency;
  while (!log.empty()) {
    const std::string_view line = take_log_line(log);
    const std::size_t at = line.find(label, line.find(heading));
    if (at == std::string_view::npos) {
      continue;
    }
    const std::string figure(line.substr(at + label.size()));
    char* unit = nullptr;
    const double ms = google::protobuf::io::NoLocaleStrtod(figure.c_str(), &unit);
    if (std::string_view(unit).starts_with(" ms") && std::isfinite(ms) && ms > 0) {
      latency = ms;
    }
  }
  return latency;
}

/// "Latency" includes the copies to and from the host up to TensorRT 10 and not in 11, so it serves
/// only for a program that prints no compute time.
inline std::optional<double> parse_trtexec_latency(std::string_view log) {
  const std::optional<double> compute = trtexec_median(log, "[I] GPU Compute Time: ");
  return compute ? compute : trtexec_median(log, "[I] Latency: ");
}

/// The major version in the banner, which has "[TensorRT v8601]" for 8.6.1 and "[TensorRT v100300]"
/// for 10.3. It is 0 if there is no banner.
inline int parse_trtexec_version(std::string_view log) {
  constexpr std::string_view label = "[TensorRT v";
  const std::size_t at = log.find(label);
  int number = 0;
  if (at != std::string_view::npos) {
    std::from_chars(log.data() + at + label.size(), log.data() + log.size(), number);
  }
  return number / (number >= 100'000 ? 10'000 : number >= 1000 ? 1000 : 1);
}

/// The "[W]" lines of a log, without their time stamps.
inline std::vector<std::string> trtexec_warnings(std::string_view log) {
  constexpr std::string_view label = "[W] ";
  std::vector<std::string> warnings;
  while (!log.empty()) {
    const std::string_view line = take_log_line(log);
    if (const std::size_t at = line.find(label); at != std::string_view::npos) {
      warnings.push_back(printable(line.substr(at + label.size(), 500)));
    }
  }
  return warnings;
}

/// The first "[E]" lines of a log, or else its last lines, each on an indented line.
inline std::string trtexec_complaint(std::string_view log) {
  constexpr std::size_t most_lines = 5;
  std::vector<std::string_view> errors;
  std::vector<std::string_view> last;
  while (!log.empty()) {
    const std::string_view line = take_log_line(log);
    if (line.find("[E]") != std::string_view::npos && errors.size() < most_lines) {
      errors.push_back(line);
    }
    if (!line.empty()) {
      last.erase(last.begin(), last.begin() + (last.size() == most_lines ? 1 : 0));
      last.push_back(line);
    }
  }
  std::string text;
  for (const std::string_view line : errors.empty() ? last : errors) {
    text += "\n  " + printable(line.substr(0, 500));
  }
  return text;
}

} // namespace qfuse::detail
