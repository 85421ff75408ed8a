// Moving the elements of constant tensors. Callers have checked axes, bounds and sizes.
#pragma once

#include "qfuse/graph/tensor.hpp"
#include "qfuse/ops/operands.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The product of the extents from `first` up to `last`.
inline std::int64_t extent_product(const Shape& shape, std::int64_t first, std::int64_t last) {
  return element_count(Shape(shape.begin() + first, shape.begin() + last)).value();
}

inline Ints row_major_strides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

inline Tensor from_bytes(ElementType type, Shape shape, std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return {type, std::move(shape), *owner, owner};
}

template <std::size_t Width>
void copy_strided(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t stride) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * std::int64_t{Width}, from + i * stride * std::int64_t{Width}, Width);
  }
}

/// The tensor whose element at index i is element `offset + i · strides` of `source`.
inline Tensor strided(const Tensor& source, const Shape& shape, const Ints& strides,
                      std::int64_t offset = 0) {
  const auto width = static_cast<std::int64_t>(bit_width(source.element_type()) / 8);
  const auto copy = width == 1   ? copy_strided<1>
                    : width == 2 ? copy_strided<2>
                    : width == 4 ? copy_strided<4>
                                 : copy_strided<8>;
  const std::int64_t count = element_count(shape).value();
  const std::int64_t row = shape.empty() ? 1 : shape.back();
  std::vector<std::byte> bytes(static_cast<std::size_t>(count * width));
  Ints index(shape.size());
  for (std::int64_t done = 0; done < count; done += row) {
    copy(bytes.data() + done * width, source.bytes().data() + offset * width, row,
         shape.empty() ? 0 : strides.back());
    for (std::size_t axis = shape.size(); axis-- > 1;) {
      offset += strides[axis - 1];
      if (++index[axis - 1] < shape[axis - 1]) {
        break;
      }
      offset -= strides[axis - 1] * std::exchange(index[axis - 1], 0);
    }
  }
  return from_bytes(source.element_type(), shape, std::move(bytes));
}

inline Tensor transposed(const Tensor& source, const Ints& perm) {
  return strided(source, permuted(source.shape(), perm),
                 permuted(row_major_strides(source.shape()), perm));
}

/// `shape` with ones in front, up to `rank`.
inline Shape left_padded(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
  return shape;
}

inline std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b) {
  Shape result = left_padded(a, b.size());
  const Shape other = left_padded(b, a.size());
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) {
      result[axis] = other[axis];
    } else if (other[axis] != 1 && other[axis] != result[axis]) {
      return std::nullopt;
    }
  }
  return result;
}

inline Tensor broadcast(const Tensor& source, const Shape& shape) {
  const Shape own = left_padded(source.shape(), shape.size());
  if (own == shape) {
    return source.reshaped(shape);
  }
  Ints strides = row_major_strides(own);
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    strides[axis] = own[axis] == 1 ? 0 : strides[axis];
  }
  return strided(source, shape, strides);
}

/// The slices of `source` along `axis` at `indices`, given the result's shape.
inline Tensor gathered(const Tensor& source, std::int64_t axis, const Ints& indices, Shape shape) {
  const Shape& own = source.shape();
  const auto block = extent_product(own, axis + 1, std::ssize(own)) *
                     static_cast<std::int64_t>(bit_width(source.element_type()) / 8);
  const std::int64_t rows = element_count(shape) == 0 ? 0 : extent_product(own, 0, axis);
  std::vector<std::byte> bytes;
  bytes.reserve(static_cast<std::size_t>(rows * block) * indices.size());
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const std::int64_t index : indices) {
      const std::byte* from = source.bytes().data() + (row * own[axis] + index) * block;
      bytes.insert(bytes.end(), from, from + block);
    }
  }
  return from_bytes(source.element_type(), std::move(shape), std::move(bytes));
}

/// `parts` joined along `axis`, given the result's shape.
inline Tensor joined(const std::vector<Tensor>& parts, std::int64_t axis, Shape shape) {
  const auto rows =
      static_cast<std::size_t>(element_count(shape) == 0 ? 0 : extent_product(shape, 0, axis));
  std::vector<std::byte> bytes;
  for (std::size_t row = 0; row < rows; ++row) {
    for (const Tensor& part : parts) {
      const std::size_t block = part.bytes().size() / rows;
      const auto from = part.bytes().subspan(row * block, block);
      bytes.insert(bytes.end(), from.begin(), from.end());
    }
  }
  return from_bytes(parts.front().element_type(), std::move(shape), std::move(bytes));
}

} // namespace qfuse::detail
