// Tensors that no 8-bit scale can serve, whatever the samples say: those that hold a fill value,
// and those whose smallest numbers matter most.
#pragma once

#include "qfuse/quantize/target.hpp"
#include "qfuse/targets/patterns.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace qfuse::detail::basic_rules {

using namespace builtin;

/// Keeps a node float for accuracy. That gives way to the user, but not to a search for speed.
struct SpareRoot {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    if (!plan.has(match.root(), Fact::requested) || plan.has(match.root(), on_trial)) {
      plan.exclude(match.root());
    }
  }
};

/// Models stand for infinity by 10,000 or more.
inline constexpr float least_fill = 1e4F;

inline std::vector<float> floats_of(const Tensor* tensor) {
  return tensor != nullptr && is_floating(tensor->element_type()) ? tensor->to_vector<float>()
                                                                  : std::vector<float>();
}

inline bool has_huge_number(const Tensor* tensor) {
  return std::ranges::any_of(floats_of(tensor),
                             [](float number) { return std::fabs(number) >= least_fill; });
}
inline bool is_fill(Value value) { return has_huge_number(value.constant()); }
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
    one_of<op<"Pad|Where|Concat|Expand|ScatterND|ScatterElements", some_input<where<is_fill>>>,
           op<"ConstantOfShape", where<makes_fill>>,
           op<"Add|Mul", some_input<where<is_additive_mask>>>,
           all_of<one_of<marked<Fact::copy>, op<"Add|Sub|Where|Pad|Cast">>, reads_fill>>;

/// Adding this much, as in log(1 + x), hides what happens to small numbers.
inline bool is_offset(Value value) {
  return std::ranges::any_of(floats_of(value.constant()),
                             [](float number) { return number >= 0.1F; });
}

/// A value on its way to a logarithm or a divisor, where 0 gives infinity.
inline constexpr auto near_pole = fact<"near-pole">;

/// A node whose result is small where its input is.
using keeps_small =
    one_of<marked<Fact::copy>, op<"Cast|Clip|Max|Abs|Sqrt|Pow|ReduceSum|ReduceMean">,
           op<"Mul|Div|Sub", some_input<constant>>,
           op<"Add", some_input<all_of<constant, none_of<where<is_offset>>>>>,
           op<"Add", every_input<op<"Pow|Mul">>>>;

/// Keeps float the node at which `Pole` matches and the way to its "operand": one small number that
/// is rounded to zero there gives infinity.
template <FixedString Name, Pattern Pole>
inline constexpr auto pole_rules = rules(
    rule<Name, Pole>([](const auto& match, Planner& plan) {
      SpareRoot{}(match, plan);
      plan.mark(Value(match["operand"_c]), near_pole);
    }),
    rule<Name,
         all_of<one_of<as<"way", keeps_small>, op<"Softmax|Sigmoid">>, marked_value<near_pole>>>(
        [](const auto& match, Planner& plan) {
          SpareRoot{}(match, plan);
          for (const Value input : match.root().inputs()) {
            plan.mark(match["way"_c] ? input : Value{}, near_pole);
          }
        }));

using logarithm = op<"Log|ReduceLogSum", as<"operand">, more_inputs>;
using division = one_of<op<"Reciprocal", as<"operand">>,
                        op<"Div", any, as<"operand", all_of<any, none_of<constant>>>>>;

} // namespace qfuse::detail::basic_rules
