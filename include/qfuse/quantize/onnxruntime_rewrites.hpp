// What a model needs, before and after Q/DQ goes in, for ONNX Runtime to run it fast and right.
#pragma once

#include "qfuse/model/op_classes.hpp"
#include "qfuse/passes/fold_batch_norm.hpp"
#include "qfuse/quantize/scales.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace qfuse::detail::onnxruntime_rewrites {

using namespace pattern;

inline Value as_float32(Editor& edit, Value half) {
  const Node source = half.producer();
  if (half.element_type() != ElementType::float16) {
    return half;
  }
  if (half.constant() != nullptr) {
    return edit.add_constant(half.constant()->cast(ElementType::float32), widened_name(half));
  }
  if (source.is("Cast") && source.input(0).name() == widened_name(half)) {
    return source.input(0);
  }
  // The latest readers stand last, and the Cast for an earlier one among them.
  for (std::size_t use = half.use_count(); use-- > 0 && use + 8 > half.use_count();) {
    if (const Value cast = half.use(use).node.output(); cast.name() == widened_name(half)) {
      return cast;
    }
  }
  const Value wide = edit.add("Cast", {half}, {{"to", static_cast<int>(ElementType::float32)}});
  edit.rename(wide, widened_name(half));
  edit.set_type(wide, {ElementType::float32, half.shape()});
  return wide;
}

/// The integer kernels take only float32 scales, and QuantizeLinear truncates float16.
inline void widen(Editor& edit, Node node) {
  std::vector<Value> inputs = node.inputs();
  for (Value& input : inputs) {
    input = as_float32(edit, input);
  }
  const Value wide = edit.add(node.op(), inputs, node.attributes());
  edit.rename(wide, widened_name(node.output()));
  edit.rename(wide.producer(), node.name());
  edit.set_type(wide, {ElementType::float32, node.output().shape()});
  edit.replace(node.output(),
               edit.add("Cast", {wide}, {{"to", static_cast<int>(ElementType::float16)}}));
}

inline bool has_one_output(Node node) { return node.output_count() == 1; }

inline bool is_dilated(Node pool) {
  const Ints* dilations = pool.attribute<Ints>("dilations");
  return dilations != nullptr &&
         std::any_of(dilations->begin(), dilations->end(), [](auto step) { return step != 1; });
}

/// QLinearAveragePool does not load with dilations, and miscounts a window that overhangs padding.
using unfusible_pool =
    op<"AveragePool", one_of<has_attribute<"dilations">,
                             all_of<attribute<"ceil_mode", 1>, attribute<"count_include_pad", 1>>>>;

template <IsModel M> void prepare(M& model) {
  using half = all_of<op<"Conv|Gemm|MatMul|BatchNormalization|Relu|Clip|Add|Mul|Concat|MaxPool|"
                         "AveragePool|GlobalAveragePool",
                         where<has_one_output>>,
                      element<ElementType::float16>>;
  using undilated = op<"AveragePool", has_attribute<"dilations">, none_of<where<is_dilated>>>;
  rewrite(model.graph, rules(rule<"widen", half>([](const auto& match, Editor& edit) {
                               widen(edit, match.root());
                             }),
                             rule<"unit-dilations", undilated>([](const auto& match, Editor& edit) {
                               edit.remove_attribute(match.root(), "dilations");
                             })));
  fold_scale_and_bias(model);
}

using bounded = one_of<op<"Relu">, op<"Clip", any, absent_or<constant>, absent_or<constant>>>;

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

/// ONNX Runtime moves Q and DQ across these.
using crossed = one_of<copy_op, op<"MaxPool|Relu|Clip|Dropout|Resize">>;

/// Between a DQ and a Q, ONNX Runtime would quantize a float weight by itself, with one scale and
/// with saturation, or would fuse a pool that it then gets wrong.
using float_island = all_of<chain<op<"DequantizeLinear">, through<crossed>,
                                  one_of<all_of<linear_op, input<1, constant>>, unfusible_pool>>,
                            feeds<maybe<op<"Add", either_order<previous, constant>>>,
                                  through<crossed>, op<"QuantizeLinear">>>;

template <IsModel M> void finish(M& model) {
  rewrite(model.graph,
          rules(rule<"implied-activation", implied_activation>([](const auto& match, Editor& edit) {
                  edit.set_input(match.root(), 0, match["x"_c]);
                }),
                // A Sum of one input is the cheapest copy that the runtime does not remove.
                rule<"fence", float_island>([](const auto& match, Editor& edit) {
                  const Value fenced = edit.insert_before(match.root(), 0, "Sum");
                  edit.rename(fenced, label(match.root()) + "/fence");
                })));
}

} // namespace qfuse::detail::onnxruntime_rewrites
