// How large activations get where no sample has shown it. A calibration cache has the ranges of a
// few tensors, and the sizes of the others follow from those and from the weights.
#pragma once

#include "qfuse/emit/bounds.hpp"
#include "qfuse/emit/half_masks.hpp"
#include "qfuse/ops/linear.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace qfuse::detail::half {

/// The greatest size that a DequantizeLinear can give, or 0 if its scale is computed.
inline float reach_of(Node dequantize) {
  const Tensor* scales = dequantize.input(1).constant();
  const ElementType stored = dequantize.input(0).element_type();
  const float steps = stored == ElementType::float8e4m3fn ? 448.0F
                      : stored == ElementType::int32
                          ? 1.0F
                          : std::ldexp(0.5F, static_cast<int>(bit_width(stored)));
  return scales == nullptr ? 0 : steps * peak_of(*scales);
}

/// By id, the measured or estimated peak of each value; `unbounded` where nothing is known.
class Peaks {
public:
  Peaks(const Graph& graph, const Ranges& measured) : peaks_(graph.id_limit(), unbounded) {
    for (std::size_t id = 0; id < peaks_.size(); ++id) {
      const Value value = graph[static_cast<ValueId>(id)];
      if (const Range* range = value ? find_peak(value, measured) : nullptr) {
        peaks_[id] = std::max(-range->min, range->max);
      } else if (const Tensor* contents = contents_of(value)) {
        peaks_[id] = peak_of(*contents);
      } else if (value.element_type() == ElementType::boolean) {
        peaks_[id] = 1;
      }
    }
    for (const Node node : graph.nodes()) {
      for (const Value output : node.outputs()) {
        float& peak = peaks_[Access::id(output)];
        if (peak == unbounded && output.element_type() == ElementType::float32) {
          // Infinity times zero is not known either.
          peak = std::fmin(estimate(node), unbounded);
        }
      }
    }
  }

  float operator[](Value value) const { return value ? peaks_[Access::id(value)] : 0; }

private:
  /// No element is further from the mean than the root of the width, in deviations.
  static constexpr float normalized = 32;

  [[nodiscard]] float estimate(Node node) const {
    const auto in = [&](std::size_t port) { return (*this)[node.input(port)]; };
    if (match<op<"Softmax|Sigmoid|HardSigmoid|Tanh|Erf|Sign|Sin|Cos|Softsign|LSTM|GRU">>(node)) {
      return 1;
    }
    if (node.is("DequantizeLinear")) {
      return reach_of(node);
    }
    if (node.is("Relu") || node.is("Clip")) {
      return std::min(in(0), std::max(-bounds_of(node).min, bounds_of(node).max));
    }
    if (match<one_of<pool_op, op<"Cast|Neg|Abs|LeakyRelu|Elu|Gelu|HardSwish|Mish|Swish|Softplus|"
                                 "Resize|ReduceMean|ReduceMax|ReduceMin|DepthToSpace|"
                                 "SpaceToDepth|Trilu|Dropout">>>(node)) {
      return in(0);
    }
    if (const bool adds = match<op<"Add|Sub|Sum">>(node).has_value();
        adds || match<one_of<copy_op, op<"Min|Max|Mean|Where|Pad">>>(node)) {
      float peak = 0;
      for (const Value input : node.inputs()) {
        const float own = input.element_type() == ElementType::float32 ? (*this)[input] : 0;
        peak = adds ? peak + own : std::max(peak, own);
      }
      return peak;
    }
    if (node.is("Mul") || node.is("PRelu")) {
      return in(0) * (node.is("Mul") ? in(1) : std::max(in(1), 1.0F));
    }
    if (node.is("Div")) {
      return node.input(1).producer().is("Sqrt") ? normalized : in(0) / least_of(node.input(1));
    }
    if (match<op<"LayerNormalization|RMSNormalization|InstanceNormalization|GroupNormalization">>(
            node)) {
      return normalized * in(1) + in(2);
    }
    if (node.is("BatchNormalization")) {
      return (in(0) + in(3)) * batch_norm_gain(node) + in(2);
    }
    return match<linear_op>(node) ? in(0) * layer_gain(node) + in(2) : unbounded;
  }

  /// The least size in a constant, or 0 for another value.
  static float least_of(Value value) {
    float least = value.constant() == nullptr ? 0 : unbounded;
    for (const float number : least == 0 ? Floats() : value.constant()->to_vector<float>()) {
      least = std::min(least, std::fabs(number));
    }
    return least;
  }

  static float batch_norm_gain(Node norm) {
    const Tensor* scale = norm.input(1).constant();
    const Tensor* variance = norm.input(4).constant();
    if (scale == nullptr || variance == nullptr || scale->size() != variance->size()) {
      return unbounded;
    }
    float gain = 0;
    for (std::size_t i = 0; i < scale->size(); ++i) {
      const float spread = variance->at<float>(i) + norm.attribute_or("epsilon", 1e-5F);
      gain = std::max(gain, std::fabs(scale->at<float>(i)) / std::sqrt(spread));
    }
    return gain;
  }

  /// What a layer makes of inputs that all have size 1, with one sign or with random ones.
  [[nodiscard]] float layer_gain(Node node) const {
    const LinearLayer layer(node);
    const Node source = layer.weight().producer();
    const bool is_stored = source.is("DequantizeLinear") && source.input(1).constant() != nullptr &&
                           source.input(0).element_type() == ElementType::int8;
    const Tensor* weight = (is_stored ? source.input(0) : layer.weight()).constant();
    const float alpha = std::fabs(node.attribute_or("alpha", 1.0F));
    if (weight == nullptr || weight->shape().size() < 2) {
      const auto [least, most] = layer.kernel_sides();
      const double taps = layer.is_product() ? 1 : static_cast<double>(least * most);
      const double depth = static_cast<double>(layer.inputs()) * taps;
      return depth < 0 ? unbounded
                       : alpha * static_cast<float>(std::sqrt(depth)) * (*this)[layer.weight()];
    }
    const std::vector<ChannelSums> sums = channel_sums(*weight, layer.output_axis());
    const Floats scales = is_stored ? source.input(1).constant()->to_vector<float>() : Floats{1};
    const float largest = scales.empty() ? 0 : std::ranges::max(scales);
    double gain = 0;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      gain = std::max(gain, std::max(std::fabs(sums[i].numbers), std::sqrt(sums[i].squares)) *
                                (scales.size() == sums.size() ? scales[i] : largest));
    }
    return alpha * static_cast<float>(gain);
  }

  std::vector<float> peaks_;
};

} // namespace qfuse::detail::half
