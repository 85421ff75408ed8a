// The definitions for planner.hpp.
#pragma once

#include "qfuse/plan/planner.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

QFUSE_INLINE Planner::Planner(const Graph& graph, const Format& format, const OpTable& operators)
    : source_(&graph), graph_(&detail::storage_of(graph)), format_(&format), operators_(&operators),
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
    record(Decision::Kind::exclusion, node);
  }
}

QFUSE_INLINE void Planner::set_mode(Node node, Mode mode) {
  if (mode == Mode::floating) {
    exclude(node);
  } else if (node && mode != Mode::automatic && mode != notes(node).mode) {
    change(node).mode = mode;
    change(node).block_size = 0;
    change(node).stored_only = false;
    record(Decision::Kind::precision, node);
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
  record(Decision::Kind::input, node, port);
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
  record(Decision::Kind::output, value);
  return true;
}

QFUSE_INLINE Spec Planner::spec(Value value) const {
  const std::size_t count = notes(value).specs;
  return count != 0 ? specs_[log_[count - 1].spec] : detail::activation_spec(*format_);
}

QFUSE_INLINE Spec Planner::spec(Node node, std::size_t port) const {
  for (std::size_t count = notes(node).specs; count > 0; count = log_[count - 1].earlier) {
    if (log_[count - 1].other == port) {
      return specs_[log_[count - 1].spec];
    }
  }
  return node.input(port).constant() == nullptr
             ? spec(node.input(port))
             : detail::constant_spec(node, port, *format_, info(node));
}

QFUSE_INLINE void Planner::set_spec(Value value, const Spec& spec) {
  if (value) {
    record_spec(Decision::Kind::value_spec, value, 0, spec);
  }
}

QFUSE_INLINE void Planner::set_spec(Node node, std::size_t port, const Spec& spec) {
  if (node) {
    record_spec(Decision::Kind::input_spec, node, port, spec);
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
  record(Decision::Kind::share, value, detail::Access::id(with));
}

QFUSE_INLINE void Planner::inherit_scale(Value value, Value from) {
  record(Decision::Kind::inherit, value, detail::Access::id(from));
}

QFUSE_INLINE void Planner::fuse(Node node, Node head) {
  change(node).partition = head.id();
  if (node != head) {
    record(Decision::Kind::fusion, node, detail::Access::id(head));
  }
}

QFUSE_INLINE void Planner::remember(detail::Id id) {
  if (overwritten_.empty()) {
    kept_ = log_.size();
  }
  overwritten_.push_back({id, notes_[id]});
}

QFUSE_INLINE void Planner::take_back() {
  for (; !overwritten_.empty(); overwritten_.pop_back()) {
    notes_[overwritten_.back().id] = overwritten_.back().notes;
  }
  log_.resize(kept_);
}

QFUSE_INLINE void Planner::record(Decision::Kind kind, const detail::Handle& subject,
                                  std::size_t other) {
  change(subject);
  log_.push_back({kind, cause_, detail::Access::id(subject), other, rule_});
}

QFUSE_INLINE void Planner::record_spec(Decision::Kind kind, const detail::Handle& subject,
                                       std::size_t port, const Spec& spec) {
  record(kind, subject, port);
  log_.back().spec = static_cast<std::uint32_t>(specs_.size());
  log_.back().earlier =
      std::exchange(change(subject).specs, static_cast<std::uint32_t>(log_.size()));
  specs_.push_back(spec);
}

/// A quantized node gets a precision if it is not in int8, or if it was asked to be.
QFUSE_INLINE GraphPlan Planner::plan() const {
  using enum Decision::Kind;
  // In the order of the ids, each entry is found at the end of its map.
  std::vector<Decision> log = log_;
  std::ranges::stable_sort(log, {}, &Decision::subject);
  GraphPlan plan;
  for (const Decision& decision : log) {
    const Reason reason{decision.cause, std::string(decision.rule)};
    const auto node = [&]() -> NodePlan& {
      return plan.nodes.try_emplace(plan.nodes.end(), static_cast<NodeId>(decision.subject))
          ->second;
    };
    const auto value = [&]() -> ValuePlan& {
      return plan.values.try_emplace(plan.values.end(), static_cast<ValueId>(decision.subject))
          ->second;
    };
    switch (decision.kind) {
    case input: node().inputs.try_emplace(decision.other, reason); break;
    case output: value().output = value().output.value_or(reason); break;
    case share:
    case inherit:
      value().ties.push_back(
          {{static_cast<ValueId>(decision.other), decision.kind == inherit}, reason});
      break;
    case fusion: node().fused_into = {static_cast<NodeId>(decision.other), reason}; break;
    case exclusion: node().exclusion = reason; break;
    case value_spec: value().spec = {specs_[decision.spec], reason}; break;
    case input_spec: node().specs[decision.other] = {specs_[decision.spec], reason}; break;
    case precision: node().precision = {Precision(), reason}; break;
    }
  }
  for (auto& [id, own] : plan.nodes) {
    const Node node = at(id);
    own.optional = has(node, Fact::optional);
    if (!own.is_quantized()) {
      own.precision.reset();
    } else if (own.precision || mode(node) != Mode::int8) {
      own.precision = {Planner::precision(node),
                       own.precision ? own.precision->reason : own.inputs.begin()->second};
    }
  }
  return plan;
}

QFUSE_INLINE bool Planner::admits(Node node, std::size_t port) const {
  const Value value = node.input(port);
  return is_float(value) && (notes(node).facts & (bit(Fact::excluded) | input_bit(port))) == 0 &&
         !node.is("QuantizeLinear") && !value.producer().is("DequantizeLinear") &&
         (detail::is_calibrated(mode(node)) || value.constant() != nullptr ||
          spec(node, port).source == Spec::Source::run_time);
}

} // namespace qfuse
