// What `simplify` and `lower` share: their files, their check and their summary.
#pragma once

#include "qfuse/command/calibration_options.hpp"
#include "qfuse/command/placement_options.hpp"
#include "qfuse/command/program.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>

namespace qfuse::command::detail {

/// A count in a column, and what was counted.
inline std::string counted_line(std::size_t count, const std::string& what) {
  const std::string number = std::to_string(count);
  return std::string(6 - std::min<std::size_t>(number.size(), 6), ' ') + number + "  " + what;
}

inline void say_rules(Console& console, const RewriteReport& report) {
  for (const auto& [name, times] : report.fired) {
    console.say(counted_line(times, name));
  }
  for (const auto& [name, reason] : report.refused) {
    console.say("  left  " + name + ", at least once: " + reason);
  }
}

class Rewriting {
public:
  struct Result {
    Model model;
    std::size_t nodes_before = 0;
    std::size_t bytes = 0;
    std::optional<RewriteCheck> check{};
  };

  /// This object must outlive the parse.
  void add_to(CLI::App& verb, const Program& program, const std::string& kind_of_model) {
    verb.add_option("model", source_, kind_of_model)->required();
    verb.add_option("-o,--output", output_, "Where to write the result")
        ->required(!program.keeps());
    verb.add_option("--data,--calibration-data", samples_.data,
                    "Samples to check the result on; by default feeds are drawn");
    add_shapes_option(verb, shapes_);
    add_custom_ops_option(verb, samples_.custom_ops);
    add_no_check_option(verb, no_check_);
  }

  /// Changes the model, checks it, and writes it if there is a path.
  Result run(Program& program, const std::function<void(Model&)>& change,
             bool may_saturate = true) const {
    Result result{program.take_model(source_)};
    claim_outputs(result.model, samples_.inputs(program), output_);
    result.nodes_before = result.model.graph.nodes().size();
    const auto checked = [&](const auto&... samples) {
      return checked_rewrite(result.model, change,
                             program.runtime({samples_.custom_ops, may_saturate}), samples...,
                             {.shapes = shapes_, .progress = program.console.progress()});
    };
    if (!no_check_ && !samples_.data.empty()) {
      result.check = program.with_samples(samples_.data, checked);
    } else if (!no_check_ && program.can_run()) {
      result.check = checked();
    } else {
      change(result.model);
    }
    program.console.stop_if_interrupted();
    result.bytes = output_.empty() ? saved_size(result.model) : save(result.model, output_);
    return result;
  }

  /// The end of the summary.
  void conclude(const Result& result, Console& console) const {
    console.say((output_.empty() ? "" : "wrote " + printable(output_) + ": ") +
                std::to_string(result.nodes_before) + " nodes -> " +
                std::to_string(result.model.graph.nodes().size()) + ", " + file_size(result.bytes));
    if (!result.check) {
      console.say(not_run(no_check_));
      return;
    }
    const RewriteCheck& check = *result.check;
    if (!check.loaded) {
      console.warn("the result was not checked: " + check.obstacle);
    } else if (check.feeds == 0) {
      console.say(only_loaded(check.obstacle));
    } else {
      console.say(checked_on(check.feeds, check.drawn) +
                  (check.sqnr < 300 ? "SQNR " + fixed(check.sqnr, 1) + " dB" : "no difference"));
    }
    if (!check.optimizer_fault.empty()) {
      console.warn(
          "the result was checked only as written, since the runtime's optimizations break "
          "the source too: " +
          check.optimizer_fault);
    }
    for (const auto& [rule, node, fault] : check.left_out) {
      console.warn("the check left out " + in_quotes(rule) +
                   (node.empty() ? " everywhere" : " at " + node) + ", since with it " + fault);
    }
  }

private:
  std::string source_;
  std::string output_;
  CalibrationOptions samples_;
  InputShapes shapes_;
  bool no_check_ = false;
};

} // namespace qfuse::command::detail
