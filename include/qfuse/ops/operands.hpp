// Reading and writing the axes and lists that an operator takes, in the form of its opset.
#pragma once

#include "qfuse/rewrite/editor.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// first, first + 1, and so on.
inline Ints consecutive(std::int64_t count, std::int64_t first = 0) {
  Ints numbers(static_cast<std::size_t>(std::max<std::int64_t>(count, 0)));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

inline bool all_equal(const Ints& numbers, std::int64_t wanted) {
  return std::all_of(numbers.begin(), numbers.end(), [=](auto number) { return number == wanted; });
}

inline bool contains(const Ints& numbers, std::int64_t wanted) {
  return std::find(numbers.begin(), numbers.end(), wanted) != numbers.end();
}

inline bool is_static(Value value) { return value.shape() && element_count(*value.shape()); }

/// An axis counted from the front; nothing if it is out of range or the rank is not known.
inline std::optional<std::int64_t> normal_axis(std::int64_t axis, std::int64_t rank) {
  if (rank <= 0 || axis < -rank || axis >= rank) {
    return std::nullopt;
  }
  return axis < 0 ? axis + rank : axis;
}

/// The same for several, which must differ.
inline std::optional<Ints> normal_axes(std::optional<Ints> axes, std::int64_t rank) {
  if (!axes || rank == dynamic) {
    return std::nullopt;
  }
  Ints normal;
  for (const std::int64_t axis : *axes) {
    const auto found = normal_axis(axis, rank);
    if (!found || contains(normal, *found)) {
      return std::nullopt;
    }
    normal.push_back(*found);
  }
  return normal;
}

/// A list that older opsets give as an attribute and newer ones as an input; `unset` if the node
/// has neither; nothing if it is known only at run time.
inline std::optional<Ints> list_operand(Node node, std::string_view name, std::size_t port,
                                        std::optional<Ints> unset = std::nullopt) {
  if (const Value input = node.input(port)) {
    const Tensor* list = input.constant();
    if (list == nullptr || list->shape().size() > 1 ||
        (list->element_type() != ElementType::int64 &&
         list->element_type() != ElementType::int32)) {
      return std::nullopt;
    }
    return list->to_vector<std::int64_t>();
  }
  const auto* list = node.attribute<Ints>(name);
  return list != nullptr ? *list : std::move(unset);
}

/// The axes that a Reduce node reduces, which are none if it only passes its input on.
inline std::optional<Ints> reduced_axes(Node node) {
  const std::int64_t rank = node.input(0).rank();
  const auto axes = list_operand(node, "axes", 1, Ints{});
  if (axes && axes->empty()) {
    const bool none = node.attribute<std::int64_t>("noop_with_empty_axes", 0) != 0;
    return none ? axes : normal_axes(consecutive(rank), rank);
  }
  return normal_axes(axes, rank);
}

/// Whether a Reduce operator takes its axes as an input at an opset, and not as an attribute.
inline bool takes_axes_as_input(Op reduction, std::int64_t opset) {
  return opset >= (reduction == "ReduceSum" ? 13 : 18);
}

/// Adds a reduction that keeps its rank, at the opset of the graph.
inline Value add_reduction(Editor& edit, Op reduction, Value data, Ints axes) {
  if (takes_axes_as_input(reduction, edit.graph().opset())) {
    const Value list = edit.add_constant(Tensor::list(std::move(axes)), "axes");
    return edit.add(reduction, {data, list}, {{"keepdims", 1}});
  }
  return edit.add(reduction, {data}, {{"axes", std::move(axes)}, {"keepdims", 1}});
}

/// The `perm` of a Transpose, if it is known and valid.
inline std::optional<Ints> permutation(Node transpose) {
  const std::int64_t rank = transpose.input(0).rank();
  const auto* given = transpose.attribute<Ints>("perm");
  if (given == nullptr) {
    const Ints axes = consecutive(rank);
    return rank == dynamic ? std::nullopt : std::optional(Ints(axes.rbegin(), axes.rend()));
  }
  const bool valid = given->size() <= limits::rank &&
                     normal_axes(*given, std::ssize(*given)) == *given &&
                     (rank == dynamic || rank == std::ssize(*given));
  return valid ? std::optional(*given) : std::nullopt;
}

/// What a Transpose does to a list with one item for each axis.
template <std::copyable T> std::vector<T> permuted(const std::vector<T>& items, const Ints& perm) {
  std::vector<T> result;
  result.reserve(perm.size());
  for (const std::int64_t axis : perm) {
    result.push_back(items[static_cast<std::size_t>(axis)]);
  }
  return result;
}

inline Ints inverse(const Ints& perm) {
  Ints result(perm.size());
  for (std::size_t axis = 0; axis < perm.size(); ++axis) {
    result[static_cast<std::size_t>(perm[axis])] = static_cast<std::int64_t>(axis);
  }
  return result;
}

inline bool is_identity(const Ints& perm) { return perm == consecutive(std::ssize(perm)); }

/// The type that a Transpose gives.
inline Type permuted_type(const Type& type, const Ints& perm) {
  const bool known = type.shape && type.shape->size() == perm.size();
  return {type.element, known ? permuted(*type.shape, perm) : Shape(perm.size(), dynamic)};
}

/// Gives a value that now holds something else a new type, and takes away its name and whatever
/// the file declared for it.
inline void reset_name_and_type(Editor& edit, Value value, Type type) {
  edit.rename(value, "");
  edit.set_type(value, {});
  edit.set_type(value, std::move(type));
}

/// Puts `op(value, more...)` in front of every use of a value, under that value's name and type.
inline Value insert_keeping_name(Editor& edit, Value value, Op op, std::vector<Value> more,
                                 Attributes attributes = {}) {
  const Value heir = edit.insert_after(value, op, std::move(more), std::move(attributes));
  edit.rename(heir, value.name());
  edit.set_type(heir, value.type());
  return heir;
}

/// Whether only the first of a node's outputs is used.
inline bool has_one_result(Node node) {
  for (std::size_t port = 1; port < node.output_count(); ++port) {
    if (node.output(port).use_count() != 0) {
      return false;
    }
  }
  return true;
}

/// Whether the body of an If, Loop or Scan reads the value.
inline bool is_captured(Value value) {
  return std::ranges::any_of(value.readers(),
                             [](Use use) { return use.port >= use.node.input_count(); });
}

} // namespace qfuse::detail
