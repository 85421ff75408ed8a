// TensorRT's rules for FP8, and for INT4 weights.
#pragma once

#include "qfuse/plan/ladder.hpp"
#include "qfuse/targets/tensorrt/patterns.hpp"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace qfuse::detail::tensorrt_rules {

using in_int8 = in_mode<Mode::int8>;
using in_fp8 = in_mode<Mode::fp8>;

/// Nothing here was timed. A unit is one INT8 term on tensor cores, which take twice as long in 16
/// bits. A GPU does about 300 of those while it moves a byte, and a launch is worth a million
/// bytes.
inline Ladders nominal_ladders() {
  constexpr double byte = 300;
  const auto rates = [](double bytes) {
    return Rates{.call = 1e6 * byte, .term = bytes, .weight = bytes * byte, .output = bytes * byte};
  };
  Ladders ladders({{Mode::int8, rates(1)}, {Mode::floating, rates(2), 4}});
  for (const NodeKind kind : {NodeKind::table, NodeKind::movement, NodeKind::arithmetic}) {
    ladders.set(kind, {{Mode::int8, {.term = 2 * byte}}, {Mode::floating, {.term = 4 * byte}, 4}});
  }
  return ladders;
}

/// The builder runs a kernel of more than 32 taps in float, and pads few channels to a tile.
inline bool lacks_fp8_kernel(Node conv) {
  const LinearLayer layer(conv);
  std::int64_t taps = 1;
  for (std::int64_t axis = 2; axis < layer.weight().rank(); ++axis) {
    taps *= layer.weight().extent(axis);
  }
  return taps > 32 || layer.inputs() <= 16 || layer.outputs() <= 16;
}
using fp8_conv = all_of<op<"Conv", where<lacks_fp8_kernel>>, in_fp8>;

inline bool has_fp8_heads(Node mixing) {
  const std::int64_t head_size = mixing.input(1).extent(-1);
  return head_size > 8 && head_size <= 256;
}

using reshaping = through<op<"Reshape|Transpose|Flatten|Cast">>;
/// What becomes one FP8 kernel when query, key, value and probabilities are all quantized.
using fp8_attention =
    chain<all_of<op<"MatMul", variable, variable>, in_fp8>,
          maybe<chain<reshaping, by_constant<"Mul|Div">>>, maybe<chain<reshaping, with_any<"Add">>>,
          reshaping, op<"Softmax">, reshaping, all_of<op<"MatMul", where<has_fp8_heads>>, in_fp8>>;

/// An activation takes the type for this reader alone, since others may be in another mode.
struct UseFloat8 {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    for (std::size_t port = 0; port < node.input_count(); ++port) {
      if (plan.has(node.input(port), Fact::quantized)) {
        Spec spec = plan.spec(node, port);
        spec.type = ElementType::float8e4m3fn;
        plan.set_spec(node, port, spec);
      }
    }
  }
};

/// The steps of E4M3 grow with its numbers, so room for inputs that reach further than the samples
/// costs no precision. A power of two changes no other rounding.
template <IsModel M> void give_float8_headroom(M& model) {
  constexpr float headroom = 4;
  std::map<ValueId, Value> widened;
  edit_graph(model.graph, [&](Editor& edit) {
    for (const Node node : model.graph.nodes()) {
      using pair = all_of<op<"QuantizeLinear", variable, as<"scale", constant>, more_inputs>,
                          element<ElementType::float8e4m3fn>>;
      const auto found = match<pair>(node);
      if (!found || Access::vertex(node).edited != Edited::added) {
        continue;
      }
      const Value scale = (*found)["scale"_c];
      Value& wider = widened[scale.id()];
      if (!wider) {
        const Tensor number = Tensor::scalar(headroom * scale.constant()->template at<float>(0));
        wider = edit.add_constant(number.cast(scale.element_type()), scale.name());
      }
      edit.set_input(node, 1, wider);
      for (const Use use : node.output().readers()) {
        edit.set_input(use.node, 1, wider);
      }
    }
  });
}

using int4_product = all_of<op<"MatMul|Gemm", variable, all_of<constant, rank<2>>, more_inputs>,
                            in_mode<Mode::int4>>;

/// TensorRT's documentation has blocks of 64 and 128 that divide the depth. TensorRT-RTX also fuses
/// smaller ones and a last block that is short, so the user may ask for those.
inline std::int64_t int4_block_size(Node product, const Planner& plan) {
  const std::int64_t asked = plan.block_size(product);
  if (asked != 0 &&
      (asked < 16 || asked > 128 || !std::has_single_bit(static_cast<std::uint64_t>(asked)))) {
    throw OptionError("TensorRT has no kernel for blocks of " + std::to_string(asked) +
                      "; choose 64 or 128, or for TensorRT-RTX also 16 or 32");
  }
  const std::int64_t depth = LinearLayer(product).inputs();
  return asked != 0 ? asked : depth % 128 == 0 ? 128 : 64;
}

inline bool has_short_block(Node product, const Planner& plan) {
  return plan.block_size(product) == 0 && LinearLayer(product).inputs() % 64 != 0;
}
using ragged_int4_product = all_of<int4_product, any_op<where<has_short_block>>>;

struct QuantizeInt4 {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    plan.set_spec(node, 1,
                  {.type = ElementType::int4,
                   .axis = 1 - LinearLayer(node).output_axis(),
                   .block_size = int4_block_size(node, plan)});
    return plan.quantize_input(node, 1);
  }
};

/// TensorRT-RTX runs a quantized ConvTranspose in float, and dequantizes its weight on every run.
/// TensorRT documents an INT8 kernel, which is worth trying only where float32 is the alternative.
inline bool gains_nothing(Node node, const Planner& plan) {
  return plan.mode(node) != Mode::int8 || plan.format().high_precision != ElementType::float32;
}
using float_conv_transpose = op<"ConvTranspose", where<gains_nothing>>;

} // namespace qfuse::detail::tensorrt_rules
