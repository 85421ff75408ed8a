// qfuse compare: where a quantized model differs from the float one, and what it gains.
#pragma once

#include "qfuse/verbs/calibration_options.hpp"
#include "qfuse/verbs/compare_text.hpp"

#include <string>
#include <vector>

namespace qfuse::command::detail {

struct Compare {
  ModelInput original;
  ModelInput quantized;
  /// If empty, the model tells how it is to be run.
  std::string target;
  std::string report;
  bool json = false;
  bool all_layers = false;
  Running running;
  CompareOptions chosen;

  std::vector<Operand> operands() {
    return {{"float", &original, "The float model"},
            {"quantized", &quantized, "The quantized model"}};
  }

  Options options(const Program& program) {
    target = program.default_target("");
    return Options{running.samples_option().also("--data"),
                   option("json", json, "Print JSON and not a table"),
                   option("report", report,
                          "Also write the JSON to a file, or a page if it ends in .html"),
                   option("all-layers", all_layers, "List the SQNR of every layer"),
                   choice_of("target", target, program.target_names(),
                             "What the model was made for; by default " +
                                 (target.empty() ? "its activations' type tells" : target)),
                   calibration_shapes_option(chosen.shapes),
                   running.threads_option(),
                   running.custom_ops_option(),
                   running.state_option()} +
           logits_options(chosen.logits);
  }

  Outcome run(Program& program) {
    running.require_samples();
    if (!target.empty()) {
      chosen.optimize = program.target(target).format().run_optimized;
    }
    chosen.threads = running.threads;
    chosen.progress = program.console.progress();
    chosen.histograms = is_page(report) || program.caller.shows_pages;
    Model first = running.with_state(original.take());
    const Model second = quantized.take();
    protect(first, source_files(second));
    claim_outputs(first, running.files(), {}, {report});
    const Comparison found = running.with_samples([&](const SampleSource auto& samples) {
      return compare(first, second, running.runtime(program), samples, chosen);
    });
    const std::string page = to_html(found);
    if (!report.empty()) {
      program.console.stop_if_interrupted();
      StagedFile(report, is_page(report) ? page : to_json(found)).commit();
    }
    program.console.show_result(json ? to_json(found) : table(found, all_layers));
    return {.report = to_json(found), .page = page};
  }
};

} // namespace qfuse::command::detail
