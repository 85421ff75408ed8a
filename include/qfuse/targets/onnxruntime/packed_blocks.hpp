// From the operands of a DequantizeLinear to the layout of ONNX Runtime's kernels for blocks.
#pragma once

#include "qfuse/emit/matrices.hpp"
#include "qfuse/graph/handles.hpp"

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace qfuse::detail::onnxruntime_kernels {

/// A weight as the inserter leaves it: the operands of a DQ.
struct StoredWeight {
  explicit StoredWeight(Value dequantized)
      : integers(dequantized.producer().input(0)), scales(dequantized.producer().input(1)),
        zeros(dequantized.producer().input(2)),
        axis(dequantized.producer().attribute<std::int64_t>("axis", 0)),
        block_size(dequantized.producer().attribute<std::int64_t>("block_size", 0)) {}

  Value integers;
  Value scales;
  Value zeros;
  std::int64_t axis;
  std::int64_t block_size;
};

/// Unsigned numbers with a row for each index that is not along `axis`, each row padded with zeros
/// to `length` numbers. Two of 4 bits share a byte, the first in its low half.
inline Tensor packed_rows(const Tensor& matrix, std::int64_t axis, std::int64_t length) {
  const std::size_t bits = bit_width(matrix.element_type());
  const auto height = static_cast<std::size_t>(matrix.shape()[0]);
  const auto width = static_cast<std::size_t>(matrix.shape()[1]);
  const std::size_t rows = axis == 1 ? height : width;
  const std::size_t row_bytes = (static_cast<std::size_t>(length) * bits + 7) / 8;
  const unsigned offset = matrix.element_type() == ElementType::uint4 ? 0 : 1U << (bits - 1);
  std::vector<std::uint8_t> bytes(rows * row_bytes);
  all_in_tiles(height, width,
               [=, in = matrix.bytes().data(), out = bytes.data()](std::size_t y, std::size_t x) {
                 const std::size_t along = axis == 1 ? x : y;
                 std::uint8_t* const row = out + (axis == 1 ? y : x) * row_bytes;
                 if (bits == 8) {
                   row[along] = static_cast<std::uint8_t>(
                       std::to_integer<unsigned>(in[y * width + x]) ^ offset);
                 } else {
                   row[along / 2] |= static_cast<std::uint8_t>(
                       (nibble_at(in, y * width + x) ^ offset) << (along % 2 * 4));
                 }
                 return true;
               });
  return {{static_cast<std::int64_t>(rows), static_cast<std::int64_t>(row_bytes)},
          std::move(bytes)};
}

/// The same matrix with one more column, of ones.
inline Tensor with_spare_column(const Tensor& matrix) {
  const auto width = static_cast<std::size_t>(matrix.shape()[1]);
  std::vector<float> numbers;
  for (std::size_t index = 0; const float number : matrix.to_vector<float>()) {
    numbers.push_back(number);
    if (++index % width == 0) {
      numbers.push_back(1);
    }
  }
  return Tensor({matrix.shape()[0], matrix.shape()[1] + 1}, std::move(numbers))
      .cast(matrix.element_type());
}

/// A weight in the layout that MatMulNBits and GatherBlockQuantized share.
struct PackedBlocks {
  /// With `whole_bytes`, a row has an even number of 4-bit blocks.
  PackedBlocks(const StoredWeight& weight, bool whole_bytes)
      : bits(static_cast<std::int64_t>(bit_width(weight.integers.element_type()))),
        rows(weight.integers.extent(1 - weight.axis)), depth(weight.integers.extent(weight.axis)),
        blocks(weight.scales.extent(weight.axis)),
        scales(weight.axis == 1 ? *weight.scales.constant()
                                : transposed(*weight.scales.constant())) {
    if (whole_bytes && bits == 4 && blocks % 2 != 0) {
      ++blocks;
      scales = with_spare_column(scales);
    }
    integers = packed_rows(*weight.integers.constant(), weight.axis, blocks * weight.block_size);
    zeros = packed_rows(*weight.zeros.constant(), weight.axis, blocks);
  }

  std::int64_t bits;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t blocks;
  Tensor scales;
  Tensor integers;
  Tensor zeros;
};

} // namespace qfuse::detail::onnxruntime_kernels
