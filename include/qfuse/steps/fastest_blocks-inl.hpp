// The step "fastest-blocks". A token reads every weight once, so all that is stored beside 4 bits
// shows in its time: the zero points, and a last layer in 8 bits.
#pragma once

#include "qfuse/steps/api.hpp"
#include "qfuse/steps/size_forms.hpp"
#include "qfuse/support/linkage.hpp"

#include <cstdint>

namespace qfuse {

QFUSE_INLINE Step steps::fastest_blocks() {
  const auto run = [](Draft& draft, Context& context) {
    const Plan plan = context.plan(draft);
    const Ints& sizes = context.target().ladders.block_sizes;
    const std::int64_t asked = context.options().plan.block_size;
    for (const Layer& layer : sizes.empty() ? std::vector<Layer>() : context.layers(draft)) {
      const detail::TiedTables tables(draft.scopes()[layer.at.path].graph);
      const bool is_tied = layer.precision.mode != Mode::int4 &&
                           !tables.lookups_of(layer.node()).empty() &&
                           detail::can_share_table(static_cast<std::int64_t>(layer.weights.depth()),
                                                   asked != 0 ? asked : sizes.back());
      if ((layer.precision.mode == Mode::int4 || is_tied) &&
          !detail::has_users_mode(plan.of(layer.at))) {
        draft.set_precision(layer.at, {.mode = Mode::int4, .symmetric = true},
                            {Cause::step, "fastest-blocks"});
      }
    }
  };
  return {"fastest-blocks", Needs::nothing, run};
}

} // namespace qfuse
