// The definitions for planner.hpp.
#pragma once

#include "qfuse/quantize/planner.hpp"
#include "qfuse/support/linkage.hpp"

#include <map>
#include <set>

namespace qfuse {

QFUSE_INLINE Planner::Planner(const Graph& graph, const Format& format, const OpTable& operators)
    : graph_(&detail::storage_of(graph)), format_(&format), operators_(&operators),
      order_(detail::topological_order(*graph_)), notes_(graph.id_limit()) {
  ops_.reserve(order_.size());
  for (const detail::Id node : order_) {
    ops_.push_back(graph_->at(node).op);
    for (std::size_t port = 0; port < graph_->operand_count(node); ++port) {
      const Notes& above = notes_[graph_->at(graph_->operand(node, port)).producer];
      notes_[node].depth = std::max(notes_[node].depth, above.depth + 1);
    }
  }
}

QFUSE_INLINE void Planner::exclude(Node node) {
  if (node && !has(node, Fact::excluded)) {
    mark(node, Fact::excluded);
    plan_.exclusions.push_back({node.id(), std::string(rule_)});
  }
}

QFUSE_INLINE void Planner::set_mode(Node node, Mode mode) {
  if (mode == Mode::floating) {
    exclude(node);
  } else if (node && mode != Mode::automatic && mode != notes(node).mode) {
    change(node).mode = mode;
    change(node).block_size = 0;
    plan_.modes.push_back({node.id(), mode, std::string(rule_)});
  }
}

/// Leaves one entry for each quantized node that is not in int8, or that was asked to be.
QFUSE_INLINE void Planner::settle_modes() {
  std::map<NodeId, std::string> reasons;
  for (Plan::NodeMode& entry : std::exchange(plan_.modes, {})) {
    reasons[entry.node] = std::move(entry.rule);
  }
  std::set<NodeId> listed;
  for (const Plan::Input& input : plan_.inputs) {
    const Node node = at(input.node);
    const auto reason = reasons.find(input.node);
    if ((mode(node) != Mode::int8 || reason != reasons.end()) && listed.insert(input.node).second) {
      plan_.modes.push_back({input.node, mode(node),
                             reason != reasons.end() ? reason->second : input.rule,
                             block_size(node)});
    }
  }
}

QFUSE_INLINE bool Planner::quantize(Node node) {
  const OpInfo op = info(node);
  const auto is_data = [&](std::size_t port) {
    if (op.is(OpClass::linear)) {
      return port == 0 || port == op.weight_port;
    }
    return (port == 0 || op.is(OpClass::variadic)) && node.input(port).constant() == nullptr;
  };
  bool any = false;
  for (std::size_t port = 0; port < node.input_count(); ++port) {
    if (is_data(port) && !admits(node, port)) {
      return false;
    }
    any = any || is_data(port);
  }
  if (!any || has(node, Fact::quantized)) {
    return false;
  }
  for (std::size_t port = 0; port < node.input_count(); ++port) {
    if (is_data(port)) {
      quantize_input(node, port);
    }
  }
  return true;
}

QFUSE_INLINE bool Planner::quantize_input(Node node, std::size_t port) {
  if (!admits(node, port)) {
    return false;
  }
  change(node).facts |= bit(Fact::quantized);
  mark(node.input(port), Fact::quantized);
  plan_.inputs.push_back({node.id(), port, std::string(rule_)});
  return true;
}

QFUSE_INLINE bool Planner::quantize_output(Value value) {
  const Node head = partition(value.producer());
  const Node kernel = head ? head : value.producer();
  if (!value.producer() || !is_float(value) || has(kernel, Fact::excluded) ||
      !detail::is_calibrated(mode(kernel))) {
    return false;
  }
  change(value).facts |= bit(Fact::quantized);
  plan_.outputs.push_back({value.id(), std::string(rule_)});
  return true;
}

QFUSE_INLINE Spec Planner::spec(Value value) const {
  const std::size_t count = notes(value).specs;
  return count != 0 ? plan_.value_specs[count - 1].spec : detail::activation_spec(*format_);
}

QFUSE_INLINE Spec Planner::spec(Node node, std::size_t port) const {
  for (std::size_t count = notes(node).specs; count > 0; --count) {
    if (const Plan::InputSpec& stated = plan_.input_specs[count - 1];
        stated.node == node.id() && stated.port == port) {
      return stated.spec;
    }
  }
  return node.input(port).constant() == nullptr
             ? spec(node.input(port))
             : detail::constant_spec(node, port, *format_, info(node));
}

QFUSE_INLINE void Planner::set_spec(Value value, const Spec& spec) {
  if (value) {
    change(value).specs = static_cast<std::uint32_t>(plan_.value_specs.size() + 1);
    plan_.value_specs.push_back({value.id(), spec, std::string(rule_)});
  }
}

QFUSE_INLINE void Planner::set_spec(Node node, std::size_t port, const Spec& spec) {
  if (node) {
    change(node).specs = static_cast<std::uint32_t>(plan_.input_specs.size() + 1);
    plan_.input_specs.push_back({node.id(), port, spec, std::string(rule_)});
  }
}

QFUSE_INLINE void Planner::fix_range(Value value, Range range) {
  Spec fixed = spec(value);
  fixed.source = Spec::Source::fixed;
  fixed.range = range;
  set_spec(value, fixed);
}

QFUSE_INLINE void Planner::declare(std::string_view fact) {
  if (std::find(names_.begin(), names_.end(), fact) != names_.end()) {
    return;
  }
  if (first_named + names_.size() == first_input) {
    throw OptionError("a target can have " + std::to_string(names_.size()) + " named facts, and " +
                      detail::in_quotes(fact) + " is one more");
  }
  names_.push_back(fact);
}

QFUSE_INLINE void Planner::share_scale(Value value, Value with) {
  change(value);
  plan_.ties.push_back({value.id(), with.id(), false, std::string(rule_)});
}

QFUSE_INLINE void Planner::inherit_scale(Value value, Value from) {
  change(value);
  plan_.ties.push_back({value.id(), from.id(), true, std::string(rule_)});
}

QFUSE_INLINE void Planner::fuse(Node node, Node head) {
  change(node).partition = head.id();
  if (node != head) {
    plan_.fusions.push_back({node.id(), head.id(), std::string(rule_)});
  }
}

QFUSE_INLINE void Planner::remember(detail::Id id) {
  if (overwritten_.empty()) {
    kept_ = {plan_.inputs.size(),      plan_.outputs.size(),    plan_.ties.size(),
             plan_.fusions.size(),     plan_.exclusions.size(), plan_.value_specs.size(),
             plan_.input_specs.size(), plan_.modes.size()};
  }
  overwritten_.push_back({id, notes_[id]});
}

QFUSE_INLINE void Planner::take_back() {
  for (; !overwritten_.empty(); overwritten_.pop_back()) {
    notes_[overwritten_.back().id] = overwritten_.back().notes;
  }
  const auto [inputs, outputs, ties, fusions, exclusions, value_specs, input_specs, modes] = kept_;
  plan_.inputs.resize(inputs);
  plan_.outputs.resize(outputs);
  plan_.ties.resize(ties);
  plan_.fusions.resize(fusions);
  plan_.exclusions.resize(exclusions);
  plan_.value_specs.resize(value_specs);
  plan_.input_specs.resize(input_specs);
  plan_.modes.resize(modes);
}

QFUSE_INLINE bool Planner::admits(Node node, std::size_t port) const {
  const Value value = node.input(port);
  return is_float(value) && (notes(node).facts & (bit(Fact::excluded) | input_bit(port))) == 0 &&
         !node.is("QuantizeLinear") && !value.producer().is("DequantizeLinear") &&
         (detail::is_calibrated(mode(node)) || value.constant() != nullptr ||
          spec(node, port).source == Spec::Source::run_time);
}

} // namespace qfuse
