// What `compare` prints.
#pragma once

#include "qfuse/verbs/console.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

namespace qfuse::command::detail {

inline std::string right_aligned(const std::string& text) {
  return std::string(12 - std::min<std::size_t>(text.size(), 12), ' ') + text;
}

inline std::string decibels(double sqnr) {
  if (std::isnan(sqnr)) {
    return "-";
  }
  return sqnr < 300 ? fixed(sqnr, 1) : "exact";
}

inline std::string percent(double share) { return fixed(100 * share, 1) + "%"; }

inline std::string feed_count(std::size_t feeds) {
  return std::to_string(feeds) + (feeds == 1 ? " feed" : " feeds");
}

/// The lower of an output's own SQNR and that of its distribution.
inline double least_db(const Comparison::Output& output) {
  return output.distribution ? std::min(output.sqnr, output.distribution->sqnr) : output.sqnr;
}

/// The verdict on the worst output that has a figure.
inline std::string closeness(const Comparison& found) {
  const auto& outputs = found.output_details;
  const auto measured = std::find_if(outputs.begin(), outputs.end(),
                                     [](const auto& output) { return !std::isnan(output.sqnr); });
  const auto worst = std::ranges::min_element(measured, outputs.end(), {}, least_db);
  if (worst == outputs.end()) {
    return "How close the models are cannot be measured.";
  }
  const bool partial = std::any_of(outputs.begin(), outputs.end(), [](const auto& output) {
    return std::isnan(output.sqnr) || output.resized_feeds > 0;
  });
  std::string text = partial ? "As far as it can be measured, the " : "The ";
  text += (outputs.size() > 1 ? "worst output " : "output ") + in_quotes(worst->name);
  if (worst->sqnr >= 300) {
    text += " equals float's";
  } else if (worst->sqnr <= -300) {
    text += " is all noise, or has NaN or infinity where float does not";
  } else {
    text += " has an SQNR of " + fixed(worst->sqnr, 1) + " dB";
    text += worst->distribution
                ? " (" + fixed(worst->distribution->sqnr, 1) + " dB as a distribution)"
                : "";
    text += worst->top1 ? " and a top-1 agreement of " + percent(*worst->top1) : "";
  }
  return text + ", on " + feed_count(found.feeds - worst->resized_feeds) + ".";
}

inline std::string savings(const Comparison& found) {
  const double size =
      static_cast<double>(found.quantized.bytes) / static_cast<double>(found.original.bytes);
  const double time = found.quantized.milliseconds / found.original.milliseconds;
  return "The quantized model " +
         (size < 0.95 ? "is " + fixed(1 / size, 1) + " times smaller"
                      : "has " + fixed(size, 2) + " times float's size") +
         ", and takes " + fixed(time, 2) + " times float's time on ONNX Runtime with one thread.";
}

inline std::string output_rows(const Comparison& found) {
  std::string text =
      right_aligned("SQNR, dB") + right_aligned("Cosine") + right_aligned("Top-1") + "  Output\n";
  std::string notes;
  for (const Comparison::Output& output : found.output_details) {
    // Feeds of another size are not in the figure, so it cannot vouch for all of them.
    const bool in_part = output.resized_feeds > 0 && output.sqnr >= 300;
    text += right_aligned(in_part ? "see below" : decibels(output.sqnr)) +
            right_aligned(output.cosine ? fixed(*output.cosine, 5) : "-") +
            right_aligned(output.top1 ? percent(*output.top1) : "-") + "  " +
            printable(output.name) + "\n";
    if (output.distribution && output.sqnr < 300) {
      notes += in_quotes(output.name) + " holds logits. Their distribution has " +
               fixed(output.distribution->sqnr, 1) + " dB, and a KL divergence of " +
               fixed(output.distribution->kl_divergence, 4) + " from float's.\n";
    }
    if (std::isnan(output.sqnr)) {
      notes += in_quotes(output.name) + " cannot be measured: " + output.why_unmeasured + ".\n";
    } else if (output.resized_feeds > 0) {
      notes += "The size of " + in_quotes(output.name) +
               " depends on the numbers, and differs from float's in " +
               std::to_string(output.resized_feeds) + " of " + feed_count(found.feeds) +
               ". Its figures cover the rest.\n";
    }
  }
  return text + notes + "\n";
}

inline std::string drop_rows(const std::vector<Comparison::Drop>& drops) {
  if (drops.empty()) {
    return "No layer stands out as a source of noise.\n\n";
  }
  std::string text =
      right_aligned("Inputs, dB") + right_aligned("Result, dB") + "  Where the noise starts\n";
  for (const Comparison::Drop& drop : drops) {
    text += right_aligned(drop.inputs_sqnr < 300 ? fixed(drop.inputs_sqnr, 1) : "no noise") +
            right_aligned(fixed(drop.result_sqnr, 1)) + "  " + printable(drop.name) + " (" +
            printable(drop.op_type) + ")\n";
  }
  return text + "\n";
}

inline std::string layer_rows(const std::vector<Comparison::Entry>& layers) {
  std::string text = right_aligned("SQNR, dB") + "  Layer\n";
  for (const auto& [name, sqnr] : layers) {
    text += right_aligned(decibels(sqnr)) + "  " + printable(name) + "\n";
  }
  return text + "\n";
}

inline std::string row(const std::string& title, const Comparison::Cost& cost) {
  return right_aligned(file_size(cost.bytes)) + right_aligned(fixed(cost.milliseconds, 2) + " ms") +
         "  " + title + "\n";
}

inline std::string table(const Comparison& found, bool all_layers) {
  return closeness(found) + "\n" + savings(found) + "\n\n" + output_rows(found) +
         (found.layers.empty() ? "" : drop_rows(found.drops)) +
         (all_layers ? layer_rows(found.layers) : "") + right_aligned("Size") +
         right_aligned("Latency") + "  Model\n" + row("float", found.original) +
         row("quantized", found.quantized);
}

} // namespace qfuse::command::detail
