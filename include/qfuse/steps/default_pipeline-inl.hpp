// The steps that options choose. More effort only adds steps on trial, so it never gives less.
#pragma once

#include "qfuse/pipeline/context.hpp"
#include "qfuse/plan/placement.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <string>
#include <utility>

namespace qfuse {
namespace detail {

/// Whether the model, or one of its nodes, is to be in a mode for which a test holds.
template <std::predicate<Mode> Holds> bool any_mode(const PlanOptions& plan, const Holds& holds) {
  return holds(plan.mode) ||
         std::ranges::any_of(plan.node_modes, holds, &PlanOptions::NodeMode::mode);
}

/// They cost no time when the model runs. `least` is how many static layers make them worth trying.
inline Step free_steps(std::string name, const QuantizeOptions& options, std::ptrdiff_t least) {
  Step step = if_better(std::move(name), {steps::equalize()});
  if (options.method == Method::mse) {
    step.on_trial.push_back(steps::search_ranges());
  }
  if (options.rounding.compensate != nullptr) {
    step.on_trial.push_back(steps::fit_static_weights(options.rounding));
  }
  step.on_trial.push_back(steps::correct_bias());
  step.when = [least](const Draft& draft, Context& context) {
    return std::ranges::count_if(context.layers(draft), &Layer::is_static) >= least;
  };
  return step;
}

} // namespace detail

QFUSE_INLINE Pipeline default_pipeline(const Target& target, const QuantizeOptions& options,
                                       Needs offers) {
  using namespace detail;
  const PlanOptions& plan = options.plan;
  const bool samples = offers == Needs::samples;
  const bool automatic = plan.mode == Mode::automatic;
  const Step fit = steps::fit_weights(options.rounding);
  Pipeline pipeline;
  if (automatic) {
    pipeline.add(steps::start_dynamic());
  }
  if (offers != Needs::nothing || any_mode(plan, is_calibrated)) {
    pipeline.add(steps::calibrate());
  }
  if (samples && target.format().smooths && options.method != Method::max) {
    pipeline.add(steps::smooth_quant());
  }
  if (samples && any_mode(plan, [](Mode mode) { return mode == Mode::fp8; })) {
    pipeline.add(steps::correct_bias({Mode::fp8}));
  }
  if (automatic) {
    if (!lists_nodes(plan)) {
      pipeline.add(steps::integers_where_faster());
    }
    // One patch embedding in front of a transformer is not worth two more models.
    pipeline.add(free_steps("static-layers", options, 2));
    pipeline.add(steps::mix_precisions(!lists_nodes(plan)));
  }
  if (samples && any_mode(plan, [](Mode mode) { return mode != Mode::int8; })) {
    pipeline.add(fit);
  }
  if (options.effort == Effort::best) {
    if (any_mode(plan, [](Mode mode) { return mode == Mode::int4; })) {
      pipeline.add(if_better("best-widths", {steps::widen(), fit}));
    }
    if (!automatic) {
      pipeline.add(free_steps("best-static-layers", options, 1));
    }
    pipeline.add(if_better("best-fallback", {steps::fall_back(options.float_budget / 100)}));
  }
  return pipeline;
}

} // namespace qfuse
