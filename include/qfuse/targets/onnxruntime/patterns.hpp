// What ONNX Runtime's CPU provider has integer kernels for, and where they pay.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/targets/groups.hpp"
#include "qfuse/targets/onnxruntime/prepare.hpp"
#include "qfuse/targets/onnxruntime/workarounds/faulty_kernels.hpp"

#include <cstddef>

namespace qfuse::detail::onnxruntime_rules {

using namespace builtin;

inline bool has_row_bias(Node gemm) {
  const Value bias = gemm.input(2);
  return !bias || (bias.constant() != nullptr && (bias.rank() < 2 || bias.extent(0) == 1));
}

/// The forms that have an integer kernel with weights packed ahead of time.
using integer_layer =
    all_of<one_of<op<"Conv", variable, constant, absent_or<constant>>,
                  op<"MatMul", variable, all_of<constant, rank<2, 8>>>,
                  op<"Gemm", variable, constant, more_inputs, where<has_row_bias>,
                     default_attribute<"alpha", 1>, default_attribute<"beta", 1>>>,
           element<ElementType::float32>>;
using float_layer =
    all_of<linear_op, one_of<all_of<in_mode<Mode::int8>, none_of<integer_layer>>,
                             none_of<any_op<some_input<all_of<constant, rank<2, 8>>>>>>>;

/// A filter over one channel is a signal front end: as fast in float, and too precise for 8 bits.
inline bool is_filter(Node conv) {
  const LinearLayer layer(conv);
  return layer.groups() == 1 && layer.inputs() == 1 && layer.kernel_sides().second > 16;
}
using signal_filter = op<"Conv", where<is_filter>>;

/// Operators with integer kernels that take any scales.
using arithmetic =
    one_of<op<"Add|Mul", variable, variable>, op<"Concat", every_input<variable>>,
           op<"Sigmoid|LeakyRelu|GlobalAveragePool">, onnxruntime_rewrites::rising_gate,
           all_of<op<"AveragePool">, none_of<faulty_kernels::unfusible_pool>>>;

/// Operators that run on integers if their input and output have one scale.
using movement =
    all_of<selection_op,
           none_of<op<"Identity|GatherElements|GatherND|DepthToSpace|SpaceToDepth|ReduceMax|"
                      "ReduceMin|GlobalMaxPool">,
                   op<"MaxPool", none_of<where<onnxruntime_rewrites::has_one_output>>>>>;

inline bool has_wanted_output(Node node, const Planner& plan) {
  for (std::size_t port = 0; port < node.output_count(); ++port) {
    if (plan.has(node.output(port), Fact::before_quantized)) {
      return true;
    }
  }
  return false;
}

/// A value that is there as integers, and a node whose result a layer will want as integers.
using available = marked_value<Fact::quantized>;
using wanted = all_of<where<has_wanted_output>, none_of<marked<Fact::excluded>>>;

using leads_to_layer =
    one_of<marked<Fact::quantized>, all_of<one_of<arithmetic, movement, bounded>, wanted>>;

/// A product also has a kernel with a float result, which rounds once less.
using layer_result =
    all_of<one_of<all_of<op<"Conv">, none_of<only_read_by<op<"QuantizeLinear">>>>,
                  all_of<op<"Gemm|MatMul">,
                         feeds<maybe<bounded>, all_of<linear_op, marked<Fact::quantized>>>>>,
           marked<Fact::quantized>>;
using between_layers = all_of<arithmetic, wanted, every_input<available>>;
using gate = all_of<op<"Mul", either_order<available, gate_op>>, wanted>;
using requested = all_of<arithmetic, element<ElementType::float32>, marked<Fact::requested>>;
using wanted_movement = all_of<movement, wanted, input<0, all_of<available, variable>>>;

/// HardSigmoid becomes a sum that saturates, and takes all of [0, 1] for that.
using integer_gate = all_of<onnxruntime_rewrites::rising_gate, marked<Fact::quantized>>;

struct FixGateRange {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.fix_range(match.root().output(), {0, 1});
  }
};

/// With one scale the Concat is a plain copy. No part loses by it or needs its own zero point.
using rectified_concat =
    all_of<op<"Concat", every_input<as<"parts", single_use<all_of<op<"Relu">, available>>>>>,
           marked<Fact::quantized>>;

struct ShareWithParts {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    for (const Node part : match["parts"_c]) {
      plan.share_scale(part.output(), match.root().output());
    }
  }
};

} // namespace qfuse::detail::onnxruntime_rules
