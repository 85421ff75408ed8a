// Which nodes are worth letting fall back to float, and what they become.
#pragma once

#include "qfuse/measure/budget.hpp"
#include "qfuse/ops/weight_matrix.hpp"
#include "qfuse/pipeline/context.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Small and depthwise kernels would save next to nothing in 8 bits, and lose the most.
inline Mode fallback_mode(Node node, const Target& target) {
  const bool has_mode =
      std::ranges::count(target.modes(), Mode::int8_weights) != 0 && !target.format().float_weights;
  const bool is_depthwise =
      node.is("Conv") && LinearLayer(node).groups() > 1 && LinearLayer(node).inputs() == 1;
  return has_mode && weight_count(node) >= 1024 && !is_depthwise ? Mode::int8_weights
                                                                 : Mode::floating;
}

enum class Weights : bool { in_float, in_8_bits };

/// What `plan` fuses into one of the nodes stays float with it, or the rules would quantize that by
/// itself.
inline Draft with_fallback(Draft draft, const Plan& plan, const Target& target,
                           std::span<const NodeAt> nodes, Weights weights) {
  const std::set<NodeAt> heads(nodes.begin(), nodes.end());
  for (const Scope& scope : draft.scopes()) {
    for (const auto& [id, own] : plan.within(scope.path).nodes) {
      if (own.fused_into && heads.contains({scope.path, own.fused_into->choice})) {
        draft.set_precision({scope.path, id}, {Mode::floating}, {Cause::step, "kept-float"});
      }
    }
  }
  for (const NodeAt& node : nodes) {
    const Mode mode = weights == Weights::in_8_bits ? fallback_mode(draft.scopes()[node], target)
                                                    : Mode::floating;
    draft.set_precision(node, {mode}, {Cause::accuracy, "kept-float"});
  }
  return draft;
}

/// A group for each layer with quantized activations, and then two for the other nodes: those that
/// round a tensor of their own, and those that read one which a layer needs as integers anyway.
/// Where results are quantized, a float node between two layers would gain nothing, so those two
/// groups are empty.
inline std::vector<NodeGroup> layers_and_others(const Graph& graph, const Plan& plan) {
  std::set<ValueId> layer_inputs;
  for (const auto& [id, own] : plan.nodes) {
    for (const auto& input : own.inputs) {
      if (is_weighted_layer(graph[id])) {
        layer_inputs.insert(graph[id].input(input.first).id());
      }
    }
  }
  const bool rounds_results = std::ranges::any_of(
      plan.values, [](const auto& entry) { return entry.second.output.has_value(); });
  std::vector<NodeGroup> groups;
  NodeGroup alone;
  NodeGroup shared;
  for (const auto& [id, own] : plan.nodes) {
    const Node node = graph[id];
    const auto is_shared = [&](const auto& input) {
      return layer_inputs.contains(node.input(input.first).id());
    };
    if (!own.is_quantized() || is_weight_only(own.mode()) || is_recurrent(node)) {
      continue;
    }
    if (is_weighted_layer(node)) {
      groups.push_back({{{}, id}});
    } else if (!rounds_results && is_floating(node.output().element_type())) {
      (std::ranges::all_of(own.inputs, is_shared) ? shared : alone).push_back({{}, id});
    }
  }
  groups.push_back(std::move(alone));
  groups.push_back(std::move(shared));
  return groups;
}

/// Of the measured `layers_and_others`. A layer must make twice the noise of a usual one. The other
/// nodes are taken where that gains half a dB.
inline std::vector<NodeAt> worth_falling_back(const std::vector<NodeGroup>& groups,
                                              const std::vector<Sensitivity>& found,
                                              const RunTimes& times, double share) {
  const std::size_t layers = groups.size() - 2;
  std::vector<double> noises;
  std::ranges::transform(std::span(found).first(layers), std::back_inserter(noises),
                         &Sensitivity::noise);
  std::ranges::sort(noises);
  std::vector<std::vector<Candidate>> forms;
  for (std::size_t i = 0; i < layers; ++i) {
    forms.push_back({{0, found[i].noise}});
    // A layer whose weight is not known is taken for an average one.
    const auto known = times.in_float.find(groups[i].front().id);
    if (found[i].noise > 2 * noises[(layers - 1) / 2]) {
      forms.back().push_back({known != times.in_float.end()
                                  ? std::max(known->second, 1.0)
                                  : 2 * times.total / static_cast<double>(layers)});
    }
  }
  forms.push_back({{times.total}});
  // A fiftieth of the noise is a tenth of a decibel.
  const std::vector<std::size_t> taken = spend(forms, {.share = share, .least_gain = 0.02});
  std::vector<NodeAt> nodes;
  double noise = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (i < layers ? taken[i] != 0 : found[i].noise > noise / 8) {
      nodes.insert(nodes.end(), groups[i].begin(), groups[i].end());
    } else if (i < layers) {
      noise += found[i].noise;
    }
  }
  return nodes;
}

} // namespace qfuse::detail
