// qfuse explain: the placement, with the rule behind each decision.
#pragma once

#include "qfuse/command/calibration_options.hpp"
#include "qfuse/command/logits_options.hpp"
#include "qfuse/command/placement_options.hpp"
#include "qfuse/command/program.hpp"

#include <memory>
#include <string>
#include <utility>

namespace qfuse::command::detail {

struct Explain {
  std::string model;
  std::string picture;
  bool json = false;
  bool regions = false;
  PlacementOptions placement;
  CalibrationOptions calibration;
  std::optional<std::vector<std::string>> logits;

  void run(Program& program) const {
    const std::string& data = calibration.data;
    if (data.empty() && placement.plan_options().mode == qfuse::Mode::automatic) {
      throw CLI::ValidationError("--quantize-mode auto",
                                 "measures each layer, so it needs --calibration-data");
    }
    const Target target = placement.target(program);
    Model input = program.take_model(model);
    claim_outputs(input, calibration.inputs(program), {}, {picture});
    const auto place_by = [&](const SampleSource auto& samples) {
      return place(std::move(input), placement.runtime(program, calibration.custom_ops), samples,
                   {.target = target,
                    .plan = placement.plan_options(),
                    .progress = program.console.progress(),
                    .logits = logits});
    };
    const Placement placed = data.empty()
                                 ? place(std::move(input), target, placement.plan_options())
                                 : program.with_samples(data, place_by);
    program.console.stop_if_interrupted();
    if (!picture.empty()) {
      StagedFile(picture, to_dot(placed)).commit();
    }
    program.console.show_result(regions ? regions_table(placed.model)
                                : json  ? to_json(placed)
                                        : to_table(placed));
    if (program.keeps()) {
      program.caller.keep({to_json(placed)});
    }
  }
};

inline void add_explain(CLI::App& app, Program& program) {
  const auto explain = std::make_shared<Explain>();
  CLI::App& verb = *app.add_subcommand("explain", "Show where Q/DQ goes, and by which rule");
  verb.add_option("model", explain->model, "The float model")->required();
  auto* json = verb.add_flag("--json", explain->json, "Print JSON and not a table");
  verb.add_option("--dot", explain->picture, "Also write a Graphviz picture to this file");
  verb.add_flag("--regions", explain->regions, "Print the autotuner's regions instead")
      ->excludes(json);
  verb.add_option("--calibration-data", explain->calibration.data,
                  "Samples, to show what they decide too; --quantize-mode auto needs them");
  add_custom_ops_option(verb, explain->calibration.custom_ops);
  add_logits_options(verb, explain->logits);
  explain->placement.add_to(verb, program);
  explain->placement.add_modes_to(verb);
  verb.callback([explain, &program] { explain->run(program); });
}

} // namespace qfuse::command::detail
