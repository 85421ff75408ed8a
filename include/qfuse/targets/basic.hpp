// The rules that every target starts from: what counts as a copy, and what must never be quantized.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/opsets/kernel_gaps.hpp"
#include "qfuse/targets/api.hpp"
#include "qfuse/targets/extent_names.hpp"
#include "qfuse/targets/range_exclusions.hpp"
#include "qfuse/targets/sixteen_bits.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace qfuse {
namespace detail::basic_rules {

/// Extents, grids that are too large to fold, and all that follows from those and constants alone.
using shape_arithmetic =
    one_of<op<"Shape|Size">,
           op<"Expand|Tile|Range|ConstantOfShape|Add|Sub|Mul|Div", every_input<constant>>,
           any_op<some_input<marked<Fact::shape_arithmetic>>,
                  every_input<one_of<constant, marked<Fact::shape_arithmetic>>>>>;

struct KeepExact {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.mark(match.root(), Fact::shape_arithmetic);
    for (const Value output : match.root().outputs()) {
      for (const Use use : output.readers()) {
        plan.exclude_input(use.node, use.port);
      }
    }
  }
};

/// Outside layers, scalars and vectors are parameters and extents, and not data.
using reads_vector = all_of<none_of<of_class<OpClass::linear>>, any_op<some_input<rank<0, 1>>>>;

struct KeepVectorsExact {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    for (std::size_t port = 0; port < match.root().input_count(); ++port) {
      if (const std::int64_t rank = match.root().input(port).rank(); rank == 0 || rank == 1) {
        plan.exclude_input(match.root(), port);
      }
    }
  }
};

/// A node that someone has quantized before.
using already_quantized =
    all_of<linear_op, one_of<input<0, op<"DequantizeLinear">>, input<1, op<"DequantizeLinear">>>>;

/// QuantizeLinear takes float16 from opset 19. A model that would be calibrated wrongly there gets
/// it only with its Q/DQ.
template <IsModel M> void allow_half_precision(M& model) {
  bool half = false;
  for (std::size_t id = 0; id < model.graph.id_limit() && !half; ++id) {
    half = model.graph[static_cast<NodeId>(id)].input(0).element_type() == ElementType::float16;
  }
  if (half && opset_limit(model).opset >= 19) {
    require_opset(model, 19);
  }
}

} // namespace detail::basic_rules

template <std::same_as<Target> T> T basic_target(std::string name, Format format) {
  using namespace detail::basic_rules;
  T target(std::move(name), format);
  target.prepare = [](auto& model) {
    allow_half_precision(model);
    detail::separate_extent_names(model);
  };
  target.add(copy_operator<"copy", of_class<OpClass::copy>>);
  target.add(Stage::classify, rules(rule<"shape-arithmetic", shape_arithmetic>(KeepExact{}),
                                    rule<"vector", reads_vector>(KeepVectorsExact{})));
  target.add(Stage::classify, detail::fragile::marking, Direction::consumers_first);
  target.add(Stage::exclude, rules(rule<"mask", of_class<OpClass::mask>>(ExcludeRoot{}),
                                   rule<"already-quantized", already_quantized>(ExcludeRoot{}),
                                   rule<"attention-mask", masked_softmax>(ExcludeMatch{})));
  target.add(Stage::exclude, rules(rule<"fill", fills>(InTurn<KeepFloat, MarkOutputs<filled>>{}),
                                   rule<"reads-fill", reads_fill>(KeepFloat{})));
  target.add(Stage::exclude, rules(rule<"logarithm", near_logarithm>(KeepFloat{}),
                                   rule<"divisor", near_divisor>(KeepFloat{}),
                                   rule<"exact", gives_exact>(KeepFloat{}),
                                   rule<"deep-sum", deep_sum>(ExcludeRoot{})));
  target.add(Stage::share, detail::sixteen_bits::widening, Direction::consumers_first);
  target.add(Stage::share, detail::sixteen_bits::narrowing);
  return target;
}

} // namespace qfuse
