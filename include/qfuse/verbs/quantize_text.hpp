// What `quantize` says of its result.
#pragma once

#include "qfuse/verbs/console.hpp"

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace qfuse::command::detail {

/// As in "SQNR 21.3 dB at the worst output (floor 20), 20 layers run on integers".
inline std::string findings(const CheckResult& check, std::optional<double> floor = {}) {
  std::string text = "no output can be measured";
  if (check.worst) {
    text = (*check.worst < 300 ? "SQNR " + fixed(*check.worst, 1) + " dB" : "no difference") +
           (check.outputs.size() > 1 ? " at the worst output" : "") +
           (floor ? (std::ostringstream() << " (floor " << *floor << ")").str() : "");
  }
  std::optional<double> top1;
  std::optional<double> divergence;
  for (const CheckResult::Output& output : check.outputs) {
    top1 = output.top1 ? std::min(*output.top1, top1.value_or(1)) : top1;
    if (output.distribution) {
      divergence = std::max(output.distribution->kl_divergence, divergence.value_or(0));
    }
  }
  text += top1 ? ", top-1 agreement " + fixed(100 * *top1, 1) + "%" : "";
  text += divergence ? ", KL divergence " + fixed(*divergence, 4) : "";
  if (check.integer_layers) {
    text += ", " + std::to_string(*check.integer_layers) + " layers run on integers";
  }
  if (!check.times) {
    return text + " as written" +
           (check.on_device ? "" : "; the target's own runtime has not run it");
  }
  const CheckResult::Times& times = *check.times;
  text += ", " + fixed(times.quantized_ms / times.float_ms, 2) + " times float's time";
  if (times.prompt_tokens == 0) {
    return text + " (" + fixed(times.quantized_ms, 2) + " ms on one thread)";
  }
  return text + " for a prompt of " + std::to_string(times.prompt_tokens) + " tokens and " +
         fixed(times.quantized_token_ms / times.float_token_ms, 2) + " for the next (" +
         fixed(times.quantized_ms, 2) + " and " + fixed(times.quantized_token_ms, 2) +
         " ms on one thread)";
}

/// As in " (36 dynamic, 1 int8-weights, 2 float), and 2 tables". Nothing where all is int8.
inline std::string modes_of(const Summary& summary) {
  std::vector<std::string> counts;
  for (const auto& [mode, count] : summary.layers_by_mode) {
    if (mode != qfuse::Mode::int8 || summary.layers_by_mode.size() > 1) {
      counts.push_back(std::to_string(count) + " " + to_string(mode));
    }
  }
  if (!counts.empty() && summary.layers > summary.quantized_layers) {
    counts.push_back(std::to_string(summary.layers - summary.quantized_layers) + " float");
  }
  const std::size_t tables = summary.quantized_tables;
  return (counts.empty() ? "" : " (" + joined(counts) + ")") +
         (tables == 0 ? ""
                      : ", and " + std::to_string(tables) + (tables == 1 ? " table" : " tables"));
}

inline std::string input_shapes(const Model& model) {
  std::vector<std::string> inputs;
  for (const Value input : model.graph.inputs()) {
    inputs.push_back(printable(input.name()) + " " + to_string(input.type()));
  }
  return joined(inputs);
}

inline std::string first_and_more(const std::vector<std::string>& names) {
  return printable(names.front()) +
         (names.size() > 1 ? " and " + std::to_string(names.size() - 1) + " more" : "");
}

inline void show_check(const CheckResult& check, Console& console,
                       std::optional<double> floor = {}) {
  if (check.feeds != 0) {
    console.say(checked_on(check.feeds, check.own_text   ? " self-written"
                                        : check.held_out ? " held-out"
                                                         : "") +
                findings(check, floor));
    if (check.too_few_samples) {
      console.say(
          "Too few samples to hold any out, so that figure may flatter; give 8 or more, or " +
          Spelling::of("validation-data"));
    }
  } else if (check.drawn_feeds != 0) {
    console.say(checked_on(check.drawn_feeds, " drawn") + "it runs; " +
                Spelling::of("calibration-data") + " measures its accuracy");
  } else if (check.loaded) {
    console.say(only_loaded(check.obstacle));
  }
  if (const auto& own = check.on_device) {
    console.say("In " + own->device + ": " +
                (own->worst ? "SQNR " + fixed(*own->worst, 1) + " dB on " +
                                  std::to_string(own->feeds) + " of those feeds, and "
                            : "") +
                (own->on_cpu.empty() ? "no node falls to the CPU"
                                     : "the CPU runs " + first_and_more(own->on_cpu)));
  }
}

inline void show(const Summary& summary, const std::filesystem::path& path,
                 const QuantizeOptions& options, Console& console) {
  for (const auto& [reason, nodes] : summary.float_nodes) {
    console.say("Left float " + reason + ": " + first_and_more(nodes));
  }
  for (const auto& [op, share, reason] : summary.float_weights) {
    console.say(fixed(100 * share, 0) + "% of the weights stay float in " + printable(op) + ": " +
                reason);
  }
  if (summary.stored_layers != 0) {
    console.say("Layers that store 8-bit weights but compute in float: " +
                std::to_string(summary.stored_layers));
  }
  console.say((summary.file.empty() ? made_for(summary.target, path)
                                    : printable(summary.file) + " for " + summary.target + ": ") +
              std::to_string(summary.quantized_layers) + " of " + std::to_string(summary.layers) +
              " layers quantized" + modes_of(summary) + ", " + file_size(summary.float_bytes) +
              " -> " + file_size(summary.bytes));
  if (summary.check) {
    show_check(*summary.check, console, options.metric ? std::nullopt : summary.floor);
  } else {
    console.say(not_run(!options.check));
  }
  for (const std::string& warning : summary.warnings) {
    console.warn(warning);
  }
}

} // namespace qfuse::command::detail
