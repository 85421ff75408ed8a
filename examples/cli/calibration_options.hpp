// The options that say where ranges come from, which several verbs share.
#pragma once

#include "console.hpp"

#include "qfuse/adapters/sample_files.hpp"
#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/model/save.hpp"
#include "qfuse/qfuse.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <CLI/CLI.hpp>

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace qfuse::cli {

#ifdef QFUSE_HAS_ONNXRUNTIME
using Runtime = OnnxRuntimeWithOps;
#else
/// Stands where ONNX Runtime would, and says that it is missing.
struct Runtime {
  struct Session {
    static std::vector<Tensor> run(const Feed& /*feed*/) { return {}; }
  };

  Runtime() = default;
  explicit Runtime(const std::vector<std::filesystem::path>& /*libraries*/) {}

  [[noreturn]] static Session open(const Model& /*model*/, const SessionOptions& /*options*/) {
    throw RunError("this qfuse was built without ONNX Runtime, so it cannot run a model; build it "
                   "with that, or quantize from --calibration-stats or --calibration-cache");
  }
};
#endif

inline void add_threads_option(CLI::App& verb, std::size_t& threads) {
  verb.add_option("--threads", threads, "Samples to run at once; one for each processor by default")
      ->check(CLI::Range(1, 1024));
}

/// `Runtime(libraries)` then has their operators.
inline void add_custom_ops_option(CLI::App& verb, std::vector<std::filesystem::path>& libraries) {
  verb.add_option_function<std::vector<std::string>>(
      "--custom-ops",
      [&libraries](const std::vector<std::string>& paths) {
        libraries.assign(paths.begin(), paths.end());
      },
      "Operator libraries for ONNX Runtime to load");
}

struct CalibrationOptions {
  std::string data;
  std::string cache;
  std::vector<std::string> stats;
  Method method = detail::default_method;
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

  [[nodiscard]] Runtime runtime() const { return Runtime(custom_ops); }

  [[nodiscard]] bool given() const { return !data.empty() || !cache.empty() || !stats.empty(); }

  /// Refuses, before any long work, a path that cannot be written or that is among these inputs.
  void check_output(const std::filesystem::path& path) const {
    std::vector<std::filesystem::path> inputs(stats.begin(), stats.end());
    inputs.emplace_back(cache);
    inputs.insert(inputs.end(), custom_ops.begin(), custom_ops.end());
    if (!data.empty()) {
      const SampleFiles samples(data);
      inputs.insert(inputs.end(), samples.files().begin(), samples.files().end());
    }
    for (const std::filesystem::path& input : inputs) {
      if (detail::same_file(input, path) ||
          (detail::same_file(input, path.parent_path()) && std::filesystem::exists(path))) {
        throw FileError("cannot write " + detail::in_quotes(path.string()) +
                        ": it is one of the inputs; choose another path");
      }
    }
    const detail::AtomicFile trial(path);
  }

  /// All the statistics files, merged.
  [[nodiscard]] Statistics statistics(const Model& model) const {
    const std::uint64_t fingerprint = detail::fingerprint(model.graph);
    Statistics merged;
    for (const std::string& path : stats) {
      const Statistics shard = load_statistics(path);
      if (shard.fingerprint != fingerprint) {
        throw DataError("cannot use " + detail::in_quotes(path) +
                        ": it was collected on another model, or another version of this one; "
                        "calibrate this model");
      }
      merged.merge(shard);
    }
    return merged;
  }

  /// Ranges for `values` of `prepared`: from the cache or statistics if given, or else the samples.
  [[nodiscard]] Ranges ranges(const Model& model, const Model& prepared,
                              const std::vector<Value>& values, const Target& target,
                              const InputShapes& shapes, Console& console) const {
    if (!cache.empty()) {
      return load_calibration_cache(cache);
    }
    const bool symmetric = target.format().symmetric;
    if (!stats.empty()) {
      return detail::ranges_of(statistics(model), values, method, symmetric);
    }
    const Runtime runner = runtime();
    const SampleFiles samples(data);
    const detail::Harness harness(model, runner, samples, shapes, threads, console.progress());
    return detail::measure_ranges(harness, prepared, values, method, symmetric);
  }
};

} // namespace qfuse::cli
