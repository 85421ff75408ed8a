// The steps that options choose. More effort only adds steps on trial, so it never gives less.
#pragma once

#include "qfuse/steps/api.hpp"
#include "qfuse/steps/conditions.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <concepts>
#include <functional>
#include <optional>
#include <utility>

namespace qfuse {
namespace detail {

/// Makes the list for one call. The target must outlive it.
class DefaultSteps {
public:
  DefaultSteps(const Target& target, const QuantizeOptions& options, Needs offers)
      : target_(&target), options_(resolved(options, offers)),
        size_(std::exchange(options_.size, std::nullopt)), offers_(offers),
        samples_(offers == Needs::samples),
        wanted_(wants_more(options_, floor_for(options_, offers))),
        fit_(steps::fit_weights(options.rounding)) {}

  Pipeline list() && {
    options_.plan.mode == Mode::automatic ? automatic() : named();
    if (options_.effort == Effort::best) {
      add_if(any_mode([](Mode mode) { return mode == Mode::int4; }),
             if_better("best-widths", {steps::climb({Resource::bytes, 0.1}), fit_}));
      add_if(options_.float_budget > 0,
             if_better("best-fallback", {steps::climb({.share = options_.float_budget / 100})}));
    }
    return size_ ? with_size(*size_) : std::move(steps_);
  }

private:
  /// A decoder's weights begin in 8 bits, and their noise is nothing beside that of 4.
  [[nodiscard]] Pipeline with_size(std::size_t most) const {
    Pipeline all;
    for (const Step& step : steps_.steps()) {
      // The step's own condition may run the model, so it is asked last.
      Step own = step;
      own.when = [step](const Draft& draft, Context& context) {
        return (step.name == "cheapest" || !context.has_decoder()) &&
               (!step.when || step.when(draft, context));
      };
      all.add(std::move(own));
    }
    return all.add(steps::size(most));
  }

  void named() {
    calibrate_if(offers_ != Needs::nothing || any_mode(is_calibrated));
    add_if(samples_ || options_.effort == Effort::best, free_steps(0));
    if (samples_ && options_.plan.mode == Mode::int4) {
      steps_.add(when(has_decoder, steps::four_bit_head()));
      steps_.add(when(has_decoder, steps::scale_channels()));
    }
    add_if(samples_ && any_mode([](Mode mode) { return mode != Mode::int8; }), fit_);
    floor_up_to(named_mode_floor);
  }

  void automatic() {
    const bool stores =
        target_->ladders.has(Mode::int8_weights) && !target_->format().float_weights;
    const bool weighs_time = (stores || target_->cost) && !lists_nodes(options_.plan);
    add_if(!target_->format().float_weights, steps::cheapest());
    add_if(samples_ && weighs_time, steps::integers_where_faster());
    calibrate_if(samples_ || !stores || any_mode(is_calibrated));
    add_if(samples_ && stores, steps::store_uncalibrated());
    steps_.add(on_any_feeds(when(needs_rescaling, steps::rescale_products()), offers_));
    if (samples_) {
      add_if(stores,
             when(has_noisy_decoder,
                  if_better("decoder-channels", {steps::scale_channels(Mode::int8_weights)})));
      // The few layers that ruin a network would hide what the other steps gain.
      floor_up_to(named_mode_floor);
      // Reaching the floor would use up a small lead over float.
      add_if(weighs_time, when(misses_floor, steps::integers_where_faster(0.85)));
    }
    add_if(samples_ || options_.effort == Effort::best, free_steps(0.25));
    steps_.add(on_any_feeds(
        when(wanted_, when(has_many_products, if_better("fitted-weights", {fit_}))), offers_));
    add_if(samples_ && stores,
           when(wanted_, if_better("stored-layers", {steps::correct_bias({Mode::int8_weights})})));
    // The floor on drawn feeds has its margin already.
    floor_up_to(exact_db, samples_ ? 0.05 : 0);
    add_if(samples_ && stores, when(std::not_fn(can_run), steps::cheapest()));
    add_if(weighs_time, steps::integers_where_faster());
  }

  void calibrate_if(bool needs_ranges) {
    add_if(needs_ranges, steps::calibrate());
    add_if(samples_ && target_->format().smooths && options_.method != Method::max,
           steps::smooth_quant());
    add_if(samples_ && any_mode([](Mode mode) { return mode == Mode::fp8; }),
           steps::correct_bias({Mode::fp8}));
  }

  /// They cost no time when the model runs. Static layers must make up this share of all.
  [[nodiscard]] Step free_steps(double share) const {
    Step step = if_better("static-layers", {steps::equalize()});
    if (options_.method == Method::mse) {
      step.on_trial.push_back(steps::search_ranges());
    }
    if (options_.rounding.compensate != nullptr) {
      step.on_trial.push_back(steps::fit_static_weights(options_.rounding));
    }
    step.on_trial.push_back(steps::correct_bias());
    return when(wanted_, when(has_layers(&Layer::is_static, share), std::move(step)));
  }

  /// It goes no further than the default floor, so that a higher one only adds to the default.
  void floor_up_to(double most, double spare = 0) {
    const std::optional<double> own = floor_for(options_, offers_);
    const std::optional<double> usual =
        floor_for({.plan = options_.plan, .check = options_.check}, offers_);
    if (own && usual && !options_.metric) {
      steps_.add(on_any_feeds(steps::floor(std::min({*own, *usual, most}), spare), offers_));
    }
  }

  /// Whether the model, or one of its nodes, is to be in a mode for which a test holds.
  template <std::predicate<Mode> Holds> [[nodiscard]] bool any_mode(const Holds& holds) const {
    return holds(options_.plan.mode) ||
           std::ranges::any_of(options_.plan.node_modes, holds, &PlanOptions::NodeMode::mode);
  }

  void add_if(bool applies, Step step) {
    if (applies) {
      steps_.add(std::move(step));
    }
  }

  const Target* target_;
  QuantizeOptions options_;
  /// The other steps are as without it.
  std::optional<std::size_t> size_;
  Needs offers_;
  bool samples_;
  Condition wanted_;
  Step fit_;
  Pipeline steps_;
};

QFUSE_INLINE std::optional<Step> floor_step(const QuantizeOptions& options, Needs offers) {
  const std::optional<double> floor = floor_for(options, offers);
  return !floor             ? std::optional<Step>()
         : options.min_sqnr ? steps::floor(*floor)
                            : on_any_feeds(steps::floor(*floor), offers);
}

} // namespace detail

QFUSE_INLINE Pipeline default_pipeline(const Target& target, const QuantizeOptions& options,
                                       Needs offers) {
  return detail::DefaultSteps(target, options, offers).list();
}

} // namespace qfuse
