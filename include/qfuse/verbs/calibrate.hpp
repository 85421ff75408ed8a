// qfuse calibrate: statistics for later use.
#pragma once

#include "qfuse/verbs/calibration_options.hpp"

#include <string>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

struct Calibrate {
  ModelInput model;
  std::string output;
  std::string target;
  InputShapes shapes;
  Running running;

  std::vector<Operand> operands() { return {{"model", &model, "The float model"}}; }

  Options options(const Program& program) {
    return {option("output", output, "Where to write the statistics").also("-o"),
            running.samples_option().also("--data"),
            choice_of("target", target, program.target_names(),
                      "Changes nothing, since the statistics serve every target"),
            calibration_shapes_option(shapes),
            running.threads_option(),
            running.custom_ops_option(),
            running.state_option()};
  }

  Outcome run(Program& program) {
    Console& console = program.console;
    require_output(output, program);
    running.require_samples();
    Model input = running.with_state(model.take());
    check_output(output, input, running.files());
    const Statistics statistics = running.with_samples([&](const SampleSource auto& samples) {
      return calibrate(std::move(input), running.runtime(program), samples,
                       {shapes, running.threads, console.progress()});
    });
    console.stop_if_interrupted();
    save_statistics(statistics, output);
    console.say("Wrote " + printable(output) + ": " + std::to_string(statistics.tensor_count()) +
                " tensors over " + std::to_string(statistics.feeds) + " feeds");
    return {};
  }
};

} // namespace qfuse::command::detail
