// Spends further passes over the samples on accuracy.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/accuracy/equalize.hpp"
#include "qfuse/accuracy/sensitivity.hpp"
#include "qfuse/calibrate/outliers.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline bool is_layer(Node node) { return match<pattern::linear_op>(node).has_value(); }

/// A site for each quantized layer, and then two for the other nodes: those that round a tensor of
/// their own, and those that read one which a layer needs as integers anyway. Where results are
/// quantized, a float node between two layers would spare nothing, so those two sites are empty.
inline std::vector<Site> layers_and_others(const Graph& graph, const Plan& plan) {
  std::set<ValueId> layer_inputs;
  for (const Plan::Input& input : plan.inputs) {
    if (is_layer(graph[input.node])) {
      layer_inputs.insert(graph[input.node].input(input.port).id());
    }
  }
  std::vector<Site> sites;
  Site own;
  Site shared;
  for (const auto& [id, part] : split_by_node(graph, plan)) {
    const Node node = graph[id];
    const bool shares = std::all_of(part.inputs.begin(), part.inputs.end(), [&](const auto& input) {
      return layer_inputs.contains(node.input(input.port).id());
    });
    if (is_layer(node)) {
      sites.push_back({{id}});
    } else if (plan.outputs.empty() && is_floating(node.output().element_type())) {
      (shares ? shared : own).nodes.push_back(id);
    }
  }
  sites.push_back(std::move(own));
  sites.push_back(std::move(shared));
  return sites;
}

/// What is worth leaving float, from the measured `layers_and_others`: up to `allowance` layers
/// that each make twice the noise of an average one, and other nodes where that gains half a dB.
inline std::vector<NodeId> worth_leaving_float(std::vector<Site> sites, std::size_t allowance) {
  const std::vector<Site> others(sites.end() - 2, sites.end());
  sites.resize(sites.size() - 2);
  sort_noisiest_first(sites);
  double noise = 0;
  for (const Site& site : sites) {
    noise += site.noise;
  }
  std::vector<NodeId> nodes;
  while (nodes.size() < allowance) {
    const Site& worst = sites[nodes.size()];
    if (worst.noise * static_cast<double>(sites.size() - nodes.size()) <= 2 * noise) {
      break;
    }
    noise -= worst.noise;
    nodes.push_back(worst.nodes.front());
  }
  for (const Site& site : others) {
    if (site.noise > noise / 8) {
      nodes.insert(nodes.end(), site.nodes.begin(), site.nodes.end());
    }
  }
  return nodes;
}

template <IsModel M> class Refinement {
public:
  /// Starts from what the default effort gives. `reference` is the float model as it was given.
  Refinement(const Harness& harness, const M& reference, Placement placed, const Target& target,
             const PlanOptions& options, Method method)
      : harness_(&harness), target_(&target), options_(&options), method_(method),
        comparator_(harness, reference), recipe_{std::move(placed.model), std::move(placed.plan)},
        fusions_(recipe_.plan.fusions) {
    statistics_ = calibrate(recipe_);
    spare(recipe_);
  }

  /// Costs at most 30 times plain inference over the samples, and keeps the result only if it
  /// measures better.
  void improve() {
    const std::size_t trial_feeds = std::clamp<std::size_t>(statistics_.feeds / 2, 16, 128);
    const auto measure = [&](const Recipe& recipe) {
      return comparator_
          .judge(recipe.build<M>(*target_), target_->format().run_optimized, trial_feeds,
                 Probabilities::as_logits)
          .outputs;
    };
    const std::vector<Energy> start = measure(recipe_);
    Recipe even = recipe_;
    equalize(even);
    even.shifts = measure_shifts<M>(*harness_, even.prepared, even.plan, *target_, even.ranges,
                                    even.filters(), trial_feeds);
    std::vector<NodeId> kept = worst_nodes(even);
    leave_float(even, kept);
    const double gain = gain_db(start, measure(even));
    // Where all that gains little, the float nodes may do better by themselves.
    if (gain < 1 && !kept.empty()) {
      Recipe plain = recipe_;
      const std::size_t limit = plain.prepared.graph.id_limit();
      std::erase_if(kept, [&](NodeId node) { return static_cast<std::size_t>(node) >= limit; });
      leave_float(plain, kept);
      if (gain_db(start, measure(plain)) > std::max(gain, 0.0)) {
        recipe_ = std::move(plain);
        return;
      }
    }
    if (gain > 0) {
      recipe_ = std::move(even);
    }
  }

  /// Leaves the most sensitive nodes float until the metric, or else the SQNR, reaches `floor`.
  /// Returns the figure that it reached.
  double keep_floor(double floor, const Metric& metric) {
    const auto score = [&] {
      const Model candidate = recipe_.build<M>(*target_);
      return metric ? metric(candidate)
                    : comparator_.sqnr(candidate, target_->format().run_optimized);
    };
    double reached = score();
    if (reached >= floor) {
      return reached;
    }
    const bool resized = !metric && reached <= -exact_db;
    const std::size_t before = recipe_.kept.size();
    const std::vector<NodeId> ranked = all_nodes_ranked();
    const auto score_without = [&](const std::vector<NodeId>& nodes) {
      leave_float(recipe_, nodes);
      return score();
    };
    const auto first = [&](std::size_t count) {
      return std::vector<NodeId>(ranked.begin(),
                                 ranked.begin() + static_cast<std::ptrdiff_t>(count));
    };
    if (reached = score_without(ranked); !(reached >= floor)) {
      const std::string outcome =
          !metric && reached <= -exact_db
              ? "an output still differs in its size, or in where it holds NaN; leave the floor out"
              : "the model scores " + std::to_string(reached) + "; ask for less";
      throw OptionError("the floor of " + std::to_string(floor) +
                        " is out of reach: with every layer float " + outcome);
    }
    std::size_t enough = ranked.size();
    for (std::size_t too_few = before; too_few + 1 < enough;) {
      const std::size_t middle = (too_few + enough) / 2;
      const double figure = score_without(first(middle));
      (figure >= floor ? enough : too_few) = middle;
      reached = figure >= floor ? figure : reached;
    }
    // The last one may have been more than was needed, and so have made room for others.
    std::vector<NodeId> chosen = first(enough);
    // A size can depend on hundreds of nodes, and each trial opens a session, so those go in
    // blocks.
    const std::size_t block = resized ? (enough - before) / 24 + 1 : 1;
    for (std::size_t end = enough; end > before + 1;) {
      const std::size_t count = std::min(block, end - before - 1);
      end -= count;
      std::vector<NodeId> fewer = chosen;
      const auto from = fewer.begin() + static_cast<std::ptrdiff_t>(end - 1);
      fewer.erase(from, from + static_cast<std::ptrdiff_t>(count));
      if (const double figure = score_without(fewer); figure >= floor) {
        chosen = std::move(fewer);
        reached = figure;
      }
    }
    leave_float(recipe_, chosen);
    return reached;
  }

  [[nodiscard]] const Recipe& recipe() const { return recipe_; }

  /// The nodes that the search left float.
  [[nodiscard]] std::vector<std::string> kept_float() const {
    std::vector<std::string> names;
    for (const NodeId node : recipe_.kept) {
      names.push_back(source_label(recipe_.prepared, recipe_.prepared.graph[node]));
    }
    return names;
  }

private:
  /// Gives a recipe its ranges.
  Statistics calibrate(Recipe& recipe) const {
    const std::vector<Value> values = reachable_values(recipe.prepared.graph, recipe.plan);
    Statistics statistics = observe(*harness_, recipe.prepared, values, true);
    recipe.ranges = ranges_of(statistics, values, method_, recipe.groups(*target_));
    return statistics;
  }

  void spare(Recipe& recipe) const {
    spare_outliers(recipe.prepared.graph, recipe.plan, target_->format(), *options_, method_,
                   statistics_, recipe.ranges);
  }

  void equalize(Recipe& recipe) const {
    const std::vector<Filter> layers = recipe.filters();
    std::vector<Channels> inputs;
    inputs.reserve(layers.size());
    for (const Filter& layer : layers) {
      inputs.push_back(layer.input());
    }
    ChannelMoments moments = observe_channels(*harness_, recipe.prepared, inputs);
    if (!equalize::run(recipe.prepared.graph, recipe.plan, layers, moments)) {
      return;
    }
    settle_names(recipe.prepared.graph);
    recipe.plan = make_plan<M>(recipe.prepared, *target_, *options_);
    const Statistics statistics = calibrate(recipe);
    const ScaleGroups groups = recipe.groups(*target_);
    for (const Value value : reachable_values(recipe.prepared.graph, recipe.plan)) {
      // Now many channels come near the end of the range, and any of them may pass it.
      if (method_ == Method::mse && is_derived(value, Derivation::Kind::rescaled)) {
        recipe.ranges[value.name()] = least_squares_range(Recorded::in(statistics).at(value.name()),
                                                          groups.finest(value), 1.15);
      }
    }
    spare(recipe);
  }

  /// Plans again. What was fused into a node stays float with it, or rules would quantize it by
  /// itself. They may still answer with Q/DQ in a new place, which then needs a range.
  void leave_float(Recipe& recipe, std::vector<NodeId> nodes) const {
    const Graph& graph = recipe.prepared.graph;
    recipe.kept = nodes;
    const std::set<NodeId> heads(nodes.begin(), nodes.end());
    for (const Plan::Fusion& fusion : fusions_) {
      if (heads.contains(fusion.into)) {
        nodes.push_back(fusion.node);
      }
    }
    recipe.plan = make_plan<M>(recipe.prepared, *target_, *options_, nodes);
    std::vector<Value> unseen = measured_values(graph, recipe.plan);
    std::erase_if(unseen, [&](Value value) { return recipe.ranges.contains(range_name(value)); });
    if (!unseen.empty()) {
      recipe.ranges.merge(
          measure_ranges(*harness_, recipe.prepared, unseen, method_, recipe.groups(*target_)));
    }
    spare(recipe);
  }

  /// Some 85% of the layers stay quantized, or more.
  [[nodiscard]] std::vector<NodeId> worst_nodes(const Recipe& recipe) const {
    std::vector<Site> sites = layers_and_others(recipe.prepared.graph, recipe.plan);
    const std::size_t allowance = (sites.size() - 1) * 15 / 100;
    if (allowance == 0 && sites.back().nodes.empty() && sites.end()[-2].nodes.empty()) {
      return {};
    }
    const Costs costs(recipe_.prepared.graph, statistics_);
    const double plain = costs.start / costs.run + static_cast<double>(statistics_.feeds);
    const Schedule schedule{statistics_.feeds, static_cast<std::size_t>(6 * plain),
                            2 * allowance + 2};
    survey<M>(*harness_, recipe, *target_, sites, schedule, Probabilities::as_logits);
    return worth_leaving_float(std::move(sites), allowance);
  }

  /// Those that are float already, and then the quantized ones, the most sensitive first.
  [[nodiscard]] std::vector<NodeId> all_nodes_ranked() const {
    const Graph& graph = recipe_.prepared.graph;
    std::vector<Site> sites;
    std::vector<NodeId> unmeasured;
    for (const auto& entry : split_by_node(graph, recipe_.plan)) {
      if (is_floating(graph[entry.first].output().element_type())) {
        sites.push_back({{entry.first}});
      } else {
        unmeasured.push_back(entry.first);
      }
    }
    survey<M>(*harness_, recipe_, *target_, sites,
              {statistics_.feeds, 8 * (sites.size() + 4), sites.size() / 2},
              Probabilities::as_they_are);
    sort_noisiest_first(sites);
    // No floor is met while an output has another size.
    std::stable_partition(sites.begin(), sites.end(),
                          [](const Site& site) { return site.resizes; });
    std::vector<NodeId> ranked = recipe_.kept;
    for (const Site& site : sites) {
      ranked.push_back(site.nodes.front());
    }
    ranked.insert(ranked.end(), unmeasured.begin(), unmeasured.end());
    return ranked;
  }

  const Harness* harness_;
  const Target* target_;
  const PlanOptions* options_;
  Method method_;
  Comparator comparator_;
  Recipe recipe_;
  /// Those of the plan with no node left float.
  std::vector<Plan::Fusion> fusions_;
  /// Of the model before it was equalized.
  Statistics statistics_;
};

} // namespace qfuse::detail
