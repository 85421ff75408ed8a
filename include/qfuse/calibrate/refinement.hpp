// Spends further passes over the samples on accuracy. A change stays only if it measures better.
#pragma once

#include "qfuse/calibrate/equalize.hpp"
#include "qfuse/calibrate/sensitivity.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

/// A figure for a candidate model that is higher the better it is, such as its top-1 accuracy.
using Metric = std::function<double(const Model& candidate)>;

namespace detail {

template <IsModel M> class Refinement {
public:
  /// `reference` is the float model as it was given.
  Refinement(const Workbench& bench, const M& reference, Placement placed, const Target& target,
             const PlanOptions& options, Method method)
      : bench_(&bench), target_(&target), options_(&options), referee_(bench, reference),
        recipe_{std::move(placed.model)}, plan_(std::move(placed.plan)), whole_plan_(plan_) {
    statistics_ = observe(bench, recipe_.prepared, reachable_values(graph(), plan_), true);
    recipe_.ranges = ranges_by(
        statistics_, [&](const Distribution& seen) { return range_of(seen, method, symmetric()); });
  }

  /// Costs at most about 30 times plain inference over the samples.
  void improve() {
    trial_feeds_ = std::clamp<std::size_t>(statistics_.feeds / 2, 16, 128);
    verdict_ = judge(recipe_, plan_, trial_feeds_);
    equalize_and_correct();
    try_ranges();
    leave_worst_float();
  }

  /// Leaves the most sensitive nodes float until the metric, or else the SQNR, reaches `floor`.
  /// Returns the figure that it reached.
  double keep_floor(double floor, const Metric& metric) {
    view_ = Probabilities::as_they_are;
    const auto score = [&](const std::vector<NodeId>& nodes) {
      const Plan plan = plan_without(nodes);
      return metric ? metric(recipe_.cook<M>(plan, *target_))
                    : worst_db(judge(recipe_, plan, all_feeds).outputs);
    };
    double reached = score(kept_);
    if (reached >= floor) {
      return reached;
    }
    verdict_ = judge(recipe_, plan_, 128);
    std::vector<NodeId> ranked = kept_;
    for (const Sensitivity& entry : measure_nodes(suspects(graph(), plan_, statistics_), 8)) {
      ranked.push_back(entry.node);
    }
    const auto first = [&](std::size_t count) {
      return std::vector<NodeId>(ranked.begin(),
                                 ranked.begin() + static_cast<std::ptrdiff_t>(count));
    };
    if (reached = score(ranked); !(reached >= floor)) {
      throw OptionError("the floor of " + std::to_string(floor) +
                        " is out of reach: with every layer float the model scores " +
                        std::to_string(reached) + "; ask for less");
    }
    std::size_t enough = ranked.size();
    for (std::size_t too_few = kept_.size(); too_few + 1 < enough;) {
      const std::size_t middle = (too_few + enough) / 2;
      const double figure = score(first(middle));
      (figure >= floor ? enough : too_few) = middle;
      reached = figure >= floor ? figure : reached;
    }
    // The last one may have been more than was needed, and so have made room for others.
    std::vector<NodeId> chosen = first(enough);
    for (std::size_t end = enough; end > kept_.size() + 1; --end) {
      std::vector<NodeId> fewer = chosen;
      fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(end - 2));
      if (const double figure = score(fewer); figure >= floor) {
        chosen = std::move(fewer);
        reached = figure;
      }
    }
    plan_ = plan_without(chosen);
    kept_ = std::move(chosen);
    return reached;
  }

  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }

  /// The nodes that were left float for accuracy.
  [[nodiscard]] std::vector<std::string> kept_float() const {
    std::vector<std::string> names;
    for (const NodeId node : kept_) {
      names.push_back(without_equalized_suffix(label(graph()[node])));
    }
    return names;
  }

private:
  [[nodiscard]] const Graph& graph() const { return recipe_.prepared.graph; }
  [[nodiscard]] bool symmetric() const { return target_->format().symmetric; }

  static Ranges ranges_by(const Statistics& statistics,
                          const std::function<Range(const Distribution&)>& method) {
    Ranges ranges;
    for (const auto& [name, seen] : statistics.tensors) {
      ranges[name] = method(seen);
    }
    return ranges;
  }

  Verdict judge(const Recipe& recipe, const Plan& plan, std::size_t feeds) {
    return referee_.judge(recipe.cook<M>(plan, *target_), target_->format().run_optimized, feeds,
                          view_);
  }

  /// Takes a recipe and its plan if they gain more than `margin` dB.
  bool offer(Recipe recipe, Plan plan, double margin = 0) {
    Verdict verdict = judge(recipe, plan, trial_feeds_);
    if (worst_db(verdict.outputs) <= worst_db(verdict_.outputs) + margin) {
      return false;
    }
    verdict_ = std::move(verdict);
    recipe_ = std::move(recipe);
    plan_ = std::move(plan);
    return true;
  }

  /// What was fused into a node stays float with it, or rules would quantize it by itself. They may
  /// still answer with Q/DQ in a new place, which then needs a range.
  Plan plan_without(std::vector<NodeId> nodes) {
    const std::set<NodeId> heads(nodes.begin(), nodes.end());
    const std::map<NodeId, Plan> parts = split_by_node(graph(), whole_plan_);
    for (const Plan::Fusion& fusion : whole_plan_.fusions) {
      if (heads.contains(fusion.into) && !parts.contains(fusion.node)) {
        nodes.push_back(fusion.node);
      }
    }
    Plan plan = make_plan<M>(recipe_.prepared, *target_, *options_, nodes);
    std::vector<Value> unseen = measured_values(graph(), plan);
    std::erase_if(unseen, [&](Value value) { return recipe_.ranges.contains(range_name(value)); });
    if (!unseen.empty()) {
      recipe_.ranges.merge(
          measure_ranges(*bench_, recipe_.prepared, unseen, Method::max, symmetric()));
    }
    return plan;
  }

  /// The quantized layers, in the graph's order.
  static std::vector<Filter> filters(const Graph& graph, const Plan& plan) {
    const std::map<NodeId, Plan> parts = split_by_node(graph, plan);
    std::vector<Filter> layers;
    for (const Node node : graph.nodes()) {
      if (const Filter layer(node);
          layer && parts.contains(node.id()) && node.input(0).constant() == nullptr) {
        layers.push_back(layer);
      }
    }
    return layers;
  }

  void equalize_and_correct() {
    Recipe even = recipe_;
    const std::vector<Filter> layers = filters(even.prepared.graph, plan_);
    std::vector<Channels> inputs;
    for (const Filter& layer : layers) {
      inputs.push_back(layer.input());
    }
    ChannelMoments moments = observe_channels(*bench_, even.prepared, inputs);
    Recipe plain = recipe_;
    plain.corrections = bias_corrections(layers, moments, target_->format());
    offer(std::move(plain), plan_, -0.5);
    if (!equalize::run(even.prepared.graph, plan_, layers, moments)) {
      return;
    }
    settle_names(even.prepared.graph);
    even.corrections = bias_corrections(layers, moments, target_->format());
    Plan plan = make_plan<M>(even.prepared, *target_, *options_);
    Statistics statistics =
        observe(*bench_, even.prepared, reachable_values(even.prepared.graph, plan), true);
    even.ranges = ranges_by(statistics, [&](const Distribution& seen) {
      return range_of(seen, Method::mse, symmetric());
    });
    // While a few tensors drown the rest in noise, the gain does not show yet.
    if (offer(std::move(even), std::move(plan), -1)) {
      statistics_ = std::move(statistics);
      whole_plan_ = plan_;
    }
  }

  void try_ranges() {
    for (const double caution : {0.5, 16.0}) {
      Recipe other = recipe_;
      other.ranges = ranges_by(statistics_, [&](const Distribution& seen) {
        return least_squares_range(seen, symmetric(), caution);
      });
      offer(std::move(other), plan_);
    }
  }

  std::vector<Sensitivity> measure_nodes(const std::vector<NodeId>& nodes, std::size_t feeds) {
    return sensitivities<M>(*bench_, recipe_, plan_, *target_, nodes,
                            worst_feeds(*bench_, referee_, verdict_, feeds), view_);
  }

  /// Measures as many of the suspects, on as many feeds, as the rest of the budget allows.
  std::vector<Sensitivity> measure_suspects(std::vector<NodeId> nodes) {
    const Costs costs(graph(), statistics_);
    const double run = costs.run * (target_->format().run_optimized ? 1 : 2);
    const double open = costs.open * 1.5;
    const double plain = costs.open + costs.run * static_cast<double>(statistics_.feeds);
    const double offers = 7 * (2 * open + run * static_cast<double>(verdict_.feeds.size()));
    const double budget = std::max(21 * plain - offers, 6 * plain);
    nodes.resize(std::min(nodes.size(), std::max<std::size_t>(64, nodes.size() / 3)));
    // Where a session is dear to open, more feeds cost little more.
    const double feeds =
        std::clamp((budget / static_cast<double>(nodes.size()) - open) / run,
                   std::min(2 + open / run / 4, 16.0), std::min(2 + open / run, 16.0));
    nodes.resize(std::min(nodes.size(),
                          static_cast<std::size_t>(budget / (open + std::floor(feeds) * run))));
    return measure_nodes(nodes, static_cast<std::size_t>(feeds));
  }

  void leave_float(const std::vector<NodeId>& nodes, double margin) {
    Plan plan = plan_without(nodes);
    kept_ = offer(recipe_, std::move(plan), margin) ? nodes : kept_;
  }

  /// A sixteenth of the layers, or a sixth. Each step has to gain a decibel.
  void leave_worst_float() {
    const std::vector<NodeId> nodes = suspects(graph(), plan_, statistics_);
    const auto is_layer = [&](NodeId node) {
      return match<pattern::linear_op>(graph()[node]).has_value();
    };
    const auto layers =
        static_cast<std::size_t>(std::count_if(nodes.begin(), nodes.end(), is_layer));
    if (layers < 6) {
      return;
    }
    const std::vector<Sensitivity> ranked = measure_suspects(nodes);
    std::vector<NodeId> chosen;
    std::size_t spent = 0;
    for (const std::size_t allowance : {layers / 16, layers / 6}) {
      const std::size_t before = chosen.size();
      for (const Sensitivity& entry : std::span(ranked).subspan(before)) {
        if (is_layer(entry.node) && spent == allowance) {
          break;
        }
        spent += is_layer(entry.node) ? 1U : 0U;
        chosen.push_back(entry.node);
      }
      if (chosen.size() > before) {
        leave_float(chosen, 1);
      }
    }
    // Many small losses outside the layers can add up. Without those Q/DQ the layers fuse with
    // less, so it has to halve the noise.
    chosen = kept_;
    std::copy_if(nodes.begin(), nodes.end(), std::back_inserter(chosen), [&](NodeId node) {
      return !is_layer(node) && std::find(kept_.begin(), kept_.end(), node) == kept_.end();
    });
    if (chosen.size() > kept_.size() && !target_->format().run_optimized) {
      leave_float(chosen, 3);
    }
  }

  const Workbench* bench_;
  const Target* target_;
  const PlanOptions* options_;
  Referee referee_;
  Recipe recipe_;
  Plan plan_;
  /// The plan with no node left float.
  Plan whole_plan_;
  Statistics statistics_;
  std::vector<NodeId> kept_;
  std::size_t trial_feeds_ = all_feeds;
  Verdict verdict_;
  Probabilities view_ = Probabilities::as_logits;
};

} // namespace detail
} // namespace qfuse
