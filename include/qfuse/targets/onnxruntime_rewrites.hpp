// What a model needs, before Q/DQ goes in, for ONNX Runtime to run it fast and right.
#pragma once

#include "qfuse/ops/op_classes.hpp"
#include "qfuse/quantize/scales.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/simplify/fold_batch_norm.hpp"
#include "qfuse/targets/extent_names.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace qfuse::detail::onnxruntime_rewrites {

using namespace pattern;

inline bool is_widened_form(Value wide, Value half) {
  return is_derived(wide, Derivation::Kind::widened) && range_name(wide) == half.name();
}

inline Value as_float32(Editor& edit, Value half) {
  const Node source = half.producer();
  if (half.element_type() != ElementType::float16) {
    return half;
  }
  if (source.is("Cast") && is_widened_form(source.input(0), half)) {
    return source.input(0);
  }
  // New readers are listed last, so a Cast that was made for an earlier one is among the last few.
  for (std::size_t use = half.use_count(); use-- > 0 && use + 8 > half.use_count();) {
    if (const Value cast = half.use(use).node.output(); is_widened_form(cast, half)) {
      return cast;
    }
  }
  const Value wide =
      half.constant() != nullptr
          ? edit.add_constant(half.constant()->cast(ElementType::float32))
          : edit.add("Cast", {half}, {{"to", static_cast<int>(ElementType::float32)}});
  derive(edit, wide, half, Derivation::Kind::widened);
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
  derive(edit, wide, node.output(), Derivation::Kind::widened);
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
  rewrite(
      model.graph,
      rules(rule<"widen", half>([](const auto& match, Editor& edit) { widen(edit, match.root()); }),
            rule<"unit-dilations", undilated>([](const auto& match, Editor& edit) {
              edit.remove_attribute(match.root(), "dilations");
            })),
      {.bodies = false});
  fold_scale_and_bias(model);
  separate_extent_names(model);
}

} // namespace qfuse::detail::onnxruntime_rewrites
