// The elements of the short lists of integers from which a model computes its shapes.
#pragma once

#include "qfuse/evaluate/evaluate.hpp"
#include "qfuse/shapes/extent_shapes.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>

namespace qfuse::detail::symbolic {

inline Extents listed_extents(Node query, const Extents& shape) {
  const std::int64_t rank = std::ssize(shape);
  const auto place = [&](std::int64_t axis) {
    return shape.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto first = place(query.attribute<std::int64_t>("start", 0));
  return {first, std::max(first, place(query.attribute<std::int64_t>("end", rank)))};
}

/// Slice and Gather.
inline MaybeExtents selected(Node node, const Extents& list) {
  const Tensor places = Tensor::list(consecutive(std::ssize(list)));
  const auto chosen =
      node.is("Slice") ? evaluate::slice_of(node, places) : evaluate::gather_of(node, places);
  return chosen ? permuted(list, chosen->to_vector<std::int64_t>()) : MaybeExtents();
}

inline Term equality(const Term& a, const Term& b) {
  if (!a.known || !b.known) {
    return {};
  }
  if (a == b) {
    return 1;
  }
  const bool differ = (a.is_constant() && b.is_constant()) || a.factor < 0 || b.factor < 0;
  return differ ? Term(0) : Term();
}

inline Term combined(SymbolTable& symbols, Node node, const Extents& operands) {
  const Term& a = operands[0];
  const Term& b = operands[1];
  if (node.is("Where")) {
    return a.is_constant() ? operands[a == 0 ? 2 : 1] : Term();
  }
  return node.is("Equal") ? equality(a, b)
         : node.is("Mul") ? a * b
         : node.is("Div") ? a / b
         : node.is("Add") ? symbols.total(a, b)
                          : symbols.rest(a, b);
}

inline MaybeExtents elementwise(FactTable& facts, Node node, std::size_t count) {
  Extents result;
  for (std::size_t i = 0; i < count; ++i) {
    Extents operands;
    for (const Value input : node.inputs()) {
      const MaybeExtents& list = facts.items(input);
      if (!list || (list->size() != 1 && list->size() != count)) {
        return std::nullopt;
      }
      operands.push_back((*list)[i % list->size()]);
    }
    result.push_back(combined(*facts.symbols, node, operands));
  }
  return result;
}

/// The `count` elements of a node's first result. A cast to int32 is taken to keep an extent.
inline MaybeExtents result_items(FactTable& facts, Node node, std::size_t count) {
  const MaybeExtents& shape = facts.shape(node.input(0));
  const MaybeExtents& list = facts.items(node.input(0));
  if (shape && node.is("Shape")) {
    return listed_extents(node, *shape);
  }
  if (shape && node.is("Size")) {
    return Extents{product(shape->begin(), shape->end())};
  }
  if (!list) {
    return std::nullopt;
  }
  if (is_one_of<"Identity|Reshape|Squeeze|Unsqueeze">(node) ||
      (node.is("Cast") && node.output().element_type() != ElementType::boolean)) {
    return list;
  }
  if (is_one_of<"Slice|Gather">(node)) {
    return selected(node, *list);
  }
  if (node.is("ReduceProd") && reduced_axes(node) == Ints{0}) {
    return Extents{product(list->begin(), list->end())};
  }
  if (node.is("Concat")) {
    Extents all;
    for (const Value input : node.inputs()) {
      const MaybeExtents& part = facts.items(input);
      if (!part) {
        return std::nullopt;
      }
      all.insert(all.end(), part->begin(), part->end());
    }
    return all;
  }
  return broadcasts(node) && is_one_of<"Add|Sub|Mul|Div|Equal|Where">(node)
             ? elementwise(facts, node, count)
             : std::nullopt;
}

} // namespace qfuse::detail::symbolic
