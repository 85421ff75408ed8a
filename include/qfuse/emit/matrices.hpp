// Transposing the matrices of weights, and finding those that are each other's transposes.
#pragma once

#include "qfuse/graph/tensor.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Calls `visit(row, column)` for each element, tile by tile, so that a matrix and its transpose
/// both stay in the cache. It stops after a tile in which that has returned false.
template <std::predicate<std::size_t, std::size_t> Visit>
bool all_in_tiles(std::size_t rows, std::size_t columns, const Visit& visit) {
  constexpr std::size_t side = 64;
  for (std::size_t top = 0; top < rows; top += side) {
    for (std::size_t left = 0; left < columns; left += side) {
      const std::size_t bottom = std::min(top + side, rows);
      const std::size_t right = std::min(left + side, columns);
      bool all = true;
      for (std::size_t column = left; column < right; ++column) {
        for (std::size_t row = top; row < bottom; ++row) {
          all &= visit(row, column);
        }
      }
      if (!all) {
        return false;
      }
    }
  }
  return true;
}

/// The element at `index` of an array of 4-bit numbers, without its sign.
inline unsigned nibble_at(const std::byte* bytes, std::size_t index) {
  return std::to_integer<unsigned>(bytes[index / 2]) >> (index % 2 * 4) & 15U;
}

/// Swaps the last two axes. The elements have 4, 8, 16 or 32 bits.
inline Tensor transposed(const Tensor& matrices) {
  Shape shape = matrices.shape();
  const auto rows = static_cast<std::size_t>(shape.end()[-2]);
  const auto columns = static_cast<std::size_t>(shape.back());
  std::swap(shape.end()[-2], shape.back());
  const auto bytes = std::make_shared<std::vector<std::byte>>(matrices.bytes().size());
  const std::byte* const in = matrices.bytes().data();
  std::byte* const out = bytes->data();
  const auto move_each = [&](const auto& move) {
    for (std::size_t start = 0; start < matrices.size(); start += rows * columns) {
      all_in_tiles(rows, columns, [=](std::size_t row, std::size_t column) {
        move(start + row * columns + column, start + column * rows + row);
        return true;
      });
    }
  };
  switch (bit_width(matrices.element_type())) {
  case 4:
    move_each([=](std::size_t from, std::size_t to) {
      out[to / 2] |= static_cast<std::byte>(nibble_at(in, from) << (to % 2 * 4));
    });
    break;
  case 8: move_each([=](std::size_t from, std::size_t to) { out[to] = in[from]; }); break;
  case 16:
    move_each(
        [=](std::size_t from, std::size_t to) { std::memcpy(out + 2 * to, in + 2 * from, 2); });
    break;
  default:
    move_each(
        [=](std::size_t from, std::size_t to) { std::memcpy(out + 4 * to, in + 4 * from, 4); });
  }
  return {matrices.element_type(), std::move(shape), *bytes, bytes};
}

/// Whether two matrices hold the same numbers, but transposed. Only the first `rows` of `a` count.
inline bool is_transpose_of(const Tensor& a, const Tensor& b, std::size_t rows = SIZE_MAX) {
  if (a.shape().size() != 2 || b.shape() != Shape{a.shape()[1], a.shape()[0]}) {
    return false;
  }
  const auto height = static_cast<std::size_t>(a.shape()[0]);
  const auto width = static_cast<std::size_t>(a.shape()[1]);
  const auto all_equal = [&]<Element A, Element B>(A, B) {
    const A* const left = a.view<A>().data();
    const B* const right = b.view<B>().data();
    return all_in_tiles(std::min(rows, height), width, [=](std::size_t row, std::size_t column) {
      return convert<float>(left[row * width + column]) ==
             convert<float>(right[column * height + row]);
    });
  };
  using enum ElementType;
  const std::pair types(a.element_type(), b.element_type());
  // A target may have widened a layer's float16 weight, and not the table that it came from.
  return types == std::pair(float32, float32)   ? all_equal(float{}, float{})
         : types == std::pair(float16, float32) ? all_equal(Float16{}, float{})
         : types == std::pair(float16, float16) ? all_equal(Float16{}, Float16{})
         : types == std::pair(int8, int8)       ? all_equal(std::int8_t{}, std::int8_t{})
                                                : false;
}

} // namespace qfuse::detail
