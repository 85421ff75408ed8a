// Builds Q/DQ models by hand, as another quantizer would leave them.
#pragma once

#include "support/net.hpp"

#include <cstdint>
#include <vector>

namespace qfuse::testing {

class QuantizedNet : public Net {
public:
  using Net::Net;

  /// The type of the activations that are added next.
  ElementType type = ElementType::uint8;

  /// A Q/DQ pair. `zero` counts from the type's lowest value.
  Value fake(Value x, float step = 0.031F, std::int64_t zero = 121) {
    const Value scale = scalar(step);
    const Value point =
        constant(Tensor::scalar(zero - (type == ElementType::int8 ? 128 : 0)).cast(type));
    return op("DequantizeLinear", {op("QuantizeLinear", {x, scale, point}), scale, point});
  }

  /// DQ of integers within 7 bits of `zeros`, which cannot saturate, with a scale for each slice.
  Value stored(const Shape& shape, std::int64_t axis, float step,
               ElementType as = ElementType::int8, Ints zeros = {0}) {
    const std::int64_t slices = shape[axis];
    zeros.resize(static_cast<std::size_t>(slices), std::int64_t{zeros.back()});
    return op("DequantizeLinear",
              {constant(noise(random, shape, 20, static_cast<float>(zeros[0])).cast(as)),
               constant(noise(random, {slices}, step / 10, step)),
               constant(Tensor::list(zeros).cast(as))},
              {{"axis", axis}});
  }

  /// A Conv that keeps its input's extents, with a bias at a scale of its own.
  Value quantized_conv(Value x, std::int64_t out = 16, std::int64_t in = 16,
                       std::size_t spatial = 2) {
    Shape shape(spatial + 2, 3);
    shape[0] = out;
    shape[1] = in;
    const float taps =
        static_cast<float>(detail::element_count(shape).value()) / static_cast<float>(out);
    return op(
        "Conv",
        {x, stored(shape, 0, 0.05F / std::sqrt(taps)), stored({out}, 0, 0.01F, ElementType::int32)},
        {{"pads", Ints(2 * spatial, 1)}});
  }
};

} // namespace qfuse::testing
