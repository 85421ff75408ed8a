// The rules that every target starts from: what counts as a copy, and what must never be quantized.
#pragma once

#include "qfuse/model/opset.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/quantize/target.hpp"
#include "qfuse/targets/api.hpp"
#include "qfuse/targets/range_exclusions.hpp"

#include <concepts>
#include <cstddef>
#include <string>
#include <utility>

namespace qfuse {
namespace detail::placement {

using namespace pattern;

using copies = through<marked<Fact::copy>>;
using variable = all_of<any, none_of<constant>>;

/// An operator with one constant operand, on either side.
template <FixedString Names> using by_constant = op<Names, either_order<previous, constant>>;

/// An operator that the previous step feeds on either side.
template <FixedString Names> using with_any = op<Names, either_order<previous, any>>;

/// The actions that most rules have.
template <Fact F> struct MarkRoot {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.mark(match.root(), F);
  }
};

struct ExcludeRoot {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.exclude(match.root());
  }
};

struct SkipRoot {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.skip(match.root());
  }
};

struct SkipMatch {
  void operator()(const MatchedNodes& match, Planner& plan) const {
    for (const Node node : match.nodes()) {
      plan.skip(node);
    }
  }
};

struct QuantizeRoot {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    return plan.quantize(match.root());
  }
};

/// Extents, and all that is computed from extents and constants alone.
using shape_arithmetic =
    one_of<op<"Shape|Size">, any_op<some_input<marked<Fact::shape_arithmetic>>,
                                    every_input<one_of<constant, marked<Fact::shape_arithmetic>>>>>;

/// A node that someone has quantized before.
using already_quantized =
    all_of<linear_op, one_of<input<0, op<"DequantizeLinear">>, input<1, op<"DequantizeLinear">>>>;

/// Scores, a mask of minus infinity or nearly, and Softmax: no scale covers both scores and mask.
using masked_softmax =
    chain<op<"Add|Sub|Where|Max">,
          through<one_of<marked<Fact::copy>, op<"Cast">, by_constant<"Mul|Div">>>,
          op<"Softmax|LogSoftmax">>;

/// QuantizeLinear takes float16 from opset 19.
template <IsModel M> void allow_half_precision(M& model) {
  bool half = false;
  for (std::size_t id = 0; id < model.graph.id_limit() && !half; ++id) {
    half = model.graph[static_cast<NodeId>(id)].input(0).element_type() == ElementType::float16;
  }
  if (half) {
    require_opset(model, 19);
  }
}

} // namespace detail::placement

template <std::same_as<Target> T> T basic_target(std::string name, Format format) {
  using namespace detail::placement;
  T target(std::move(name), format);
  target.prepare = [](auto& model) { allow_half_precision(model); };
  target.add(copy_operator<"copy", copy_op>)
      .add(Stage::classify,
           rule<"shape-arithmetic", shape_arithmetic>(MarkRoot<Fact::shape_arithmetic>{}))
      .add(Stage::exclude, rules(rule<"mask", mask_op>(ExcludeRoot{}),
                                 rule<"already-quantized", already_quantized>(ExcludeRoot{}),
                                 rule<"attention-mask", masked_softmax>(detail::ExcludeMatch{})));
  add_range_exclusions(target);
  return target;
}

} // namespace qfuse
