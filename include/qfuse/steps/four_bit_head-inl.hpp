// The step "four-bit-head". A last layer that is tied to the table loses too much in 4 bits unless
// it is scaled and fitted. But a token reads every weight once, and that layer may have a third.
#pragma once

#include "qfuse/steps/api.hpp"
#include "qfuse/steps/size_forms.hpp"
#include "qfuse/support/linkage.hpp"

#include <cstdint>

namespace qfuse {

QFUSE_INLINE Step steps::four_bit_head() {
  const auto run = [](Draft& draft, Context& context) {
    const Plan plan = context.plan(draft);
    const Ints& sizes = context.target().ladders.block_sizes;
    const std::int64_t asked = context.options().plan.block_size;
    for (const Layer& layer : sizes.empty() ? std::vector<Layer>() : context.layers(draft)) {
      if (layer.precision.mode == Mode::int8_weights &&
          !detail::has_users_mode(plan.of(layer.at)) &&
          !detail::TiedTables(draft.scopes()[layer.at.path].graph)
               .lookups_of(layer.node())
               .empty() &&
          detail::can_share_table(static_cast<std::int64_t>(layer.weights.depth()),
                                  asked != 0 ? asked : sizes.back())) {
        draft.set_precision(layer.at, {Mode::int4}, {Cause::step, "four-bit-head"});
      }
    }
  };
  return {"four-bit-head", Needs::nothing, run};
}

} // namespace qfuse
