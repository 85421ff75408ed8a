// qfuse quantize: a float model to a quantized one.
#pragma once

#include "qfuse/adapters/eigen.hpp"
#include "qfuse/verbs/model_steps.hpp"
#include "qfuse/verbs/placement_options.hpp"
#include "qfuse/verbs/quantize_text.hpp"

#include <google/protobuf/io/strtod.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <map>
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

/// Reads "90MB", "1.5 GiB" or a number of bytes.
inline std::size_t bytes_in(const std::string& text) {
  static const std::map<std::string, double> units = {
      {"", 1},     {"b", 1},        {"kb", 1e3},     {"mb", 1e6},
      {"gb", 1e9}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}};
  char* rest = nullptr;
  const double number = google::protobuf::io::NoLocaleStrtod(text.c_str(), &rest);
  std::string unit = rest;
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  const double bytes = units.contains(unit) ? number * units.at(unit) : 0;
  if (!(bytes >= 1 && bytes < 1e15)) {
    throw OptionError(printable(text) + " is no size such as 90MB, 1.5GB or 600MiB");
  }
  return static_cast<std::size_t>(std::llround(bytes));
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
  std::optional<std::size_t> size;
  /// Set if the model is one of a folder's.
  std::string name_in_folder;

  std::vector<Operand> operands() { return {{"model", &model, "The float model, or its folder"}}; }

  Options options(const Program& program) {
    return Options{option("output", output,
                          "Where to write; MODEL.quant.onnx or FOLDER.quant by default")
                       .also("-o"),
                   {"size",
                    Setter<std::string>([this](const std::string& text) { size = bytes_in(text); }),
                    "The most that the result may take, as in 90MB; weights get 4 bits until it "
                    "fits"}} +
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
                   option("report", report,
                          "Also write the summary and the check as JSON, or as a page if it ends "
                          "in .html")} +
           logits_options(logits) + placing.options(program) + model_steps.options();
  }

  /// With no check, only `auto` runs the model.
  [[nodiscard]] bool takes_own_text(const Model& input, const Program& program) const {
    return calibration.offers() == Needs::nothing && !to_nearest && program.can_run() &&
           (!calibration.no_check || placing.plan.mode == qfuse::Mode::automatic) &&
           writes_text(input);
  }

  /// Static ranges and lists of nodes are for the graph as it is.
  static void fuse_if_decoder(const Model& input, QuantizeOptions& chosen) {
    const PlanOptions& plan = chosen.plan;
    if (Target& target = chosen.target.value();
        target.name() == "onnxruntime" && is_decoder(input) && plan.mode != qfuse::Mode::int8 &&
        plan.nodes_to_exclude.empty() && plan.nodes_to_quantize.empty() &&
        plan.op_types_to_quantize.empty() && plan.node_modes.empty()) {
      target.prepare = [rest = target.prepare](Model& model) {
        fuse_decoder(model);
        rest(model);
      };
    }
  }

  [[nodiscard]] QuantizeOptions checked_options(const Model& input, Program& program) {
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
                            .float_budget = float_budget.value_or(QuantizeOptions().float_budget),
                            .size = size});
    const Needs offers = to_nearest                       ? Needs::nothing
                         : takes_own_text(input, program) ? Needs::samples
                                                          : calibration.offers();
    if (size && model_steps.saving.external_data) {
      throw UsageError("size", "it excludes " + Spelling::of("use-external-data-format"));
    }
    if (offers == Needs::nothing || offers == Needs::samples) {
      fuse_if_decoder(input, chosen);
    }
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
    const auto runtime = [&] {
      return calibration.runtime(program, placing.may_saturate(), placing.htp_architecture());
    };
    const auto with_samples = [&](const auto&... stored) {
      return calibration.with_samples([&](const SampleSource auto& samples) {
        return run_with(stored..., runtime(), samples);
      });
    };
    const bool checks_samples = chosen.check && calibration.samples;
    const bool draws = chosen.check && program.can_run();
    if (takes_own_text(input, program)) {
      return run_with(runtime());
    }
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
      return program.can_run() ? run_with(runtime()) : run_with();
    }
    const Ranges ranges = calibration.cache.empty()
                              ? Ranges()
                              : model_steps.read_cache(calibration.cache, input, chosen);
    return checks_samples ? with_samples(ranges)
           : draws        ? run_with(ranges, runtime())
                          : quantize(std::move(input), ranges, *chosen.target, chosen.plan);
  }

  /// For the page. It only adds to a result that has passed its check, so a failure is a warning.
  [[nodiscard]] std::optional<Comparison> layer_noise(const Model& source, const Model& result,
                                                      const QuantizeOptions& chosen,
                                                      Program& program) const try {
    constexpr std::size_t most_feeds = 8;
    const CompareOptions how{chosen.plan.shapes,
                             chosen.target->format().run_optimized,
                             chosen.threads,
                             chosen.progress,
                             chosen.logits,
                             most_feeds,
                             true};
    return calibration.with_samples([&](const SampleSource auto& samples) {
      return compare(source, result, calibration.runtime(program, placing.may_saturate()), samples,
                     how);
    });
  } catch (const RunError& error) {
    program.console.warn(std::string("the page lacks the layers' noise: ") + error.what());
    return std::nullopt;
  }

  /// The other files are staged first and put in place last, so that if any is refused, the old
  /// ones all stay.
  void write(const Calibrated& result, const std::string& report_text,
             const std::filesystem::path& path) const {
    std::vector<StagedFile> staged;
    if (!written_cache.empty()) {
      staged.emplace_back(written_cache, to_calibration_cache(result.ranges));
    }
    if (!report.empty() && name_in_folder.empty()) {
      staged.emplace_back(report, report_text);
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
    const std::filesystem::path path = output.empty() && !program.caller.keeps
                                           ? default_output(model.path)
                                           : std::filesystem::path(output);
    const std::size_t bytes_in_memory = model.held ? saved_size(*model.held) : 0;
    Model input = calibration.with_state(model.take());
    const QuantizeOptions chosen = checked_options(input, program);
    const Target& target = *chosen.target;
    claim_outputs(input, calibration.inputs(), path, {written_cache, report});
    model_steps.prepare(input, target, calibration, console);
    const std::string shapes = input_shapes(input);
    const bool compares =
        (is_page(report) || program.caller.shows_pages) && calibration.samples && chosen.check;
    const Model source = compares ? input : Model();
    Calibrated result = quantized(std::move(input), chosen, program);
    if (target.format().static_shapes && input_shapes(result.model) != shapes) {
      console.say("The target needs static shapes, so the inputs are now " +
                  input_shapes(result.model));
    }
    const auto noise = compares ? layer_noise(source, result.model, chosen, program) : std::nullopt;
    model_steps.finish(result.model);
    console.stop_if_interrupted();
    Summary summary = summarize(result, target);
    summary.float_bytes += bytes_in_memory;
    summary.file = name_in_folder;
    const std::string page = to_html(summary, noise);
    write(result, is_page(report) ? page : to_json(summary), path);
    if (result.score && chosen.metric) {
      console.say("The metric is " + fixed(*result.score, 4));
    }
    show(summary, path, chosen, console);
    if (!placing.may_saturate() && program.target(target.name()).format().saturates) {
      console.say("The weights need VNNI or Arm; other x86 processors compute wrong numbers");
    }
    return {.report = to_json(summary), .model = std::move(result.model), .page = page};
  }
};

} // namespace qfuse::command::detail
