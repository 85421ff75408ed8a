// From a float model to a plan.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/model/names.hpp"
#include "qfuse/model/opset.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/quantize/selection.hpp"
#include "qfuse/quantize/target.hpp"
#include "qfuse/simplify/fold_constants.hpp"

#include <optional>
#include <span>
#include <utility>

namespace qfuse {
namespace detail {

/// As written, ONNX Runtime can fail to load this once one of its readers has changed.
using idle_cast = pattern::all_of<pattern::op<"Cast", pattern::element<ElementType::float16>>,
                                  pattern::element<ElementType::float16>>;

/// ONNX Runtime folds a Transpose into a Gemm without looking at its `perm`.
using idle_transpose = pattern::op<"Transpose", pattern::attribute<"perm", pattern::ints<0, 1>>>;

/// What all targets need: Q/DQ with an axis, weights as constants, and a name for every value.
/// Values that survive keep their names, so that ranges can be keyed by them.
template <IsModel M> Model normalized(M model) {
  require_opset(model, 13);
  // Bodies stay float, so folding there would only copy the weights that they share.
  fold_constants(model, {.bodies = false});
  rewrite(model.graph,
          rules(rule<"drop-cast", idle_cast>(
                    [](const auto& match, Editor& edit) { edit.bypass(match.root()); }),
                rule<"idle-transpose", idle_transpose>([](const auto& match, Editor& edit) {
                  edit.replace(match.root(), edit.add("Identity", {match.root().input(0)}));
                })),
          {.bodies = false});
  settle_names(model.graph);
  return model;
}

/// `keep_float` are excluded on top of the options.
template <IsModel M>
Plan make_plan(const M& prepared, const Target& target, const PlanOptions& options = {},
               std::span<const NodeId> keep_float = {}) {
  std::optional<Model> shaped;
  if (!options.shapes.empty()) {
    shaped = specialized(prepared, options.shapes);
  }
  const M& model = shaped ? *shaped : prepared;
  Planner planner = PlannerAccess::make(model.graph, target.format(), target.operators());
  apply_selection(model, options, planner);
  PlannerAccess::run_as(planner, "kept-float");
  for (const NodeId node : keep_float) {
    planner.exclude(model.graph[node]);
  }
  decide(target, planner);
  return PlannerAccess::take(planner);
}

} // namespace detail

template <IsModel M> Placement place(M model, const Target& target, const PlanOptions& options) {
  detail::take_as_source(model);
  detail::check_selection(model, options);
  M prepared = detail::normalized(std::move(model));
  if (target.prepare) {
    target.prepare(prepared);
    detail::settle_names(prepared.graph);
  }
  Plan plan = detail::make_plan(prepared, target, options);
  return {std::move(prepared), std::move(plan)};
}

} // namespace qfuse
