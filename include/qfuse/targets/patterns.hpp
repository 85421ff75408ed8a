// The patterns from which the built-in targets are made, for use in others.
#pragma once

#include "qfuse/ops/op_classes.hpp"
#include "qfuse/plan/planner.hpp"

#include <algorithm>

namespace qfuse {
namespace detail {

/// Whether all that a Concat joins comes from one backbone. Otherwise it ends them.
inline bool joins_one_backbone(Node concat, const Planner& plan) {
  const Node head = plan.backbone(concat.input(0).producer());
  return head && std::ranges::all_of(concat.inputs(), [&](Value input) {
           return plan.backbone(input.producer()) == head;
         });
}

} // namespace detail

namespace builtin {

using namespace pattern;

using variable = all_of<any, none_of<constant>>;
/// An operator with one constant operand, on either side.
template <detail::FixedString Names>
using by_constant = op<Names, either_order<previous, constant>>;
/// An operator that the previous step feeds on either side.
template <detail::FixedString Names> using with_any = op<Names, either_order<previous, any>>;

/// P, after any copy operators that a backbone can run through.
template <Pattern P>
using then =
    chain<through<all_of<marked<Fact::copy>,
                         one_of<none_of<op<"Concat">>, any_op<where<detail::joins_one_backbone>>>>>,
          P>;

// Backbones: what a runtime can fuse into a Conv. Each prefix of one is a backbone too.
using relu_and_pool = chain<then<op<"Relu">>, maybe<then<op<"MaxPool">>>>;
/// Conv [+ constant] BatchNormalization [Relu [MaxPool]]
using conv_batch_norm = chain<op<"Conv|ConvTranspose">, maybe<then<by_constant<"Add">>>,
                              then<op<"BatchNormalization">>, maybe<relu_and_pool>>;
/// Conv [* constant] [+ constant] [Relu [MaxPool]]
using conv_epilogue = chain<op<"Conv|ConvTranspose">, maybe<then<by_constant<"Mul">>>,
                            maybe<then<by_constant<"Add">>>, maybe<relu_and_pool>>;
/// y * Sigmoid(y), where y = BatchNormalization(Conv)
using conv_silu = chain<op<"Conv|ConvTranspose">, then<op<"BatchNormalization">>,
                        then<op<"Sigmoid">>, then<with_any<"Mul">>>;

/// x * (1 + Erf(x / sqrt(2))) * 0.5, where the half may also be applied to x or to the sum.
using gelu =
    chain<op<"Div|Mul">, op<"Erf">, with_any<"Add">, with_any<"Mul">, maybe<with_any<"Mul">>>;

/// (x - mean) / sqrt(mean((x - mean)^2) + epsilon) [* scale + bias]
using layer_norm =
    chain<op<"ReduceMean">, op<"Sub", any, previous>, op<"Pow">, op<"ReduceMean">, with_any<"Add">,
          op<"Sqrt">, op<"Div", any, previous>, maybe<chain<with_any<"Mul">, with_any<"Add">>>>;

/// Scores, a computed mask or bias, Softmax and the weighted sum, with nothing between them.
using masked_attention =
    chain<op<"MatMul">, op<"Add", either_order<previous, variable>>, op<"Softmax">, op<"MatMul">>;

/// Scores, a mask of minus infinity or nearly, and Softmax: no scale covers both scores and mask.
using masked_softmax =
    chain<op<"Add|Sub|Where|Max">,
          through<one_of<marked<Fact::copy>, op<"Cast">, by_constant<"Mul|Div">>>,
          op<"Softmax|LogSoftmax">>;

/// x * gate, as in squeeze-and-excitation.
using gated_mul = op<"Mul", either_order<detail::gate_op, variable>>;

} // namespace builtin
} // namespace qfuse
