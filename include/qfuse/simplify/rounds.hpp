// Running a pass on each graph of a model, until new shapes give it no more to do.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/rewrite/settle.hpp"
#include "qfuse/shapes/doubtful_shapes.hpp"

#include <concepts>

namespace qfuse::detail {

/// For rules that keep facts about one graph, and so must not follow the driver into its bodies.
inline constexpr RewriteOptions this_graph_only{.bodies = false};

template <std::invocable<Graph&> Run> RewriteReport in_each_graph(Graph& graph, const Run& run) {
  RewriteReport report = run(graph);
  Transaction edit(graph);
  for (const Node node : graph.nodes()) {
    change_bodies(edit, node, [&](Graph& body) {
      const RewriteReport within = in_each_graph(body, run);
      report += within;
      return within.total() != 0;
    });
  }
  edit.commit();
  return report;
}

template <std::invocable<Graph&> Run> RewriteReport in_rounds(Model& model, const Run& run) {
  const auto round = [&] {
    RewriteReport found = with_sure_shapes(model, [&] { return in_each_graph(model.graph, run); });
    if (found.total() != 0) {
      infer_shapes(model);
    }
    return found;
  };
  return until_settled(round, most_inferring_rounds);
}

/// The same for rules that keep no facts.
template <Rule... Rules> RewriteReport in_rounds(Model& model, const RuleSet<Rules...>& set) {
  return in_rounds(model, [&](Graph& graph) { return rewrite(graph, set, this_graph_only); });
}

} // namespace qfuse::detail
