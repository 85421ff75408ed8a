// The step "calibrate".
#pragma once

#include "qfuse/pipeline/context.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE Step steps::calibrate() {
  return {"calibrate", Needs::ranges,
          [](Draft& draft, Context& context) { draft.set_ranges(context.plan(draft).ranges); }};
}

} // namespace qfuse
