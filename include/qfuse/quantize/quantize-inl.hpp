// The one route from a float model to a quantized one: place, take the steps, keep the floor,
// check.
#pragma once

#include "qfuse/model/files/output.hpp"
#include "qfuse/plan/modules.hpp"
#include "qfuse/plan/provenance.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/targets/api.hpp"

#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

inline Pipeline steps_for(const Target& target, const QuantizeOptions& options, Needs offers) {
  Pipeline steps = options.pipeline ? *options.pipeline : default_pipeline(target, options, offers);
  const std::optional<Step> floor = floor_step(options, offers);
  return floor ? steps.add(*floor) : steps;
}

inline void require_needs(const std::vector<Step>& steps, const Target& target, Needs offers) {
  for (const Step& step : steps) {
    if (step.needs > offers) {
      std::string modes;
      for (const Mode mode : target.modes()) {
        if (!is_calibrated(mode) && step.needs == Needs::ranges) {
          append_item(modes, to_string(mode));
        }
      }
      throw MissingSamples("the step " + in_quotes(step.name) + " needs " +
                           (step.needs == Needs::ranges       ? "samples, statistics or ranges"
                            : step.needs == Needs::statistics ? "samples or statistics"
                            : offers == Needs::nothing
                                ? "samples, since it runs the model"
                                : "samples and no stored ranges, since it runs the model") +
                           (modes.empty() ? "" : "; the modes that need none: " + modes));
    }
    require_needs(step.on_trial, target, offers);
  }
}

/// Each layer's mode, with the reason for it.
inline std::vector<LayerChoice> choices_in(const Scopes& scopes, const Plan& plan,
                                           bool is_automatic) {
  std::vector<LayerChoice> choices;
  for (const Scope& scope : scopes) {
    for (const Node node : scope.graph.nodes()) {
      if (weight_count(node) == 0) {
        continue;
      }
      const NodeAt at{scope.path, node.id()};
      const NodePlan& own = plan.of(at);
      const std::string reason = own.precision         ? own.precision->reason.text
                                 : own.exclusion       ? own.exclusion->text
                                 : !own.is_quantized() ? "no rule quantizes it"
                                 : is_automatic        ? "cheapest"
                                                       : own.inputs.begin()->second.text;
      const Node source =
          Access::node(storage_of(scope.graph), source_of(scope.model, Access::id(node)));
      choices.push_back({scopes.name_of(at), own.is_quantized() ? own.mode() : Mode::floating,
                         reason, module_of(source ? source : node)});
    }
  }
  return choices;
}

inline std::size_t layer_count(const Draft& draft) {
  std::size_t count = 0;
  for (const Scope& scope : draft.scopes()) {
    count +=
        static_cast<std::size_t>(std::ranges::count_if(scope.graph.nodes(), is_weighted_layer));
  }
  return count;
}

inline Draft first_draft(Context& context) {
  check_options(context.options(), context.offers());
  return context.first_draft();
}

inline std::optional<CheckResult> finish(Draft& draft, Context& context) {
  const Pipeline pipeline = steps_for(context.target(), context.options(), context.offers());
  for (const Step& step : pipeline.steps()) {
    context.run(step, draft);
  }
  const Draft unchecked = draft;
  std::optional<CheckResult> check = context.check(draft);
  // What the check has changed must keep the floor too.
  if (const std::optional<Step> floor = floor_step(context.options(), context.offers());
      floor && !draft.is_same_as(unchecked)) {
    const Draft checked = draft;
    context.run(*floor, draft);
    check = draft.is_same_as(checked) ? check : context.check(draft);
  }
  return check;
}

QFUSE_INLINE Calibrated quantize_with(Model model, const Given& given,
                                      const QuantizeOptions& options) {
  Context context(std::move(model), given, options);
  Calibrated result;
  Draft draft = first_draft(context);
  const std::size_t layers_before = layer_count(draft);
  result.check = finish(draft, context);
  const std::size_t layers_after = layer_count(draft);
  Plan plan = context.plan(draft);
  result.ranges = plan.ranges;
  result.with_outliers = nodes_excluded_for(Cause::outliers, draft.scopes(), plan);
  for (const auto& [node, precision] : draft.precisions()) {
    if (precision.reason.cause == Cause::accuracy) {
      result.kept_float.push_back(draft.scopes().name_of(node));
    }
  }
  if (const std::optional<double> floor = floor_for(context.options(), context.offers());
      floor && context.offers() == Needs::samples && context.can_run()) {
    result.floor = floor;
    result.score = context.score(draft, *floor);
  }
  result.has_metric = static_cast<bool>(context.options().metric);
  result.is_automatic = context.options().plan.mode == Mode::automatic;
  result.choices = choices_in(draft.scopes(), plan, result.is_automatic);
  result.trade = draft.trade();
  static_cast<Quantized&>(result) = summarized(context.build(std::move(draft)), std::move(plan));
  if (const std::size_t bytes = options.size ? saved_size(result.model) : 0;
      bytes > options.size.value_or(0)) {
    throw OptionError("a size of " + std::to_string(options.size.value_or(0)) +
                      " bytes is out of reach: keeping the floor and passing the check take " +
                      std::to_string(bytes));
  }
  // The small products that steps add are no layers of the source.
  result.layers = std::max(result.layers + layers_before - layers_after, result.quantized_layers);
  return result;
}

QFUSE_INLINE Placement place_with(Model model, const Given& given, const QuantizeOptions& options) {
  Context context(std::move(model), given, options);
  Draft draft = first_draft(context);
  finish(draft, context);
  return {draft.model(), context.plan(draft)};
}

} // namespace detail

QFUSE_INLINE void check_options(const QuantizeOptions& options, Needs offers) {
  const Target target = options.target ? *options.target : onnxruntime_cpu();
  if (options.min_sqnr && !std::isfinite(*options.min_sqnr) && *options.min_sqnr != no_floor) {
    throw OptionError("the floor must be a finite number");
  }
  if (options.validation && offers != Needs::samples) {
    throw MissingSamples("validation samples judge what was fitted to other samples");
  }
  if (!(options.float_budget >= 0) || std::isinf(options.float_budget)) {
    throw OptionError("the float budget is a percentage, and cannot be " +
                      detail::fixed(options.float_budget, 1));
  }
  if (options.size && options.plan.mode != Mode::automatic) {
    throw OptionError("a size chooses each layer's mode, so it excludes the mode " +
                      to_string(options.plan.mode));
  }
  detail::check_modes(target, options.plan);
  detail::require_needs(
      detail::steps_for(target, detail::resolved(options, offers), offers).steps(), target, offers);
}

QFUSE_INLINE Calibrated quantize(Model model, const Statistics& statistics,
                                 const QuantizeOptions& options) {
  return detail::quantize_with(std::move(model), {.statistics = &statistics}, options);
}

QFUSE_INLINE Calibrated quantize(Model model, const Ranges& ranges, const Target& target,
                                 const PlanOptions& options) {
  return detail::quantize_with(std::move(model), {.ranges = &ranges}, {target, options});
}

QFUSE_INLINE Calibrated quantize(Model model, const Target& target, const PlanOptions& options) {
  return detail::quantize_with(std::move(model), {}, {target, options});
}

} // namespace qfuse
