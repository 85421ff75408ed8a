// ONNX Runtime's own passes run before and after its Q/DQ fusions. These rules rewrite a Q/DQ model
// so that those passes neither break it, nor undo a layer's quantization, nor add their own.
#pragma once

#include "qfuse/model/op_classes.hpp"
#include "qfuse/quantize/onnxruntime_layout.hpp"
#include "qfuse/quantize/onnxruntime_rewrites.hpp"
#include "qfuse/quantize/weights.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace qfuse::detail::onnxruntime_rewrites {

using bounded = one_of<op<"Relu">, op<"Clip", any, absent_or<constant>, absent_or<constant>>>;
using dequantized = op<"DequantizeLinear">;

/// What the runtime may remove as a no-op.
using removed = one_of<op<"Identity|Dropout|Cast|CastLike|Expand|Slice|Reshape|Transpose">,
                       op<"Mul|Div", either_order<previous, splat<1>>>,
                       op<"Add|Sub", either_order<previous, splat<0>>>>;

/// What it may remove, fold into a neighbour, or move Q and DQ across.
using crossed = one_of<removed, copy_op, op<"MaxPool|Relu|Clip|Resize|Pad">>;

/// Whether Q, with these parameters, saturates wherever the activation would clamp.
inline bool is_implied(Node activation, Value scale, Value zero) {
  if (scale.constant()->size() != 1 || zero.constant()->size() != 1 ||
      zero.element_type() != ElementType::uint8) {
    return false;
  }
  const Range bounds = bounds_of(activation);
  const auto step = [&](float bound) {
    return std::nearbyint(bound / scale.constant()->at<float>(0)) + zero.constant()->at<float>(0);
  };
  return step(bounds.min) <= 0 && step(bounds.max) >= 255;
}

/// Q(Relu(DQ(Q(x)))) = Q(x)
using implied_activation = such_that<
    chain<op<"QuantizeLinear", as<"x">, as<"scale", constant>, as<"zero", constant>>,
          op<"DequantizeLinear", previous, as<"scale">, as<"zero">>, as<"activation", bounded>,
          op<"QuantizeLinear", previous, as<"scale">, as<"zero">>>,
    is_implied, "activation", "scale", "zero">;

/// P between a DQ and a Q, once the runtime has cleared the way.
template <Pattern P, Pattern After = crossed>
using between_pairs =
    all_of<chain<dequantized, through<crossed>, P>, feeds<through<After>, op<"QuantizeLinear">>>;

/// The runtime would quantize the float weight by itself, with one scale and with saturation.
using float_layer = between_pairs<
    all_of<linear_op, input<1, constant>>,
    one_of<crossed, op<"BatchNormalization">, op<"Add|Mul|Sum", either_order<previous, constant>>>>;

inline float scale_of(Node q_or_dq) {
  const Tensor* scale = q_or_dq.input(1).constant();
  return scale != nullptr && scale->size() == 1 ? scale->at<float>(0) : 1;
}

/// Its kernel for a mean over the whole image refuses a step of the sum that is 256 steps of the
/// result or more, or under 2^-32.
inline bool has_extreme_scales(Node dq, Node pool, Node q) {
  double least_size = 1;
  double most_size = 1;
  for (std::int64_t axis = 2; axis < pool.input(0).rank(); ++axis) {
    const auto extent = static_cast<double>(pool.input(0).extent(axis));
    least_size *= std::max(extent, 1.0);
    most_size *= extent > 0 ? extent : 0x1p10;
  }
  const double ratio = double{scale_of(dq)} / scale_of(q);
  return ratio / least_size >= 255 || ratio / most_size < 0x1p-31;
}

using extreme_mean = such_that<
    all_of<chain<as<"dq", dequantized>, through<crossed>,
                 as<"pool", op<"GlobalAveragePool|AveragePool">>>,
           feeds<through<crossed>, as<"q", op<"QuantizeLinear">>>>,
    has_extreme_scales, "dq", "pool", "q">;

/// The integer Softmax overflows on a fine output scale. A Pad that is folded into a pool counts
/// as its padding.
using wrong_kernel = between_pairs<one_of<op<"Softmax">, unfusible_pool,
                                          op<"AveragePool", op<"Pad">, attribute<"ceil_mode", 1>>>>;

/// The runtime drops one activation in front of a Q. If it finds a second, it fuses the kernel
/// before that with the Q, and leaves the activation in the graph with the same output.
using second_activation =
    all_of<chain<any_op<some_input<dequantized>>, through<one_of<removed, op<"Add", either_order<previous, any>>>>, bounded>,
           feeds<through<crossed>, bounded, through<crossed>, op<"QuantizeLinear">>>;

/// A Sum of one input is the cheapest copy that the runtime does not remove.
struct Fence {
  template <Pattern P> void operator()(const RuleMatch<P>& match, Editor& edit) const {
    edit.rename(edit.insert_before(match.root(), 0, "Sum"), label(match.root()) + "/fence");
  }
};

template <FixedString Name>
using integer_product =
    op<Name, op<"DequantizeLinear", any, as<"input_scale", constant>, more_inputs>,
       all_of<op<"DequantizeLinear", any, as<"weight_scales", constant>, more_inputs>, rank<2>>>;

/// With static shapes the runtime turns MatMul and Add into a Gemm, which it runs on integers only
/// if the bias is int32.
using float_bias =
    op<"Add", either_order<single_use<as<"product", integer_product<"MatMul">>>,
                           as<"bias", all_of<constant, rank<1>, element<ElementType::float32>>>>>;

/// bias = DQ(round(bias / s), s), where s is the input's scale times the weight's
inline bool store_bias(Editor& edit, Node add, Value bias, Value input_scale, Value weight_scales) {
  const std::vector<float> terms = bias.constant()->to_vector<float>();
  std::vector<float> scales = weight_scales.constant()->to_vector<float>();
  if (input_scale.constant()->size() != 1 || scales.empty() ||
      (scales.size() != 1 && scales.size() != terms.size())) {
    return false;
  }
  const float step = input_scale.constant()->at<float>(0);
  scales.resize(terms.size(), float{scales.front()});
  if (!std::ranges::equal(least_scales(terms, step), scales, std::less_equal())) {
    return false;
  }
  const QuantizedWeight stored = quantize_bias(terms, step, scales);
  const Value restored = edit.add(
      "DequantizeLinear",
      {edit.add_constant(stored.integers, bias.name() + "/quantized"),
       edit.add_constant(Tensor::list(stored.scales), bias.name() + "/scale"),
       edit.add_constant(Tensor::list(std::vector<std::int32_t>(terms.size())),
                         bias.name() + "/zero_point")},
      {{"axis", 0}});
  edit.rename(restored, bias.name() + "/dequantized");
  edit.rename(restored.producer(), bias.name() + "/DQ");
  edit.set_type(restored, bias.type());
  edit.set_input(add, add.input(0) == bias ? 0 : 1, restored);
  return true;
}

/// Whether the runtime could take this term for the third input of a Gemm.
inline bool could_be_gemm_bias(Node product, Value term) {
  const bool is_stored =
      match<op<"DequantizeLinear", element<ElementType::int32>, more_inputs>>(term.producer())
          .has_value();
  return !is_stored && term.rank() != 0 &&
         (term.rank() < 2 || (term.rank() == 2 && product.output().rank() <= 2));
}

/// Any other term would make that Gemm float. The runtime folds an Add into a MatMul and a Sum into
/// a Gemm, and not the other way round.
template <FixedString Product, FixedString Sum>
using float_term = such_that<chain<as<"product", integer_product<Product>>, through<removed>,
                                   op<Sum, either_order<previous, as<"term">>>>,
                             could_be_gemm_bias, "product", "term">;

inline void respell(Editor& edit, Node node, Op op) {
  edit.replace(node, edit.add(op, node.inputs()));
}

template <IsModel M> void finish(M& model) {
  rewrite(model.graph,
          rules(rule<"implied-activation", implied_activation>([](const auto& match, Editor& edit) {
                  edit.set_input(match.root(), 0, match["x"_c]);
                }),
                rule<"integer-bias", float_bias>([](const auto& match, Editor& edit) {
                  return store_bias(edit, match.root(), match["bias"_c], match["input_scale"_c],
                                    match["weight_scales"_c]);
                }),
                rule<"add-as-sum", float_term<"MatMul", "Add">>(
                    [](const auto& match, Editor& edit) { respell(edit, match.root(), "Sum"); }),
                rule<"sum-as-add", float_term<"Gemm", "Sum">>(
                    [](const auto& match, Editor& edit) { respell(edit, match.root(), "Add"); }),
                rule<"fence", one_of<float_layer, wrong_kernel, extreme_mean, second_activation>>(
                    Fence{})));
  guard_layout(model);
}

} // namespace qfuse::detail::onnxruntime_rewrites
