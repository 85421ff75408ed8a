// qfuse quantize: a float model to an INT8 Q/DQ model.
#include "calibration_options.hpp"
#include "placement_options.hpp"
#include "verbs.hpp"

#include "qfuse/calibrate/cache.hpp"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::cli {
namespace {

std::filesystem::path default_output(const std::filesystem::path& model) {
  std::string name = model.filename().string();
  if (const std::size_t suffix = name.find(".onnx"); suffix != std::string::npos) {
    name.erase(suffix, 5);
  }
  return model.parent_path() / (name + ".quant.onnx");
}

void list_nodes(Console& console, const std::string& heading,
                const std::vector<std::string>& nodes) {
  std::string names;
  for (const std::string& node : nodes) {
    detail::append_item(names, detail::printable(node));
  }
  if (!names.empty()) {
    console.say(heading + ": " + names);
  }
}

struct Quantize {
  std::string model;
  std::string output;
  std::string written_cache;
  std::string effort = "fast";
  std::optional<double> min_sqnr;
  PlacementOptions placement;
  CalibrationOptions calibration;

  void check_words(Console& console) const {
    if (!calibration.given()) {
      throw CLI::RequiredError("--calibration-data, --calibration-stats or --calibration-cache");
    }
    const bool stored = !calibration.cache.empty() || !calibration.stats.empty();
    if (stored && (effort == "best" || min_sqnr)) {
      throw CLI::ValidationError(
          min_sqnr ? "--min-sqnr" : "--effort best",
          "runs the model, so it needs --calibration-data and no stored ranges");
    }
    if (effort == "best" && !written_cache.empty()) {
      throw CLI::ValidationError(
          "--write-calibration-cache",
          "--effort best rescales tensors, so its ranges do not fit the float model");
    }
    if (stored && !calibration.data.empty()) {
      console.warn("the ranges come from the stored file, so --calibration-data is not used");
    }
  }

  void check_outputs(const Model& input, const std::filesystem::path& path) const {
    for (const std::filesystem::path& written : {path, std::filesystem::path(written_cache)}) {
      if (!written.empty()) {
        detail::refuse_source(input, written);
        calibration.check_output(written);
      }
    }
    if (!written_cache.empty() &&
        std::filesystem::weakly_canonical(std::filesystem::absolute(written_cache)) ==
            std::filesystem::weakly_canonical(std::filesystem::absolute(path))) {
      throw FileError("the model and the cache would both go to " +
                      detail::in_quotes(written_cache));
    }
  }

  [[nodiscard]] Calibrated quantized(Model input, const QuantizeOptions& options) const {
    if (!calibration.cache.empty()) {
      Ranges ranges = load_calibration_cache(calibration.cache);
      return {quantize(std::move(input), ranges, *options.target, options.plan), std::move(ranges)};
    }
    if (!calibration.stats.empty()) {
      const Statistics statistics = calibration.statistics(input);
      return quantize(std::move(input), statistics, options);
    }
    return quantize(std::move(input), Runtime(), SampleFiles(calibration.data), options);
  }

  /// The cache is drafted first and put in place last, so that if either file is refused, the old
  /// pair stays.
  [[nodiscard]] std::size_t write(const Calibrated& result,
                                  const std::filesystem::path& path) const {
    if (written_cache.empty()) {
      return save(result.model, path);
    }
    detail::AtomicFile cache(written_cache);
    cache.write(detail::format_calibration_cache(result.ranges));
    const std::size_t size = save(result.model, path);
    cache.commit();
    return size;
  }

  void run(Console& console) const {
    check_words(console);
    const std::filesystem::path path =
        output.empty() ? default_output(model) : std::filesystem::path(output);
    Model input = load(model);
    check_outputs(input, path);
    std::size_t before = 0;
    for (const std::filesystem::path& source : input.envelope.sources) {
      before += std::filesystem::file_size(source);
    }
    const QuantizeOptions options{.target = placement.target(),
                                  .plan = placement.plan_options(),
                                  .method = calibration.method,
                                  .effort = effort == "best" ? Effort::best : Effort::fast,
                                  .min_sqnr = min_sqnr,
                                  .threads = calibration.threads,
                                  .progress = console.progress()};
    const Calibrated result = quantized(std::move(input), options);
    Console::stop_if_interrupted();
    const std::size_t after = write(result, path);
    if (!result.warning.empty()) {
      console.warn(result.warning);
    }
    list_nodes(console, "Left float for accuracy", result.kept_float);
    list_nodes(console, "Left float, since outliers would round the rest of an input away",
               result.with_outliers);
    if (result.score) {
      console.say("The worst output has " + fixed(*result.score, 1) +
                  " dB on the calibration samples");
    }
    console.say("Wrote " + detail::printable(path.string()) + " for " + options.target->name() +
                ": " + std::to_string(result.quantized_layers) + " of " +
                std::to_string(result.layers) + " layers quantized, " + file_size(before) + " -> " +
                file_size(after));
  }
};

} // namespace

void add_quantize(CLI::App& app, Console& console) {
  const auto job = std::make_shared<Quantize>();
  CLI::App& verb = *app.add_subcommand("quantize", "Turn a float model into an INT8 Q/DQ model");
  verb.add_option("model", job->model, "The float model")->required();
  verb.add_option("-o,--output", job->output, "Where to write; MODEL.quant.onnx by default");
  job->calibration.add_to(verb);
  verb.add_option("--write-calibration-cache", job->written_cache,
                  "Also write the scales as a TensorRT cache");
  verb.add_option("--effort", job->effort,
                  "'best' spends up to 30 passes over the samples on accuracy")
      ->check(CLI::IsMember({"fast", "best"}))
      ->capture_default_str();
  verb.add_option("--min-sqnr", job->min_sqnr,
                  "Leave layers float until the worst output has this many dB");
  job->placement.add_to(verb);
  verb.callback([job, &console] { job->run(console); });
}

} // namespace qfuse::cli
