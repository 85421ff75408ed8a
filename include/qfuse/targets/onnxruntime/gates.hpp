// HardSwish and squeeze-and-excitation, in operators that ONNX Runtime has integer kernels for.
// Otherwise each of them would cost a round trip through float.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/targets/hard_swish.hpp"

#include <cstdint>
#include <optional>
#include <vector>

namespace qfuse::detail::onnxruntime_rewrites {

using namespace pattern;

using feature_map = as<"x", all_of<op<"Conv">, element<ElementType::float32>>>;
using hard_swish = one_of<op<"HardSwish", feature_map>, spelt_hard_swish<feature_map>>;

inline bool averages_pixels(Node mean) {
  std::optional<Ints> axes = reduced_axes(mean);
  return axes && axes->size() == 2 && contains(*axes, 2) && contains(*axes, 3);
}

/// The mean of each channel, on its way to a convolution.
using channel_mean =
    all_of<op<"ReduceMean", all_of<rank<4>, element<ElementType::float32>>, more_inputs,
              default_attribute<"keepdims", 1>, where<averages_pixels>>,
           read_by<op<"Conv">>>;

template <IsModel M> auto gate_rules() {
  return rules(
      rule<"hard-swish", hard_swish>([](const auto& match, Editor& edit) {
        const Value x = match["x"_c];
        const Value gate = edit.add("HardSigmoid", {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
        edit.set_type(gate, x.type());
        edit.replace(match.root(), edit.add("Mul", {x, gate}));
      }),
      rule<"channel-mean", as<"mean", channel_mean>, op<"GlobalAveragePool", input_of<"mean", 0>>>);
}

inline bool rises_from_below_zero(Node gate) {
  return gate.attribute<float>("alpha", 0.2F) > 0 && gate.attribute<float>("beta", 0.5F) > 0;
}

using rising_gate = op<"HardSigmoid", where<rises_from_below_zero>>;
using byte_zero = all_of<constant, element<ElementType::uint8>, where<is_single>>;
using one_scale = all_of<constant, element<ElementType::float32>, where<is_single>>;

/// The scale of a Q that saturates at 1, or sooner.
inline bool ends_at_one(Value scale) { return scale.constant()->at<float>(0) <= 1.0001F / 255; }

using quantized_gate =
    op<"QuantizeLinear",
       single_use<as<"gate", all_of<rising_gate,
                                    input<0, op<"DequantizeLinear", as<"q">, as<"scale", one_scale>,
                                                as<"zero", byte_zero>>>>>>,
       all_of<one_scale, where<ends_at_one>>, all_of<byte_zero, splat<0>>>;

/// Q(HardSigmoid(DQ(q, s))) = Q(DQ(q, alpha s) + beta), since Q saturates where the gate is flat.
struct GateAsSum {
  template <Pattern P> void operator()(const RuleMatch<P>& match, Editor& edit) const {
    const Node gate = match["gate"_c];
    const auto number = [&](auto scalar) { return edit.add_constant(Tensor::scalar(scalar)); };
    const float scale = match["scale"_c].constant()->template at<float>(0);
    const Value slope = edit.add(
        "DequantizeLinear",
        {match["q"_c], number(gate.attribute<float>("alpha", 0.2F) * scale), match["zero"_c]});
    const Value offset = edit.add("DequantizeLinear", {number(std::uint8_t{1}),
                                                       number(gate.attribute<float>("beta", 0.5F)),
                                                       number(std::uint8_t{0})});
    edit.set_type(slope, gate.output().type());
    edit.set_type(offset, {ElementType::float32, Shape{}});
    edit.replace(gate, edit.add("Add", {slope, offset}));
  }
};

} // namespace qfuse::detail::onnxruntime_rewrites
