// The step "widen": 8 bits for the 4-bit layers that make well over their share of the noise for
// their size. A tenth of the weights in 8 bits adds about 6% to the layers' bytes.
#pragma once

#include "qfuse/measure/budget.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/fallback.hpp"
#include "qfuse/support/linkage.hpp"

#include <cstddef>
#include <vector>

namespace qfuse {

QFUSE_INLINE Step steps::widen() {
  const auto run = [](Draft& draft, Context& context) {
    using namespace detail;
    const Graph& graph = draft.model().graph;
    std::vector<NodeGroup> layers;
    for (const auto& [id, own] : context.plan(draft).nodes) {
      if (own.mode() == Mode::int4 &&
          fallback_mode(graph[id], context.target()) == Mode::int8_weights) {
        layers.push_back({{{}, id}});
      }
    }
    std::vector<std::vector<Candidate>> forms;
    for (const Sensitivity& found :
         context.sensitivity(draft, layers, {.finalists = layers.size() / 3 + 1})) {
      const auto size = static_cast<double>(weight_count(graph[layers[forms.size()][0].id]));
      forms.push_back({{size, found.noise}, {2 * size, 0}});
    }
    for (std::size_t i = 0; const std::size_t form : spend(forms, {0.1, 1.5})) {
      if (const NodeAt& layer = layers[i++].front(); form != 0) {
        draft.set_precision(layer, {Mode::int8_weights}, {Cause::step, "best-effort"});
      }
    }
  };
  return {"widen", Needs::samples, run};
}

} // namespace qfuse
