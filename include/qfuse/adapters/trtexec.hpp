// TensorRT's trtexec as a Benchmark. It needs no library, and has been run only against a stand-in.
#pragma once

#include "qfuse/adapters/trtexec_flags.hpp"
#include "qfuse/adapters/trtexec_log.hpp"
#include "qfuse/adapters/trtexec_process.hpp"
#include "qfuse/adapters/trtexec_process_windows.hpp"
#include "qfuse/autotune/benchmark.hpp"
#include "qfuse/model/files/save.hpp"
#include "qfuse/support/file.hpp"
#include "qfuse/support/progress.hpp"

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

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
  /// Such as "--useDLACore=0". Each takes the place of any flag of its name that qfuse would give.
  std::vector<std::string> arguments{};
  /// Told the seconds that trtexec has run, several times a second.
  Progress progress{};
  /// The shapes at which dynamic inputs are timed.
  InputShapes shapes{};
  /// Told each of trtexec's warnings, once.
  std::function<void(const std::string&)> warn{};
};

class Trtexec {
public:
  explicit Trtexec(TrtexecOptions options = {}) : options_(std::move(options)) {
    if (!(options_.timeout.count() > 0)) {
      throw OptionError("trtexec's timeout must be a number of seconds above 0");
    }
    if (detail::has_flag(options_.arguments, {"--onnx", "--loadEngine"})) {
      throw OptionError("trtexec gets each trial's model from qfuse, so its arguments can have "
                        "neither --onnx nor --loadEngine");
    }
  }

  /// Builds an engine, and returns its median time on the GPU in milliseconds.
  double operator()(const Model& model) const {
    save(model, trial_path());
    const std::vector<std::string> words = command(model.graph);
    try {
      return measure(words);
    } catch (const RunError&) {
      // The first run shows the version, which may want other flags.
      if (const std::vector<std::string> fitting = command(model.graph); fitting != words) {
        return measure(fitting);
      }
      throw;
    }
  }

  [[nodiscard]] std::string name() const {
    std::string text = "trtexec";
    for (const std::string& argument : options_.arguments) {
      text += " " + argument;
    }
    return text;
  }

private:
  struct Session {
    detail::TemporaryFolder folder;
    /// TensorRT's major version, once trtexec has printed it.
    int version = 0;
    std::set<std::string> warnings;
  };

  [[nodiscard]] std::filesystem::path trial_path() const {
    return session_->folder.path() / "trial.onnx";
  }

  [[nodiscard]] std::vector<std::string> command(const Graph& graph) const {
    const detail::TrtexecFlags given = detail::own_flags(graph, options_.arguments);
    const std::filesystem::path cache = options_.timing_cache.empty()
                                            ? session_->folder.path() / "timing.cache"
                                            : options_.timing_cache;
    // Without --duration=0 a run lasts at least three seconds.
    const detail::TrtexecFlags timing = {"--avgRuns=" + std::to_string(options_.timing_runs),
                                         "--iterations=" + std::to_string(options_.timing_runs),
                                         "--warmUp=" + std::to_string(options_.warmup.count()),
                                         "--duration=0", "--timingCacheFile=" + cache.string()};
    std::vector<std::string> words = {options_.program.string()};
    for (const detail::TrtexecFlags& flags :
         {timing, detail::typing_flags(graph, session_->version, options_.arguments),
          detail::shape_flags(graph, options_.shapes, given)}) {
      for (const std::string& flag : flags) {
        // trtexec calls a flag that it gets twice an unknown option.
        if (!detail::has_flag(given, {detail::flag_name(flag)})) {
          words.push_back(flag);
        }
      }
    }
    for (const std::filesystem::path& plugin : options_.plugins) {
      words.push_back("--staticPlugins=" + plugin.string());
    }
    words.insert(words.end(), given.begin(), given.end());
    words.push_back("--onnx=" + trial_path().string());
    return words;
  }

  [[nodiscard]] double measure(const std::vector<std::string>& words) const {
    const auto start = std::chrono::steady_clock::now();
    detail::ChildProcess child(words);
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
    learn_from(child.output());
    if (session_->version >= 11 && detail::asks_for_weak_typing(options_.arguments)) {
      throw OptionError("from TensorRT 11 on, trtexec has no flag that chooses a precision; take "
                        "that out of its arguments, and give --high-precision-dtype fp16 instead");
    }
    if (!child.failure().empty()) {
      throw failure(child.failure());
    }
    if (const auto latency = detail::parse_trtexec_latency(child.output())) {
      return *latency;
    }
    throw failure("printed no latency");
  }

  void learn_from(const std::string& log) const {
    // Some warnings name a layer, and would come by the thousand in a search.
    constexpr std::size_t most_warnings = 20;
    if (session_->version == 0) {
      session_->version = detail::parse_trtexec_version(log);
    }
    for (const std::string& warning : detail::trtexec_warnings(log)) {
      if (options_.warn && session_->warnings.size() < most_warnings &&
          session_->warnings.insert(warning).second) {
        options_.warn(warning);
      }
    }
  }

  TrtexecOptions options_;
  std::unique_ptr<Session> session_ = std::make_unique<Session>();
};

} // namespace qfuse
