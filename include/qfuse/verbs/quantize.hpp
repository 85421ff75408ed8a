// qfuse quantize: a float model to a quantized one.
#pragma once

#include "qfuse/adapters/eigen.hpp"
#include "qfuse/verbs/model_steps.hpp"
#include "qfuse/verbs/placement_options.hpp"
#include "qfuse/verbs/quantize_text.hpp"

#include <cstddef>
#include <filesystem>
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

struct Quantize {
  ModelInput model;
  std::string output;
  std::string written_cache;
  std::string report;
  bool to_nearest = false;
  Effort effort = Effort::fast;
  std::optional<double> float_budget;
  std::optional<Words> logits;
  Placing placing;
  Calibration calibration;
  ModelSteps model_steps;

  std::vector<Operand> operands() { return {{"model", &model, "The float model"}}; }

  Options options(const Program& program) {
    return Options{
               option("output", output, "Where to write; MODEL.quant.onnx by default").also("-o")} +
           calibration.options() +
           Options{option("write-calibration-cache", written_cache,
                          "Also write the scales as a TensorRT cache"),
                   choice("effort", effort, {{"fast", Effort::fast}, {"best", Effort::best}},
                          "'best' spends up to 30 passes over the samples on accuracy"),
                   number("float-budget", float_budget, 0.0, 1e6,
                          "The percent of run time that 'best' may spend on leaving layers float; "
                          "10 by default"),
                   option("round-to-nearest", to_nearest,
                          "In a mode that needs no samples, use them only for the check"),
                   option("report", report, "Also write the summary and the check as JSON")} +
           logits_options(logits) + placing.options(program) + model_steps.options();
  }

  [[nodiscard]] QuantizeOptions checked_options(Program& program) {
    if (placing.plan.mode == qfuse::Mode::automatic && to_nearest) {
      throw UsageError("round-to-nearest",
                       "is for a mode that needs no samples, so name one with " +
                           Spelling::of("quantize-mode"));
    }
    // A cache holds the ranges of static int8.
    if (placing.plan.mode == qfuse::Mode::automatic && !written_cache.empty()) {
      placing.plan.mode = qfuse::Mode::int8;
    }
    QuantizeOptions chosen =
        calibration.filled({.target = placing.target(program),
                            .plan = placing.plan,
                            .effort = effort,
                            .progress = program.console.progress(),
                            .logits = logits,
                            .rounding = gptq(),
                            .float_budget = float_budget.value_or(QuantizeOptions().float_budget)});
    const Needs offers = to_nearest ? Needs::nothing : calibration.offers();
    check_request(chosen, offers);
    if (float_budget && effort != Effort::best) {
      throw UsageError("float-budget",
                       "is spent by " + Spelling::of("effort", "best") + ", so give that too");
    }
    if (!written_cache.empty() && offers == Needs::nothing) {
      throw UsageError("write-calibration-cache", "this mode has no ranges to write");
    }
    if (!written_cache.empty() && effort == Effort::best) {
      throw UsageError("write-calibration-cache",
                       Spelling::of("effort", "best") +
                           " rescales tensors, so its ranges do not fit the float model");
    }
    if (calibration.offers() != Needs::samples && calibration.samples && !chosen.check) {
      program.console.warn("the ranges come from the stored file, so " +
                           Spelling::of("calibration-data") + " is not used");
    }
    return chosen;
  }

  [[nodiscard]] Calibrated quantized(Model input, const QuantizeOptions& chosen,
                                     const Program& program) const {
    const auto run_with = [&](const auto&... arguments) {
      return quantize(std::move(input), arguments..., chosen);
    };
    const auto runtime = [&] { return calibration.runtime(program, placing.may_saturate()); };
    const auto with_samples = [&](const auto&... stored) {
      return calibration.with_samples([&](const SampleSource auto& samples) {
        return run_with(stored..., runtime(), samples);
      });
    };
    const bool checks_samples = chosen.check && calibration.samples;
    const bool draws = chosen.check && program.can_run();
    if (calibration.offers() == Needs::statistics) {
      const Statistics statistics = calibration.statistics(input);
      return checks_samples ? with_samples(statistics)
             : draws        ? run_with(statistics, runtime())
                            : run_with(statistics);
    }
    if (calibration.offers() == Needs::samples && !to_nearest) {
      return with_samples();
    }
    if (calibration.offers() == Needs::nothing && chosen.plan.mode == qfuse::Mode::automatic) {
      return program.can_run()
                 ? run_with(runtime())
                 : Calibrated{quantize(std::move(input), *chosen.target, chosen.plan)};
    }
    Ranges ranges = calibration.cache.empty()
                        ? Ranges()
                        : model_steps.read_cache(calibration.cache, input, chosen);
    return checks_samples ? with_samples(ranges)
           : draws        ? run_with(ranges, runtime())
                   : Calibrated{quantize(std::move(input), ranges, *chosen.target, chosen.plan),
                                std::move(ranges)};
  }

  /// The other files are staged first and put in place last, so that if any is refused, the old
  /// ones all stay.
  void write(const Calibrated& result, const Summary& summary,
             const std::filesystem::path& path) const {
    std::vector<StagedFile> staged;
    if (!written_cache.empty()) {
      staged.emplace_back(written_cache, to_calibration_cache(result.ranges));
    }
    if (!report.empty()) {
      staged.emplace_back(report, to_json(summary));
    }
    if (!path.empty()) {
      save(result.model, path, model_steps.saving);
    }
    for (const StagedFile& file : staged) {
      file.commit();
    }
  }

  Outcome run(Program& program) {
    Console& console = program.console;
    const QuantizeOptions chosen = checked_options(program);
    const Target& target = *chosen.target;
    const std::filesystem::path path = output.empty() && !program.caller.keeps
                                           ? default_output(model.path)
                                           : std::filesystem::path(output);
    const std::size_t bytes_in_memory = model.held ? saved_size(*model.held) : 0;
    Model input = model.take();
    claim_outputs(input, calibration.inputs(), path, {written_cache, report});
    model_steps.prepare(input, target, calibration, console);
    Calibrated result = quantized(std::move(input), chosen, program);
    model_steps.finish(result.model);
    console.stop_if_interrupted();
    Summary summary = summarize(result, target);
    summary.float_bytes += bytes_in_memory;
    write(result, summary, path);
    if (result.score && chosen.metric) {
      console.say("The metric is " + fixed(*result.score, 4));
    }
    show(summary, path, chosen, console);
    if (!placing.may_saturate() && program.target(target.name()).format().saturates) {
      console.say("The weights need VNNI or Arm; other x86 processors compute wrong numbers");
    }
    return {to_json(summary), std::move(result.model)};
  }
};

} // namespace qfuse::command::detail
