// Float weights to symmetric int8, and biases to int32.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/quantize/format.hpp"
#include "qfuse/quantize/scales.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// A constant operand seen as [outer, channels, inner], with a scale for each channel.
struct WeightLayout {
  /// Empty if the whole tensor has one scale.
  std::optional<std::int64_t> axis;
  std::size_t outer = 1;
  std::size_t channels = 1;
  std::size_t inner = 1;
  /// The largest integer that the reader's kernel can take.
  int limit = 127;

  WeightLayout(Node reader, std::size_t port, const Format& format) {
    const Shape& shape = reader.input(port).constant()->shape();
    const bool depthwise = reader.is("Conv") && shape.size() > 1 && shape[1] == 1 &&
                           reader.attribute<std::int64_t>("group", 1) == shape[0] && shape[0] > 1;
    limit = format.saturates && !depthwise ? 64 : 127;
    if (port == 1 && shape.size() >= 2) {
      axis = channel_axis(reader, shape.size(), format);
    }
    for (std::int64_t i = 0; i < std::ssize(shape); ++i) {
      std::size_t& part = !axis || i > *axis ? inner : (i < *axis ? outer : channels);
      part *= static_cast<std::size_t>(shape[static_cast<std::size_t>(i)]);
    }
  }

  friend auto operator<=>(const WeightLayout&, const WeightLayout&) = default;

private:
  static std::optional<std::int64_t> channel_axis(Node reader, std::size_t rank,
                                                  const Format& format) {
    if (reader.is("Conv") ||
        (reader.is("Gemm") && reader.attribute<std::int64_t>("transB", 0) != 0)) {
      return 0;
    }
    if (reader.is("ConvTranspose") || reader.is("Gemm")) {
      return 1;
    }
    // ONNX Runtime fails on a batch of matrices that has a scale for each column.
    if (reader.is("MatMul") && (rank == 2 || !format.integer_bias)) {
      return rank - 1;
    }
    return std::nullopt;
  }
};

struct QuantizedWeight {
  Tensor integers;
  std::vector<float> scales;
};

/// The least weight scales at which a bias fits int32 with room for the sum of the products.
inline std::vector<float> least_scales(std::span<const float> bias, float input_scale) {
  std::vector<float> least;
  least.reserve(bias.size());
  for (const float term : bias) {
    least.push_back(static_cast<float>(std::fabs(term) / (double{input_scale} * 0x1p30)));
  }
  return least;
}

inline std::vector<float> channel_maxima(std::span<const float> weights,
                                         const WeightLayout& layout) {
  std::vector<float> maxima(layout.channels);
  const float* next = weights.data();
  for (std::size_t block = 0; block < layout.outer; ++block) {
    for (float& most : maxima) {
      for (std::size_t i = 0; i < layout.inner; ++i, ++next) {
        most = std::isfinite(*next) ? std::max(most, std::fabs(*next)) : INFINITY;
      }
    }
  }
  return maxima;
}

/// No scale is below its entry in `least`, which may be empty.
inline QuantizedWeight quantize_weight(Value weight, const WeightLayout& layout,
                                       std::span<const float> least) {
  const Tensor floats = weight.constant()->cast(ElementType::float32);
  std::vector<float> scales = channel_maxima(floats.view<float>(), layout);
  // An all-zero channel may have any scale. A small one keeps its bias precise.
  float smallest = 1;
  for (const float most : scales) {
    if (!std::isfinite(most)) {
      throw ModelError("weight " + in_quotes(weight.name()) +
                       " holds NaN or infinity; exclude the nodes that read it");
    }
    smallest = most > 0 ? std::min(smallest, most) : smallest;
  }
  for (std::size_t channel = 0; channel < scales.size(); ++channel) {
    const double natural = double{scales[channel] > 0 ? scales[channel] : smallest} / layout.limit;
    scales[channel] = storable_scale(std::max<double>(natural, least.empty() ? 0 : least[channel]),
                                     weight.element_type());
  }
  std::vector<std::int8_t> integers(floats.size());
  const float* in = floats.view<float>().data();
  std::int8_t* out = integers.data();
  for (std::size_t block = 0; block < layout.outer; ++block) {
    for (const float scale : scales) {
      for (std::size_t i = 0; i < layout.inner; ++i) {
        // Adding and taking away 1.5 * 2^23 rounds to nearest, ties to even.
        *out++ = static_cast<std::int8_t>((*in++ / scale + 0x1.8p23F) - 0x1.8p23F);
      }
    }
  }
  return {Tensor(floats.shape(), std::move(integers)), std::move(scales)};
}

/// The scales must be at least `least_scales`.
inline QuantizedWeight quantize_bias(std::span<const float> bias, float input_scale,
                                     std::span<const float> weight_scales) {
  std::vector<std::int32_t> integers(bias.size());
  std::vector<float> scales(bias.size());
  for (std::size_t channel = 0; channel < bias.size(); ++channel) {
    scales[channel] = input_scale * weight_scales[channel];
    integers[channel] =
        convert<std::int32_t>(std::nearbyint(double{bias[channel]} / scales[channel]));
  }
  return {Tensor::list(std::move(integers)), std::move(scales)};
}

} // namespace qfuse::detail
