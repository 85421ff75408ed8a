// qfuse calibrate: statistics for later use.
#include "calibration_options.hpp"
#include "placement_options.hpp"
#include "verbs.hpp"

#include <memory>
#include <string>
#include <utility>

namespace qfuse::cli {
namespace {

struct Calibrate {
  std::string model;
  std::string output;
  InputShapes shapes;
  CalibrationOptions source;

  void run(Console& console) const {
    Model input = load(model);
    detail::refuse_source(input, output);
    source.check_output(output);
    const Statistics statistics =
        calibrate(std::move(input), source.runtime(), SampleFiles(source.data),
                  {.shapes = shapes, .threads = source.threads, .progress = console.progress()});
    Console::stop_if_interrupted();
    save_statistics(statistics, output);
    console.say("Wrote " + detail::printable(output) + ": " +
                std::to_string(detail::Recorded::in(statistics).size()) + " tensors over " +
                std::to_string(statistics.feeds) + " feeds");
  }
};

} // namespace

void add_calibrate(CLI::App& app, Console& console) {
  const auto job = std::make_shared<Calibrate>();
  CLI::App& verb =
      *app.add_subcommand("calibrate", "Collect statistics that serve every target and method");
  verb.add_option("model", job->model, "The float model")->required();
  verb.add_option("-o,--output", job->output, "Where to write the statistics")->required();
  verb.add_option("--calibration-data,--data", job->source.data,
                  "Samples: an .npy or .npz file, or a folder")
      ->required();
  verb.add_option_function<std::string>(
      "--calibration-shapes", [job](const std::string& text) { job->shapes = parse_shapes(text); },
      "Shapes for dynamic inputs, as in x:1x3x224x224,mask:1x128");
  add_threads_option(verb, job->source.threads);
  add_custom_ops_option(verb, job->source.custom_ops);
  verb.callback([job, &console] { job->run(console); });
}

} // namespace qfuse::cli
