// qfuse quantize: a float model to a quantized one.
#pragma once

#include "qfuse/adapters/eigen.hpp"
#include "qfuse/command/calibration_options.hpp"
#include "qfuse/command/logits_options.hpp"
#include "qfuse/command/model_steps.hpp"
#include "qfuse/command/placement_options.hpp"
#include "qfuse/command/program.hpp"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

inline std::filesystem::path default_output(const std::filesystem::path& model) {
  std::string name = model.filename().string();
  if (const std::size_t suffix = name.find(".onnx"); suffix != std::string::npos) {
    name.erase(suffix, 5);
  }
  return model.parent_path() / (name + ".quant.onnx");
}

/// As in "21.3 dB at the worst output, 0.52 times float's time, 20 layers on integers".
inline std::string findings(const CheckResult& check) {
  std::optional<double> worst;
  for (const CheckResult::Output& output : check.outputs) {
    worst = output.sqnr && (!worst || output.sqnr < worst) ? output.sqnr : worst;
  }
  std::string text = "no output can be measured";
  if (worst) {
    text = (*worst < 300 ? "SQNR " + fixed(*worst, 1) + " dB" : "no difference") +
           (check.outputs.size() > 1 ? " at the worst output" : "");
  }
  for (const CheckResult::Output& output : check.outputs) {
    if (output.distribution && output.sqnr < 300) {
      text += ", " + fixed(output.distribution->sqnr, 1) + " dB in the distribution of " +
              in_quotes(output.name);
    }
  }
  if (check.integer_layers) {
    text += ", " + std::to_string(*check.integer_layers) + " layers run on integers";
  }
  if (!check.times) {
    return text + " as written; the target's own runtime has not run it";
  }
  return text + ", " + fixed(check.times->quantized_ms / check.times->float_ms, 2) +
         " times float's time (" + fixed(check.times->quantized_ms, 2) + " ms on one thread)";
}

/// As in " (36 dynamic, 1 int8-weights), and 2 tables". Nothing where all is int8.
inline std::string modes_of(const Summary& summary) {
  std::vector<std::string> counts;
  for (const auto& [mode, count] : summary.layers_by_mode) {
    if (mode != qfuse::Mode::int8 || summary.layers_by_mode.size() > 1) {
      counts.push_back(std::to_string(count) + " " + to_string(mode));
    }
  }
  const std::size_t tables = summary.quantized_tables;
  return (counts.empty() ? "" : " (" + joined(counts) + ")") +
         (tables == 0 ? ""
                      : ", and " + std::to_string(tables) + (tables == 1 ? " table" : " tables"));
}

inline void show_check(const CheckResult& check, Console& console) {
  if (check.feeds != 0) {
    console.say(checked_on(check.feeds, false) + findings(check));
  } else if (check.drawn_feeds != 0) {
    console.say(checked_on(check.drawn_feeds, true) +
                "it runs; --calibration-data measures its accuracy");
  } else if (check.loaded) {
    console.say(only_loaded(check.obstacle));
  }
}

inline void show(const Summary& summary, const std::filesystem::path& path, bool no_check,
                 Console& console) {
  for (const auto& [reason, nodes] : summary.float_nodes) {
    console.say("Left float " + reason + ": " + printable(joined(nodes)));
  }
  for (const auto& [op, share, reason] : summary.float_weights) {
    console.say(fixed(100 * share, 0) + "% of the weights stay float in " + printable(op) + ": " +
                reason);
  }
  if (summary.stored_layers != 0) {
    console.say("Layers that store 8-bit weights but compute in float: " +
                std::to_string(summary.stored_layers));
  }
  console.say(made_for(summary.target, path) + std::to_string(summary.quantized_layers) + " of " +
              std::to_string(summary.layers) + " layers quantized" + modes_of(summary) + ", " +
              file_size(summary.float_bytes) + " -> " + file_size(summary.bytes));
  if (summary.check) {
    show_check(*summary.check, console);
  } else {
    console.say(not_run(no_check));
  }
  for (const std::string& warning : summary.warnings) {
    console.warn(warning);
  }
}

struct Quantize {
  std::string model;
  std::string output;
  std::string written_cache;
  std::string report;
  bool no_check = false;
  bool to_nearest = false;
  std::string effort = "fast";
  std::optional<double> min_sqnr;
  std::optional<double> float_budget;
  std::optional<std::vector<std::string>> logits;
  PlacementOptions placement;
  CalibrationOptions calibration;
  ModelSteps steps;

  static bool needs_samples(qfuse::Mode mode) {
    return mode == qfuse::Mode::int8 || mode == qfuse::Mode::fp8 || mode == qfuse::Mode::automatic;
  }

  void require_no_samples(const Target& target) const {
    const PlanOptions& options = placement.plan_options();
    std::vector<std::string> others;
    for (const qfuse::Mode mode : target.modes()) {
      if (!needs_samples(mode)) {
        others.push_back(to_string(mode));
      }
    }
    if (needs_samples(options.mode) ||
        std::ranges::any_of(options.node_modes, needs_samples, &PlanOptions::NodeMode::mode)) {
      throw CLI::RequiredError(
          "--calibration-data, --calibration-stats or --calibration-cache is required" +
              (others.empty() ? ""
                              : "; with no samples, choose a --quantize-mode that needs none: " +
                                    joined(others)),
          CLI::ExitCodes::RequiredError);
    }
    if (effort == "best" || min_sqnr) {
      throw CLI::ValidationError(min_sqnr ? "--min-sqnr" : "--effort best",
                                 "runs the model, so it needs --calibration-data");
    }
    if (!written_cache.empty()) {
      throw CLI::ValidationError("--write-calibration-cache", "this mode has no ranges to write");
    }
  }

  void check_words(const Target& target, Console& console) const {
    if (!calibration.given() || to_nearest) {
      require_no_samples(target);
    }
    const bool stored = !calibration.cache.empty() || !calibration.stats.empty();
    if (stored && (effort == "best" || min_sqnr)) {
      throw CLI::ValidationError(
          min_sqnr ? "--min-sqnr" : "--effort best",
          "runs the model, so it needs --calibration-data and no stored ranges");
    }
    if (float_budget && effort != "best") {
      throw CLI::ValidationError("--float-budget", "is spent by --effort best, so give that too");
    }
    if (effort == "best" && !written_cache.empty()) {
      throw CLI::ValidationError(
          "--write-calibration-cache",
          "--effort best rescales tensors, so its ranges do not fit the float model");
    }
    if (placement.plan_options().mode == qfuse::Mode::automatic &&
        (stored || !written_cache.empty())) {
      throw CLI::ValidationError(
          "--quantize-mode auto",
          "measures and rescales each layer, so it needs --calibration-data, "
          "and neither reads nor writes stored ranges");
    }
    if (stored && no_check && !calibration.data.empty()) {
      console.warn("the ranges come from the stored file, so --calibration-data is not used");
    }
  }

  [[nodiscard]] Calibrated quantized(Model input, const QuantizeOptions& options,
                                     const Program& program) const {
    const auto run_with = [&](const auto&... arguments) {
      return quantize(std::move(input), arguments..., options);
    };
    const auto runtime = [&] { return placement.runtime(program, calibration.custom_ops); };
    const auto with_samples = [&](const auto&... stored) {
      return program.with_samples(calibration.data, [&](const SampleSource auto& samples) {
        return run_with(stored..., runtime(), samples);
      });
    };
    const bool checks_samples = options.check && !calibration.data.empty();
    const bool draws = options.check && program.can_run();
    if (!calibration.stats.empty()) {
      const Statistics statistics = calibration.statistics(input);
      return checks_samples ? with_samples(statistics)
             : draws        ? run_with(statistics, runtime())
                            : run_with(statistics);
    }
    if (calibration.cache.empty() && !calibration.data.empty() && !to_nearest) {
      return with_samples();
    }
    Ranges ranges =
        calibration.cache.empty() ? Ranges() : steps.read_cache(calibration.cache, input, options);
    return checks_samples ? with_samples(ranges)
           : draws        ? run_with(ranges, runtime())
                   : Calibrated{quantize(std::move(input), ranges, *options.target, options.plan),
                                std::move(ranges)};
  }

  /// The other files are drafted first and put in place last, so that if any is refused, the old
  /// ones all stay.
  void write(const Calibrated& result, const Summary& summary,
             const std::filesystem::path& path) const {
    std::vector<StagedFile> drafts;
    if (!written_cache.empty()) {
      drafts.emplace_back(written_cache, to_calibration_cache(result.ranges));
    }
    if (!report.empty()) {
      drafts.emplace_back(report, to_json(summary));
    }
    if (!path.empty()) {
      save(result.model, path, steps.saving);
    }
    for (const StagedFile& draft : drafts) {
      draft.commit();
    }
  }

  void run(Program& program) const {
    Console& console = program.console;
    const Target target = placement.target(program);
    check_words(target, console);
    const std::filesystem::path path =
        output.empty() && !program.keeps() ? default_output(model) : std::filesystem::path(output);
    const bool in_memory = program.caller.models.contains(model);
    Model input = program.take_model(model);
    const std::size_t bytes_in_memory = in_memory ? saved_size(input) : 0;
    claim_outputs(input, calibration.inputs(program), path, {written_cache, report});
    steps.prepare(input, target, calibration, console);
    const QuantizeOptions options{.target = target,
                                  .plan = placement.plan_options(),
                                  .method = calibration.method,
                                  .effort = effort == "best" ? Effort::best : Effort::fast,
                                  .min_sqnr = min_sqnr,
                                  .metric = program.caller.metric,
                                  .threads = calibration.threads,
                                  .progress = console.progress(),
                                  .check = !no_check,
                                  .logits = logits,
                                  .rounding = gptq(),
                                  .float_budget =
                                      float_budget.value_or(QuantizeOptions().float_budget)};
    Calibrated result = quantized(std::move(input), options, program);
    steps.finish(result.model);
    console.stop_if_interrupted();
    Summary summary = summarize(result, *options.target);
    summary.float_bytes += bytes_in_memory;
    write(result, summary, path);
    if (result.score) {
      console.say(options.metric ? "The metric is " + fixed(*result.score, 4)
                                 : "The worst output has " + fixed(*result.score, 1) +
                                       " dB on the calibration samples");
    }
    show(summary, path, no_check, console);
    if (placement.needs_vnni() && program.target(target.name()).format().saturates) {
      console.say("The weights need VNNI or Arm; other x86 processors compute wrong numbers");
    }
    if (program.keeps()) {
      program.caller.keep({to_json(summary), std::move(result.model)});
    }
  }
};

inline void add_quantize(CLI::App& app, Program& program) {
  const auto job = std::make_shared<Quantize>();
  CLI::App& verb = *app.add_subcommand("quantize", "Turn a float model into a quantized one");
  verb.add_option("model", job->model, "The float model")->required();
  verb.add_option("-o,--output", job->output, "Where to write; MODEL.quant.onnx by default");
  job->calibration.add_to(verb);
  verb.add_option("--write-calibration-cache", job->written_cache,
                  "Also write the scales as a TensorRT cache");
  verb.add_option("--effort", job->effort,
                  "'best' spends up to 30 passes over the samples on accuracy")
      ->check(CLI::IsMember({"fast", "best"}))
      ->capture_default_str();
  verb.add_option("--float-budget", job->float_budget,
                  "The percent of run time that 'best' may spend on leaving layers float; 10 by "
                  "default")
      ->check(CLI::Range(0.0, 1e6));
  verb.add_option("--min-sqnr", job->min_sqnr,
                  "Leave layers float until the worst output has this many dB");
  add_logits_options(verb, job->logits);
  verb.add_flag("--round-to-nearest", job->to_nearest,
                "In a mode that needs no samples, use them only for the check");
  add_no_check_option(verb, job->no_check);
  verb.add_option("--report", job->report, "Also write the summary and the check as JSON");
  job->placement.add_to(verb, program);
  job->placement.add_modes_to(verb);
  job->steps.add_to(verb);
  verb.callback([job, &program] { job->run(program); });
}

} // namespace qfuse::command::detail
