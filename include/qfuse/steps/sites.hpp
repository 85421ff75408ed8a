// The nodes that the search decides on, and the forms in which each could run.
#pragma once

#include "qfuse/pipeline/context.hpp"
#include "qfuse/pipeline/row_samples.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/steps/rungs.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

struct Form {
  Precision precision;
  double time = 0;
  double bytes = 0;
  /// In the units of its site's `sensitivity`.
  double noise = 0;
  /// It is what the site has now.
  bool is_current = false;
  /// For the channels of a product's input, or none.
  std::vector<double> scales{};
  bool by_rows = false;
  /// The channels that a float product takes over.
  Ints split{};

  [[nodiscard]] bool rewrites() const { return !scales.empty() || by_rows || !split.empty(); }
};

/// Nodes that are decided together.
struct Site {
  /// Each has the products that read one tensor, or else one node. There are several where the same
  /// weights serve in several places, as in both branches of an If.
  std::vector<NodeGroup> places;
  /// They are products whose input is scaled at run time, and so can be rescaled.
  bool is_product = false;
  /// Whether the weights can take scales without needing a second copy.
  bool owns_weights = true;
  /// The current one comes first. There are none if the feeds show nothing of the site.
  std::vector<Form> forms{};
  /// For products, the size of their results, in the units of `Form::noise`.
  double signal = 1;
  /// Noise over signal at the model's outputs, for each unit of `Form::noise`.
  double sensitivity = 1;

  [[nodiscard]] const NodeAt& first() const { return places.front().front(); }

  [[nodiscard]] NodeGroup nodes() const {
    NodeGroup all;
    for (const NodeGroup& readers : places) {
      all.insert(all.end(), readers.begin(), readers.end());
    }
    return all;
  }
};

/// Tells weights apart by where their numbers lie, which holds across bodies too.
inline const std::byte* weight_key(Node layer) {
  const Tensor* weight = layer.input(1).constant();
  return weight == nullptr ? nullptr : weight->bytes().data();
}

inline bool has_users_mode(const NodePlan& own) {
  return own.precision && own.precision->reason.cause == Cause::option;
}

/// Joins the places that have the same weights.
inline std::vector<Site> product_sites(const Scopes& scopes,
                                       const std::map<ValueAt, NodeGroup>& by_input) {
  std::map<const std::byte*, std::size_t> uses;
  for (const Scope& scope : scopes) {
    for (const Node node : scope.graph.nodes()) {
      uses[weight_key(node)] += is_weighted_layer(node) ? 1U : 0U;
    }
  }
  // Two views of one buffer can differ in their depth.
  std::map<std::pair<std::size_t, std::vector<const std::byte*>>, std::size_t> by_weights;
  std::vector<Site> sites;
  for (const auto& [input, readers] : by_input) {
    std::vector<const std::byte*> weights;
    for (const NodeAt& reader : readers) {
      weights.push_back(weight_key(scopes[reader]));
    }
    const std::size_t depth = WeightMatrix(scopes[readers.front()]).input().count;
    const auto [place, is_new] = by_weights.emplace(std::pair(depth, weights), sites.size());
    (is_new ? sites.emplace_back(Site{{}, true}) : sites[place->second]).places.push_back(readers);
  }
  for (Site& site : sites) {
    site.owns_weights = std::ranges::all_of(site.places.front(), [&](const NodeAt& reader) {
      return uses.at(weight_key(scopes[reader])) == site.places.size();
    });
  }
  return sites;
}

/// Of the quantized nodes that are `wanted` and have a rung above theirs. Products in the mode
/// `rescalable` are decided together with those that read the same tensor.
inline std::vector<Site> find_sites(const Scopes& scopes, const Plan& plan, const Target& target,
                                    const std::function<bool(const NodePlan&)>& wanted,
                                    Mode rescalable) {
  std::map<ValueAt, NodeGroup> by_input;
  std::vector<Site> sites;
  for (const NodeAt& at : quantized_nodes(scopes, plan)) {
    const Node node = scopes[at];
    const NodePlan& own = plan.of(at);
    if (!wanted(own) || !node.output() || rungs_above(node, own, target).empty() ||
        kind_of(node, target.operators()) == NodeKind::movement) {
      continue;
    }
    if (const WeightMatrix layer(node);
        layer && !node.is("Conv") && !layer.has_factors() && own.mode() == rescalable &&
        !own.precision->choice.stored_only && !has_users_mode(own) &&
        node.input(0).constant() == nullptr) {
      by_input[{at.path, node.input(0).id()}].push_back(at);
    } else {
      sites.push_back({{{at}}});
    }
  }
  std::ranges::move(product_sites(scopes, by_input), std::back_inserter(sites));
  return sites;
}

/// Asks for so many rows of what a site's products read.
inline RowRequest rows_of_site(const Draft& draft, const Site& site, std::size_t rows) {
  RowRequest request{.values = {}, .rows = rows};
  for (const NodeGroup& readers : site.places) {
    const Channels input = WeightMatrix(draft.scopes()[readers.front()]).input();
    request.values.push_back({readers.front().path, input.value});
    request.width = input.count;
  }
  return request;
}

/// The layers whose results can take scales: no range has been measured for them, and no other
/// layer shares their weights.
inline std::set<NodeAt> rescalable_layers(const std::vector<Site>& sites) {
  std::set<NodeAt> layers;
  for (const Site& site : sites) {
    if (site.is_product && site.owns_weights && site.places.size() == 1) {
      layers.insert(site.places.front().begin(), site.places.front().end());
    }
  }
  return layers;
}

} // namespace qfuse::detail
