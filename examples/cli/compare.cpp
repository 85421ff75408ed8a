// qfuse compare: where a quantized model differs from the float one, and what it gains.
#include "calibration_options.hpp"
#include "placement_options.hpp"
#include "verbs.hpp"

#include <algorithm>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

namespace qfuse::cli {
namespace {

std::string right_aligned(const std::string& text) {
  return std::string(12 - std::min<std::size_t>(text.size(), 12), ' ') + text;
}

std::string rows(const std::string& title, const std::vector<Comparison::Entry>& entries) {
  std::string text = right_aligned("SQNR, dB") + "  " + title + "\n";
  for (const auto& [name, sqnr] : entries) {
    text += right_aligned(sqnr < 300 ? fixed(sqnr, 1) : "exact") + "  " + detail::printable(name) +
            "\n";
  }
  return text + "\n";
}

std::string row(const std::string& title, const Comparison::Cost& cost) {
  return right_aligned(file_size(cost.bytes)) + right_aligned(fixed(cost.milliseconds, 2) + " ms") +
         "  " + title + "\n";
}

std::string table(const Comparison& found) {
  return rows("Output", found.outputs) + rows("Layer", found.layers) + right_aligned("Size") +
         right_aligned("Latency") + "  Model\n" + row("float", found.original) +
         row("quantized", found.quantized);
}

std::string json(const std::vector<Comparison::Entry>& entries) {
  std::string list;
  for (const auto& [name, sqnr] : entries) {
    detail::append_item(list,
                        "\n    {\"name\": " + detail::json_string(name) +
                            ", \"sqnr_db\": " + fixed(sqnr, 2) + "}",
                        ",");
  }
  return "[" + list + "\n  ]";
}

std::string json(const Comparison::Cost& cost) {
  return "{\"bytes\": " + std::to_string(cost.bytes) +
         ", \"latency_ms\": " + fixed(cost.milliseconds, 4) + "}";
}

std::string json(const Comparison& found) {
  return "{\n  \"feeds\": " + std::to_string(found.feeds) +
         ",\n  \"float\": " + json(found.original) +
         ",\n  \"quantized\": " + json(found.quantized) +
         ",\n  \"outputs\": " + json(found.outputs) + ",\n  \"layers\": " + json(found.layers) +
         "\n}\n";
}

struct Compare {
  std::string original;
  std::string quantized;
  std::string data;
  bool as_json = false;
  CompareOptions options;

  void run(Console& console) {
    options.progress = console.progress();
    const Comparison found =
        compare(load(original), load(quantized), Runtime(), SampleFiles(data), options);
    console.clear();
    std::cout << (as_json ? json(found) : table(found));
  }
};

} // namespace

void add_compare(CLI::App& app, Console& console) {
  const auto job = std::make_shared<Compare>();
  CLI::App& verb =
      *app.add_subcommand("compare", "Show SQNR per output and per layer, size and latency");
  verb.add_option("float", job->original, "The float model")->required();
  verb.add_option("quantized", job->quantized, "The quantized model")->required();
  verb.add_option("--data,--calibration-data", job->data,
                  "Samples: an .npy or .npz file, or a folder")
      ->required();
  verb.add_flag("--json", job->as_json, "Print JSON and not a table");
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
