// The steps "cheapest", with which the mode `auto` begins, and "store-uncalibrated".
#pragma once

#include "qfuse/pipeline/context.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/rungs.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE Step steps::cheapest() {
  const auto run = [](Draft& draft, Context& context) {
    using namespace detail;
    const Plan placed = context.placed(draft);
    const bool is_judged = context.offers() == Needs::samples && context.can_run();
    for (const Scope& scope : draft.scopes()) {
      for (const Node node : scope.graph.nodes()) {
        const NodeAt at{scope.path, node.id()};
        // The rules know which convolutions are too precise to round.
        if (weight_count(node) == 0 || (node.is("Conv") && !placed.of(at).is_quantized())) {
          continue;
        }
        // For a single token, rounding only the weights is as fast, and no outlier can spoil it.
        const Rung& safe = safe_rung(node, context.target());
        const Rung& rung =
            !is_judged || (context.has_decoder() && safe.mode != Mode::floating)
                ? safe
                : first_rung(node, context.target(), [](const Rung&) { return true; });
        if (rung.mode == Mode::floating) {
          draft.set_precision(at, {rung.mode}, {Cause::step, "too few weights to gain"});
        } else if (!is_calibrated(rung.mode) ||
                   (rung.mode != Mode::int8 && placed.of(at).is_quantized())) {
          Precision precision = precision_of(rung);
          // The kernel rounds its input in the same blocks, and a decoder's has outlier channels.
          if (const Ints& blocks = context.target().ladders.block_sizes;
              context.has_decoder() && !blocks.empty() && context.options().plan.block_size == 0) {
            precision.block_size = blocks.back();
          }
          draft.set_precision(at, precision, {Cause::step, "cheapest"});
        }
      }
    }
  };
  return {"cheapest", Needs::nothing, run};
}

QFUSE_INLINE Step steps::store_uncalibrated() {
  const auto run = [](Draft& draft, Context& context) {
    const Plan plan = context.plan(draft);
    for (const Scope& scope : draft.scopes()) {
      for (const auto& [id, own] : plan.within(scope.path).nodes) {
        const Cause cause = own.exclusion.value_or(Reason()).cause;
        if (cause != Cause::unknown_range && cause != Cause::mixed_ranges) {
          continue;
        }
        if (const Rung& rung = detail::safe_rung(scope.graph[id], context.target());
            rung.mode != Mode::floating) {
          draft.set_precision({scope.path, id}, detail::precision_of(rung),
                              {Cause::step, cause == Cause::unknown_range
                                                ? "the samples show nothing of it"
                                                : "its input joins very different ranges"});
        }
      }
    }
  };
  return {"store-uncalibrated", Needs::ranges, run};
}

} // namespace qfuse
