// qfuse autotune: searches for the fastest placement by measuring.
#pragma once

#include "qfuse/adapters/trtexec.hpp"
#include "qfuse/adapters/yaml.hpp"
#include "qfuse/command/calibration_options.hpp"
#include "qfuse/command/model_steps.hpp"
#include "qfuse/command/placement_options.hpp"
#include "qfuse/command/program.hpp"
#include "qfuse/command/quantize-inl.hpp"

#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

using Path = std::filesystem::path;

struct Preset {
  std::size_t schemes;
  std::size_t warmup_runs;
  std::size_t timing_runs;
};

inline const std::map<std::string, Preset> presets = {
    {"quick", {30, 10, 50}}, {"default", {50, 50, 100}}, {"extensive", {200, 50, 200}}};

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
    throw CLI::ValidationError("--trtexec-benchmark-args", "a quote is not closed");
  }
  std::erase(words, "");
  return words;
}

struct Autotune {
  std::string model;
  std::string output;
  std::string output_folder;
  std::string state_file;
  std::string pattern_cache;
  std::string qdq_baseline;
  std::string node_filter;
  PlacementOptions placement;
  CalibrationOptions calibration;
  ModelSteps steps;
  std::optional<double> min_sqnr;
  bool no_check = false;

  std::string mode = "default";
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

  void check_words(const Target& target, const Program& program) const {
    if (model_path().empty() && !program.keeps()) {
      throw CLI::RequiredError("--output or --output-dir");
    }
    if (!calibration.given()) {
      throw CLI::RequiredError("--calibration-data, --calibration-stats or --calibration-cache");
    }
    if (min_sqnr && (!calibration.cache.empty() || !calibration.stats.empty())) {
      throw CLI::ValidationError(
          "--min-sqnr", "runs the model, so it needs --calibration-data and no stored ranges");
    }
    if (calibration.data.empty() && !on_trtexec(target)) {
      throw CLI::ValidationError("--calibration-data", "ONNX Runtime needs a sample to time");
    }
    if (!on_trtexec(target) && asks_for_trtexec()) {
      throw CLI::ValidationError("--target", "trtexec and its options need tensorrt or dla");
    }
    if (on_trtexec(target) && timing_threads != 1) {
      throw CLI::ValidationError("--timing-threads", "it applies only to --target onnxruntime");
    }
  }

  void check_outputs(Model& input, const SearchOptions& search, const Program& program) const {
    if (std::error_code error; !output_folder.empty()) {
      std::filesystem::create_directories(output_folder, error);
      if (error) {
        throw FileError("cannot create the folder " + in_quotes(output_folder) + ": " +
                        error.message());
      }
    }
    std::vector<Path> inputs = calibration.inputs(program);
    inputs.insert(inputs.end(), {pattern_cache, node_filter, trtexec});
    inputs.insert(inputs.end(), plugins.begin(), plugins.end());
    if (search.qdq_baseline) {
      std::ranges::copy(source_files(*search.qdq_baseline), std::back_inserter(inputs));
    }
    claim_outputs(input, inputs, model_path(),
                  {state_path(), state_path().empty() ? Path() : cache_path(), timing_cache});
  }

  [[nodiscard]] SearchOptions search_options() const {
    SearchOptions search{.schemes_per_pattern = schemes.value_or(presets.at(mode).schemes),
                         .timing_runs = timing_runs.value_or(presets.at(mode).timing_runs),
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
    TrtexecOptions settings{.timing_runs = timing_runs.value_or(presets.at(mode).timing_runs),
                            .timing_cache = timing_cache,
                            .plugins = {plugins.begin(), plugins.end()},
                            .progress = options.progress,
                            .shapes = options.plan.shapes};
    settings.warn = [&console](const std::string& text) { console.warn("trtexec: " + text); };
    settings.program = trtexec.empty() ? settings.program : Path(trtexec);
    settings.warmup =
        std::chrono::milliseconds(10 * warmup_runs.value_or(presets.at(mode).warmup_runs));
    settings.timeout =
        trtexec_timeout ? std::chrono::duration<double>(*trtexec_timeout) : settings.timeout;
    settings.arguments = split_words(trtexec_arguments);
    return Trtexec(std::move(settings));
  }

  [[nodiscard]] Tuned tuned(const Model& input, const QuantizeOptions& options,
                            const SearchOptions& search, Program& program) const {
    const Runtime runtime = placement.runtime(program, calibration.custom_ops);
    const auto tune_by = [&](const Benchmark auto& benchmark) {
      const auto with_samples = [&](const auto&... stored) {
        return program.with_samples(calibration.data, [&](const SampleSource auto& samples) {
          return autotune(input, stored..., runtime, samples, benchmark, options, search);
        });
      };
      const auto from = [&](const auto& stored) {
        return calibration.data.empty() || no_check
                   ? autotune(input, stored, benchmark, options, search)
                   : with_samples(stored);
      };
      return !calibration.cache.empty() ? from(steps.read_cache(calibration.cache, input, options))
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
      return tune_by(
          RunnerBenchmark(runtime, program.with_samples(calibration.data, first_of),
                          {timing_threads, warmup_runs.value_or(presets.at(mode).warmup_runs),
                           timing_threads == 1 && runtime.on_calling_thread}));
    } catch (const StateMismatch& error) {
      throw DataError("cannot resume from " + in_quotes(state_path().string()) + ": " +
                      error.what());
    }
  }

  void run(Program& program) const {
    Console& console = program.console;
    const QuantizeOptions options{.target = placement.target(program),
                                  .plan = placement.plan_options(),
                                  .method = calibration.method,
                                  .min_sqnr = min_sqnr,
                                  .metric = program.caller.metric,
                                  .threads = calibration.threads,
                                  .progress = console.progress(),
                                  .check = !no_check};
    check_words(*options.target, program);
    Model input = program.take_model(model);
    SearchOptions search = search_options();
    check_outputs(input, search, program);
    steps.prepare(input, *options.target, calibration, console);
    if (options.target->name() == "dla" &&
        trtexec_arguments.find("--useDLACore") == std::string::npos) {
      console.warn("trtexec times the GPU unless --trtexec-benchmark-args has --useDLACore");
    }
    if (std::filesystem::exists(state_path())) {
      search.state = load_tuning_state(state_path());
    }
    Tuned result = tuned(input, options, search, program);
    steps.finish(result.model);
    console.stop_if_interrupted();
    const std::size_t after = model_path().empty() ? saved_size(result.model)
                                                   : save(result.model, model_path(), steps.saving);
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
                   options.target->name() + "; to time that, name a program with --trtexec");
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
    if (program.keeps()) {
      program.caller.keep({result, result.model});
    }
  }
};

inline void add_benchmark_options(CLI::App& verb, Autotune& job) {
  const CLI::Range count(1, 1'000'000);
  verb.add_option("--warmup-runs", job.warmup_runs, "Runs before timing, of at most 10 ms each")
      ->check(CLI::Range(0, 1'000'000));
  verb.add_option("--timing-runs", job.timing_runs, "The most turns of a model in one trial")
      ->check(count);
  verb.add_option("--timing-threads", job.timing_threads,
                  "ONNX Runtime's threads in a timed run; 1 by default")
      ->check(CLI::Range(1, 1024));
  verb.add_option("--trtexec", job.trtexec,
                  "The trtexec that times TensorRT's targets; the one in PATH by default");
  verb.add_flag("--use-trtexec", job.use_trtexec,
                "What TensorRT's targets do anyway; for ModelOpt's command lines");
  verb.add_option("--trtexec-timeout", job.trtexec_timeout,
                  "Seconds for one measurement; 1800 by default")
      ->check(CLI::PositiveNumber);
  verb.add_option("--timing-cache", job.timing_cache, "TensorRT's timing cache");
  verb.add_option("--plugin-libraries", job.plugins, "TensorRT plugins to load");
  verb.add_option("--trtexec-benchmark-args", job.trtexec_arguments,
                  "More arguments for trtexec, in one word");
}

inline void add_autotune(CLI::App& app, Program& program) {
  const auto job = std::make_shared<Autotune>();
  CLI::App& verb = *app.add_subcommand("autotune", "Search for the fastest placement by measuring");
  verb.add_option("model", job->model, "The float model")->required();
  verb.add_option("-o,--output", job->output, "Where to write the model");
  verb.add_option("--output-dir", job->output_folder,
                  "A folder for the model, the state and the cache");
  job->calibration.add_to(verb);
  job->placement.add_to(verb, program);
  job->placement.add_modes_to(verb);
  job->steps.add_to(verb);
  verb.add_option("--min-sqnr", job->min_sqnr, "A floor for the worst output, in dB")
      ->check(CLI::Range(-1000.0, 1000.0));
  verb.add_option("--mode", job->mode, "How long to search")
      ->check(CLI::IsMember(presets))
      ->capture_default_str();
  verb.add_option("-s,--schemes-per-region", job->schemes,
                  "The most schemes to measure for one pattern")
      ->check(CLI::Range(0, 1'000'000));
  verb.add_option("--time-budget", job->time_budget,
                  "Seconds after which no new placement is tried")
      ->check(CLI::NonNegativeNumber);
  verb.add_option("--seed", job->seed, "Decides the random mutations");
  verb.add_option("--state-file", job->state_file,
                  "Save the state here, and resume from it; the pattern cache goes beside it");
  verb.add_option("--pattern-cache", job->pattern_cache, "Start from what another search found");
  verb.add_option("--qdq-baseline", job->qdq_baseline, "Also try the placement of this Q/DQ model");
  verb.add_option("--node-filter-list", job->node_filter,
                  "A file of globs; only patterns with such a node are tuned");
  add_no_check_option(verb, job->no_check);
  add_benchmark_options(verb, *job);
  verb.callback([job, &program] { job->run(program); });
}

} // namespace qfuse::command::detail
