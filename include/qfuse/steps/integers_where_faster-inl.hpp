// The step "integers-where-faster". Between small or depthwise layers, converting the tensors can
// take longer than the kernels save. It starts from the faster of all layers on integers and none,
// and then tries the other way for each region.
#pragma once

#include "qfuse/steps/api.hpp"
#include "qfuse/steps/stored_layers.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse {

QFUSE_INLINE Step steps::integers_where_faster() {
  const auto run = [](Draft& draft, Context& context) {
    // So far ahead of float, no region is likely to lose.
    constexpr double clear_lead = 0.6;
    // Timings this short vary by a few percent.
    constexpr double margin = 0.97;
    constexpr std::size_t most_regions = 5;
    const std::vector<NodeAt> layers = detail::integer_layers(draft, context);
    const double cost = layers.empty() ? 0 : context.cost(draft);
    if (cost < clear_lead) {
      return;
    }
    const std::size_t regions = std::min(layers.size(), most_regions);
    std::vector<bool> stored(regions, cost > margin);
    const auto candidate = [&] {
      std::vector<NodeAt> chosen;
      for (std::size_t i = 0; i < layers.size(); ++i) {
        if (stored[i * regions / layers.size()]) {
          chosen.push_back(layers[i]);
        }
      }
      return detail::with_stored(draft, context.target(), chosen);
    };
    // While it is empty, the one to beat is the float model.
    std::optional<Draft> best = cost > margin ? std::nullopt : std::optional(draft);
    for (std::size_t region = 0; regions > 1 && region < regions; ++region) {
      stored[region].flip();
      Draft trial = candidate();
      const auto wins = [&] { return context.cost(trial, best ? &*best : nullptr) < margin; };
      // A gain is timed twice, since the best of several trials is likely to have been lucky.
      if (const bool won = wins(); won && wins()) {
        best = std::move(trial);
      } else {
        stored[region].flip();
      }
    }
    draft = best ? *best : candidate();
  };
  return {"integers-where-faster", Needs::samples, run};
}

} // namespace qfuse
