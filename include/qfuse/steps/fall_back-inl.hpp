// The step "fall-back": the noisiest nodes compute in float, within a budget of time.
#pragma once

#include "qfuse/steps/api.hpp"
#include "qfuse/steps/fallback.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <vector>

namespace qfuse {
QFUSE_INLINE Step steps::fall_back(double share) {
  const auto run = [share](Draft& draft, Context& context) {
    using namespace detail;
    const Plan plan = context.plan(draft);
    const std::vector<NodeGroup> groups = layers_and_others(draft.model().graph, plan);
    const bool has_others = !groups.back().empty() || !groups.end()[-2].empty();
    if (share == 0 || (groups.size() == 2 && !has_others)) {
      return;
    }
    const RunTimes times = context.times(draft);
    const auto is_affordable = [&](const auto& layer) {
      return layer.second <= share * times.total;
    };
    if (has_others || std::ranges::any_of(times.in_float, is_affordable)) {
      const std::vector<NodeAt> nodes = worth_falling_back(
          groups, context.sensitivity(draft, groups, {.finalists = groups.size() / 3 + 2}), times,
          share);
      draft = with_fallback(draft, plan, context.target(), nodes, Weights::in_8_bits);
    }
  };
  return {"fall-back", Needs::samples, run};
}

} // namespace qfuse
