// From a float model to a plan.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/model/names.hpp"
#include "qfuse/plan/fragile.hpp"
#include "qfuse/plan/inner_layers.hpp"
#include "qfuse/plan/named_nodes.hpp"
#include "qfuse/plan/placement.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/plan/selection.hpp"
#include "qfuse/plan/target.hpp"
#include "qfuse/simplify/folds.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/spelling.hpp"
#include "qfuse/support/version.hpp"

#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// As written, ONNX Runtime can fail to load this once one of its readers has changed.
using idle_cast =
    pattern::all_of<pattern::op<"Cast", pattern::as<"x", pattern::element<ElementType::float16>>>,
                    pattern::element<ElementType::float16>>;

/// It cannot load a CastLike that stands between float16 operators which it runs in float32.
using cast_like_half = pattern::all_of<pattern::op<"CastLike", pattern::as<"x">, pattern::any>,
                                       pattern::element<ElementType::float16>>;

QFUSE_INLINE void drop_idle_casts(Model& model) {
  using namespace pattern;
  using to_half = op<"Cast", as<"x">, attribute<"to", static_cast<int>(ElementType::float16)>>;
  rewrite(model.graph,
          rules(rule<"drop-cast", idle_cast, as<"x">>, rule<"cast-like", cast_like_half, to_half>));
}

/// ONNX Runtime folds a Transpose into a Gemm without looking at its `perm`.
using idle_transpose =
    pattern::op<"Transpose", pattern::as<"x">, pattern::attribute<"perm", pattern::ints<0, 1>>>;

QFUSE_INLINE Model normalized(Model model) {
  require_opset(model, 13);
  // Where bodies stay float, folding there would only copy the weights that they share.
  fold_constants(model, {.bodies = false}, quantizing_allowance);
  drop_idle_casts(model);
  rewrite(model.graph,
          rule<"idle-transpose", idle_transpose, pattern::op<"Identity", pattern::as<"x">>>);
  spread_ranks(storage_of(model.graph));
  settle_names(model.graph);
  return model;
}

inline Model with_static_inputs(Model model, const InputShapes& shapes, const Target& target) {
  const Model shaped = specialized(model, shapes);
  for (const Value input : shaped.graph.inputs()) {
    if (!input.shape() || !element_count(*input.shape())) {
      throw OptionError("target " + in_quotes(target.name()) + " needs static shapes, and input " +
                        in_quotes(input.name()) + " is " + to_string(input.type()) +
                        "; give its shape with " + Spelling::of("calibration-shapes"));
    }
  }
  edit_graph(model.graph, [&](Editor& edit) {
    for (const std::vector<Value>& side : {shaped.graph.inputs(), shaped.graph.outputs()}) {
      for (const Value fixed : side) {
        if (const Value own = model.graph[fixed.id()]; own.type() != fixed.type()) {
          edit.set_type(own, fixed.type());
        }
      }
    }
  });
  infer_shapes(model);
  return model;
}

QFUSE_INLINE void stamp(Model& model, const Target& target, const std::string& mode) {
  const std::string key = "quantized_by";
  auto file = parsed<onnx::ModelProto>(model.envelope.unparsed);
  auto& entries = *file.mutable_metadata_props();
  const auto old = std::find_if(entries.begin(), entries.end(),
                                [&](const auto& entry) { return entry.key() == key; });
  auto& entry = old != entries.end() ? *old : *entries.Add();
  entry.set_key(key);
  entry.set_value("qfuse " + std::string(version) + " for " + target.name() + ", " + mode);
  model.envelope.unparsed = file.SerializeAsString();
}

QFUSE_INLINE void apply_selection(const Model& model, const PlanOptions& options, Planner& plan) {
  const Selection selection(model, options);
  selection.apply(model.graph, selection.choices(model), plan);
}

/// A mode that the user has given a node prevails, unless accuracy needs the node in float.
inline void apply_chosen(Node node, const Decided<Precision>& chosen, bool has_own_mode,
                         const PlanOptions& options, Planner& planner) {
  auto [precision, reason] = std::pair(chosen.choice, &chosen.reason);
  if (precision.mode == Mode::floating && (!has_own_mode || reason->cause == Cause::accuracy)) {
    PlannerAccess::exclude(planner, node, reason->cause, reason->text);
  } else if (!has_own_mode) {
    // Blocks for 4 bits are needlessly small, and slow, for a layer that gets 8.
    if (precision.block_size == 0 && (options.mode != Mode::int4 || precision.mode == Mode::int4)) {
      precision.block_size = options.block_size;
    }
    planner.mark(node, Fact::requested);
    planner.mark(node, on_trial);
    PlannerAccess::give(planner, node, precision, reason->cause, reason->text);
  }
}

QFUSE_INLINE Plan make_plan(const Model& prepared, const Target& target, const PlanOptions& options,
                            const Precisions& chosen) {
  std::optional<Model> shaped;
  if (!options.shapes.empty()) {
    shaped = specialized(prepared, options.shapes);
  }
  const Model& model = shaped ? *shaped : prepared;
  const Scopes scopes = target.format().bodies ? Scopes(model) : Scopes(model, Plan());
  const Selection selection(model, options);
  // The nodes of a body start from what was decided for its owner.
  std::map<const Scope*, Planner> planners;
  std::map<const Scope*, std::vector<Choice>> choices;
  const auto choice_for = [&](const Scope* scope, Node node) {
    return choices[scope].empty() ? Choice() : choices[scope][Access::id(node)];
  };
  Plan plan;
  for (const Scope& scope : scopes) {
    Planner& planner =
        planners
            .emplace(&scope, PlannerAccess::make(scope.graph, target.format(), target.operators()))
            .first->second;
    if (scope.owner) {
      fragile::enter_body(scope.owner, planners.at(scope.outer), scope.graph, planner);
    }
    choices[&scope] = selection.choices(scope.model, choice_for(scope.outer, scope.owner));
    selection.apply(scope.graph, choices[&scope], planner);
    for (auto next = chosen.lower_bound({scope.path});
         next != chosen.end() && next->first.path == scope.path; ++next) {
      if (const Node node = scope.graph[next->first.id]) {
        apply_chosen(node, next->second, choice_for(&scope, node).own != nullptr, options, planner);
      }
    }
    decide(target, planner);
    plan.within(scope.path) = PlannerAccess::plan(planner);
  }
  if (target.format().needs_layers && !lists_nodes(options) && options.node_modes.empty() &&
      !quantizes_layers(scopes, plan, target.operators())) {
    keep_all_float(scopes, plan);
  }
  return plan;
}

} // namespace detail

QFUSE_INLINE Placement place(Model model, const Target& target, const PlanOptions& options) {
  detail::check_modes(target, options);
  detail::take_as_source(model);
  const bool bodies = target.format().bodies;
  if (bodies) {
    detail::inline_layers(model, target.operators());
  }
  detail::check_selection(model, options);
  if (target.format().static_shapes) {
    model = detail::with_static_inputs(std::move(model), options.shapes, target);
  }
  Model prepared = detail::normalized(std::move(model));
  if (bodies) {
    detail::name_body_values(prepared.graph);
  }
  if (target.prepare) {
    target.prepare(prepared);
    detail::settle_names(prepared.graph);
    if (bodies) {
      detail::name_body_values(prepared.graph);
    }
  }
  detail::stamp(prepared, target,
                to_string(options.mode == Mode::automatic ? Mode::int8 : options.mode));
  Plan plan = detail::make_plan(prepared, target, options);
  detail::require_named_nodes(prepared, plan, target, options);
  return {std::move(prepared), std::move(plan)};
}

} // namespace qfuse
