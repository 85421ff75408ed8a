// Rules for a runtime that runs a node on integers only if DQ feeds all its data and Q alone reads
// its result.
#pragma once

#include "qfuse/plan/actions.hpp"
#include "qfuse/targets/patterns.hpp"

#include <optional>

namespace qfuse::builtin {

/// An activation that a Q can do the work of.
using bounded = one_of<op<"Relu">, op<"Clip", any, absent_or<constant>, absent_or<constant>>>;

/// P, and the "activation" that alone reads it, if there is one.
template <Pattern P>
using with_activation = all_of<
    P, one_of<all_of<single_use<>, read_by<as<"activation", all_of<bounded, input<0, previous>>>>>,
              any>>;

/// Quantizes the data and the result of a match of `with_activation`. The result takes its
/// activation's scale, so that Q does the activation's work.
struct QuantizeGroup {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    if (!plan.has(node, Fact::quantized) && !plan.quantize(node)) {
      return false;
    }
    plan.quantize_output(node.output());
    if (const std::optional<Node> activation = match["activation"_c]) {
      plan.fuse(*activation, node);
      plan.quantize_output(activation->output());
      plan.inherit_scale(node.output(), activation->output());
    }
    return true;
  }
};

/// Quantizes the root's first input, and its results with the same scale.
struct PassScaleOn {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    if (!plan.quantize_input(node, 0)) {
      return false;
    }
    for (const Value output : node.outputs()) {
      plan.quantize_output(output);
      plan.inherit_scale(output, node.input(0));
    }
    return true;
  }
};

} // namespace qfuse::builtin
