// What TensorRT runs faster in float: patterns with fused kernels of their own, and small layers.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/targets/basic.hpp"

namespace qfuse::detail::placement {

/// x * (1 + Erf(x / sqrt(2))) * 0.5, where the half may also be applied to x or to the sum.
using gelu =
    chain<op<"Div|Mul">, op<"Erf">, with_any<"Add">, with_any<"Mul">, maybe<with_any<"Mul">>>;

/// (x - mean) / sqrt(mean((x - mean)^2) + epsilon) [* scale + bias]
using layer_norm =
    chain<op<"ReduceMean">, op<"Sub", any, previous>, op<"Pow">, op<"ReduceMean">, with_any<"Add">,
          op<"Sqrt">, op<"Div", any, previous>, maybe<chain<with_any<"Mul">, with_any<"Add">>>>;

/// Scores, a computed mask or bias, Softmax and the weighted sum, with nothing between them.
using masked_attention =
    chain<op<"MatMul">, op<"Add", either_order<previous, variable>>, op<"Softmax">, op<"MatMul">>;

inline bool is_long_sequence(Value scores) { return scores.extent(-1) > 512; }

using long_attention = chain<as<"scores", op<"MatMul">>,
                             repeat<0, 6,
                                    one_of<op<"Add|Sub|Mul|Div|Where", some_input<previous>>,
                                           op<"Cast">, marked<Fact::copy>>>,
                             all_of<op<"Softmax">, where<is_long_sequence>>,
                             through<one_of<op<"Cast|Dropout">, marked<Fact::copy>>>, op<"MatMul">>;

inline bool has_few_channels(Node node) {
  const auto is_few = [](std::int64_t extent) { return extent != dynamic && extent < 16; };
  return is_few(LinearLayer(node).inputs()) || is_few(LinearLayer(node).outputs());
}

/// A matrix times a vector is bound by memory, and has no INT8 tensor-core kernel.
inline bool is_matrix_vector_product(Node product) {
  const Value result = product.output();
  const bool has_weight =
      product.input(0).constant() != nullptr || product.input(1).constant() != nullptr;
  return (result.extent(-1) == 1 || result.extent(-2) == 1) && !(has_weight && result.rank() >= 3);
}

/// Few channels are padded to a tile, which costs more than INT8 gains, except in the forms here.
inline bool is_narrow(Node conv) {
  const LinearLayer layer(conv);
  const auto [shortest, longest] = layer.kernel_sides();
  if (layer.groups() > 1) {
    return layer.outputs() % 8 != 0 || shortest < 3;
  }
  const bool aligned = layer.outputs() % 8 == 0 || layer.inputs() % 8 == 0;
  const bool wide_or_first =
      layer.data().is_graph_input() || layer.outputs() >= 16 || layer.inputs() >= 16;
  return shortest != longest || !aligned || !wide_or_first;
}

/// Nothing follows that would gain from integers. A residual Add is spared by its own rule.
using last_operator = all_of<any_op<>, graph_output, none_of<op<"Conv|Gemm|MatMul|Add">>>;

template <std::same_as<Target> T> void add_tensorrt_exclusions(T& target) {
  target.add(
      Stage::exclude,
      rules(rule<"gelu", gelu>(SkipMatch{}), rule<"layer-norm", layer_norm>(SkipMatch{}),
            rule<"masked-attention", masked_attention>(SkipMatch{}),
            rule<"long-attention", long_attention>([](const auto& match, Planner& plan) {
              plan.skip(match["scores"_c]);
              plan.skip(match.root());
            }),
            rule<"small-product", op<"MatMul|Gemm", where<has_few_channels>>>(SkipRoot{}),
            rule<"gemv", op<"MatMul|Gemm", where<is_matrix_vector_product>>>(SkipRoot{}),
            rule<"narrow-conv", op<"Conv", where<has_few_channels>, where<is_narrow>>>(SkipRoot{}),
            rule<"graph-output", last_operator>(SkipRoot{})));
}

} // namespace qfuse::detail::placement
