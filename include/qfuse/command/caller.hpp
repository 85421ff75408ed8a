// The verbs for a caller that has its models, samples and runtime in memory, as the Python package
// has. This header is private.
#pragma once

#include "qfuse/qfuse.hpp"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace qfuse::command::detail {

struct RuntimeOptions {
  std::vector<std::filesystem::path> custom_ops{};
  /// If not, it computes what a processor with VNNI would.
  bool may_saturate = true;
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
};

enum class Line : std::uint8_t { summary, warning, result };

/// Whatever is not set is as in the command.
struct Caller {
  std::function<Runtime(const RuntimeOptions&)> runtime{};
  /// `runtime` would fail, so results are checked only if there are samples.
  bool lacks_runtime = false;
  /// By the words that stand for them on the command line.
  std::map<std::string, Model> models{};
  /// They take the place of the files that `--calibration-data` names.
  std::optional<Samples> samples{};
  Metric metric{};
  std::function<void(Format&)> adjust_format{};
  Progress progress{};
  std::function<void(Line, const std::string&)> print{};
  /// With this, a model is written only if `--output` says where.
  std::function<void(Outcome)> keep{};
};

/// Runs a verb, and throws its errors. ModelOpt's spellings are taken only with `translates`.
void call(const std::vector<std::string>& words, bool translates, Caller caller);

/// Runs the whole command, with its signals and messages, and returns the exit code.
int call_as_main(const std::vector<std::string>& words, Caller caller);

} // namespace qfuse::command::detail
