// ONNX Runtime's own passes run before and after its Q/DQ fusions. These rules rewrite a Q/DQ model
// so that those passes neither break it, nor undo a layer's quantization, nor add their own.
#pragma once

#include "qfuse/emit/bounds.hpp"
#include "qfuse/emit/weights.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/targets/groups.hpp"
#include "qfuse/targets/implied_activation.hpp"
#include "qfuse/targets/onnxruntime/gates.hpp"
#include "qfuse/targets/onnxruntime/prepare.hpp"
#include "qfuse/targets/onnxruntime/shared_constants.hpp"
#include "qfuse/targets/onnxruntime/workarounds/faulty_kernels.hpp"
#include "qfuse/targets/onnxruntime/workarounds/layout.hpp"
#include "qfuse/targets/onnxruntime/workarounds/products.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

namespace qfuse::detail::onnxruntime_rewrites {

using builtin::bounded;
using dequantized = op<"DequantizeLinear">;

using faulty_kernels::propagating;
using faulty_kernels::removed;

/// What it may remove, fold into a neighbour, or move Q and DQ across.
using crossed = one_of<removed, copy_op, op<"MaxPool|Relu|Clip|Resize|Pad">>;

/// P behind a DQ, or in front of a Q, once the runtime has cleared the way.
template <Pattern P> using behind_dq = chain<dequantized, through<crossed>, P>;
template <Pattern Through = crossed> using before_q = feeds<through<Through>, op<"QuantizeLinear">>;

/// The runtime would quantize the float weight by itself, with one scale and with saturation. It
/// may also fold a weight that is still computed here.
using float_layer =
    all_of<behind_dq<all_of<
               one_of<op<"Conv|ConvTranspose|Gemm">, op<"MatMul", any, one_of<constant, rank<2>>>>,
               none_of<input<1, one_of<dequantized, behind_dq<crossed>>>>>>,
           before_q<one_of<crossed, op<"BatchNormalization">,
                           op<"Add|Mul|Sum", either_order<previous, constant>>>>>;

inline float scale_of(Node q_or_dq) {
  const Tensor* scale = q_or_dq.input(1).constant();
  return scale != nullptr && scale->size() == 1 ? scale->at<float>(0) : 1;
}

inline bool has_extreme_scales(Node dq, Node pool, Node q) {
  return faulty_kernels::refuses_mean(pool.input(0), double{scale_of(dq)} / scale_of(q));
}

using extreme_mean = such_that<all_of<chain<as<"dq", dequantized>, through<crossed>,
                                            as<"pool", op<"GlobalAveragePool|AveragePool">>>,
                                      feeds<through<crossed>, as<"q", op<"QuantizeLinear">>>>,
                               has_extreme_scales, "dq", "pool", "q">;

/// The integer Softmax overflows on a fine output scale. A Pad that is folded into a pool counts
/// as its padding.
using wrong_kernel =
    all_of<behind_dq<one_of<op<"Softmax">, faulty_kernels::unfusible_pool,
                            op<"AveragePool", op<"Pad">, attribute<"ceil_mode", 1>>>>,
           before_q<>>;

/// The runtime drops a Relu in front of a Q. Where it finds a Clip or a second Relu, it may fuse
/// the kernel before that with the Q, and leave the activation in the graph with the same output.
using stranded_activation =
    all_of<behind_dq<chain<op<"Add|Mul|Concat|Sigmoid|LeakyRelu|Softmax|AveragePool|MaxPool|"
                              "GlobalAveragePool|ReduceMax|ReduceMin|Resize|Reshape|Transpose|"
                              "Squeeze|Unsqueeze|Flatten|Gather|Slice|Expand|Tile">,
                           through<removed>, bounded>>,
           one_of<all_of<op<"Clip">, before_q<>>,
                  feeds<through<crossed>, bounded, through<crossed>, op<"QuantizeLinear">>>>;

using stored_bias = op<"DequantizeLinear", element<ElementType::int32>, more_inputs>;

/// What may become part of a product, or vanish behind it.
using joins_product =
    one_of<removed, all_of<op<"Add", either_order<previous, stored_bias>>, none_of<rank<3, 8>>>>;
using shared_with_q = all_of<none_of<single_use<>>, before_q<one_of<removed, bounded>>>;

inline bool has_one_reader(Value value) {
  return value.use_count() - (value.is_graph_output() ? 1 : 0) == 1;
}

/// The runtime would swap the operands, so that the weight comes first.
using transposed_gemm =
    all_of<op<"Gemm", any, any>, single_use<>, feeds<through<removed>, op<"Transpose">>>;

/// A product has a kernel with a float result. The runtime does not choose it if an activation is
/// the only node that reads that result, or if a Q is one of several readers.
using unfused_product =
    all_of<op<"MatMul|Gemm", dequantized, dequantized, more_inputs>,
           one_of<all_of<where<has_one_reader>, feeds<through<joins_product>, op<"Relu|Clip">>>,
                  transposed_gemm, shared_with_q,
                  feeds<through<joins_product>, all_of<joins_product, shared_with_q>>>>;

using captured_copy = one_of<
    faulty_kernels::read_by_body<crossed, propagating>,
    behind_dq<all_of<propagating, feeds<through<removed>, all_of<removed, where<is_captured>>>>>>;

struct Fence {
  template <Pattern P> void operator()(const RuleMatch<P>& match, Editor& edit) const {
    faulty_kernels::fence_input(edit, match.root(), 0);
  }
};

template <FixedString Name>
using integer_product =
    op<Name, op<"DequantizeLinear", any, as<"input_scale", constant>, more_inputs>,
       all_of<op<"DequantizeLinear", any, as<"weight_scales", constant>, more_inputs>, rank<2>>>;

/// Each release of the runtime moves a DQ across the versions of Reshape that it lists, and 1.24
/// lacks the latest.
inline bool has_older_reshape(Node node) { return node.opset() < 23; }

inline bool becomes_gemm(Value result) {
  return result.shape() && (result.rank() <= 2 || element_count(*result.shape()).has_value());
}

/// With static shapes the runtime turns MatMul and Add into Reshape and Gemm. That runs on integers
/// only if the bias is int32. With other shapes, it would dequantize such a bias on every run.
using float_bias =
    op<"Add",
       either_order<single_use<all_of<integer_product<"MatMul">, where<becomes_gemm>>>,
                    as<"bias", all_of<constant, rank<1>, element<ElementType::float32>>>>,
       where<has_older_reshape>>;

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
  const Value restored =
      edit.add("DequantizeLinear",
               {edit.add_constant(stored.integers, bias.name() + "/quantized"),
                edit.add_constant(Tensor::list(stored.scales), bias.name() + "/scale"),
                edit.add_constant(stored.zero_points, bias.name() + "/zero_point")},
               {{"axis", 0}});
  edit.rename(restored, bias.name() + "/dequantized");
  edit.rename(restored.producer(), bias.name() + "/DQ");
  edit.set_type(restored, bias.type());
  edit.set_input(add, add.input(0) == bias ? 0 : 1, restored);
  return true;
}

/// Whether the runtime could take this term for the third input of a Gemm.
inline bool could_be_gemm_bias(Node product, Value term) {
  return term.rank() != 0 &&
         (term.rank() < 2 || (term.rank() == 2 && product.output().rank() <= 2));
}

/// Any other term would make that Gemm float. The runtime folds an Add into a MatMul and a Sum into
/// a Gemm, and not the other way round.
template <FixedString Product, FixedString Sum>
using float_term =
    such_that<chain<as<"product", integer_product<Product>>, through<removed>,
                    op<Sum, either_order<previous, as<"term", all_of<any, none_of<stored_bias>>>>>>,
              could_be_gemm_bias, "product", "term">;

inline bool is_no_row(Node product, Value term) {
  return term.extent(-1) != product.input(1).extent(-1) ||
         term.rank() > std::max<std::int64_t>(product.output().rank(), 1);
}

/// The runtime makes such a term the bias of a dynamic product, and then does not broadcast it.
using broadcast_term =
    such_that<chain<as<"product", op<"MatMulInteger">>, op<"Cast">, op<"Mul">, through<removed>,
                    op<"Add", either_order<previous, as<"term", all_of<constant, rank<1, 8>>>>>>,
              is_no_row, "product", "term">;

/// The same node with another operator.
template <FixedString Name, Pattern P, FixedString Other>
inline constexpr auto respell = rule<Name, as<"node", P>, op<Other, inputs_of<"node">>>;

template <IsModel M> void finish(M& model) {
  rewrite(model.graph,
          rules(drop_implied_activation, rule<"integer-gate", quantized_gate>(GateAsSum{}),
                rule<"integer-bias", float_bias>([](const auto& match, Editor& edit) {
                  return store_bias(edit, match.root(), match["bias"_c], match["input_scale"_c],
                                    match["weight_scales"_c]);
                }),
                respell<"add-as-sum", one_of<float_term<"MatMul", "Add">, broadcast_term>, "Sum">,
                respell<"sum-as-add", float_term<"Gemm", "Sum">, "Add">,
                rule<"fence-layer", float_layer>(Fence{}),
                rule<"fence-kernel", one_of<wrong_kernel, extreme_mean>>(Fence{}),
                rule<"fence-activation", stranded_activation>(Fence{}),
                rule<"fence-product", unfused_product>([](const auto& match, Editor& edit) {
                  faulty_kernels::fence_result(edit, match.root().output());
                }),
                rule<"fence-output", faulty_kernels::rounded_output>(Fence{}),
                rule<"fence-capture", captured_copy>(Fence{})));
  guard_layout(model);
  SharedConstants::store_once(model.graph);
  guard_packed_weights(model);
}

} // namespace qfuse::detail::onnxruntime_rewrites
