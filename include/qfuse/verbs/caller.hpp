// What the verbs take from their caller, and give back. The Python package has its runtime and its
// samples in memory. All headers of this folder are private.
#pragma once

#include "qfuse/qfuse.hpp"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace qfuse::command::detail {

struct RuntimeOptions {
  std::vector<std::filesystem::path> custom_ops{};
  /// If not, it computes what a processor with VNNI would.
  bool may_saturate = true;
  /// Of Qualcomm's NPU, if results are for that. Otherwise 0.
  int htp_architecture = 0;
};

/// Any `Runner`.
struct Runtime {
  struct Session {
    std::function<std::vector<Tensor>(const Feed&)> run;
  };

  std::function<Session(const Model&, const SessionOptions&)> open;
  std::function<std::optional<std::size_t>(const Model&)> integer_layers;
  /// Whether a run of one thread does all its work on the calling one.
  bool on_calling_thread = true;
  std::function<std::optional<Compiled>(const Model&)> compile = [](const Model& /*model*/) {
    return std::nullopt;
  };
};

/// Any `SampleSource`.
struct Samples {
  std::function<void(const InputTypes&, const FeedSink&)> read;
  std::function<std::size_t(const InputTypes&)> count;
};

/// What a verb has made.
struct Outcome {
  /// A string is JSON.
  std::variant<std::string, RewriteReport, LowerReport, Tuned> report;
  std::optional<Model> model{};
  std::optional<RewriteCheck> check{};
  /// The report as HTML, if the verb has one.
  std::string page{};
};

enum class Line : std::uint8_t { summary, warning, result };

/// Whatever is not set is as in the command.
struct Caller {
  std::function<Runtime(const RuntimeOptions&)> runtime{};
  /// `runtime` would fail, so results are checked only if there are samples.
  bool lacks_runtime = false;
  Progress progress{};
  std::function<void(Line, const std::string&)> print{};
  /// It keeps the outcome, so a model is written only if the request says where.
  bool keeps = false;
  /// It shows the outcome's page, so all that a page can hold is measured.
  bool shows_pages = false;
};

} // namespace qfuse::command::detail
