// One view of Conv, ConvTranspose, Gemm and MatMul, whose weights each have their own layout.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/ops/table.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace qfuse {

/// An extent that is not known is `dynamic`.
class LinearLayer {
public:
  explicit LinearLayer(Node node) : node_(node) {}

  [[nodiscard]] Value data() const { return node_.input(0); }
  [[nodiscard]] Value weight() const { return node_.input(1); }
  [[nodiscard]] Value bias() const { return node_.input(2); }

  [[nodiscard]] bool is_product() const { return node_.is("Gemm") || node_.is("MatMul"); }
  [[nodiscard]] bool transposes_data() const { return flag("transA"); }
  [[nodiscard]] bool transposes_weight() const { return flag("transB"); }
  [[nodiscard]] std::int64_t groups() const { return node_.attribute<std::int64_t>("group", 1); }

  /// The axis of the weight along which the output channels lie, within a group for ConvTranspose.
  [[nodiscard]] std::int64_t output_axis() const {
    if (node_.is("MatMul")) {
      return weight().rank() - 1;
    }
    return node_.is("Conv") || transposes_weight() ? 0 : 1;
  }

  /// The output channels, or N of an M x K matrix times a K x N one.
  [[nodiscard]] std::int64_t outputs() const {
    if (node_.is("MatMul") && weight().rank() == 1) {
      return 1;
    }
    const std::int64_t extent = weight().extent(output_axis());
    if (extent == dynamic) {
      return is_product() ? node_.output().extent(-1) : dynamic;
    }
    return node_.is("ConvTranspose") ? extent * groups() : extent;
  }

  /// The input channels that reach one output, or K.
  [[nodiscard]] std::int64_t inputs() const {
    if (!is_product()) {
      const std::int64_t extent = weight().extent(1 - output_axis());
      return node_.is("Conv") || extent == dynamic ? extent : extent / groups();
    }
    const std::int64_t k = weight().extent(transposes_weight() || weight().rank() == 1 ? -1 : -2);
    return k != dynamic ? k : data().extent(transposes_data() ? -2 : -1);
  }

  /// The least and the greatest extent of a convolution's kernel.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> kernel_sides() const {
    std::pair sides(weight().extent(2), weight().extent(2));
    for (std::int64_t axis = 3; axis < weight().rank(); ++axis) {
      sides = {std::min(sides.first, weight().extent(axis)),
               std::max(sides.second, weight().extent(axis))};
    }
    return sides;
  }

private:
  [[nodiscard]] bool flag(const char* name) const {
    return node_.attribute<std::int64_t>(name, 0) != 0;
  }

  Node node_;
};

namespace detail {

/// Over the weights of one output channel.
struct ChannelSums {
  double numbers = 0;
  double sizes = 0;
  double squares = 0;
  double largest = 0;
};

/// `zeros` has one number to take from all the weights, or one for each channel.
inline std::vector<ChannelSums> channel_sums(const Tensor& weight, std::int64_t axis,
                                             const Ints& zeros = {0}) {
  const Shape& shape = weight.shape();
  std::vector<ChannelSums> sums(static_cast<std::size_t>(shape[axis]));
  const auto run =
      static_cast<std::size_t>(element_count(Shape(shape.begin() + axis + 1, shape.end())).value());
  const Tensor floats = weight.cast(ElementType::float32);
  for (std::size_t index = 0; const float stored : floats.view<float>()) {
    const std::size_t channel = index++ / run % sums.size();
    const double number = stored - static_cast<double>(zeros[channel % zeros.size()]);
    ChannelSums& own = sums[channel];
    own = {own.numbers + number, own.sizes + std::fabs(number), own.squares + number * number,
           std::max(own.largest, std::fabs(number))};
  }
  return sums;
}

/// The greatest sum of the sizes of integer weights whose products with 8-bit activations, and a
/// bias if there is one, are sure to fit 32 bits.
inline double room_for_weights(Node layer) { return (layer.input(2) ? 0x1p30 : 0x1p31) / 255; }

/// Its inputs 1 and 2 are weights, of the shape [directions, outputs, inputs].
inline bool is_recurrent(Node node) { return node.is("LSTM") || node.is("GRU") || node.is("RNN"); }

inline bool is_weighted_layer(Node node) {
  return OpTable()[node.op()].is(OpClass::linear) || is_recurrent(node);
}

} // namespace detail
} // namespace qfuse
