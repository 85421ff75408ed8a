// The results of operators that move or create constants. Each function gives nothing for operands
// that are invalid, so that the node stays and the runtime reports it.
#pragma once

#include "qfuse/evaluate/rearrange.hpp"
#include "qfuse/ops/operands.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <unordered_set>
#include <vector>

namespace qfuse::detail::evaluate {

using Result = std::optional<Tensor>;

/// The elements that one fold may add to a model.
inline constexpr std::int64_t most_growth = std::int64_t{1} << 18;
/// A constant with more uses than this stays after a fold, so a copy of it counts as growth.
inline constexpr std::size_t most_copies = 4;

inline const Tensor& operand(Node node, std::size_t port = 0) {
  return *node.input(port).constant();
}

/// Whether a result of this shape is within the cap on growth. Asked before it is allocated.
inline bool affordable(Node node, const Shape& shape) {
  std::int64_t allowed = most_growth;
  std::unordered_set<ValueId> counted;
  bool captures = false;
  for (const Value input : node.inputs()) {
    captures =
        captures || (input.constant() != nullptr && Access::vertex(input).role == Role::captured);
    if (input.constant() != nullptr && input.use_count() <= most_copies &&
        counted.insert(input.id()).second) {
      allowed += static_cast<std::int64_t>(input.constant()->size());
    }
  }
  const auto count = element_count(shape);
  // An enclosing graph keeps its weights, of which each body would get a copy. Lists may fold.
  allowed = captures ? std::int64_t{limits::rank} : allowed;
  return shape.size() <= limits::rank && count && *count <= allowed;
}

/// The shape that Reshape gives. Dynamic extents stay so, and make -1 dynamic too.
inline std::optional<Shape> reshape_target(Node node, const Shape& from) {
  auto shape = list_operand(node, "shape", 1);
  if (!shape || std::count(shape->begin(), shape->end(), -1) > 1) {
    return std::nullopt;
  }
  const auto open = std::find(shape->begin(), shape->end(), -1);
  const bool copies = node.attribute<std::int64_t>("allowzero", 0) == 0;
  for (std::size_t axis = 0; axis < shape->size(); ++axis) {
    std::int64_t& extent = (*shape)[axis];
    if (extent < -1 || (extent == 0 && copies && axis >= from.size())) {
      return std::nullopt;
    }
    extent = extent == 0 && copies ? from[axis] : extent;
  }
  if (open != shape->end()) {
    *open = 1;
    const auto rest = element_count(*shape);
    const auto all = element_count(from);
    *open = all && rest.value_or(0) != 0 ? *all / *rest : dynamic;
  }
  return shape;
}

inline std::optional<Shape> flatten_target(Node node, const Shape& from) {
  const std::int64_t rank = std::ssize(from);
  const auto given = node.attribute<std::int64_t>("axis", 1);
  const auto axis = given == rank ? rank : normal_axis(given, rank);
  if (!axis) {
    return std::nullopt;
  }
  return Shape{extent_product(from, 0, *axis), extent_product(from, *axis, rank)};
}

inline std::optional<Shape> squeeze_target(Node node, const Shape& from) {
  const auto axes = normal_axes(list_operand(node, "axes", 1, Ints{}), std::ssize(from));
  // Runtimes differ on a list that is given but empty.
  if (!axes || (axes->empty() && (node.input(1) || !node.attributes().empty()))) {
    return std::nullopt;
  }
  Shape shape;
  for (std::int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (axes->empty() ? from[axis] != 1 : !contains(*axes, axis)) {
      shape.push_back(from[axis]);
    }
  }
  return shape;
}

inline std::optional<Shape> unsqueeze_target(Node node, Shape shape) {
  auto axes = list_operand(node, "axes", 1);
  if (!axes || axes->size() > limits::rank) {
    return std::nullopt;
  }
  axes = normal_axes(axes, std::ssize(shape) + std::ssize(*axes));
  if (!axes) {
    return std::nullopt;
  }
  std::sort(axes->begin(), axes->end());
  for (const std::int64_t axis : *axes) {
    shape.insert(shape.begin() + axis, 1);
  }
  return shape;
}

/// Reshape, Flatten, Squeeze and Unsqueeze.
inline Result reshape(Node node) {
  const Shape& from = operand(node).shape();
  const auto shape = node.is("Reshape")   ? reshape_target(node, from)
                     : node.is("Flatten") ? flatten_target(node, from)
                     : node.is("Squeeze") ? squeeze_target(node, from)
                                          : unsqueeze_target(node, from);
  if (!shape || element_count(*shape) != element_count(from) || !affordable(node, *shape)) {
    return std::nullopt;
  }
  return operand(node).reshaped(*shape);
}

inline Result transpose(Node node) {
  const auto perm = permutation(node);
  return perm && affordable(node, operand(node).shape()) ? transposed(operand(node), *perm)
                                                         : Result();
}

inline Result concat(Node node) {
  Shape shape = operand(node).shape();
  const auto axis = normal_axis(node.attribute<std::int64_t>("axis", 1), std::ssize(shape));
  if (!axis) {
    return std::nullopt;
  }
  std::vector<Tensor> parts;
  std::int64_t total = 0;
  for (const Value input : node.inputs()) {
    shape[*axis] = input.extent(*axis);
    total += shape[*axis];
    if (input.type() != Type{node.input(0).element_type(), shape} ||
        total > limits::tensor_elements) {
      return std::nullopt;
    }
    parts.push_back(*input.constant());
  }
  shape[*axis] = total;
  return affordable(node, shape) ? joined(parts, *axis, shape) : Result();
}

/// Slice, of `data` in place of the node's first input.
inline Result slice_of(Node node, const Tensor& data) {
  const auto starts = list_operand(node, "starts", 1);
  const auto ends = list_operand(node, "ends", 2);
  if (!starts || !ends) {
    return std::nullopt;
  }
  Shape shape = data.shape();
  const auto axes = normal_axes(list_operand(node, "axes", 3, consecutive(std::ssize(*starts))),
                                std::ssize(shape));
  const auto steps = list_operand(node, "steps", 4, Ints(starts->size(), 1));
  if (!axes || !steps || contains(*steps, 0) || axes->size() != starts->size() ||
      ends->size() != starts->size() || steps->size() != starts->size()) {
    return std::nullopt;
  }
  Ints strides = row_major_strides(shape);
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < axes->size(); ++i) {
    std::int64_t& extent = shape[(*axes)[i]];
    if (extent == 0) {
      continue;
    }
    const std::int64_t step = std::clamp((*steps)[i], -extent, extent);
    // Going backwards, ONNX Runtime reads the largest integer as "to the front"; ONNX does not.
    if (step < 0 && (*ends)[i] >= std::numeric_limits<std::int32_t>::max()) {
      return std::nullopt;
    }
    const auto place = [&](std::int64_t index, std::int64_t lowest) {
      return std::clamp(index < 0 ? index + extent : index, lowest, step < 0 ? extent - 1 : extent);
    };
    const std::int64_t start = place((*starts)[i], 0);
    const std::int64_t span = place((*ends)[i], step < 0 ? -1 : 0) - start;
    extent = std::max<std::int64_t>((span + step + (step < 0 ? 1 : -1)) / step, 0);
    offset += start * strides[(*axes)[i]];
    strides[(*axes)[i]] *= step;
  }
  return affordable(node, shape) ? strided(data, shape, strides, offset) : Result();
}

/// Gather, from `data` in place of the node's first input.
inline Result gather_of(Node node, const Tensor& data) {
  Shape shape = data.shape();
  const auto axis = normal_axis(node.attribute<std::int64_t>("axis", 0), std::ssize(shape));
  const Tensor* given = node.input(1).constant();
  if (!axis || given == nullptr || !is_numeric(given->element_type())) {
    return std::nullopt;
  }
  Ints indices = given->to_vector<std::int64_t>();
  for (std::int64_t& index : indices) {
    if (!normal_axis(index, shape[*axis])) {
      return std::nullopt;
    }
    index += index < 0 ? shape[*axis] : 0;
  }
  shape.insert(shape.erase(shape.begin() + *axis), given->shape().begin(), given->shape().end());
  return affordable(node, shape) ? gathered(data, *axis, indices, shape) : Result();
}

inline Result slice(Node node) { return slice_of(node, operand(node)); }
inline Result gather(Node node) { return gather_of(node, operand(node)); }

/// One tensor for each output; none if the split is not even or not valid.
inline std::vector<Tensor> split(Node node) {
  const Tensor& data = operand(node);
  Shape shape = data.shape();
  const auto axis = normal_axis(node.attribute<std::int64_t>("axis", 0), std::ssize(shape));
  if (!axis || !affordable(node, shape)) {
    return {};
  }
  const std::size_t count = node.output_count();
  const std::int64_t whole = shape[*axis];
  const auto sizes =
      list_operand(node, "split", 1, Ints(count, whole / static_cast<std::int64_t>(count)));
  if (!sizes || sizes->size() != count) {
    return {};
  }
  const Ints strides = row_major_strides(shape);
  std::vector<Tensor> parts;
  std::int64_t start = 0;
  for (const std::int64_t size : *sizes) {
    if (size < 0 || size > whole - start) {
      return {};
    }
    shape[*axis] = size;
    parts.push_back(strided(data, shape, strides, start * strides[*axis]));
    start += size;
  }
  return start == whole ? parts : std::vector<Tensor>();
}

inline Result expand(Node node) {
  const auto given = list_operand(node, "shape", 1);
  const auto shape = given ? broadcast_shape(operand(node).shape(), *given) : std::nullopt;
  return shape && affordable(node, *shape) ? broadcast(operand(node), *shape) : Result();
}

inline Result tile(Node node) {
  const Shape& from = operand(node).shape();
  const auto repeats = list_operand(node, "repeats", 1);
  if (!repeats || repeats->size() != from.size() || node.input(2)) {
    return std::nullopt;
  }
  Shape once;
  Shape repeated;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    once.insert(once.end(), {1, from[axis]});
    repeated.insert(repeated.end(), {(*repeats)[axis], from[axis]});
  }
  if (!affordable(node, repeated)) {
    return std::nullopt;
  }
  Shape shape = from;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    shape[axis] *= (*repeats)[axis];
  }
  return broadcast(operand(node).reshaped(once), repeated).reshaped(shape);
}

inline Result constant_of_shape(Node node) {
  const auto shape = list_operand(node, "shape", 0);
  const auto fill = node.attribute<Tensor>("value", Tensor::scalar(0.0F));
  if (!shape || !affordable(node, *shape) || fill.size() != 1 || !is_numeric(fill.element_type())) {
    return std::nullopt;
  }
  return broadcast(fill.reshaped({}), *shape);
}

/// What a Shape node lists, with `dynamic` where that is not known. Its input's rank is known.
inline Tensor extents(Node node) {
  const Shape& shape = *node.input(0).shape();
  const std::int64_t rank = std::ssize(shape);
  const auto place = [&](std::int64_t axis) {
    return shape.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto first = place(node.attribute<std::int64_t>("start", 0));
  const auto last = place(node.attribute<std::int64_t>("end", rank));
  return Tensor::list(Ints(first, std::max(first, last)));
}

} // namespace qfuse::detail::evaluate
