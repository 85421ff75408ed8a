// Nodes that compute a symbolic shape when the model runs.
#pragma once

#include "qfuse/rewrite/editor.hpp"
#include "qfuse/support/linkage.hpp"

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// The value that has an extent and comes earliest in the graph, and the axis.
inline std::pair<Value, std::int64_t> first_with(const Graph& graph, Extent extent) {
  std::pair<Value, std::int64_t> first;
  const auto rank = [](Value value) { return Access::vertex(value.producer()).rank; };
  for (std::size_t id = 0; id < graph.id_limit() && (!first.first || rank(first.first) != 0);
       ++id) {
    const Value value = graph[static_cast<ValueId>(id)];
    const bool earlier = !first.first || rank(value) < rank(first.first);
    for (std::int64_t axis = 0; earlier && axis < value.rank(); ++axis) {
      first = value.symbolic_extent(axis) == extent ? std::pair(value, axis) : first;
    }
  }
  return first;
}

} // namespace detail

QFUSE_INLINE Value Editor::add_shape(const SymbolicShape& extents) {
  const auto typed = [this](Value list, Ints::size_type size) {
    set_type(list, {ElementType::int64, Shape{static_cast<std::int64_t>(size)}});
    return list;
  };
  std::vector<Value> parts;
  Ints numbers;
  for (const Extent extent : extents) {
    if (!detail::Symbols::holds(extent)) {
      numbers.push_back(extent.number());
      continue;
    }
    if (!numbers.empty()) {
      parts.push_back(add_constant(Tensor::list(std::exchange(numbers, {}))));
    }
    const auto [source, axis] = detail::first_with(graph(), extent);
    if (!source) {
      decline("no value of the graph has an extent that the edit needs");
    }
    parts.push_back(
        typed(add("Gather", {add("Shape", {source}), add_constant(Tensor::list({axis}))}), 1));
  }
  if (!numbers.empty() || parts.empty()) {
    parts.push_back(add_constant(Tensor::list(std::move(numbers))));
  }
  return parts.size() == 1 ? parts[0] : typed(add("Concat", parts, {{"axis", 0}}), extents.size());
}

} // namespace qfuse
