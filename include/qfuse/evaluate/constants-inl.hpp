// The definitions for constants.hpp.
#pragma once

#include "qfuse/evaluate/arithmetic.hpp"
#include "qfuse/evaluate/constants.hpp"
#include "qfuse/evaluate/rearrange.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/pattern/literal.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

inline std::string type_text(const Tensor& tensor) {
  return to_string(Type{tensor.element_type(), tensor.shape()});
}

inline void require_movable(const Tensor& tensor) {
  const std::size_t bits = bit_width(tensor.element_type());
  if (bits < 8 || bits > 64) {
    throw ModelError("the elements of " + type_text(tensor) + " cannot be rearranged");
  }
}

inline std::int64_t checked_axis(const Tensor& tensor, std::int64_t axis) {
  require_movable(tensor);
  const auto normal = normal_axis(axis, std::ssize(tensor.shape()));
  if (!normal) {
    throw ModelError(type_text(tensor) + " has no axis " + std::to_string(axis));
  }
  return *normal;
}

inline const Tensor& contents(Value value) {
  if (value.constant() == nullptr) {
    throw ModelError(in_quotes(value.name()) + " is not a constant");
  }
  return *value.constant();
}

QFUSE_INLINE ConstantOperand::ConstantOperand(Value constant) : tensor(contents(constant)) {}

inline Tensor combined(const ConstantOperand& a, const ConstantOperand& b,
                       evaluate::Function function) {
  const ElementType type = (a.is_number ? b : a).tensor.element_type();
  const auto shape = broadcast_shape(a.tensor.shape(), b.tensor.shape());
  const std::string operands = type_text(a.tensor) + " and " + type_text(b.tensor);
  if (!shape || !element_count(*shape) || !is_numeric(type) ||
      (!b.is_number && b.tensor.element_type() != type)) {
    throw ModelError("there is no arithmetic on " + operands);
  }
  std::vector<double> left = broadcast(a.tensor, *shape).to_vector<double>();
  const std::vector<double> right = broadcast(b.tensor, *shape).to_vector<double>();
  const auto is_exact = [](double number) { return std::fabs(number) < evaluate::exact_integers; };
  const bool exact = std::ranges::all_of(left, is_exact) && std::ranges::all_of(right, is_exact);
  std::ranges::transform(left, right, left.begin(), function);
  if (is_floating(type)) {
    return Tensor(*shape, std::move(left)).cast(type);
  }
  const auto result = exact ? evaluate::narrowed(type, *shape, std::move(left)) : std::nullopt;
  if (!result) {
    throw ModelError("the result of arithmetic on " + operands + " does not fit its type");
  }
  return *result;
}

} // namespace detail

QFUSE_INLINE Tensor operator+(const detail::ConstantOperand& a, const detail::ConstantOperand& b) {
  return detail::combined(a, b, [](double x, double y) { return x + y; });
}

QFUSE_INLINE Tensor operator-(const detail::ConstantOperand& a, const detail::ConstantOperand& b) {
  return detail::combined(a, b, [](double x, double y) { return x - y; });
}

QFUSE_INLINE Tensor operator*(const detail::ConstantOperand& a, const detail::ConstantOperand& b) {
  return detail::combined(a, b, [](double x, double y) { return x * y; });
}

QFUSE_INLINE Tensor operator/(const detail::ConstantOperand& a, const detail::ConstantOperand& b) {
  return detail::combined(a, b, [](double x, double y) { return x / y; });
}

QFUSE_INLINE Tensor operator-(const detail::ConstantOperand& a) { return a * -1; }

QFUSE_INLINE Tensor square_root(const detail::ConstantOperand& a) {
  return detail::combined(a, 0, [](double x, double /*none*/) { return std::sqrt(x); });
}

QFUSE_INLINE Tensor concatenate(const std::vector<Tensor>& parts, std::int64_t axis) {
  if (parts.empty()) {
    throw ModelError("there are no tensors to concatenate");
  }
  axis = detail::checked_axis(parts.front(), axis);
  Shape shape = parts.front().shape();
  std::int64_t length = 0;
  for (const Tensor& part : parts) {
    shape[axis] = part.shape().size() == shape.size() ? part.shape()[axis] : 0;
    if (part.shape() != shape || part.element_type() != parts.front().element_type()) {
      throw ModelError(detail::type_text(parts.front()) + " and " + detail::type_text(part) +
                       " cannot be concatenated along axis " + std::to_string(axis));
    }
    length += shape[axis];
  }
  shape[axis] = length;
  return detail::joined(parts, axis, std::move(shape));
}

QFUSE_INLINE Tensor concatenate(const std::vector<Value>& parts, std::int64_t axis) {
  std::vector<Tensor> tensors;
  for (const Value part : parts) {
    tensors.push_back(detail::contents(part));
  }
  return concatenate(tensors, axis);
}

QFUSE_INLINE std::vector<Tensor> split(const Tensor& whole, std::int64_t axis, const Ints& sizes) {
  axis = detail::checked_axis(whole, axis);
  const std::int64_t length = whole.shape()[axis];
  if (std::ranges::any_of(sizes, [=](std::int64_t size) { return size < 0 || size > length; }) ||
      std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}) != length) {
    throw ModelError("the sizes " + detail::to_text(sizes) + " do not add up to axis " +
                     std::to_string(axis) + " of " + detail::type_text(whole));
  }
  const Ints strides = detail::row_major_strides(whole.shape());
  std::vector<Tensor> parts;
  Shape shape = whole.shape();
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    shape[axis] = size;
    parts.push_back(detail::strided(whole, shape, strides, start * strides[axis]));
    start += size;
  }
  return parts;
}

QFUSE_INLINE Tensor transpose(const Tensor& source, const Ints& perm) {
  detail::require_movable(source);
  const auto normal = detail::normal_axes(perm, std::ssize(source.shape()));
  if (!normal || normal->size() != source.shape().size()) {
    throw ModelError("the axes of " + detail::type_text(source) + " cannot be put in the order " +
                     detail::to_text(perm));
  }
  return detail::transposed(source, *normal);
}

QFUSE_INLINE Ints extents_along(const std::vector<Value>& values, std::int64_t axis) {
  Ints extents;
  for (const Value value : values) {
    extents.push_back(value.extent(axis));
  }
  return extents;
}

} // namespace qfuse
