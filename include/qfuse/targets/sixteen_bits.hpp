// `Mode::int16` for any target: the rules place Q/DQ as for 8 bits, and these widen the tensors.
#pragma once

#include "qfuse/plan/planner.hpp"
#include "qfuse/rewrite/rule.hpp"

#include <algorithm>
#include <cstddef>

namespace qfuse::detail::sixteen_bits {

using namespace pattern;

/// A value that is written in 16 bits, and a node that passes such a value on.
inline constexpr auto wide = fact<"16-bit">;

/// A copy, or an activation in a layer's kernel, has the width of its result.
inline bool passes_on(Node node, const Planner& plan) {
  const Node head = plan.partition(node);
  return plan.has(node, Fact::copy) || (head && head != node);
}

inline Spec with_bits(Spec spec, int bits) {
  using enum ElementType;
  const bool is_signed = spec.type == int8 || spec.type == int16;
  spec.type = bits == 16 ? (is_signed ? int16 : uint16) : (is_signed ? int8 : uint8);
  return spec;
}

inline void widen(Value value, Planner& plan) {
  if (is_floating(value.element_type()) && value.constant() == nullptr && !plan.has(value, wide)) {
    plan.mark(value, wide);
    plan.set_spec(value, with_bits(plan.spec(value), 16));
    plan.mark(passes_on(value.producer(), plan) ? value.producer() : Node(), wide);
  }
}

/// A result is widened for the readers that take it as float. One that is quantized has a width of
/// its own.
inline void widen_results(Node node, Planner& plan) {
  for (const Value result : node.outputs()) {
    const auto reads_float = [&](Use use) {
      return !plan.has(use.node, Fact::quantized) && !plan.partition(use.node);
    };
    if (result.is_graph_output() || std::ranges::any_of(result.readers(), reads_float)) {
      widen(result, plan);
    }
  }
}

inline bool ends_wide_kernel(Node node, const Planner& plan) {
  return plan.partition(node) && plan.mode(plan.partition(node)) == Mode::int16;
}

struct Widen {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    const bool is_kernel = plan.mode(node) == Mode::int16 && plan.has(node, Fact::quantized);
    if (is_kernel || ends_wide_kernel(node, plan)) {
      widen_results(node, plan);
    }
    for (const Value input : node.inputs()) {
      if (is_kernel || plan.has(node, wide)) {
        widen(input, plan);
      }
    }
  }
};

/// A kernel of 8 bits converts what it reads.
struct Narrow {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    for (std::size_t port = 0; port < node.input_count(); ++port) {
      if (plan.has(node.input(port), wide)) {
        plan.set_spec(node, port, with_bits(plan.spec(node, port), 8));
      }
    }
  }
};

inline constexpr auto widening =
    rule<"int16", one_of<in_mode<Mode::int16>, marked<wide>, any_op<where<ends_wide_kernel>>>>(
        Widen{});

inline constexpr auto narrowing =
    rule<"from-int16", all_of<any_op<some_input<marked_value<wide>>>, in_mode<Mode::int8>,
                              marked<Fact::quantized>, none_of<marked<wide>>>>(Narrow{});

} // namespace qfuse::detail::sixteen_bits
