// When the default pipeline takes a step, and when it passes over one.
#pragma once

#include "qfuse/pipeline/context.hpp"
#include "qfuse/steps/rescaling.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail {

using Condition = std::function<bool(const Draft&, Context&)>;

/// In `auto`, a model that clears the floor at once pays for nothing more. Any other takes the
/// steps that cost no run time until it is well above.
inline bool is_good(const Draft& draft, Context& context) {
  constexpr double ample_db = 30;
  return context.first_sqnr(draft) >= automatic_floor + floor_margin_db ||
         context.sqnr(draft) >= ample_db;
}

/// The step's own condition is asked first.
inline Step when(Condition condition, Step step) {
  step.when = [own = std::move(step.when), condition = std::move(condition)](const Draft& draft,
                                                                             Context& context) {
    return (!own || own(draft, context)) && condition(draft, context);
  };
  return step;
}

inline bool can_run(const Draft& /*draft*/, Context& context) { return context.can_run(); }

inline bool has_decoder(const Draft& /*draft*/, Context& context) { return context.has_decoder(); }

/// Below this, the KL divergence of a decoder nears 0.01, and its text strays from float's.
inline bool has_noisy_decoder(const Draft& draft, Context& context) {
  constexpr double ample_db = 24;
  return context.has_decoder() && context.can_run() && context.sqnr(draft) < ample_db;
}

/// Without samples it runs on drawn feeds, if the model takes any.
inline Step on_any_feeds(Step step, Needs offers) {
  if (offers != Needs::nothing) {
    return step;
  }
  step.needs = offers;
  for (Step& inner : step.on_trial) {
    inner.needs = offers;
  }
  return when(can_run, std::move(step));
}

/// Whether a draft is worth steps that take long.
inline Condition wants_more(const QuantizeOptions& options, std::optional<double> floor) {
  return [floor, is_best = options.effort == Effort::best,
          automatic = options.plan.mode == Mode::automatic](const Draft& draft, Context& context) {
    return is_best || (context.can_run() && (context.target().format().always_refines ||
                                             (automatic && !is_good(draft, context)) ||
                                             (floor && context.score(draft, *floor) < *floor)));
  };
}

inline bool misses_floor(const Draft& draft, Context& context) {
  return context.can_run() && context.sqnr(draft) < automatic_floor;
}

/// Whether a test holds for some layers, and for at least this share of all. A few are not worth
/// passes over the samples of their own.
inline Condition has_layers(std::function<bool(const Layer&)> holds, double share) {
  return [holds = std::move(holds), share](const Draft& draft, Context& context) {
    const std::vector<Layer> layers = context.layers(draft);
    const auto count = static_cast<double>(std::ranges::count_if(layers, holds));
    return count > 0 && count >= share * static_cast<double>(layers.size());
  };
}

inline bool has_many_products(const Draft& draft, Context& context) {
  const auto is_product = [](const Layer& layer) {
    return scales_at_run_time(layer) && !layer.precision.stored_only;
  };
  return has_layers(is_product, 0.5)(draft, context);
}

/// Without samples, products begin in a slow form. The judging feeds may never reach a body.
inline bool needs_rescaling(const Draft& draft, Context& context) {
  return !context.has_decoder() && context.can_run() &&
         (context.offers() != Needs::samples ||
          (has_many_products(draft, context) &&
           (!context.placed(draft).bodies.empty() || !is_good(draft, context))));
}

} // namespace qfuse::detail
