// What ONNX Runtime's kernels take on one thread, for each class of processor.
#pragma once

#include "qfuse/support/compiler.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/targets/api.hpp"
#include "qfuse/targets/onnxruntime/ladders.hpp"

namespace qfuse {
namespace detail {

/// Nanoseconds, as benchmarks/costs.cpp prints them on a Zen 3 core. A row has the rates of a call,
/// a term, a weight, an input, an output, a change of layout, a pixel and a ragged term.
inline constexpr OnnxRuntimeRates rates_with_avx2{
    .convolution = {1334, 0.0105, 0.0128, 0.0001, 0.0001, 0.17, 14.1, 0.0024},
    .float_convolution = {949, 0.0198, 0.0982, 0.0735, 0.0001, 0.152, 1.74, 0.000878},
    .depthwise = {1490, 0.0484, 0, 0, 0.0001, 0.309, 6.22, 0.0552},
    .float_depthwise = {1667, 0.0397, 0, 0, 0.0001, 0.786, 0.0001, 0.0001},
    .static_product = {0, 0.0103, 0.0186, 0.267, 0.0001, 0, 0, 0},
    .dynamic_product = {1604, 0.0104, 0.0192, 0.287, 0.0001, 0, 0, 0},
    .block_product = {1304, 0.0286, 0.0127, 1.69, 0.0001, 0, 0, 0},
    .float_product = {257, 0.0198, 0.0883, 0.0001, 0.0001, 0, 0, 0},
    .arithmetic = {658, 0.241, 0, 0, 0, 0, 0, 0},
    .float_arithmetic = {549, 0.334, 0, 0, 0, 0, 0, 0},
    .movement = {2792, 0.0001, 0, 0, 0, 0, 0, 0},
    .float_movement = {625, 0.0001, 0, 0, 0, 0, 0, 0},
    .conversion = {1784, 0.0001, 0, 0, 0, 0, 0, 0},
};

/// The benchmark has not run on VNNI. These are the rates above, but for the speed of large
/// products on a Zen 5 core: 85 terms in a nanosecond in float, 330 on integers, and 100 by blocks.
constexpr OnnxRuntimeRates rates_with_vnni() {
  OnnxRuntimeRates rates = rates_with_avx2;
  rates.convolution.term = rates.float_convolution.term * 85 / 330;
  rates.static_product.term = rates.dynamic_product.term = rates.float_product.term * 85 / 330;
  rates.block_product.term = rates.float_product.term * 85 / 100;
  return rates;
}

} // namespace detail

QFUSE_INLINE Cpu this_cpu() {
#ifdef QFUSE_X86_HAS_VNNI
  return QFUSE_X86_HAS_VNNI ? Cpu::vnni : Cpu::avx2;
#else
  return Cpu::vnni;
#endif
}

QFUSE_INLINE Ladders onnxruntime_ladders(Cpu cpu) {
  return detail::ladders_at(cpu == Cpu::vnni ? detail::rates_with_vnni() : detail::rates_with_avx2);
}

} // namespace qfuse
