// The precisions of ONNX Runtime's CPU provider.
#pragma once

#include "qfuse/plan/ladder.hpp"

namespace qfuse::detail {

struct OnnxRuntimeRates {
  Rates convolution;
  Rates float_convolution;
  Rates depthwise;
  Rates float_depthwise;
  Rates static_product;
  Rates dynamic_product;
  Rates block_product;
  Rates float_product;
  Rates arithmetic;
  Rates float_arithmetic;
  Rates movement;
  Rates float_movement;
  Rates conversion;
};

/// A product starts dynamic, which is about as fast as static and clips nothing. The nodes between
/// layers follow their neighbours, so the search leaves them alone.
inline Ladders ladders_at(const OnnxRuntimeRates& rates) {
  using enum NodeKind;
  const auto stored = [](const Rates& time) { return Rung{Mode::int8_weights, time, 1, true}; };
  const auto floating = [](const Rates& time) { return Rung{Mode::floating, time, 4}; };
  const auto by_name = [](Rung rung) {
    rung.searched = false;
    return rung;
  };
  Ladders ladders;
  ladders.conversion = rates.conversion;
  ladders.block_sizes = {128, 64, 32};
  ladders.set(convolution, {{Mode::int8, rates.convolution},
                            stored(rates.float_convolution),
                            floating(rates.float_convolution)});
  // A depthwise kernel has a scale for a few weights, and loses most by rounding.
  ladders.set(depthwise, {{Mode::int8, rates.depthwise},
                          by_name(stored(rates.float_depthwise)),
                          floating(rates.float_depthwise)});
  ladders.set(transposed, {stored(rates.float_product), floating(rates.float_product)});
  ladders.set(product, {{Mode::dynamic, rates.dynamic_product},
                        by_name({Mode::int8, rates.static_product}),
                        by_name({Mode::int4, rates.block_product, 0.5}),
                        {Mode::int8_weights, rates.block_product},
                        stored(rates.float_product),
                        floating(rates.float_product)});
  ladders.set(recurrent, {{Mode::dynamic, rates.dynamic_product},
                          stored(rates.float_product),
                          floating(rates.float_product)});
  ladders.set(
      table, {by_name({Mode::int8_weights, rates.float_movement}), floating(rates.float_movement)});
  ladders.set(arithmetic,
              {by_name({Mode::int8, rates.arithmetic}), by_name(floating(rates.float_arithmetic))});
  ladders.set(movement,
              {by_name({Mode::int8, rates.movement}), by_name(floating(rates.float_movement))});
  return ladders;
}

} // namespace qfuse::detail
