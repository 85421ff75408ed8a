// The definitions for source.hpp.
#pragma once

#include "qfuse/runtime/harness.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse::detail {

QFUSE_INLINE Feed first_feed(const AnyRunner& runner, const AnySource& source, const Model& model,
                             const InputShapes& shapes) {
  return Harness(model, runner, source, shapes).samples().first();
}

} // namespace qfuse::detail
