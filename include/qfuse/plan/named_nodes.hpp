// A node that the user asks for by name is quantized or refused, and never passed over in silence.
#pragma once

#include "qfuse/ops/op_classes.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/plan/selection.hpp"
#include "qfuse/plan/target.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace qfuse::detail {

/// By id, whether a node is quantized, or fused, or only moves, clamps or offsets the data of one
/// that is. Lists name those to let them join a layer's kernel.
inline std::vector<bool> taking_part(const Scope& scope, const Plan& plan) {
  const Graph& graph = scope.graph;
  using namespace pattern;
  using passive = one_of<copy_op, selection_op, op<"Relu|Clip|BatchNormalization">,
                         op<"Add|Mul", either_order<any, constant>>>;
  std::vector<bool> part(graph.id_limit());
  for (const auto& [id, own] : plan.within(scope.path).nodes) {
    part[static_cast<Id>(id)] = own.is_quantized() || own.fused_into;
  }
  const std::size_t depth = scope.path.size();
  for (const auto& [path, body] : plan.bodies) {
    if (path.size() > depth && std::equal(scope.path.begin(), scope.path.end(), path.begin()) &&
        quantizes_anything(body)) {
      part[static_cast<Id>(path[depth].first)] = true;
    }
  }
  const std::vector<Node> nodes = graph.nodes();
  const auto joins = [&](Node node, Node neighbour) {
    if (part[Access::id(neighbour)] && match<passive>(node)) {
      part[Access::id(node)] = true;
    }
  };
  for (const Node node : nodes) {
    for (const Value input : node.inputs()) {
      joins(node, input.producer());
    }
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (const Value input : node->inputs()) {
      joins(input.producer(), *node);
    }
  }
  return part;
}

/// Why a plan does not do for a node what was asked, or nothing.
inline std::string shortfall(Node node, const NodePlan& plan, bool takes_part,
                             std::optional<Mode> asked) {
  if (plan.exclusion) {
    return plan.exclusion->cause == Cause::option
               ? ""
               : "rule " + in_quotes(plan.exclusion->text) + " keeps " + describe(node) + " float";
  }
  if (!takes_part) {
    return "it has no quantized form of " + describe(node) + ", whose input is " +
           to_string(node.input(0).type()) + (asked ? ", in that mode" : "");
  }
  if (asked && plan.precision && plan.mode() != *asked &&
      !(node.is("Gather") && *asked != Mode::int4)) {
    return describe(node) + " can have " + to_string(plan.mode()) + ", but not that mode";
  }
  return "";
}

/// An expression is met if any of its nodes is.
inline void require_named_nodes(const Model& prepared, const Plan& plan, const Target& target,
                                const PlanOptions& options) {
  if (options.nodes_to_quantize.empty() && options.node_modes.empty()) {
    return;
  }
  struct Request {
    const NamePattern* entry;
    std::optional<Mode> mode;
    bool met = false;
    std::string obstacle{};
  };
  const Selection selection(prepared, options);
  std::vector<Request> requests;
  for (const NamePattern& entry : selection.listed()) {
    requests.push_back({&entry, std::nullopt});
  }
  for (std::size_t i = 0; i < options.node_modes.size(); ++i) {
    if (options.node_modes[i].mode != Mode::floating) {
      requests.push_back({&selection.with_modes()[i], options.node_modes[i].mode});
    }
  }
  for (const Scope& scope : Scopes(prepared, plan)) {
    const Model& model = scope.model;
    const std::vector<bool> part = taking_part(scope, plan);
    const std::vector<Choice> choices = selection.choices(model);
    FoldedNodes folded(model);
    for (Request& request : requests) {
      for (const Node node : Selection::named(model, folded, *request.entry)) {
        const PlanOptions::NodeMode* last = choices[Access::id(node)].own;
        const bool overruled = request.mode && last != nullptr && last->mode != request.mode;
        const std::string why =
            request.met || overruled
                ? ""
                : shortfall(node, plan.of({scope.path, node.id()}), part[Access::id(node)],
                            request.entry->is_name() ? request.mode : std::nullopt);
        request.met = why.empty();
        // A layer's reason says most.
        if (request.obstacle.empty() || is_weighted_layer(node)) {
          request.obstacle = why;
        }
      }
    }
  }
  for (const Request& request : requests) {
    if (!request.met) {
      throw OptionError(
          "target " + in_quotes(target.name()) + " cannot quantize " +
          in_quotes(request.entry->entry()) +
          (request.mode ? " in mode " + in_quotes(to_string(*request.mode)) : "") + ": " +
          (request.obstacle.empty() ? "it is folded away, or lies in a body that stays float"
                                    : request.obstacle) +
          "; take it off the list");
    }
  }
}

} // namespace qfuse::detail
