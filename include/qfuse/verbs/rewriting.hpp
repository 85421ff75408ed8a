// What `simplify` and `lower` share: their files, their check and their summary.
#pragma once

#include "qfuse/verbs/calibration_options.hpp"
#include "qfuse/verbs/placement_options.hpp"
#include "qfuse/verbs/program.hpp"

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

  ModelInput source;

  Options options() {
    return {option("output", output_, "Where to write the result").also("-o"),
            running_.samples_option("Samples to check the result on; by default feeds are drawn")
                .also("--data"),
            calibration_shapes_option(shapes_), running_.custom_ops_option(),
            no_check_option(no_check_)};
  }

  /// Changes the model, checks it, and writes it if there is a path.
  Result run(Program& program, const std::function<void(Model&)>& change,
             bool may_saturate = true) {
    require_output(output_, program);
    Result result{source.take()};
    claim_outputs(result.model, running_.files(), output_);
    result.nodes_before = result.model.graph.nodes().size();
    const auto checked = [&](const auto&... samples) {
      return checked_rewrite(result.model, change, running_.runtime(program, may_saturate),
                             samples...,
                             {.shapes = shapes_, .progress = program.console.progress()});
    };
    if (!no_check_ && running_.samples) {
      result.check = running_.with_samples(checked);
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
      console.say(checked_on(check.feeds, check.drawn ? " drawn" : "") +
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
  std::string output_;
  Running running_;
  InputShapes shapes_;
  bool no_check_ = false;
};

} // namespace qfuse::command::detail
