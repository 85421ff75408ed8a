// The step "start-dynamic", with which the mode `auto` begins. Convolutions stay static.
#pragma once

#include "qfuse/steps/api.hpp"
#include "qfuse/steps/fallback.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE Step steps::start_dynamic() {
  const auto run = [](Draft& draft, Context& context) {
    for (const Scope& scope : draft.scopes()) {
      for (const Node node : scope.graph.nodes()) {
        if (node.is("Conv") || detail::weight_count(node) == 0) {
          continue;
        }
        const auto choose = [&](Mode mode, const char* why) {
          draft.set_precision({scope.path, node.id()}, {mode}, {Cause::step, why});
        };
        const Mode fallback = detail::fallback_mode(node, context.target());
        if (fallback == Mode::floating) {
          choose(fallback, "auto: too few weights to gain");
        } else if (node.is("LSTM") || (WeightMatrix(node) && node.input(0).constant() == nullptr) ||
                   (node.is("Gemm") && node.input(1).constant() != nullptr)) {
          choose(Mode::dynamic, "auto");
        } else {
          choose(fallback, "auto: it has no dynamic kernel");
        }
      }
    }
  };
  return {"start-dynamic", Needs::samples, run};
}

} // namespace qfuse
