// What 8 bits cannot serve, whatever the samples say: tensors that hold a fill value, those that
// must not be rounded, and sums that overflow.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/masks.hpp"
#include "qfuse/plan/fragile.hpp"
#include "qfuse/plan/target.hpp"
#include "qfuse/targets/patterns.hpp"

#include <algorithm>
#include <vector>

namespace qfuse::detail::basic_rules {

using namespace builtin;

/// Keeps a node float for accuracy. That gives way to the user, but not to a search for speed.
struct KeepFloat {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    if (!plan.has(match.root(), Fact::requested) || plan.has(match.root(), on_trial)) {
      plan.exclude(match.root());
    }
  }
};

inline std::vector<float> floats_of(const Tensor* tensor) {
  return tensor != nullptr && is_floating(tensor->element_type()) ? tensor->to_vector<float>()
                                                                  : std::vector<float>();
}

inline bool has_huge_number(const Tensor* tensor) {
  return std::ranges::any_of(floats_of(tensor), is_fill);
}
inline bool holds_fill(Value value) { return has_huge_number(value.constant()); }
inline bool makes_fill(Node node) { return has_huge_number(node.attribute<Tensor>("value")); }

/// Zeros and huge negative numbers, and nothing between them.
inline bool is_additive_mask(Value value) {
  const std::vector<float> numbers = floats_of(value.constant());
  const auto masks = [](float number) { return number <= -least_fill; };
  return std::ranges::any_of(numbers, masks) &&
         std::ranges::all_of(numbers, [&](float number) { return number == 0 || masks(number); });
}

/// A value that holds a fill, such as -1e9, beside its data.
inline constexpr auto filled = fact<"filled">;
using reads_fill = any_op<some_input<marked_value<filled>>>;

/// A node whose result holds a fill value beside its data.
using fills =
    one_of<op<"Pad|Where|Concat|Expand|ScatterND|ScatterElements", some_input<where<holds_fill>>>,
           op<"ConstantOfShape", where<makes_fill>>,
           op<"Add|Mul", some_input<where<is_additive_mask>>>,
           all_of<one_of<marked<Fact::copy>, op<"Add|Sub|Where|Pad|Cast">>, reads_fill>>;

// A node stays float if it needs its operand unrounded, or gives such an operand.

using near_logarithm = one_of<fragile::logarithm, all_of<any_op<>, marked_value<fragile::logged>>>;
using near_divisor = one_of<fragile::pole, all_of<any_op<>, marked_value<fragile::near_pole>>>;

/// A table and an outer product hold angles or indices even if those serve as data too.
using gives_exact =
    one_of<all_of<fragile::needs_every_bit, none_of<op<"GridSample|RoiAlign|MaxRoiPool">>>,
           all_of<any_op<>, marked_value<fragile::only_exact>>,
           all_of<one_of<op<"Gather", constant, any>, fragile::outer_product>,
                  one_of<marked_value<fragile::exact>, read_by<fragile::comparison>>>>;

/// Whether 8-bit operands could take one of a layer's sums past 32 bits.
inline bool may_overflow(Node node, const Planner& plan) {
  const LinearLayer layer(node);
  const Tensor* weight = layer.weight().constant();
  const double room = room_for_weights(node) / 128;
  if (bit_width(plan.format().activations) != 8 || weight == nullptr || layer.weight().rank() < 2) {
    return bit_width(plan.format().activations) == 8 && static_cast<double>(layer.inputs()) > room;
  }
  const auto is_too_large = [room](const ChannelSums& sums) {
    return sums.sizes > room * sums.largest;
  };
  return static_cast<double>(weight->size()) > room * static_cast<double>(layer.outputs()) &&
         std::ranges::any_of(channel_sums(*weight, layer.output_axis()), is_too_large);
}

using deep_sum = all_of<linear_op, in_mode<Mode::int8, Mode::dynamic>, any_op<where<may_overflow>>>;

} // namespace qfuse::detail::basic_rules
