// The definitions for planner.hpp.
#pragma once

#include "qfuse/quantize/planner.hpp"

namespace qfuse {

QFUSE_INLINE Planner::Planner(const Graph& graph)
    : graph_(&detail::storage_of(graph)), order_(detail::topological_order(*graph_)),
      notes_(graph.id_limit()) {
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

QFUSE_INLINE bool Planner::quantize(Node node) {
  const bool linear = match<pattern::linear_op>(node).has_value();
  const bool every = match<pattern::op<"Add|Sub|Mul|Div|Sum|Mean|Concat|Einsum">>(node).has_value();
  const std::size_t ports = every ? node.input_count() : 1U + (linear ? 1U : 0U);
  const auto is_data = [&](std::size_t port) {
    return linear || node.input(port).constant() == nullptr;
  };
  bool any = false;
  for (std::size_t port = 0; port < ports; ++port) {
    if (is_data(port) && !admits(node, port)) {
      return false;
    }
    any = any || is_data(port);
  }
  if (!any || has(node, Fact::quantized)) {
    return false;
  }
  for (std::size_t port = 0; port < ports; ++port) {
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
  if (!value.producer() || !is_float(value) ||
      has(head ? head : value.producer(), Fact::excluded)) {
    return false;
  }
  change(value).facts |= bit(Fact::quantized);
  plan_.outputs.push_back({value.id(), std::string(rule_)});
  return true;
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

QFUSE_INLINE void Planner::keep() {
  overwritten_.clear();
  kept_ = {plan_.inputs.size(), plan_.outputs.size(), plan_.ties.size(), plan_.fusions.size(),
           plan_.exclusions.size()};
}

QFUSE_INLINE void Planner::take_back() {
  for (; !overwritten_.empty(); overwritten_.pop_back()) {
    notes_[overwritten_.back().id] = overwritten_.back().notes;
  }
  const auto [inputs, outputs, ties, fusions, exclusions] = kept_;
  plan_.inputs.resize(inputs);
  plan_.outputs.resize(outputs);
  plan_.ties.resize(ties);
  plan_.fusions.resize(fusions);
  plan_.exclusions.resize(exclusions);
}

QFUSE_INLINE bool Planner::admits(Node node, std::size_t port) const {
  const Value value = node.input(port);
  const bool data = (value.rank() != 0 && value.rank() != 1) || match<pattern::linear_op>(node);
  return is_float(value) && data && !has(node, Fact::excluded) && !match<pattern::mask_op>(node) &&
         !node.is("QuantizeLinear") && !value.producer().is("DequantizeLinear") &&
         !has(value.producer(), Fact::shape_arithmetic);
}

} // namespace qfuse
