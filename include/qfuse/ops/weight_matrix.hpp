// The one view of a layer's weight as a matrix.
#pragma once

#include "qfuse/ops/linear.hpp"

#include <concepts>
#include <cstddef>
#include <span>
#include <vector>

namespace qfuse {

/// Floats in row-major order.
struct Matrix {
  std::size_t width = 0;
  std::vector<float> numbers{};

  [[nodiscard]] std::size_t height() const { return width == 0 ? 0 : numbers.size() / width; }

  [[nodiscard]] std::span<const float> row(std::size_t index) const {
    return std::span(numbers).subspan(index * width, width);
  }
  [[nodiscard]] std::span<float> row(std::size_t index) {
    return std::span(numbers).subspan(index * width, width);
  }
};

/// The channels of a value: `count` of them, along axis 1 or along the last.
struct Channels {
  ValueId value{};
  bool last = false;
  std::size_t count = 0;

  friend auto operator<=>(const Channels&, const Channels&) = default;
};

/// The constant float32 weight of a Conv, Gemm or MatMul. Each group is a matrix with a column for
/// each of its output channels, and a row for each input channel under each tap of the kernel.
class WeightMatrix {
public:
  /// False for any other node, and for a Gemm that transposes its data.
  explicit WeightMatrix(Node layer) {
    const LinearLayer linear(layer);
    const Value weight = linear.weight();
    const bool fits = layer.is("Conv")
                          ? weight.rank() >= 3
                          : linear.is_product() && !linear.transposes_data() && weight.rank() == 2;
    if (!fits || weight.constant() == nullptr || weight.element_type() != ElementType::float32 ||
        weight.constant()->size() == 0 || linear.groups() < 1 ||
        weight.extent(0) % linear.groups() != 0) {
      return;
    }
    layer_ = layer;
    groups_ = static_cast<std::size_t>(linear.groups());
    rows_ = static_cast<std::size_t>(weight.extent(0));
    columns_ = static_cast<std::size_t>(weight.extent(1));
    outputs_first_ = linear.output_axis() == 0;
  }

  explicit operator bool() const { return static_cast<bool>(layer_); }

  [[nodiscard]] Node layer() const { return layer_; }
  [[nodiscard]] const Tensor& weight() const { return *layer_.input(1).constant(); }
  [[nodiscard]] std::size_t taps() const { return weight().size() / (rows_ * columns_); }
  [[nodiscard]] std::size_t groups() const { return groups_; }
  [[nodiscard]] std::size_t outputs() const { return outputs_first_ ? rows_ : columns_; }
  /// The rows of one group's matrix.
  [[nodiscard]] std::size_t depth() const { return weight().size() / outputs(); }
  [[nodiscard]] Channels input() const {
    return {layer_.input(0).id(), layer_.is("MatMul"), outputs_first_ ? columns_ * groups_ : rows_};
  }

  /// Whether it is a Gemm whose `alpha` or `beta` is not 1.
  [[nodiscard]] bool has_factors() const {
    return layer_.attribute<float>("alpha", 1) != 1 || layer_.attribute<float>("beta", 1) != 1;
  }

  [[nodiscard]] Matrix matrix(std::size_t group = 0) const {
    Matrix result{outputs() / groups_, std::vector<float>(weight().size() / groups_)};
    const std::span given = weight().view<float>();
    for_each_in(group, [&](auto own, auto index) { result.numbers[own] = given[index]; });
    return result;
  }

  /// Calls `visit(index in the group's matrix, index in the weight)` for each of its elements.
  template <std::invocable<std::size_t, std::size_t> Visit>
  void for_each_in(std::size_t group, const Visit& visit) const {
    const std::size_t height = depth();
    const std::size_t run = taps();
    const std::size_t width = outputs() / groups_;
    const std::size_t channels = height / run;
    for (std::size_t k = 0; k < height; ++k) {
      const std::size_t first =
          outputs_first_ ? group * width * height + k % channels * run + k / channels : k * width;
      for (std::size_t i = 0; i < width; ++i) {
        visit(k * width + i, first + i * (outputs_first_ ? height : 1));
      }
    }
  }

  /// Calls `visit(index, input channel, output channel)` for each element of the weight.
  template <std::invocable<std::size_t, std::size_t, std::size_t> Visit>
  void for_each(const Visit& visit) const {
    const std::size_t run = taps();
    std::size_t index = 0;
    for (std::size_t row = 0; row < rows_; ++row) {
      const std::size_t first = row / (rows_ / groups_) * columns_;
      for (std::size_t column = 0; column < columns_; ++column) {
        for (const std::size_t end = index + run; index < end; ++index) {
          visit(index, outputs_first_ ? first + column : row, outputs_first_ ? row : column);
        }
      }
    }
  }

private:
  Node layer_;
  std::size_t groups_ = 1;
  std::size_t rows_ = 1;
  std::size_t columns_ = 1;
  bool outputs_first_ = true;
};

namespace detail {

/// The number of weights of a convolution, a product or a recurrent layer. For other nodes, 0.
inline std::size_t weight_count(Node node) {
  std::size_t count = 0;
  for (const Value input : node.inputs()) {
    count += input.constant() != nullptr && input.rank() >= 2 ? input.constant()->size() : 0;
  }
  return is_weighted_layer(node) ? count : 0;
}

} // namespace detail
} // namespace qfuse
