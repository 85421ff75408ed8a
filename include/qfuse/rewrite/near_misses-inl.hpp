// The definitions for near_misses.hpp.
#pragma once

#include "qfuse/rewrite/near_misses.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

namespace qfuse {

QFUSE_INLINE std::string to_string(const NearMiss& miss) {
  using detail::in_quotes;
  return miss.rule + (miss.node.empty() ? "" : " at " + in_quotes(miss.node)) + ": " +
         (miss.step.empty() ? "" : "step " + miss.step + " ") + miss.reason +
         (miss.tensor.empty() ? "" : ", at " + in_quotes(miss.tensor));
}

namespace detail {

inline std::string label_or_type(Node node) {
  return label(node).empty() ? std::string(node.op().name()) : label(node);
}

QFUSE_INLINE void Misses::note_failure(std::size_t rule, Node node, const Trace& trace) {
  // All custom operators share one place in the table of roots, so many are no candidates.
  if (!node.op().is_standard() && trace.best_depth == 0) {
    return;
  }
  tried_[rule] = true;
  list_.push_back({.rule = std::string(names_[rule]),
                   .node = label_or_type(node),
                   .step = trace.step == 0 ? "" : step_text(trace.step),
                   .tensor = Access::value(Access::storage(node), trace.value).name(),
                   .reason = trace.reason(),
                   .passed = trace.best_depth});
}

QFUSE_INLINE bool swap_operands(Editor& edit, Node node) {
  constexpr OpList commutative("Add|And|Equal|Max|Min|Mul|Or|Xor");
  if (node.input_count() != 2 || !commutative.set.contains(OpAccess::id(node.op()))) {
    return false;
  }
  const Value first = node.input(0);
  edit.set_input(node, 0, node.input(1));
  edit.set_input(node, 1, first);
  return true;
}

QFUSE_INLINE void Misses::note_swap(std::size_t rule, Node node, Node swapped) {
  note_match(rule, node,
             "it would match with the operands of " + describe(swapped) +
                 " swapped; write them as either_order<A, B>");
  --list_.back().passed;
}

QFUSE_INLINE void Misses::note_match(std::size_t rule, Node node, std::string reason) {
  tried_[rule] = true;
  if (!reason.empty()) {
    list_.push_back({std::string(names_[rule]), label_or_type(node), "", "", std::move(reason),
                     std::numeric_limits<std::size_t>::max()});
  }
}

QFUSE_INLINE std::vector<NearMiss> Misses::ranked(std::span<const OpSet> roots) && {
  for (std::size_t rule = 0; rule < names_.size(); ++rule) {
    std::string wanted;
    for (std::uint32_t id = first_standard_op; !tried_[rule] && id <= first_custom_op; ++id) {
      if (roots[rule].contains(id)) {
        append_item(wanted,
                    id == first_custom_op ? "its custom operator"
                                          : standard_ops[id - first_standard_op],
                    " or ");
      }
    }
    if (!tried_[rule]) {
      list_.push_back({std::string(names_[rule]), "", "", "",
                       "wanted " + wanted + " at its root, found none in the graph"});
    }
  }
  // A multimap keeps equals in the graph's order, and compiles faster than a stable sort.
  std::multimap<std::size_t, NearMiss*, std::greater<>> order;
  for (NearMiss& miss : list_) {
    order.emplace(miss.passed, &miss);
  }
  std::vector<NearMiss> best_first;
  for (const auto& entry : order) {
    best_first.push_back(std::move(*entry.second));
  }
  return best_first;
}

} // namespace detail
} // namespace qfuse
