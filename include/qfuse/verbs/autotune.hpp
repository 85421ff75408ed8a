// qfuse autotune: searches for the fastest placement by measuring.
#pragma once

#include "qfuse/adapters/trtexec.hpp"
#include "qfuse/adapters/yaml.hpp"
#include "qfuse/verbs/calibration_options.hpp"
#include "qfuse/verbs/model_steps.hpp"
#include "qfuse/verbs/placement_options.hpp"
#include "qfuse/verbs/program.hpp"
#include "qfuse/verbs/quantize_text.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

using Path = std::filesystem::path;

struct Preset {
  std::size_t schemes = 0;
  std::size_t warmup_runs = 0;
  std::size_t timing_runs = 0;
};

inline constexpr Preset usual_preset{50, 50, 100};

/// Splits at spaces outside quotes, and drops the quotes. Nothing else has a meaning.
inline std::vector<std::string> split_words(const std::string& text) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (const char next : text) {
    if (quote == 0 ? next == '"' || next == '\'' : next == quote) {
      quote = quote == 0 ? next : '\0';
    } else if (quote == 0 && next == ' ') {
      words.emplace_back();
    } else {
      words.back() += next;
    }
  }
  if (quote != 0) {
    throw UsageError("trtexec-benchmark-args", "a quote is not closed");
  }
  std::erase(words, "");
  return words;
}

struct Autotune {
  ModelInput model;
  std::string output;
  std::string output_folder;
  std::string state_file;
  std::string pattern_cache;
  std::string qdq_baseline;
  std::string node_filter;
  Placing placing;
  Calibration calibration;
  ModelSteps model_steps;

  Preset preset = usual_preset;
  std::optional<std::size_t> schemes;
  std::optional<std::size_t> warmup_runs;
  std::optional<std::size_t> timing_runs;
  std::optional<double> time_budget;
  std::uint64_t seed = 0;
  std::size_t timing_threads = 1;

  bool use_trtexec = false;
  std::string trtexec;
  std::string timing_cache;
  std::vector<std::string> plugins;
  std::string trtexec_arguments;
  std::optional<double> trtexec_timeout;

  std::vector<Operand> operands() { return {{"model", &model, "The float model"}}; }

  Options options(const Program& program) {
    return Options{option("output", output, "Where to write the model").also("-o"),
                   option("output-dir", output_folder,
                          "A folder for the model, the state and the cache")} +
           calibration.options() + placing.options(program) + model_steps.options() +
           options_of_search() + options_of_timing();
  }

  Options options_of_search() {
    return {
        choice("mode", preset,
               {{"quick", {30, 10, 50}}, {"default", usual_preset}, {"extensive", {200, 50, 200}}},
               "How long to search"),
        number("schemes-per-region", schemes, 0, 1'000'000,
               "The most schemes to measure for one pattern")
            .also("-s"),
        number("time-budget", time_budget, 0.0, 1e9,
               "Seconds after which no new placement is tried"),
        option("seed", seed, "Decides the random mutations"),
        option("state-file", state_file,
               "Save the state here, and resume from it; the pattern cache goes beside it"),
        option("pattern-cache", pattern_cache, "Start from what another search found"),
        option("qdq-baseline", qdq_baseline, "Also try the placement of this Q/DQ model"),
        option("node-filter-list", node_filter,
               "A file of globs; only patterns with such a node are tuned")};
  }

  Options options_of_timing() {
    return {
        number("warmup-runs", warmup_runs, 0, 1'000'000,
               "Runs before timing, of at most 10 ms each"),
        number("timing-runs", timing_runs, 1, 1'000'000, "The most turns of a model in one trial"),
        number("timing-threads", timing_threads, 1, 1024,
               "ONNX Runtime's threads in a timed run; 1 by default"),
        option("trtexec", trtexec,
               "The trtexec that times TensorRT's targets; the one in PATH by default"),
        option("use-trtexec", use_trtexec,
               "What TensorRT's targets do anyway; for ModelOpt's command lines"),
        number("trtexec-timeout", trtexec_timeout, 1e-6, 1e9,
               "Seconds for one measurement; 1800 by default"),
        option("timing-cache", timing_cache, "TensorRT's timing cache"),
        option("plugin-libraries", plugins, "TensorRT plugins to load"),
        option("trtexec-benchmark-args", trtexec_arguments,
               "More arguments for trtexec, in one word")};
  }

  [[nodiscard]] bool asks_for_trtexec() const {
    return use_trtexec || !trtexec.empty() || !timing_cache.empty() || !plugins.empty() ||
           !trtexec_arguments.empty() || trtexec_timeout;
  }

  /// A target with a name of its own is timed by ONNX Runtime unless trtexec is asked for.
  [[nodiscard]] bool on_trtexec(const Target& target) const {
    return target.name() == "tensorrt" || target.name() == "dla" ||
           (target.name() != "onnxruntime" && asks_for_trtexec());
  }

  /// Empty if none is written.
  [[nodiscard]] Path model_path() const {
    return output.empty() && !output_folder.empty() ? Path(output_folder) / "optimized_final.onnx"
                                                    : Path(output);
  }

  /// Empty if no state is kept.
  [[nodiscard]] Path state_path() const {
    return state_file.empty() && !output_folder.empty()
               ? Path(output_folder) / "autotuner_state.yaml"
               : Path(state_file);
  }

  [[nodiscard]] Path cache_path() const {
    Path path = state_path();
    return path.replace_filename(path.stem().string() + "_pattern_cache" +
                                 path.extension().string());
  }

  void check(const QuantizeOptions& chosen, const Program& program) const {
    const Target& target = *chosen.target;
    if (target.name() == "qnn") {
      throw UsageError("target", "nothing here can time Qualcomm's NPU; use 'quantize'");
    }
    require_output(model_path(), program);
    check_request(chosen, calibration.offers());
    if (!calibration.samples && !on_trtexec(target)) {
      throw UsageError("calibration-data", "ONNX Runtime needs a sample to time");
    }
    if (!on_trtexec(target) && asks_for_trtexec()) {
      throw UsageError("target", "trtexec and its options need tensorrt or dla");
    }
    if (on_trtexec(target) && timing_threads != 1) {
      throw UsageError("timing-threads", "it applies only to the target onnxruntime");
    }
  }

  void check_outputs(Model& input, const SearchOptions& search) const {
    if (std::error_code error; !output_folder.empty()) {
      std::filesystem::create_directories(output_folder, error);
      if (error) {
        throw FileError("cannot create the folder " + in_quotes(output_folder) + ": " +
                        error.message());
      }
    }
    std::vector<Path> inputs = calibration.inputs();
    inputs.insert(inputs.end(), {pattern_cache, node_filter, trtexec});
    inputs.insert(inputs.end(), plugins.begin(), plugins.end());
    if (search.qdq_baseline) {
      std::ranges::copy(source_files(*search.qdq_baseline), std::back_inserter(inputs));
    }
    claim_outputs(input, inputs, model_path(),
                  {state_path(), state_path().empty() ? Path() : cache_path(), timing_cache});
  }

  [[nodiscard]] SearchOptions search_options() const {
    SearchOptions search{.schemes_per_pattern = schemes.value_or(preset.schemes),
                         .timing_runs = timing_runs.value_or(preset.timing_runs),
                         .seed = seed};
    if (time_budget) {
      search.time_budget.emplace(*time_budget);
    }
    if (!node_filter.empty()) {
      search.node_filter = load_node_filter(node_filter);
    }
    if (!pattern_cache.empty()) {
      search.cache = load_pattern_cache(pattern_cache);
    }
    if (!qdq_baseline.empty()) {
      search.qdq_baseline = load(qdq_baseline);
    }
    if (!state_path().empty()) {
      search.checkpoint = [path = state_path()](const TuningState& state) { save(state, path); };
    }
    return search;
  }

  [[nodiscard]] Trtexec trtexec_benchmark(const QuantizeOptions& options, Console& console) const {
    TrtexecOptions settings{.timing_runs = timing_runs.value_or(preset.timing_runs),
                            .timing_cache = timing_cache,
                            .plugins = {plugins.begin(), plugins.end()},
                            .progress = options.progress,
                            .shapes = options.plan.shapes};
    settings.warn = [&console](const std::string& text) { console.warn("trtexec: " + text); };
    settings.program = trtexec.empty() ? settings.program : Path(trtexec);
    settings.warmup = std::chrono::milliseconds(10 * warmup_runs.value_or(preset.warmup_runs));
    settings.timeout =
        trtexec_timeout ? std::chrono::duration<double>(*trtexec_timeout) : settings.timeout;
    settings.arguments = split_words(trtexec_arguments);
    return Trtexec(std::move(settings));
  }

  [[nodiscard]] Tuned tuned(const Model& input, const QuantizeOptions& options,
                            const SearchOptions& search, Program& program) const {
    const Runtime runtime = calibration.runtime(program, placing.may_saturate());
    const auto tune_by = [&](const Benchmark auto& benchmark) {
      const auto with_samples = [&](const auto&... stored) {
        return calibration.with_samples([&](const SampleSource auto& samples) {
          return autotune(input, stored..., runtime, samples, benchmark, options, search);
        });
      };
      const auto from = [&](const auto& stored) {
        return !calibration.samples || !options.check
                   ? autotune(input, stored, benchmark, options, search)
                   : with_samples(stored);
      };
      return !calibration.cache.empty()
                 ? from(model_steps.read_cache(calibration.cache, input, options))
             : !calibration.stats.empty() ? from(calibration.statistics(input))
                                          : with_samples();
    };
    try {
      if (on_trtexec(*options.target)) {
        return tune_by(trtexec_benchmark(options, program.console));
      }
      const auto first_of = [&](const SampleSource auto& samples) {
        return first_sample(input, runtime, samples, options.plan.shapes);
      };
      return tune_by(RunnerBenchmark(runtime, calibration.with_samples(first_of),
                                     {timing_threads, warmup_runs.value_or(preset.warmup_runs),
                                      timing_threads == 1 && runtime.on_calling_thread}));
    } catch (const StateMismatch& error) {
      throw DataError("cannot resume from " + in_quotes(state_path().string()) + ": " +
                      error.what());
    }
  }

  Outcome run(Program& program) {
    Console& console = program.console;
    const QuantizeOptions options = calibration.filled(
        {.target = placing.target(program), .plan = placing.plan, .progress = console.progress()});
    check(options, program);
    Model input = calibration.with_state(model.take());
    SearchOptions search = search_options();
    check_outputs(input, search);
    model_steps.prepare(input, *options.target, calibration, console);
    if (options.target->name() == "dla" &&
        trtexec_arguments.find("--useDLACore") == std::string::npos) {
      console.warn("trtexec times the GPU unless " + Spelling::of("trtexec-benchmark-args") +
                   " has --useDLACore");
    }
    if (std::filesystem::exists(state_path())) {
      search.state = load_tuning_state(state_path());
    }
    Tuned result = tuned(input, options, search, program);
    model_steps.finish(result.model);
    console.stop_if_interrupted();
    const std::size_t after = model_path().empty()
                                  ? saved_size(result.model)
                                  : save(result.model, model_path(), model_steps.saving);
    if (!state_path().empty()) {
      save(result.cache, cache_path());
    }
    if (!result.warning.empty()) {
      console.warn(result.warning);
    }
    if (result.check && !result.check->at_fault.empty()) {
      console.warn("the check left " + printable(joined(result.check->at_fault)) +
                   " float, since otherwise " + result.check->fault);
    }
    if (!on_trtexec(*options.target) && !options.target->format().run_optimized) {
      console.warn("the times are ONNX Runtime's on this processor, and may say little of " +
                   options.target->name() + "; to time that, name a program with " +
                   Spelling::of("trtexec"));
    }
    const auto ms = [](double latency) {
      return std::isfinite(latency) ? fixed(latency, 3) + " ms" : "unusable";
    };
    console.say("Tuned " + ms(result.latency_ms) + ", float " + ms(result.float_ms) + ", rules " +
                ms(result.rules_ms) + "; new measurements: " + std::to_string(result.measurements));
    console.say(made_for(options.target->name(), model_path()) +
                std::to_string(result.quantized_layers) + " of " + std::to_string(result.layers) +
                " layers quantized, " + file_size(saved_size(input)) + " -> " + file_size(after));
    if (result.check) {
      show_check(*result.check, console);
    }
    return {result, result.model};
  }
};

} // namespace qfuse::command::detail
