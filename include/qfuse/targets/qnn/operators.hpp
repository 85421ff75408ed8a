// What Qualcomm's NPU runs, as the compiler and the emulator of QAIRT 2.51 show it.
#pragma once

#include "qfuse/ops/masks.hpp"
#include "qfuse/plan/planner.hpp"

#include <algorithm>
#include <cstdint>

namespace qfuse::detail::qnn_rules {

using namespace pattern;

/// Where the NPU differs from the standard table. It has integer kernels for the masks that give
/// numbers, a Concat rescales its parts, and the other three keep their input's scale.
inline void describe_operators(OpTable& table) {
  using enum OpClass;
  for (const Op op : {Op("Where"), Op("Min"), Op("Max"), Op("Concat")}) {
    table.add(op, {variadic});
  }
  table.add("Abs", {pointwise});
  for (const Op op : {Op("MaxPool"), Op("Resize"), Op("Pad")}) {
    table.add(op, {selection});
  }
}

/// Its results are among the numbers of its first input, or between them.
using keeps_scale = all_of<of_class<OpClass::selection>,
                           none_of<op<"Resize", attribute<"mode", "cubic">>,
                                   op<"Pad", input<2, all_of<any, none_of<splat<0>>>>>>>;

using integer_operator = one_of<
    op<"Conv|ConvTranspose|MatMul">,
    op<"Gemm", default_attribute<"alpha", 1.0>, default_attribute<"beta", 1.0>>,
    op<"Add|Sub|Mul|Div|Min|Max|Pow|Where|Concat|Abs|Neg|Exp|Sin|Cos|Atan|Sqrt|Reciprocal">,
    op<"Relu|Clip|LeakyRelu|PRelu|Elu|Sigmoid|Tanh|HardSigmoid|HardSwish|Softplus|Mish|Gelu">,
    op<"com.microsoft::Gelu|com.microsoft::QuickGelu|Softmax|LogSoftmax|LpNormalization">,
    op<"LayerNormalization|RMSNormalization", parameter<"axis", -1>>,
    op<"AveragePool|GlobalAveragePool|ReduceMean|ReduceSum|ReduceL2|GridSample">,
    of_class<OpClass::selection>>;

/// In one width or the other, their integer kernels are missing or give wrong numbers.
using faulty_on_integers = op<"Log|CumSum|LRN|Einsum|ScatterND|ScatterElements">;

using float_operator =
    one_of<faulty_on_integers, op<"Floor|Ceil|Round|Sign|Tan|LSTM|GRU|TopK|ArgMax|ArgMin|OneHot">,
           op<"Equal|Less|LessOrEqual|Greater|GreaterOrEqual|And|Or|Xor|Not|IsNaN|IsInf|Cast">,
           op<"QuantizeLinear|DequantizeLinear">>;

inline bool fits_npu(Value value) {
  constexpr std::int64_t most_axes = 5;
  const ElementType type = value.element_type();
  return !value || (value.shape() && value.rank() <= most_axes && is_numeric(type) &&
                    type != ElementType::float64 && element_count(*value.shape()).value_or(0) > 0);
}

/// An optional operand may be given as an empty tensor.
inline bool has_fit_tensors(Node node) {
  const auto is_fit = [](Value input) {
    return fits_npu(input) || (input.constant() != nullptr && input.constant()->size() == 0);
  };
  return std::ranges::all_of(node.inputs(), is_fit) &&
         std::ranges::all_of(node.outputs(), fits_npu);
}

inline bool is_dilated(Node layer) {
  return std::ranges::any_of(layer.attribute<Ints>("dilations", {}),
                             [](std::int64_t step) { return step != 1; });
}

/// Forms of those operators that the compiler refuses.
using refused_form =
    one_of<op<"Pad", input<3, any>>, op<"Pad", attribute<"mode", "wrap">>,
           op<"Resize", has_attribute<"axes">>, op<"ConvTranspose", where<is_dilated>>,
           op<"LpNormalization", attribute<"p", 1>>, all_of<op<"Resize">, rank<0, 2>>,
           all_of<op<"Gelu|com.microsoft::Gelu|LogSoftmax">, rank<5>>>;

/// The runtime folds what follows from constants alone.
using cpu_only = all_of<any_op<some_input<all_of<any, none_of<constant>>>>,
                        none_of<all_of<one_of<integer_operator, float_operator>,
                                       none_of<refused_form>, any_op<where<has_fit_tensors>>>>>;

inline bool holds_infinity(Value value) {
  return value.constant() != nullptr && value.element_type() == ElementType::float32 &&
         !std::ranges::all_of(value.constant()->view<float>(), is_ordinary);
}

/// No scale holds such a constant. In a layer's weight it is an error.
using reads_infinity = all_of<none_of<of_class<OpClass::linear>, op<"Clip">>,
                              any_op<some_input<where<holds_infinity>>>>;

} // namespace qfuse::detail::qnn_rules
