// Layers that compute in float, from weights that are stored in 8 bits.
#pragma once

#include "qfuse/plan/pruning.hpp"
#include "qfuse/steps/fallback.hpp"

#include <span>
#include <vector>

namespace qfuse::detail {

/// In the order in which they run, with those of bodies last.
inline std::vector<NodeAt> integer_layers(const Draft& draft, Context& context) {
  const Plan plan = context.plan(draft);
  std::vector<NodeAt> layers = quantized_nodes(draft.scopes(), plan);
  std::erase_if(layers, [&](const NodeAt& at) {
    const Node node = draft.scopes()[at];
    return weight_count(node) == 0 ||
           (!LinearLayer(node).is_product() && is_weight_only(plan.of(at).mode()));
  });
  return layers;
}

inline Draft with_stored(Draft draft, const Target& target, std::span<const NodeAt> layers) {
  for (const NodeAt& layer : layers) {
    draft.set_precision(layer,
                        {.mode = fallback_mode(draft.scopes()[layer], target), .stored_only = true},
                        {Cause::step, "auto: integers are no faster here"});
  }
  return draft;
}

} // namespace qfuse::detail
