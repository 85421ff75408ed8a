// qfuse explain: the placement, with the reason for each decision.
#pragma once

#include "qfuse/adapters/eigen.hpp"
#include "qfuse/verbs/placement_options.hpp"

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

struct Explain {
  ModelInput model;
  std::string picture;
  bool json = false;
  bool regions = false;
  Placing placing;
  Running running;
  std::optional<Words> logits;

  std::vector<Operand> operands() { return {{"model", &model, "The float model"}}; }

  Options options(const Program& program) {
    return Options{option("json", json, "Print JSON and not a table"),
                   option("dot", picture, "Also write a Graphviz picture to this file"),
                   option("regions", regions, "Print the autotuner's regions instead"),
                   running.samples_option("Samples, to show what 'quantize' decides with them"),
                   running.custom_ops_option()} +
           logits_options(logits) + placing.options(program);
  }

  Outcome run(Program& program) {
    const QuantizeOptions chosen{.target = placing.target(program),
                                 .plan = placing.plan,
                                 .progress = program.console.progress(),

                                 .logits = logits,
                                 .rounding = gptq()};
    if (json && regions) {
      throw UsageError("regions", "it excludes " + Spelling::of("json"));
    }
    // The rules alone need no ranges.
    check_request(chosen, running.samples ? Needs::samples : Needs::ranges);
    Model input = model.take();
    claim_outputs(input, running.files(), {}, {picture});
    const auto place_by = [&](const SampleSource auto& samples) {
      return place(std::move(input), running.runtime(program, placing.may_saturate()), samples,
                   chosen);
    };
    const Placement placed = running.samples ? running.with_samples(place_by)
                                             : place(std::move(input), *chosen.target, chosen.plan);
    program.console.stop_if_interrupted();
    if (!picture.empty()) {
      StagedFile(picture, to_dot(placed)).commit();
    }
    const std::string report = json || program.caller.keeps ? to_json(placed) : "";
    program.console.show_result(regions ? regions_table(placed.model)
                                : json  ? report
                                        : to_table(placed));
    return {report};
  }
};

} // namespace qfuse::command::detail
