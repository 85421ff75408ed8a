// qfuse lower: a Q/DQ model to integer operators.
#pragma once

#include "qfuse/verbs/program.hpp"
#include "qfuse/verbs/rewriting.hpp"

#include <algorithm>
#include <map>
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

struct Lower {
  Rewriting rewriting;
  std::optional<Cpu> cpu;
  LowerOptions chosen;

  std::vector<Operand> operands() { return {{"model", &rewriting.source, "The Q/DQ model"}}; }

  Options options(const Program& /*program*/) {
    return rewriting.options() +
           Options{
               cpu_option(cpu),
               option("channels-last", chosen.channels_last, "Run convolutions and pools in NHWC"),
               option("standard-only", chosen.standard_only, "Emit nothing from com.microsoft"),
               option("unsigned-weights", chosen.unsigned_weights,
                      "Store all weights as uint8, and not just those that could saturate "
                      "without VNNI")};
  }

  Outcome run(Program& program) {
    Console& console = program.console;
    if (chosen.standard_only && chosen.channels_last) {
      throw UsageError("standard-only", "it excludes " + Spelling::of("channels-last"));
    }
    chosen.saturates = cpu != Cpu::vnni;
    LowerReport report;
    Rewriting::Result result = rewriting.run(
        program, [&](Model& model) { report = lower(model, chosen); }, chosen.saturates);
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
    return {report, std::move(result.model), result.check};
  }
};

} // namespace qfuse::command::detail
