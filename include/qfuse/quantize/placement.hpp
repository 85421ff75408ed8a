// From a float model to a plan.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/model/names.hpp"
#include "qfuse/model/opset.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/quantize/fragile.hpp"
#include "qfuse/quantize/inner_layers.hpp"
#include "qfuse/quantize/named_nodes.hpp"
#include "qfuse/quantize/pruning.hpp"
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

/// It cannot load a CastLike that stands between float16 operators which it runs in float32.
using cast_like_half =
    pattern::all_of<pattern::op<"CastLike">, pattern::element<ElementType::float16>>;

template <IsModel M> void drop_idle_casts(M& model) {
  const auto bypass = [](const auto& match, Editor& edit) { edit.bypass(match.root()); };
  const auto as_cast = [](const auto& match, Editor& edit) {
    edit.replace(match.root(), edit.add("Cast", {match.root().input(0)},
                                        {{"to", static_cast<int>(ElementType::float16)}}));
  };
  rewrite(model.graph,
          rules(rule<"drop-cast", idle_cast>(bypass), rule<"cast-like", cast_like_half>(as_cast)));
}

/// ONNX Runtime folds a Transpose into a Gemm without looking at its `perm`.
using idle_transpose = pattern::op<"Transpose", pattern::attribute<"perm", pattern::ints<0, 1>>>;

/// What all targets need: Q/DQ with an axis, weights as constants, and a name for every value.
/// Values that survive keep their names, so that ranges can be keyed by them.
template <IsModel M> Model normalized(M model) {
  require_opset(model, 13);
  // Where bodies stay float, folding there would only copy the weights that they share.
  fold_constants(model, {.bodies = false}, quantizing_allowance);
  drop_idle_casts(model);
  rewrite(model.graph, rule<"idle-transpose", idle_transpose>([](const auto& match, Editor& edit) {
            edit.replace(match.root(), edit.add("Identity", {match.root().input(0)}));
          }));
  spread_ranks(storage_of(model.graph));
  settle_names(model.graph);
  return model;
}

/// Runs a target's rules on a model, and on its bodies if the target wants that.
template <IsModel M> class PlanMaker {
public:
  PlanMaker(const M& model, const Target& target, const PlanOptions& options)
      : target_(&target), options_(&options), selection_(model, options) {}

  /// The node of which a graph is a body, with what was decided for it.
  struct Owner {
    Node node{};
    const Planner* planner = nullptr;
    Choice choice{};
  };

  [[nodiscard]] Plan make(const M& model, const Owner& outer, std::span<const NodeId> keep_float,
                          const Plan& chosen) const {
    const Graph& graph = model.graph;
    Planner planner = PlannerAccess::make(graph, target_->format(), target_->operators());
    if (outer.node) {
      fragile::enter_body(outer.node, *outer.planner, graph, planner);
    }
    const std::vector<Choice> choices = selection_.choices(model, outer.choice);
    selection_.apply(graph, choices, planner);
    PlannerAccess::run_as(planner, "kept-float");
    for (const NodeId node : keep_float) {
      planner.exclude(graph[node]);
    }
    for (Plan::NodeMode wanted : chosen.modes) {
      const Node node = graph[wanted.node];
      if (node && (choices.empty() || choices[Access::id(node)].own == nullptr)) {
        // Blocks for 4 bits are needlessly small, and slow, for a layer that gets 8.
        if (wanted.block_size == 0 && (options_->mode != Mode::int4 || wanted.mode == Mode::int4)) {
          wanted.block_size = options_->block_size;
        }
        planner.mark(node, Fact::requested);
        planner.mark(node, on_trial);
        PlannerAccess::ask(planner, wanted);
      }
    }
    decide(*target_, planner);
    Plan plan = PlannerAccess::take(planner);
    for_each_body(graph, [&](Node owner, const Attribute& attribute) {
      if (!target_->format().bodies || !is_control_flow(owner) ||
          std::ranges::find(keep_float, owner.id()) != keep_float.end()) {
        return;
      }
      const Plan* within = body_plan(chosen, owner.id(), attribute.name());
      plan.bodies.push_back(
          {owner.id(), attribute.name(),
           make(body_as_model(owner, attribute.name()),
                {owner, &planner, choices.empty() ? Choice() : choices[Access::id(owner)]}, {},
                within != nullptr ? *within : Plan())});
    });
    return plan;
  }

private:
  const Target* target_;
  const PlanOptions* options_;
  Selection<M> selection_;
};

/// `keep_float` are excluded on top of the options. The `modes` of `chosen`, and of its `bodies`,
/// give nodes their own modes, where the options give them none.
template <IsModel M>
Plan make_plan(const M& prepared, const Target& target, const PlanOptions& options = {},
               std::span<const NodeId> keep_float = {}, const Plan& chosen = {}) {
  std::optional<Model> shaped;
  if (!options.shapes.empty()) {
    shaped = specialized(prepared, options.shapes);
  }
  const M& model = shaped ? *shaped : prepared;
  Plan plan = PlanMaker<M>(model, target, options).make(model, {}, keep_float, chosen);
  const bool is_asked = !options.nodes_to_quantize.empty() || !options.node_modes.empty() ||
                        !options.op_types_to_quantize.empty();
  if (target.format().needs_layers && !is_asked &&
      !quantizes_layers(model.graph, plan, target.operators())) {
    keep_all_float(model.graph, plan);
  }
  return plan;
}

} // namespace detail

template <IsModel M> Placement place(M model, const Target& target, const PlanOptions& options) {
  detail::check_modes(target, options);
  detail::take_as_source(model);
  const bool bodies = target.format().bodies;
  if (bodies) {
    detail::inline_layers(model, target.operators());
  }
  detail::check_selection(model, options);
  M prepared = detail::normalized(std::move(model));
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
  Plan plan = detail::make_plan(prepared, target, options);
  detail::require_named_nodes(prepared, plan, target, options);
  return {std::move(prepared), std::move(plan)};
}

} // namespace qfuse
