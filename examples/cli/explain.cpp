// qfuse explain: the placement, with the rule behind each decision.
#include "placement_options.hpp"
#include "verbs.hpp"

#include "qfuse/autotune/regions_text.hpp"
#include "qfuse/model/save.hpp"

#include <iostream>
#include <memory>
#include <string>

namespace qfuse::cli {
namespace {

struct Explain {
  std::string model;
  std::string picture;
  bool json = false;
  bool regions = false;
  PlacementOptions placement;

  void run() const {
    const Placement placed = place(load(model), placement.target(), placement.plan_options());
    Console::stop_if_interrupted();
    if (!picture.empty()) {
      detail::refuse_source(placed.model, picture);
      detail::write_file(picture, to_dot(placed));
    }
    if (regions) {
      std::cout << detail::describe_regions(placed.model.graph);
    } else {
      std::cout << (json ? to_json(placed) : to_table(placed));
    }
  }
};

} // namespace

void add_explain(CLI::App& app, Console& /*console*/) {
  const auto explain = std::make_shared<Explain>();
  CLI::App& verb = *app.add_subcommand("explain", "Show where Q/DQ goes, and by which rule");
  verb.add_option("model", explain->model, "The float model")->required();
  auto* json = verb.add_flag("--json", explain->json, "Print JSON and not a table");
  verb.add_option("--dot", explain->picture, "Also write a Graphviz picture to this file");
  verb.add_flag("--regions", explain->regions, "Print the autotuner's regions instead")
      ->excludes(json);
  explain->placement.add_to(verb);
  verb.callback([explain] { explain->run(); });
}

} // namespace qfuse::cli
