// qfuse lower: a Q/DQ model to integer operators.
#pragma once

#include "qfuse/command/program.hpp"
#include "qfuse/command/rewriting.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

/// One line for each operator and reason, with the first node that it holds for.
inline void say_float_nodes(Console& console, const LowerReport& report) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const auto& node : report.left_in_float) {
    groups[{node.op, node.reason}].push_back(node.name);
  }
  if (!groups.empty()) {
    console.say("left in float:");
  }
  for (const auto& [kind, names] : groups) {
    const std::string example = in_quotes(names.front()) + (names.size() > 1 ? ", ..." : "");
    console.say(
        counted_line(names.size(), printable(kind.first) + " (" + example + "): " + kind.second));
  }
}

struct LowerCommand {
  Rewriting rewriting;
  std::string cpu = "any";
  LowerOptions options;

  void run(Program& program) {
    Console& console = program.console;
    options.saturates = cpu != "vnni";
    LowerReport report;
    Rewriting::Result result = rewriting.run(
        program, [&](Model& model) { report = lower(model, options); }, options.saturates);
    say_rules(console, report.rewrites);
    say_float_nodes(console, report);
    const auto lowers = [](const auto& rule) { return !rule.first.starts_with("fold-"); };
    if (std::none_of(report.rewrites.fired.begin(), report.rewrites.fired.end(), lowers)) {
      console.warn(report.left_in_float.empty()
                       ? "nothing was lowered: no operator reads a DequantizeLinear; quantize the "
                         "model first"
                       : "nothing was lowered: no Q/DQ group has an integer form");
    }
    rewriting.conclude(result, console);
    if (program.keeps()) {
      program.caller.keep({report, std::move(result.model), result.check});
    }
  }
};

inline void add_lower(CLI::App& app, Program& program) {
  const auto command = std::make_shared<LowerCommand>();
  CLI::App* verb = app.add_subcommand("lower", "Turn a Q/DQ model into integer operators");
  command->rewriting.add_to(*verb, program, "The Q/DQ model");
  add_cpu_option(*verb, command->cpu);
  CLI::Option* channels_last = verb->add_flag("--channels-last", command->options.channels_last,
                                              "Run convolutions and pools in NHWC");
  verb->add_flag("--standard-only", command->options.standard_only,
                 "Emit nothing from com.microsoft")
      ->excludes(channels_last);
  verb->add_flag("--unsigned-weights", command->options.unsigned_weights,
                 "Store all weights as uint8, and not just those that could saturate without VNNI");
  verb->callback([command, &program] { command->run(program); });
}

} // namespace qfuse::command::detail
