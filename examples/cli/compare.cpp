// qfuse compare: where a quantized model differs from the float one, and what it gains.
#include "calibration_options.hpp"
#include "placement_options.hpp"
#include "verbs.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace qfuse::cli {
namespace {

std::string right_aligned(const std::string& text) {
  return std::string(12 - std::min<std::size_t>(text.size(), 12), ' ') + text;
}

std::string decibels(double sqnr) {
  if (std::isnan(sqnr)) {
    return "-";
  }
  return sqnr < 300 ? fixed(sqnr, 1) : "exact";
}

std::string percent(double share) { return fixed(100 * share, 1) + "%"; }

std::string feed_count(std::size_t feeds) {
  return std::to_string(feeds) + (feeds == 1 ? " feed" : " feeds");
}

/// The verdict on the worst output that has a figure.
std::string closeness(const Comparison& found) {
  const auto& outputs = found.output_details;
  const auto worst = std::find_if(outputs.begin(), outputs.end(),
                                  [](const auto& output) { return !std::isnan(output.sqnr); });
  if (worst == outputs.end()) {
    return "How close the models are cannot be measured.";
  }
  const bool partial = std::any_of(outputs.begin(), outputs.end(), [](const auto& output) {
    return std::isnan(output.sqnr) || output.resized_feeds > 0;
  });
  std::string text = partial ? "As far as it can be measured, the " : "The ";
  text += (outputs.size() > 1 ? "worst output " : "output ") + detail::in_quotes(worst->name);
  if (worst->sqnr >= 300) {
    text += " equals float's";
  } else if (worst->sqnr <= -300) {
    text += " is all noise, or has NaN or infinity where float does not";
  } else {
    text += " has an SQNR of " + fixed(worst->sqnr, 1) + " dB";
    text += worst->top1 ? " and a top-1 agreement of " + percent(*worst->top1) : "";
  }
  return text + ", on " + feed_count(found.feeds - worst->resized_feeds) + ".";
}

std::string gains(const Comparison& found) {
  const double size =
      static_cast<double>(found.quantized.bytes) / static_cast<double>(found.original.bytes);
  const double time = found.quantized.milliseconds / found.original.milliseconds;
  return "The quantized model " +
         (size < 0.95 ? "is " + fixed(1 / size, 1) + " times smaller"
                      : "has " + fixed(size, 2) + " times float's size") +
         ", and takes " + fixed(time, 2) + " times float's time on ONNX Runtime with one thread.";
}

std::string output_rows(const Comparison& found) {
  std::string text =
      right_aligned("SQNR, dB") + right_aligned("Cosine") + right_aligned("Top-1") + "  Output\n";
  std::string notes;
  for (const Comparison::Output& output : found.output_details) {
    // Feeds of another size are not in the figure, so it cannot vouch for all of them.
    const bool in_part = output.resized_feeds > 0 && output.sqnr >= 300;
    text += right_aligned(in_part ? "see below" : decibels(output.sqnr)) +
            right_aligned(output.cosine ? fixed(*output.cosine, 5) : "-") +
            right_aligned(output.top1 ? percent(*output.top1) : "-") + "  " +
            detail::printable(output.name) + "\n";
    if (std::isnan(output.sqnr)) {
      notes +=
          detail::in_quotes(output.name) + " cannot be measured: " + output.why_unmeasured + ".\n";
    } else if (output.resized_feeds > 0) {
      notes += "The size of " + detail::in_quotes(output.name) +
               " depends on the numbers, and differs from float's in " +
               std::to_string(output.resized_feeds) + " of " + feed_count(found.feeds) +
               ". Its figures cover the rest.\n";
    }
  }
  return text + notes + "\n";
}

std::string drop_rows(const std::vector<Comparison::Drop>& drops) {
  if (drops.empty()) {
    return "No layer stands out as a source of noise.\n\n";
  }
  std::string text =
      right_aligned("Inputs, dB") + right_aligned("Result, dB") + "  Where the noise starts\n";
  for (const Comparison::Drop& drop : drops) {
    text += right_aligned(drop.inputs_sqnr < 300 ? fixed(drop.inputs_sqnr, 1) : "no noise") +
            right_aligned(fixed(drop.result_sqnr, 1)) + "  " + detail::printable(drop.name) + " (" +
            detail::printable(drop.op_type) + ")\n";
  }
  return text + "\n";
}

std::string layer_rows(const std::vector<Comparison::Entry>& layers) {
  std::string text = right_aligned("SQNR, dB") + "  Layer\n";
  for (const auto& [name, sqnr] : layers) {
    text += right_aligned(decibels(sqnr)) + "  " + detail::printable(name) + "\n";
  }
  return text + "\n";
}

std::string row(const std::string& title, const Comparison::Cost& cost) {
  return right_aligned(file_size(cost.bytes)) + right_aligned(fixed(cost.milliseconds, 2) + " ms") +
         "  " + title + "\n";
}

std::string table(const Comparison& found, bool all_layers) {
  return closeness(found) + "\n" + gains(found) + "\n\n" + output_rows(found) +
         (found.layers.empty() ? "" : drop_rows(found.drops)) +
         (all_layers ? layer_rows(found.layers) : "") + right_aligned("Size") +
         right_aligned("Latency") + "  Model\n" + row("float", found.original) +
         row("quantized", found.quantized);
}

std::string json_figure(std::optional<double> number, int decimals) {
  return number && !std::isnan(*number) ? fixed(*number, decimals) : "null";
}

std::string json(const Comparison::Entry& entry) {
  return "{\"name\": " + detail::json_string(entry.name) +
         ", \"sqnr_db\": " + json_figure(entry.sqnr, 2) + "}";
}

std::string json(const Comparison::Output& output) {
  return "{\"name\": " + detail::json_string(output.name) +
         ", \"sqnr_db\": " + json_figure(output.sqnr, 2) +
         ", \"cosine\": " + json_figure(output.cosine, 6) +
         ", \"top1_agreement\": " + json_figure(output.top1, 4) +
         ", \"resized_feeds\": " + std::to_string(output.resized_feeds) + ", \"why_unmeasured\": " +
         (output.why_unmeasured.empty() ? "null" : detail::json_string(output.why_unmeasured)) +
         "}";
}

std::string json(const Comparison::Drop& drop) {
  return "{\"name\": " + detail::json_string(drop.name) +
         ", \"op_type\": " + detail::json_string(drop.op_type) +
         ", \"inputs_sqnr_db\": " + fixed(drop.inputs_sqnr, 2) +
         ", \"result_sqnr_db\": " + fixed(drop.result_sqnr, 2) + "}";
}

std::string json(const Comparison::Cost& cost) {
  return "{\"bytes\": " + std::to_string(cost.bytes) +
         ", \"latency_ms\": " + fixed(cost.milliseconds, 4) + "}";
}

template <std::movable T> std::string json(const std::vector<T>& items) {
  std::string list;
  for (const T& item : items) {
    detail::append_item(list, "\n    " + json(item), ",");
  }
  return "[" + list + "\n  ]";
}

std::string json(const Comparison& found) {
  return "{\n  \"feeds\": " + std::to_string(found.feeds) +
         ",\n  \"float\": " + json(found.original) +
         ",\n  \"quantized\": " + json(found.quantized) +
         ",\n  \"outputs\": " + json(found.output_details) +
         ",\n  \"drops\": " + json(found.drops) + ",\n  \"layers\": " + json(found.layers) +
         "\n}\n";
}

struct Compare {
  std::string original;
  std::string quantized;
  std::string data;
  bool as_json = false;
  bool all_layers = false;
  CompareOptions options;

  void run(Console& console) {
    options.progress = console.progress();
    const Comparison found =
        compare(load(original), load(quantized), Runtime(), SampleFiles(data), options);
    console.clear();
    std::cout << (as_json ? json(found) : table(found, all_layers));
  }
};

} // namespace

void add_compare(CLI::App& app, Console& console) {
  const auto job = std::make_shared<Compare>();
  CLI::App& verb = *app.add_subcommand(
      "compare", "Show how close two models are, where the noise starts, size and latency");
  verb.add_option("float", job->original, "The float model")->required();
  verb.add_option("quantized", job->quantized, "The quantized model")->required();
  verb.add_option("--data,--calibration-data", job->data,
                  "Samples: an .npy or .npz file, or a folder")
      ->required();
  verb.add_flag("--json", job->as_json, "Print JSON and not a table");
  verb.add_flag("--all-layers", job->all_layers, "List the SQNR of every layer");
  verb.add_option_function<std::string>(
          "--target",
          [job](const std::string& name) { job->options.optimize = name == "onnxruntime"; },
          "What the model was made for; by default its activations' type tells")
      ->check(CLI::IsMember({"onnxruntime", "tensorrt", "dla"}));
  verb.add_option_function<std::string>(
      "--calibration-shapes",
      [job](const std::string& text) { job->options.shapes = parse_shapes(text); },
      "Shapes for dynamic inputs, as in x:1x3x224x224,mask:1x128");
  add_threads_option(verb, job->options.threads);
  verb.callback([job, &console] { job->run(console); });
}

} // namespace qfuse::cli
