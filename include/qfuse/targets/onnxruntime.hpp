// Placement for ONNX Runtime's CPU provider. It runs a node on integers only if DQ feeds all its
// data and Q alone reads its result. So layers are quantized first, and then the operators between
// them, where that saves a round trip through float.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/targets/api.hpp"
#include "qfuse/targets/basic.hpp"
#include "qfuse/targets/onnxruntime_guards.hpp"

#include <concepts>
#include <optional>

namespace qfuse {
namespace detail::placement {

using onnxruntime_rewrites::bounded;
using onnxruntime_rewrites::unfusible_pool;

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

/// A filter over one channel is a signal front end: as fast in float, and too precise for 8 bits.
inline bool is_filter(Node conv) {
  const LinearLayer layer(conv);
  return layer.groups() == 1 && layer.inputs() == 1 && layer.kernel_sides().second > 16;
}

/// Operators with integer kernels that take any scales.
using arithmetic = one_of<op<"Add|Mul", variable, variable>, op<"Concat", every_input<variable>>,
                          op<"Sigmoid|LeakyRelu|GlobalAveragePool">,
                          all_of<op<"AveragePool">, none_of<unfusible_pool>>>;

/// Operators that run on integers if their input and output have one scale.
using movement =
    one_of<op<"Reshape|Transpose|Squeeze|Unsqueeze|Flatten|Gather|Slice|Split|Expand|Tile">,
           op<"MaxPool", where<onnxruntime_rewrites::has_one_output>>,
           op<"Resize", default_attribute<"mode", "nearest">,
              none_of<attribute<"coordinate_transformation_mode", "tf_crop_and_resize">>>>;

using available = marked_value<Fact::quantized>;

inline bool has_wanted_output(Node node, const Planner& plan) {
  for (std::size_t port = 0; port < node.output_count(); ++port) {
    if (plan.has(node.output(port), Fact::before_quantized)) {
      return true;
    }
  }
  return false;
}

using wanted = all_of<where<has_wanted_output>, none_of<where<has_fact<Fact::excluded, Node>>>>;

/// P, and the Relu or Clip that alone reads it, if there is one.
template <Pattern P>
using with_activation = all_of<
    P, one_of<all_of<single_use<>, read_by<as<"activation", all_of<bounded, input<0, previous>>>>>,
              any>>;

/// A kernel's result is quantized at its activation's scale, so that Q does the activation's work.
inline void quantize_result(Node node, std::optional<Node> activation, Planner& plan) {
  plan.quantize_output(node.output());
  if (activation) {
    plan.fuse(*activation, node);
    plan.quantize_output(activation->output());
    plan.inherit_scale(node.output(), activation->output());
  }
}

struct QuantizeKernel {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    if (!plan.has(node, Fact::quantized) && !plan.quantize(node)) {
      return false;
    }
    quantize_result(node, match["activation"_c], plan);
    return true;
  }
};

inline bool quantize_movement(Node node, Planner& plan) {
  if (!plan.quantize_input(node, 0)) {
    return false;
  }
  for (const Value output : node.outputs()) {
    plan.quantize_output(output);
    plan.inherit_scale(output, node.input(0));
  }
  return true;
}

template <std::same_as<Target> T> void add_layers(T& target) {
  using passes_on =
      one_of<marked<Fact::quantized>, all_of<one_of<arithmetic, movement, bounded>, wanted>>;
  target
      .add(
          Stage::exclude,
          rules(rule<"no-integer-kernel", all_of<linear_op, none_of<integer_layer>>>(ExcludeRoot{}),
                rule<"signal-filter", op<"Conv", where<is_filter>>>(SkipRoot{})))
      .add(Stage::place, rule<"layer", integer_layer>(QuantizeRoot{}))
      .add(Stage::place, rule<"wanted", passes_on>([](const auto& match, Planner& plan) {
             for (const Value input : match.root().inputs()) {
               plan.mark(input, Fact::before_quantized);
             }
           }),
           Direction::consumers_first);
}

template <std::same_as<Target> T> void add_regions(T& target) {
  using layer_result =
      all_of<op<"Conv">, marked<Fact::quantized>, none_of<only_read_by<op<"QuantizeLinear">>>>;
  // These also have kernels with a float result, which rounds once less.
  using product_result = all_of<op<"Gemm|MatMul">, marked<Fact::quantized>,
                                feeds<maybe<bounded>, all_of<linear_op, marked<Fact::quantized>>>>;
  using between_layers = all_of<arithmetic, wanted, every_input<available>>;
  using gated = op<"Mul", either_order<available, op<"Sigmoid|HardSigmoid">>, wanted>;
  using requested = all_of<arithmetic, marked<Fact::requested>>;
  target.add(Stage::place,
             rules(rule<"layer-result", with_activation<one_of<layer_result, product_result>>>(
                       QuantizeKernel{}),
                   rule<"between-layers", with_activation<between_layers>>(QuantizeKernel{}),
                   rule<"gate", with_activation<gated>>(QuantizeKernel{}),
                   rule<"requested", with_activation<requested>>(QuantizeKernel{}),
                   rule<"movement", all_of<movement, wanted, input<0, available>>>(
                       [](const auto& match, Planner& plan) {
                         return quantize_movement(match.root(), plan);
                       })));
  // One rounding and a plain copy, where no input loses by it or needs its own zero point.
  using rectified = single_use<all_of<op<"Relu">, available>>;
  target.add(
      Stage::share,
      rule<"concat",
           all_of<op<"Concat", every_input<as<"parts", rectified>>>, marked<Fact::quantized>>>(
          [](const auto& match, Planner& plan) {
            for (const Node part : match["parts"_c]) {
              plan.share_scale(part.output(), match.root().output());
            }
          }));
}

} // namespace detail::placement

template <std::same_as<Target> T> T onnxruntime_cpu() {
  using namespace detail::placement;
  T target = basic_target<T>("onnxruntime", {.activations = ElementType::uint8,
                                             .symmetric = false,
                                             .integer_bias = true,
                                             .saturates = true,
                                             .run_optimized = true});
  target.prepare = [](auto& model) { detail::onnxruntime_rewrites::prepare(model); };
  target.finish = [](auto& model) { detail::onnxruntime_rewrites::finish(model); };
  add_layers(target);
  add_regions(target);
  return target;
}

} // namespace qfuse
