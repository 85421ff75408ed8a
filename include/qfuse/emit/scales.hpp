// The activations of a plan: the spec of each, and the range that it shares with others.
#pragma once

#include "qfuse/emit/bounds.hpp"
#include "qfuse/graph/graph.hpp"
#include "qfuse/plan/format.hpp"
#include "qfuse/plan/parameters.hpp"
#include "qfuse/plan/plan.hpp"
#include "qfuse/plan/plan_check.hpp"
#include "qfuse/plan/provenance.hpp"
#include "qfuse/support/disjoint_sets.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <vector>

namespace qfuse::detail {

/// Null if there is none.
inline const Range* find_range(Value value, const Ranges& ranges) {
  auto found = ranges.find(range_name(value));
  found = found != ranges.end() ? found : ranges.find(value.name());
  return found == ranges.end() ? nullptr : &found->second;
}

/// Values that are tied form a group, which has one range.
class ScaleGroups {
public:
  /// `usual` is the spec of an activation for which the plan has none. The plan must outlive this.
  ScaleGroups(const Graph& graph, const GraphPlan& plan, const Spec& usual = {})
      : plan_(&plan), groups_(graph.id_limit()), marks_(graph.id_limit()), usual_(usual) {
    check_plan(graph, plan);
    for (const auto& [id, own] : plan.values) {
      for (const auto& [tie, reason] : own.ties) {
        marks_[static_cast<Id>(id)] |= tie.inherits ? tied | inherits : tied;
        marks_[static_cast<Id>(tie.with)] |= tied;
        groups_.union_set(static_cast<Id>(id), static_cast<Id>(tie.with));
      }
    }
    for (const auto& [id, own] : plan.values) {
      if (own.spec) {
        of_value_[id] = of_group_[leader(graph[id])] = &own.spec->choice;
      }
    }
    for (const auto& [id, own] : plan.nodes) {
      for (const auto& input : own.inputs) {
        if (const Value value = graph[id].input(input.first); value.constant() == nullptr) {
          note_pair(value, spec(graph[id], input.first));
        }
      }
    }
    for (const auto& [id, own] : plan.values) {
      if (own.output) {
        note_pair(graph[id], spec(graph[id]));
      }
    }
    list_values(graph);
  }

  /// The values that get a Q/DQ pair, in the order of their ids.
  [[nodiscard]] const std::vector<Value>& paired() const { return paired_; }
  /// The values whose calibrated ranges decide the scales.
  [[nodiscard]] const std::vector<Value>& measured() const { return measured_; }

  /// The id that stands for a value's group.
  [[nodiscard]] Id leader(Value value) const { return groups_.find_set(Access::id(value)); }

  /// The spec of a value where it is produced. One that inherits its scale inherits that too.
  [[nodiscard]] const Spec& spec(Value value) const {
    if (const auto own = of_value_.find(value.id()); own != of_value_.end()) {
      return *own->second;
    }
    const auto shared = has(value, inherits) ? of_group_.find(leader(value)) : of_group_.end();
    return shared == of_group_.end() ? usual_ : *shared->second;
  }

  /// What the plan says of one input, or null.
  [[nodiscard]] const Spec* stated(Node node, std::size_t port) const {
    const auto& specs = plan_->of(node.id()).specs;
    return specs.contains(port) ? &specs.at(port).choice : nullptr;
  }

  /// The spec with which a node reads an activation. A value's fixed range holds for every type.
  [[nodiscard]] Spec spec(Node node, std::size_t port) const {
    const Spec& produced = spec(node.input(port));
    const Spec* own = stated(node, port);
    Spec read = own != nullptr ? *own : produced;
    if (read.source == Spec::Source::calibrated && produced.source == Spec::Source::fixed) {
      read.source = produced.source;
      read.range = produced.range;
    }
    return read;
  }

  /// A group has one range, which is calibrated for the spec that has the most steps.
  [[nodiscard]] const Spec& finest(Value value) const {
    const auto found = finest_.find(leader(value));
    return found == finest_.end() ? usual_ : found->second;
  }

  /// The range of each group, at its leader's id.
  [[nodiscard]] std::vector<Range> pooled(const Ranges& ranges) const {
    std::vector<Range> pools(marks_.size());
    const auto widen = [&](Value value, Range range) {
      Range& pool = pools[leader(value)];
      pool = {std::min(pool.min, range.min), std::max(pool.max, range.max)};
    };
    for (const Value value : measured_) {
      widen(value, clipped(checked_range(value, ranges), value, steps_of(finest(value))));
    }
    for (const Value value : fixed_) {
      widen(value, spec(value).range);
    }
    return pools;
  }

private:
  static constexpr unsigned has_pair = 1;
  static constexpr unsigned tied = 2;
  static constexpr unsigned inherits = 4;
  /// These two are set at a group's leader.
  static constexpr unsigned needs_range = 8;
  static constexpr unsigned has_source = 16;

  [[nodiscard]] bool has(Value value, unsigned mark) const {
    return (marks_[Access::id(value)] & mark) != 0;
  }

  void note_pair(Value value, const Spec& pair) {
    marks_[Access::id(value)] |= has_pair;
    if (pair.source != Spec::Source::calibrated) {
      return;
    }
    unsigned& group = marks_[leader(value)];
    if (pair != finest(value) &&
        ((group & needs_range) == 0 || steps_of(pair) > steps_of(finest(value)))) {
      finest_[leader(value)] = pair;
    }
    group |= needs_range;
  }

  void list_values(const Graph& graph) {
    std::vector<Value> members;
    for (Id id = 0; id < marks_.size(); ++id) {
      if ((marks_[id] & (has_pair | tied)) != 0) {
        const Value value = members.emplace_back(graph[static_cast<ValueId>(id)]);
        marks_[leader(value)] |= has(value, inherits) ? 0 : has_source;
      }
    }
    for (const Value value : members) {
      const unsigned group = marks_[leader(value)];
      if (has(value, has_pair)) {
        paired_.push_back(value);
      }
      // Values that inherit from each other in a circle all count.
      if ((group & needs_range) != 0 && (!has(value, inherits) || (group & has_source) == 0)) {
        (spec(value).source == Spec::Source::fixed ? fixed_ : measured_).push_back(value);
      }
    }
  }

  static Range checked_range(Value value, const Ranges& ranges) {
    const Range* range = find_range(value, ranges);
    if (range == nullptr) {
      throw DataError("there is no range for tensor " + in_quotes(range_name(value)) +
                      "; calibrate this model for this target, or exclude the nodes that read it");
    }
    if (!std::isfinite(range->min) || !std::isfinite(range->max) || range->min > range->max) {
      throw DataError("the range of tensor " + in_quotes(range_name(value)) +
                      " is not finite, or is reversed");
    }
    return *range;
  }

  const GraphPlan* plan_;
  /// A look-up shortens the paths in it.
  mutable DisjointSets groups_;
  std::vector<unsigned> marks_;
  Spec usual_;
  std::map<ValueId, const Spec*> of_value_;
  std::map<Id, const Spec*> of_group_;
  std::map<Id, Spec> finest_;
  std::vector<Value> paired_;
  std::vector<Value> measured_;
  std::vector<Value> fixed_;
};

/// The values whose ranges a plan needs.
inline std::vector<Value> measured_values(const Graph& graph, const GraphPlan& plan) {
  return ScaleGroups(graph, plan).measured();
}

/// The spec of a constant input, with an axis that is not negative.
inline Spec weight_spec(Node node, std::size_t port, const NodePlan& plan, const Format& format,
                        const OpTable& operators) {
  Spec spec = plan.specs.contains(port) ? plan.specs.at(port).choice
                                        : constant_spec(node, port, format, operators[node.op()]);
  spec.axis = spec.axis < 0 && spec.axis ? *spec.axis + node.input(port).rank() : spec.axis;
  return spec;
}

} // namespace qfuse::detail
