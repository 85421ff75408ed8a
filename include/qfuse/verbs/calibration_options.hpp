// The options that say how a model is run, and where its ranges come from.
#pragma once

#include "qfuse/verbs/program.hpp"

#include <google/protobuf/io/strtod.h>

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

inline Option no_check_option(bool& no_check) {
  return option("no-check", no_check, "Do not run the result before writing it");
}

inline Option calibration_shapes_option(InputShapes& shapes) {
  return shapes_option("calibration-shapes", shapes,
                       "Shapes for dynamic inputs, as in x:1x3x224x224,mask:1x128");
}

inline Options logits_options(std::optional<Words>& logits) {
  const auto set = [&logits](Words names) {
    if (logits) {
      throw OptionError("it excludes " + Spelling::of(logits->empty() ? "no-logits" : "logits"));
    }
    logits = std::move(names);
  };
  return {{"logits", Setter<Words>(set),
           "The outputs to judge by their Softmax; by default their names and the graph tell"},
          {"no-logits", Setter<bool>([set](bool /*given*/) { set({}); }),
           "Judge every output by its own numbers"}};
}

/// Samples, and what running them takes.
struct Running {
  SampleInput samples;
  std::size_t threads = 0;
  Words custom_ops;
  Words state;

  Option samples_option(std::string help = "Samples: an .npy or .npz file, or a folder") {
    return option("calibration-data", samples, std::move(help));
  }

  Option threads_option() {
    return number("threads", threads, std::size_t{1}, std::size_t{1024},
                  "Samples to run at once; one for each processor by default");
  }

  Option custom_ops_option() {
    return option("custom-ops", custom_ops, "Operator libraries for ONNX Runtime to load");
  }

  Option state_option() {
    return option("state", state,
                  "OUTPUT=INPUT: which outputs feed the next run, if their names do not tell")
        .with_commas();
  }

  [[nodiscard]] Model with_state(Model model) const {
    std::map<std::string, std::string> links;
    for (const std::string& entry : state) {
      const std::size_t sign = entry.find('=');
      if (sign == std::string::npos ||
          !links.emplace(entry.substr(0, sign), entry.substr(sign + 1)).second) {
        throw UsageError("state", in_quotes(entry) + " is not a new OUTPUT=INPUT");
      }
    }
    if (!links.empty()) {
      set_state(model, std::move(links));
    }
    return model;
  }

  void require_samples() const {
    if (!samples) {
      throw UsageError(Spelling::of("calibration-data") + " is required");
    }
  }

  [[nodiscard]] Runtime runtime(const Program& program, bool may_saturate = true,
                                int htp_architecture = 0) const {
    return program.runtime(
        {{custom_ops.begin(), custom_ops.end()}, may_saturate, htp_architecture});
  }

  /// Calls `use` with the caller's samples, or else with the files.
  template <std::invocable<const Samples&> Use>
  [[nodiscard]] auto with_samples(const Use& use) const {
    return samples.held ? use(*samples.held) : use(SampleFiles(samples.path));
  }

  /// The files that these options name.
  [[nodiscard]] std::vector<std::filesystem::path> files() const {
    std::vector<std::filesystem::path> named(custom_ops.begin(), custom_ops.end());
    if (!samples.path.empty()) {
      std::ranges::copy(SampleFiles(samples.path).files(), std::back_inserter(named));
    }
    return named;
  }
};

inline double floor_in(const std::string& text) {
  constexpr double most_db = 1000;
  if (text == "none") {
    return no_floor;
  }
  char* rest = nullptr;
  const double db = google::protobuf::io::NoLocaleStrtod(text.c_str(), &rest);
  if (text.empty() || *rest != '\0' || !(std::fabs(db) <= most_db)) {
    throw OptionError(printable(text) + " is neither 'none' nor a number between -1000 and 1000");
  }
  return db;
}

/// Where ranges come from, and how close the result has to be.
struct Calibration : Running {
  std::string cache;
  Words stats;
  Method method = QuantizeOptions().method;
  std::optional<double> min_sqnr;
  SampleInput validation;
  Words judged_outputs;
  MetricFloor floor;
  bool no_check = false;

  Options options() {
    return {samples_option(),
            choice("calibration-method", method,
                   {{"entropy", Method::entropy},
                    {"max", Method::max},
                    {"mse", Method::mse},
                    {"percentile", Method::percentile}},
                   "How ranges follow from statistics; mse by default"),
            option("calibration-cache", cache, "Take the ranges from a TensorRT cache"),
            option("calibration-stats", stats, "Take the ranges from files that 'calibrate' wrote"),
            threads_option(),
            custom_ops_option(),
            state_option(),
            {"min-sqnr",
             Setter<std::string>([this](const std::string& text) { min_sqnr = floor_in(text); }),
             "The least dB of the worst output, or 'none'; 20 in auto, and 10 in another mode"},
            option("validation-data", validation,
                   "The samples that judge the result; by default a quarter is held out"),
            option("judged-outputs", judged_outputs,
                   "The outputs that count; by default all but caches"),
            option("metric", floor, "The same for a figure of the caller's own"),
            no_check_option(no_check)};
  }

  [[nodiscard]] Needs offers() const {
    return !stats.empty()   ? Needs::statistics
           : !cache.empty() ? Needs::ranges
           : samples        ? Needs::samples
                            : Needs::nothing;
  }

  /// With the fields that these options decide.
  [[nodiscard]] QuantizeOptions filled(QuantizeOptions options) {
    if (!cache.empty() && !stats.empty()) {
      throw UsageError("calibration-stats", "it excludes " + Spelling::of("calibration-cache"));
    }
    if (floor.metric && min_sqnr) {
      throw UsageError("metric", "it excludes " + Spelling::of("min-sqnr"));
    }
    options.method = method;
    options.min_sqnr = floor.metric ? floor.least : min_sqnr;
    options.metric = floor.metric;
    options.judged_outputs = judged_outputs;
    if (validation.held) {
      options.validation = *validation.held;
    } else if (validation) {
      options.validation = validation_files_.emplace(validation.path);
    }
    options.threads = threads;
    options.check = !no_check;
    return options;
  }

  [[nodiscard]] std::vector<std::filesystem::path> inputs() const {
    std::vector<std::filesystem::path> named = files();
    named.insert(named.end(), stats.begin(), stats.end());
    named.emplace_back(cache);
    if (validation_files_) {
      std::ranges::copy(validation_files_->files(), std::back_inserter(named));
    }
    return named;
  }

  [[nodiscard]] Statistics statistics(const Model& model) const {
    return load_statistics_for(model, {stats.begin(), stats.end()});
  }

private:
  std::optional<SampleFiles> validation_files_;
};

/// The library's check of its options, with advice that names the ones to give.
inline void check_request(const QuantizeOptions& options, Needs offers) {
  try {
    check_options(options, offers);
  } catch (const MissingSamples& error) {
    throw UsageError(error.what() + ("; give " + Spelling::of("calibration-data")) +
                     (offers == Needs::nothing ? "" : " alone"));
  }
}

} // namespace qfuse::command::detail
