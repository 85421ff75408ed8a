// Which nodes cost the outputs most, found by quantizing them one at a time.
#pragma once

#include "qfuse/calibrate/bias.hpp"
#include "qfuse/calibrate/fidelity.hpp"
#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/quantize/insertion.hpp"
#include "qfuse/quantize/placement.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// All that decides a Q/DQ model, short of its plan.
struct Recipe {
  Model prepared;
  /// For every value that a plan with more nodes left float may need.
  Ranges ranges{};
  std::vector<BiasCorrection> corrections{};

  template <IsModel M = Model>
  [[nodiscard]] Model cook(const Plan& plan, const Target& target) const {
    M model = prepared;
    correct_biases(model.graph, plan, corrections);
    return apply_plan(std::move(model), plan, target, ranges);
  }
};

/// What `plan` measures, and what may need a range of its own once its neighbours stay float.
inline std::vector<Value> reachable_values(const Graph& graph, const Plan& plan) {
  std::vector<Value> values = measured_values(graph, plan);
  const auto add = [&](Value value) {
    if (is_floating(value.element_type()) && value.constant() == nullptr && value.use_count() > 0) {
      values.push_back(value);
    }
  };
  for (const Plan::Input& input : plan.inputs) {
    add(graph[input.node].input(input.port));
  }
  for (const Plan::Output& output : plan.outputs) {
    add(graph[output.value]);
  }
  std::sort(values.begin(), values.end(), [](Value a, Value b) { return a.id() < b.id(); });
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

/// The nodes that a plan quantizes, each with its own part of the plan.
inline std::map<NodeId, Plan> split_by_node(const Graph& graph, const Plan& plan) {
  std::map<NodeId, Plan> parts;
  for (const Plan::Input& input : plan.inputs) {
    parts[input.node].inputs.push_back(input);
  }
  std::map<NodeId, NodeId> heads;
  for (const Plan::Fusion& fusion : plan.fusions) {
    heads[fusion.node] = fusion.into;
  }
  for (const Plan::Output& output : plan.outputs) {
    const NodeId producer = graph[output.value].producer().id();
    if (const auto part = parts.find(heads.contains(producer) ? heads[producer] : producer);
        part != parts.end()) {
      part->second.outputs.push_back(output);
    }
  }
  return parts;
}

/// How large a tensor's peak is beside its typical element. Rounding hurts most where this is high.
inline double crest(const Distribution& seen) {
  if (seen.counts.empty() || seen.peak() == 0) {
    return 0;
  }
  std::vector<double> counts = magnitudes(seen);
  counts.front() -= static_cast<double>(seen.counts[zero_slots]);
  return static_cast<double>(counts.size()) /
         (static_cast<double>(percentile_cut(counts, 0.5)) + 0.5);
}

/// The quantized nodes, those that round the most uneven tensors first. It is a guess, at no cost.
inline std::vector<NodeId> suspects(const Graph& graph, const Plan& plan,
                                    const Statistics& statistics) {
  std::multimap<double, NodeId, std::greater<>> ranked;
  for (const auto& [node, part] : split_by_node(graph, plan)) {
    double worst = 0;
    const auto weigh = [&](Value value) {
      const auto seen = statistics.tensors.find(range_name(value));
      worst = seen == statistics.tensors.end() ? worst : std::max(worst, crest(seen->second));
    };
    for (const Plan::Input& input : part.inputs) {
      weigh(graph[node].input(input.port));
    }
    for (const Plan::Output& output : part.outputs) {
      weigh(graph[output.value]);
    }
    ranked.emplace(worst, node);
  }
  std::vector<NodeId> nodes;
  for (const auto& entry : ranked) {
    nodes.push_back(entry.second);
  }
  return nodes;
}

/// Rough times for a model in nanoseconds. They come from its sizes and not from a clock, so that
/// work which is planned by them gives the same result every time.
struct Costs {
  double open = 0;
  double run = 0;

  Costs(const Graph& graph, const Statistics& statistics) {
    for (const Node node : graph.nodes()) {
      open += 8e4;
      run += 3e3;
      for (const Value input : node.inputs()) {
        open += input.constant() == nullptr ? 0 : 5 * static_cast<double>(input.constant()->size());
      }
      const auto seen = statistics.tensors.find(range_name(node.input(0)));
      if (const Filter layer(node); layer && seen != statistics.tensors.end()) {
        const auto& counts = seen->second.counts;
        const double elements = std::accumulate(counts.begin(), counts.end(), 0.0) /
                                static_cast<double>(statistics.feeds);
        const double products =
            static_cast<double>(layer.weight().size()) / static_cast<double>(layer.input().count);
        run += elements * (1 + products / 25);
      }
    }
  }
};

/// A feed, with what the float model makes of it.
struct Witness {
  Feed feed;
  std::vector<Tensor> outputs;
};

/// The `count` feeds on which a model erred most, which tell most about its layers.
inline std::vector<Witness> worst_feeds(const Workbench& bench, Referee& referee,
                                        const Verdict& verdict, std::size_t count) {
  std::vector<double> sorted = verdict.feeds;
  std::sort(sorted.begin(), sorted.end());
  count = std::min(count, sorted.size());
  std::vector<Witness> witnesses;
  std::size_t index = 0;
  bench.samples().read([&](const Feed& feed) {
    if (verdict.feeds[index] <= sorted[count - 1]) {
      witnesses.push_back({feed, referee.reference(index, feed)});
    }
    return witnesses.size() < count && ++index < sorted.size();
  });
  return witnesses;
}

struct Sensitivity {
  NodeId node;
  /// Noise over signal in the worst output, with this node alone quantized.
  double noise;
};

/// The most sensitive first.
template <IsModel M = Model>
std::vector<Sensitivity> sensitivities(const Workbench& bench, const Recipe& recipe,
                                       const Plan& plan, const Target& target,
                                       std::span<const NodeId> nodes,
                                       const std::vector<Witness>& witnesses, Probabilities view) {
  const std::map<NodeId, Plan> parts = split_by_node(recipe.prepared.graph, plan);
  std::vector<Sensitivity> found(nodes.size());
  bench.spread("measuring layers", nodes.size(), [&](std::size_t index) {
    Plan part = parts.at(nodes[index]);
    part.ties = plan.ties;
    const AnySession session =
        bench.open(recipe.cook<M>(part, target), target.format().run_optimized);
    OrderedSum<Energy> total;
    for (std::size_t i = 0; i < witnesses.size(); ++i) {
      total.add(i, energies_of(witnesses[i].outputs, session(witnesses[i].feed), view));
    }
    found[index] = {nodes[index], std::pow(10, -worst_db(total.sums()) / 10)};
  });
  std::stable_sort(found.begin(), found.end(),
                   [](const auto& a, const auto& b) { return a.noise > b.noise; });
  return found;
}

} // namespace qfuse::detail
