// qfuse simplify: rewrites that leave a model's results as they are.
#include "rewrite_summary.hpp"
#include "verbs.hpp"

#include "qfuse/model/save.hpp"

#include <memory>
#include <string>
#include <vector>

namespace qfuse::cli {
namespace {

struct SimplifyCommand {
  std::string source;
  std::string output;
  std::vector<std::string> passes;

  [[nodiscard]] SimplifyOptions options() const {
    SimplifyOptions chosen;
    if (!passes.empty()) {
      chosen.passes.clear();
    }
    try {
      for (const std::string& name : passes) {
        chosen.passes.push_back(pass_named(name));
      }
    } catch (const OptionError& error) {
      throw CLI::ValidationError("--passes", error.what());
    }
    return chosen;
  }

  void run(Console& console) const {
    const SimplifyOptions chosen = options();
    Model model = load(source);
    detail::refuse_source(model, output);
    const std::size_t nodes = model.graph.nodes().size();
    const RewriteReport report = simplify(model, chosen);
    Console::stop_if_interrupted();
    const std::size_t size = save(model, output);
    say_rules(console, report);
    console.say("wrote " + detail::printable(output) + ": " + std::to_string(nodes) + " nodes -> " +
                std::to_string(model.graph.nodes().size()) + ", " + file_size(size));
  }
};

} // namespace

void add_simplify(CLI::App& app, Console& console) {
  const auto command = std::make_shared<SimplifyCommand>();
  CLI::App* verb = app.add_subcommand("simplify", "Fold constants and remove needless operators");
  verb->add_option("model", command->source, "The ONNX model")->required();
  verb->add_option("-o,--output", command->output, "Where to write the result")->required();
  verb->add_option("--passes", command->passes,
                   "Any of fold-constants, fold-batch-norm, drop-no-ops, cancel-transposes and "
                   "pool-to-reduce, with commas between. Default: all but pool-to-reduce")
      ->delimiter(',')
      ->allow_extra_args(false);
  verb->callback([command, &console] { command->run(console); });
}

} // namespace qfuse::cli
