// The options that say where ranges come from, which several verbs share.
#pragma once

#include "qfuse/command/program.hpp"

#include <CLI/CLI.hpp>

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace qfuse::command::detail {

inline void add_threads_option(CLI::App& verb, std::size_t& threads) {
  verb.add_option("--threads", threads, "Samples to run at once; one for each processor by default")
      ->check(CLI::Range(1, 1024));
}

inline void add_custom_ops_option(CLI::App& verb, std::vector<std::filesystem::path>& libraries) {
  verb.add_option_function<std::vector<std::string>>(
      "--custom-ops",
      [&libraries](const std::vector<std::string>& paths) {
        libraries.assign(paths.begin(), paths.end());
      },
      "Operator libraries for ONNX Runtime to load");
}

inline void add_no_check_option(CLI::App& verb, bool& no_check) {
  verb.add_flag("--no-check", no_check, "Do not run the result before writing it");
}

struct CalibrationOptions {
  std::string data;
  std::string cache;
  std::vector<std::string> stats;
  Method method = QuantizeOptions().method;
  std::size_t threads = 0;
  std::vector<std::filesystem::path> custom_ops;

  /// This object must outlive the parse.
  void add_to(CLI::App& verb) {
    static const std::map<std::string, Method> methods = {{"max", Method::max},
                                                          {"entropy", Method::entropy},
                                                          {"percentile", Method::percentile},
                                                          {"mse", Method::mse}};
    verb.add_option("--calibration-data", data, "Samples: an .npy or .npz file, or a folder");
    verb.add_option_function<std::string>(
            "--calibration-method", [this](const std::string& name) { method = methods.at(name); },
            "How ranges follow from statistics")
        ->check(CLI::IsMember(methods));
    auto* from_cache =
        verb.add_option("--calibration-cache", cache, "Take the ranges from a TensorRT cache");
    verb.add_option("--calibration-stats", stats,
                    "Take the ranges from files that 'calibrate' wrote")
        ->excludes(from_cache);
    add_threads_option(verb, threads);
    add_custom_ops_option(verb, custom_ops);
  }

  [[nodiscard]] bool given() const { return !data.empty() || !cache.empty() || !stats.empty(); }

  /// The files that these options name.
  [[nodiscard]] std::vector<std::filesystem::path> inputs(const Program& program) const {
    std::vector<std::filesystem::path> files(stats.begin(), stats.end());
    files.emplace_back(cache);
    files.insert(files.end(), custom_ops.begin(), custom_ops.end());
    if (!data.empty() && !program.caller.samples) {
      const SampleFiles samples(data);
      files.insert(files.end(), samples.files().begin(), samples.files().end());
    }
    return files;
  }

  [[nodiscard]] Statistics statistics(const Model& model) const {
    return load_statistics_for(model, {stats.begin(), stats.end()});
  }
};

} // namespace qfuse::command::detail
