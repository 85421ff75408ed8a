// TensorRT's trtexec as a Benchmark. It needs no library, and has been run only against a stand-in.
#pragma once

#include "qfuse/adapters/trtexec_process.hpp"
#include "qfuse/autotune/benchmark.hpp"
#include "qfuse/model/save.hpp"
#include "qfuse/support/file.hpp"
#include "qfuse/support/progress.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// Takes the first line off a text.
inline std::string_view take_log_line(std::string_view& log) {
  const std::string_view line = log.substr(0, log.find('\n'));
  log.remove_prefix(std::min(log.size(), line.size() + 1));
  return line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0));
}

/// The median of the last "[I] Latency: min = ..., median = 1.23 ms" line.
inline std::optional<double> parse_trtexec_latency(std::string_view log) {
  constexpr std::string_view label = " median = ";
  std::optional<double> latency;
  while (!log.empty()) {
    const std::string_view line = take_log_line(log);
    const std::size_t at = line.find(label, line.find("[I] Latency: "));
    if (at == std::string_view::npos) {
      continue;
    }
    double ms = 0;
    const char* end = line.data() + line.size();
    const auto [rest, error] = std::from_chars(line.data() + at + label.size(), end, ms);
    if (error == std::errc() && std::string_view(rest, end).starts_with(" ms") &&
        std::isfinite(ms) && ms > 0) {
      latency = ms;
    }
  }
  return latency;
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

} // namespace detail

struct TrtexecOptions {
  /// Looked up in PATH unless it has a slash.
  std::filesystem::path program = "trtexec";
  std::size_t timing_runs = 100;
  /// trtexec warms up for a time, not for a count.
  std::chrono::milliseconds warmup{200};
  /// For one measurement, which includes building the engine.
  std::chrono::duration<double> timeout = std::chrono::minutes(30);
  /// Speeds up building. If empty, the benchmark keeps a temporary one.
  std::filesystem::path timing_cache{};
  std::vector<std::filesystem::path> plugins{};
  /// Passed on as they are, such as "--shapes=x:1x3x224x224".
  std::vector<std::string> arguments{};
  /// Told the seconds that trtexec has run, several times a second.
  Progress progress{};
};

class Trtexec {
public:
  explicit Trtexec(TrtexecOptions options = {}) : options_(std::move(options)) {
    if (!(options_.timeout.count() > 0)) {
      throw OptionError("trtexec's timeout must be a number of seconds above 0");
    }
  }

  /// Builds an engine, and returns its median latency in milliseconds.
  double operator()(const Model& model) const {
    const std::filesystem::path path = folder_->path() / "trial.onnx";
    save(model, path);
    const auto start = std::chrono::steady_clock::now();
    detail::ChildProcess child(command(path));
    const auto failure = [&](const std::string& cause) {
      return RunError(detail::in_quotes(options_.program.string()) + " " + cause +
                      detail::trtexec_complaint(child.output()));
    };
    while (child.advance()) {
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
      detail::report(options_.progress, "seconds in trtexec",
                     static_cast<std::size_t>(spent.count()), 0);
      if (spent > options_.timeout) {
        throw failure("did not finish within its timeout");
      }
    }
    if (!child.failure().empty()) {
      throw failure(child.failure());
    }
    if (const auto latency = detail::parse_trtexec_latency(child.output())) {
      return *latency;
    }
    throw failure("printed no latency");
  }

  [[nodiscard]] std::string name() const {
    std::string text = "trtexec";
    for (const std::string& argument : options_.arguments) {
      text += " " + argument;
    }
    return text;
  }

private:
  [[nodiscard]] std::vector<std::string> command(const std::filesystem::path& model) const {
    const std::filesystem::path cache =
        options_.timing_cache.empty() ? folder_->path() / "timing.cache" : options_.timing_cache;
    std::vector<std::string> words = {options_.program.string(),
                                      "--avgRuns=" + std::to_string(options_.timing_runs),
                                      "--iterations=" + std::to_string(options_.timing_runs),
                                      "--warmUp=" + std::to_string(options_.warmup.count()),
                                      "--stronglyTyped",
                                      "--timingCacheFile=" + cache.string()};
    for (const std::filesystem::path& plugin : options_.plugins) {
      words.push_back("--staticPlugins=" + plugin.string());
    }
    words.insert(words.end(), options_.arguments.begin(), options_.arguments.end());
    words.push_back("--onnx=" + model.string());
    return words;
  }

  TrtexecOptions options_;
  std::unique_ptr<detail::TemporaryFolder> folder_ = std::make_unique<detail::TemporaryFolder>();
};

} // namespace qfuse
