// Float weights to the numbers of their spec, and biases to int32.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/plan/format.hpp"
#include "qfuse/plan/parameters.hpp"
#include "qfuse/support/compiler.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <numeric>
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
  /// The elements of one kernel of a Conv, which lie side by side. For other readers, 1.
  std::size_t taps = 1;
  /// Without VNNI, x86 adds the products of two neighbours along the reduction axis in 16 bits.
  /// That holds 255 * 128, so it is enough to bound the sum of two such weights, and not each by
  /// half. Depthwise kernels widen first.
  enum class Pairs : std::uint8_t { none, neighbours, any } pairs = Pairs::none;
  /// Whether the products are summed along `inner`, and not along `outer`.
  bool sums_inner = false;

  WeightLayout(Node reader, std::size_t port, const Spec& spec, bool saturates)
      : WeightLayout(reader, reader.input(port).constant()->shape(), spec, saturates) {}

  WeightLayout(Node reader, const Shape& shape, const Spec& spec, bool saturates)
      : axis(spec.axis) {
    const bool depthwise = reader.is("Conv") && shape.size() > 1 && shape[1] == 1 &&
                           LinearLayer(reader).groups() == shape[0] && shape[0] > 1;
    for (std::int64_t i = 0; i < std::ssize(shape); ++i) {
      std::size_t& part = !axis || i > *axis ? inner : (i < *axis ? outer : channels);
      part *= static_cast<std::size_t>(shape[static_cast<std::size_t>(i)]);
    }
    if (reader.is("Conv") && axis == 0 && shape.size() > 1 && inner > 0) {
      taps = inner / static_cast<std::size_t>(shape[1]);
    }
    sums_inner = axis == 0 || (reader.is("LSTM") && axis == 1);
    if (saturates && !depthwise) {
      const bool by_output = axis == LinearLayer(reader).output_axis();
      pairs = by_output && (sums_inner || shape.size() == 2) ? Pairs::neighbours : Pairs::any;
    }
  }

  friend auto operator<=>(const WeightLayout&, const WeightLayout&) = default;
};

struct QuantizedWeight {
  Tensor integers;
  std::vector<float> scales;
  /// It has the shape that the scales need.
  Tensor zero_points;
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

/// The bits of |number|. They compare as the magnitudes do, only faster, and NaN is the largest.
inline std::uint32_t size_bits(float number) {
  return std::bit_cast<std::uint32_t>(number) & 0x7fffffffU;
}

/// Calls `visit` with each index below `count`, in runs of a fixed length, which compilers
/// vectorize at -O2. No call may read what another writes.
template <std::invocable<std::size_t> Visit>
QFUSE_ALWAYS_INLINE inline void for_each_index(std::size_t count, const Visit& visit) {
  constexpr std::size_t run = 16;
  std::size_t start = 0;
  for (; start + run <= count; start += run) {
    QFUSE_INDEPENDENT_ITERATIONS
    for (std::size_t i = 0; i < run; ++i) {
      visit(start + i);
    }
  }
  for (; start < count; ++start) {
    visit(start);
  }
}

/// The `size_bits` of the largest of `count` weights, and of their sums with those `distance` on.
inline std::uint32_t largest_pair(const float* weights, std::size_t count, std::size_t distance) {
  // Without a sign bit these compare alike as int32, for which every processor has vectors.
  std::array<std::int32_t, 16> most{};
  const auto raise = [&](std::size_t lane, std::size_t i) {
    const auto own = static_cast<std::int32_t>(size_bits(weights[i]));
    const auto sum = static_cast<std::int32_t>(size_bits(weights[i] + weights[i + distance]));
    const std::int32_t larger = own > sum ? own : sum;
    most[lane] = larger > most[lane] ? larger : most[lane];
  };
  std::size_t start = 0;
  for (; start + most.size() <= count; start += most.size()) {
    for (std::size_t lane = 0; lane < most.size(); ++lane) {
      raise(lane, start + lane);
    }
  }
  for (; start < count; ++start) {
    raise(0, start);
  }
  return static_cast<std::uint32_t>(std::ranges::max(most));
}

/// Raises each channel's entry to the size of its weights, and of their sums with those that lie
/// `distance` further on, in the same run if there are runs.
inline void raise_maxima(std::span<const float> weights, const WeightLayout& layout,
                         std::size_t distance, std::uint32_t* maxima) {
  const float* const end = weights.data() + weights.size();
  for (const float* run = weights.data(); run != end;) {
    for (std::size_t channel = 0; channel < layout.channels; ++channel, run += layout.inner) {
      const std::size_t room =
          layout.sums_inner ? layout.inner : static_cast<std::size_t>(end - run);
      const std::size_t paired =
          distance == 0 || distance >= room ? 0 : std::min(layout.inner, room - distance);
      std::uint32_t most = std::max(maxima[channel], largest_pair(run, paired, distance));
      for (std::size_t i = paired; i < layout.inner; ++i) {
        // A Conv reduces over channels within taps, so the last of one tap meets the first of the
        // next.
        const bool wraps = distance > 1 && i + 1 < layout.inner;
        most = std::max(
            {most, size_bits(run[i]), wraps ? size_bits(run[i] + run[i + 1 - paired]) : 0});
      }
      maxima[channel] = most;
    }
  }
}

/// The same for a matrix with a channel in each column, the usual weight of a MatMul.
inline void raise_column_maxima(std::span<const float> weights, std::size_t columns, bool paired,
                                std::uint32_t* maxima) {
  const float* const end = weights.data() + weights.size();
  for (const float* row = weights.data(); row != end; row += columns) {
    const float share = paired && row + columns != end ? 1 : 0;
    const float* const next = share != 0 ? row + columns : row;
    const auto raise = [=](std::size_t i) {
      // Without a sign bit these compare alike as int32, for which every processor has vectors.
      const auto own = static_cast<std::int32_t>(size_bits(row[i]));
      const auto sum = static_cast<std::int32_t>(size_bits(row[i] + share * next[i]));
      const std::int32_t larger = own > sum ? own : sum;
      const auto most = static_cast<std::int32_t>(maxima[i]);
      maxima[i] = static_cast<std::uint32_t>(larger > most ? larger : most);
    };
    for_each_index(columns, raise);
  }
}

/// What 127 has to stand for in each channel. Rounding moves a weight by less than 1, so a pair
/// within 127 ends within 128.
inline std::vector<float> channel_maxima(std::span<const float> weights,
                                         const WeightLayout& layout) {
  using Pairs = WeightLayout::Pairs;
  std::vector<std::uint32_t> bits(layout.channels);
  const std::size_t distance = layout.sums_inner ? layout.taps : layout.channels;
  if (layout.inner == 1 && !layout.sums_inner) {
    raise_column_maxima(weights, layout.channels, layout.pairs == Pairs::neighbours, bits.data());
  } else {
    raise_maxima(weights, layout, layout.pairs == Pairs::neighbours ? distance : 0, bits.data());
  }
  std::vector<float> maxima;
  maxima.reserve(bits.size());
  for (const std::uint32_t most : bits) {
    maxima.push_back(std::bit_cast<float>(most) * (layout.pairs == Pairs::any ? 2.0F : 1.0F));
  }
  return maxima;
}

/// Makes the rounding errors of a kernel sum to at most half a step, by taking the weights that are
/// nearest to a tie the other way. Neighbouring pixels are alike, so that sum is what shows in the
/// output.
inline void balance_kernel(std::span<float> errors, std::int8_t* integers) {
  const float sum = std::accumulate(errors.begin(), errors.end(), 0.0F);
  const float sign = std::copysign(1.0F, sum);
  for (std::int32_t turns = nearest_integer(sum * sign); turns > 0; --turns) {
    // The bits of positive floats compare as they do. With the tap below them, finding the largest
    // takes no branch.
    std::int64_t most = 0;
    for (std::size_t tap = 0; tap < errors.size(); ++tap) {
      const std::int64_t size = std::bit_cast<std::int32_t>(errors[tap] * sign);
      most = std::max(most, size * (std::int64_t{1} << 31U) + std::ssize(errors) - 1 -
                                static_cast<std::int64_t>(tap));
    }
    const std::size_t chosen = errors.size() - 1 - static_cast<std::size_t>(most & 0x7fffffff);
    integers[chosen] =
        static_cast<std::int8_t>(std::clamp(integers[chosen] - static_cast<int>(sign), -127, 127));
    errors[chosen] = 0;
  }
}

[[noreturn]] inline void refuse_weight(Value weight) {
  throw ModelError("weight " + in_quotes(weight.name()) +
                   " holds NaN or infinity; exclude the nodes that read it");
}

/// Symmetric int8 without blocks, which has a faster and more careful way than other specs.
inline QuantizedWeight quantize_to_int8(Value weight, const Spec& spec, const WeightLayout& layout,
                                        std::span<const float> least) {
  const Tensor floats = weight.constant()->cast(ElementType::float32);
  std::vector<float> scales = channel_maxima(floats.view<float>(), layout);
  // An all-zero channel may have any scale. A small one keeps its bias precise.
  float smallest = 1;
  for (const float most : scales) {
    if (!std::isfinite(most)) {
      refuse_weight(weight);
    }
    smallest = most > 0 ? std::min(smallest, most) : smallest;
  }
  for (std::size_t channel = 0; channel < scales.size(); ++channel) {
    const double natural = double{scales[channel] > 0 ? scales[channel] : smallest} / 127;
    scales[channel] = storable_scale(std::max<double>(natural, least.empty() ? 0 : least[channel]),
                                     spec, weight.element_type());
  }
  std::vector<std::int8_t> integers(floats.size());
  const float* in = floats.view<float>().data();
  std::int8_t* out = integers.data();
  std::vector<float> errors(layout.inner);
  for (std::size_t block = 0; block < layout.outer; ++block) {
    if (layout.inner == 1) {
      for_each_index(scales.size(), [in, out, steps = scales.data()](std::size_t i) {
        out[i] = static_cast<std::int8_t>(nearest_integer(in[i] / steps[i]));
      });
      in += scales.size();
      out += scales.size();
      continue;
    }
    for (const float scale : scales) {
      for_each_index(layout.inner, [in, out, scale, error = errors.data()](std::size_t i) {
        const float exact = in[i] / scale;
        const std::int32_t rounded = nearest_integer(exact);
        out[i] = static_cast<std::int8_t>(rounded);
        error[i] = static_cast<float>(rounded) - exact;
      });
      for (std::size_t i = 0; layout.taps > 1 && i < layout.inner; i += layout.taps) {
        balance_kernel(std::span(errors).subspan(i, layout.taps), out + i);
      }
      in += layout.inner;
      out += layout.inner;
    }
  }
  const Tensor zeros(layout.axis ? Shape{std::ssize(scales)} : Shape{},
                     std::vector<std::int8_t>(scales.size()));
  return {Tensor(floats.shape(), std::move(integers)), std::move(scales), zeros};
}

/// The shape of the scales, and of the zero points, that DequantizeLinear takes for a spec.
inline Shape scales_shape(const Shape& weight, const Spec& spec) {
  if (!spec.axis) {
    return {};
  }
  const auto axis =
      static_cast<std::size_t>(*spec.axis + (*spec.axis < 0 ? std::ssize(weight) : 0));
  if (spec.block_size == 0) {
    return {weight[axis]};
  }
  Shape shape = weight;
  shape[axis] = (weight[axis] + spec.block_size - 1) / spec.block_size;
  return shape;
}

/// Calls `visit` with the index of each element, and that of its scale.
template <std::invocable<std::size_t, std::size_t> Visit>
void for_each_weight(const WeightLayout& layout, const Spec& spec, const Visit& visit) {
  const auto block = static_cast<std::size_t>(spec.block_size);
  const std::size_t stride = block == 0 ? 0 : 1;
  const std::size_t span = block == 0 ? 1 : block;
  std::size_t index = 0;
  std::size_t first = 0;
  for (std::size_t outer = 0; outer < layout.outer; ++outer) {
    first *= stride;
    for (std::size_t start = 0; start < layout.channels; start += span) {
      for (std::size_t rows = std::min(span, layout.channels - start); rows > 0; --rows) {
        for (std::size_t i = 0; i < layout.inner; ++i) {
          visit(index++, first + i * stride);
        }
      }
      first += block == 0 ? 1 : layout.inner;
    }
  }
}

/// No scale is below its entry in `least`, which may be empty.
inline QuantizedWeight quantize_weight(Value weight, const Spec& spec, const WeightLayout& layout,
                                       std::span<const float> least) {
  if (spec == Spec{.power_of_two = spec.power_of_two, .axis = spec.axis}) {
    return quantize_to_int8(weight, spec, layout, least);
  }
  const Tensor floats = weight.constant()->cast(ElementType::float32);
  const float* const numbers = floats.view<float>().data();
  const Shape shape = scales_shape(floats.shape(), spec);
  std::vector<Range> ranges(static_cast<std::size_t>(element_count(shape).value()));
  std::uint32_t largest = 0;
  for_each_weight(layout, spec, [&](std::size_t i, std::size_t group) {
    largest = std::max(largest, size_bits(numbers[i]));
    Range& range = ranges[group];
    range = {std::min(range.min, numbers[i]), std::max(range.max, numbers[i])};
  });
  if (!std::isfinite(std::bit_cast<float>(largest))) {
    refuse_weight(weight);
  }
  std::vector<float> scales;
  std::vector<float> zeros;
  scales.reserve(ranges.size());
  zeros.reserve(ranges.size());
  for (const Range& own : std::exchange(ranges, {})) {
    const Affine affine =
        affine_for(spec.source == Spec::Source::fixed ? spec.range : own, spec,
                   weight.element_type(), least.empty() ? 0 : least[scales.size()]);
    scales.push_back(affine.scale);
    zeros.push_back(static_cast<float>(affine.zero_point));
  }
  const auto lowest = static_cast<float>(levels_of(spec.type).lowest);
  const auto highest = static_cast<float>(levels_of(spec.type).highest);
  PackedNumbers packed(spec.type, floats.size());
  for_each_weight(layout, spec, [&](std::size_t i, std::size_t group) {
    packed.set(i, std::clamp(numbers[i] / scales[group] + zeros[group], lowest, highest));
  });
  return {packed.tensor(floats.shape()), std::move(scales), stored_as(spec.type, shape, zeros)};
}

/// The scales must be at least `least_scales`.
inline QuantizedWeight quantize_bias(std::span<const float> bias, float input_scale,
                                     std::span<const float> weight_scales) {
  std::vector<std::int32_t> integers(bias.size());
  std::vector<float> scales(bias.size());
  for (std::size_t channel = 0; channel < bias.size(); ++channel) {
    scales[channel] = input_scale * weight_scales[channel % weight_scales.size()];
    integers[channel] =
        convert<std::int32_t>(std::nearbyint(double{bias[channel]} / scales[channel]));
  }
  return {Tensor::list(std::move(integers)), std::move(scales),
          Tensor::list(std::vector<std::int32_t>(bias.size()))};
}

} // namespace qfuse::detail
