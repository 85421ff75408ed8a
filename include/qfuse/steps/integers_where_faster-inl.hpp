// The step "integers-where-faster". Between small or depthwise layers, converting the tensors can
// take longer than the kernels save. It starts from the faster of all layers on integers and none,
// and then tries the other way for each region.
#pragma once

#include "qfuse/pipeline/context.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/rungs.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// In the order in which they run, with those of bodies last.
inline std::vector<NodeAt> integer_layers(const Draft& draft, Context& context) {
  const Plan& plan = context.placed(draft);
  std::vector<NodeAt> layers = quantized_nodes(draft.scopes(), plan);
  std::erase_if(layers, [&](const NodeAt& at) {
    const Node node = draft.scopes()[at];
    return weight_count(node) == 0 ||
           rung_in(plan.of(at), ladder_of(node, context.target())).stored_only;
  });
  return layers;
}

/// `stored` says which of some equal runs of the layers compute in float.
inline Draft with_stored(Draft draft, const Target& target, const std::vector<NodeAt>& layers,
                         const std::vector<bool>& stored) {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (stored[i * stored.size() / layers.size()]) {
      const Rung& rung = first_rung(draft.scopes()[layers[i]], target,
                                    [](const Rung& each) { return each.stored_only; });
      draft.set_precision(layers[i], precision_of(rung),
                          {Cause::step, "integers are no faster here"});
    }
  }
  return draft;
}

} // namespace detail

QFUSE_INLINE Step steps::integers_where_faster(double share) {
  const auto run = [share](Draft& draft, Context& context) {
    // So far ahead of float, no region is likely to lose.
    constexpr double clear_lead = 0.6;
    // Times are estimates, so each change must gain this much.
    constexpr double margin = 0.95;
    constexpr std::size_t most_regions = 5;
    const std::vector<NodeAt> layers = detail::integer_layers(draft, context);
    // A token reads each weight once, so its time goes by their bytes.
    const double cost = layers.empty() || context.has_decoder() ? 0 : context.cost(draft);
    if (cost < clear_lead) {
      return;
    }
    std::vector<bool> stored(std::min(layers.size(), most_regions), cost > share);
    double least = cost > share ? share / margin : cost;
    for (std::size_t region = 0; stored.size() > 1 && region < stored.size(); ++region) {
      stored[region].flip();
      const double own = context.cost(detail::with_stored(draft, context.target(), layers, stored));
      if (own < margin * least) {
        least = own;
      } else {
        stored[region].flip();
      }
    }
    draft = detail::with_stored(draft, context.target(), layers, stored);
  };
  return {"integers-where-faster", Needs::nothing, run};
}

} // namespace qfuse
