// Placement for TensorRT. It fuses a quantized linear operator with the float operators after it,
// so Q/DQ goes on the inputs of such partitions and never inside them.
#pragma once

#include "qfuse/model/opset.hpp"
#include "qfuse/targets/api.hpp"
#include "qfuse/targets/basic.hpp"
#include "qfuse/targets/residual.hpp"
#include "qfuse/targets/tensorrt_exclusions.hpp"

#include <concepts>
#include <cstddef>

namespace qfuse {
namespace detail::placement {

template <Pattern P> using then = chain<copies, P>;
using conv = op<"Conv|ConvTranspose">;
using relu_and_pool = chain<then<op<"Relu">>, maybe<then<op<"MaxPool">>>>;

// Each prefix of a backbone is a backbone too.
using conv_epilogue = chain<conv, maybe<then<by_constant<"Mul">>>, maybe<then<by_constant<"Add">>>,
                            maybe<relu_and_pool>>;
using conv_batch_norm = chain<conv, maybe<then<by_constant<"Add">>>, then<op<"BatchNormalization">>,
                              maybe<relu_and_pool>>;
using conv_silu =
    chain<conv, then<op<"BatchNormalization">>, then<op<"Sigmoid">>, then<with_any<"Mul">>>;

inline bool has_backbone(Node node, const Planner& plan) {
  return static_cast<bool>(plan.backbone(node));
}

/// The partition that a value comes from, if more can be fused into it.
inline Node open_partition(Value value, const Planner& plan) {
  return plan.has(value.producer(), Fact::ends_partition) ? Node{}
                                                          : plan.partition(value.producer());
}

/// The one open partition that all of a node's data comes from. Shapes and indices are not data.
inline Node sole_partition(Node node, const Planner& plan) {
  Node head;
  for (std::size_t port = 0; port < node.input_count(); ++port) {
    const Value input = node.input(port);
    if (input && input.constant() == nullptr &&
        !plan.has(input.producer(), Fact::shape_arithmetic)) {
      const Node source = open_partition(input, plan);
      if (!source || (head && source != head)) {
        return {};
      }
      head = source;
    }
  }
  return head;
}

inline bool is_internal(Node node, const Planner& plan) {
  return static_cast<bool>(sole_partition(node, plan));
}

inline bool continues_backbone(Node node, const Planner& plan) {
  return plan.backbone(node) && plan.backbone(node) == sole_partition(node, plan);
}

using gated_mul = op<"Mul", either_order<gate_op, variable>>;
using fusible_gate =
    chain<one_of<op<"Conv|Add">, chain<op<"Conv">, op<"BatchNormalization">>>, op<"Sigmoid">>;
using fusible_pointwise =
    one_of<op<"Mul", some_input<fusible_gate>>, all_of<pointwise_op, none_of<gated_mul>>>;

struct JoinPartition {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.fuse(match.root(), sole_partition(match.root(), plan));
    plan.mark(match.root(), Fact::after_quantized);
  }
};

inline void start_partition(Node head, Planner& plan) {
  plan.fuse(head, head);
  plan.mark(head, Fact::after_quantized);
}

/// Conv + skip: the skip is quantized, and the Add runs in the Conv's kernel.
inline bool fuse_residual(Node add, Planner& plan) {
  const auto branch = branch_port(add, plan);
  const Node head = branch ? plan.backbone(add.input(*branch).producer()) : Node{};
  if (!plan.has(head, Fact::quantized)) {
    return false;
  }
  const std::size_t skip = 1 - *branch;
  if (!add.input(skip).producer().is("DequantizeLinear") && !plan.quantize_input(add, skip)) {
    return false;
  }
  plan.fuse(add, head);
  plan.mark(add, Fact::after_quantized);
  plan.mark(add, Fact::ends_partition);
  return true;
}

inline bool is_in_partition(Node node, const Planner& plan) {
  return static_cast<bool>(plan.partition(node));
}

using in_partition = any_op<where<is_in_partition>>;
using unplaced = none_of<in_partition, marked<Fact::quantized>>;

/// A pointwise node whose variable inputs all come from pointwise nodes outside partitions runs in
/// their kernel, and does not lead one.
using follows_pointwise =
    any_op<every_input<one_of<constant, all_of<pointwise_op, none_of<in_partition>>>>>;

/// What can write integers at no cost.
using integer_source = one_of<marked<Fact::after_quantized>, pool_op, op<"BatchNormalization|Mul">>;

using pointwise_head = all_of<op<"Add|Mul", variable, variable, some_input<integer_source>>,
                              none_of<in_partition, follows_pointwise, gated_mul, graph_output>>;

/// An Add leaves float what is float anyway, such as a transformer's residual stream, whose few
/// large channels no one scale can cover.
inline bool quantize_head(Node head, Planner& plan) {
  const auto is_float_anyway = [&](Value input) {
    return input.producer() && !plan.has(input, Fact::quantized) &&
           !match<integer_source>(input.producer(), plan);
  };
  if (head.is("Add") && (is_float_anyway(head.input(0)) || is_float_anyway(head.input(1)))) {
    return plan.quantize_input(head, is_float_anyway(head.input(0)) ? 1 : 0);
  }
  return plan.quantize(head);
}

/// Places with `Place`, and lets calibration take that back.
template <std::predicate<Node, Planner&> auto Place> struct Optionally {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const bool placed = Place(match.root(), plan);
    plan.mark(placed ? match.root() : Node{}, Fact::optional);
    return placed;
  }
};

inline bool quantize_whole(Node node, Planner& plan) { return plan.quantize(node); }

using pool = op<"MaxPool|AveragePool|GlobalAveragePool">;
using after_quantized = one_of<marked<Fact::after_quantized>, marked<Fact::quantized>>;

inline void pool_concat_ranges(Node concat, Planner& plan) {
  for (const Value input : concat.inputs()) {
    if (plan.has(input, Fact::quantized) && input.constant() == nullptr) {
      plan.share_scale(input, concat.output());
    }
  }
}

/// TensorRT takes no operator that is already an integer one.
template <IsModel M> void prepare_for_tensorrt(M& model) {
  for (const Node node : model.graph.nodes()) {
    if (match<op<"QLinearConv|QLinearMatMul|ConvInteger|MatMulInteger|DynamicQuantizeLinear">>(
            node)) {
      throw ModelError("TensorRT cannot run " + describe(node) + "; start from the float model");
    }
  }
  allow_half_precision(model);
}

template <std::same_as<Target> T> void add_backbones(T& target) {
  target.add(
      Stage::backbone,
      rules(backbone<"conv-epilogue", conv_epilogue>.rule,
            backbone<"conv-batch-norm", conv_batch_norm>.rule,
            backbone<"conv-silu", conv_silu>.rule,
            rule<"backbone-copy",
                 all_of<marked<Fact::copy>, input<0, as<"from", any_op<where<has_backbone>>>>,
                        none_of<op<"Concat">>>>([](const auto& match, Planner& plan) {
              plan.set_backbone(match.root(), plan.backbone(match["from"_c]));
            })));
}

template <std::same_as<Target> T> void add_partitions(T& target) {
  using came_quantized =
      all_of<linear_op, input<0, op<"DequantizeLinear">>, input<1, op<"DequantizeLinear">>>;
  target.add(
      Stage::place,
      rules(rule<"came-quantized", came_quantized>([](const auto& match, Planner& plan) {
              plan.mark(match.root(), Fact::quantized);
              start_partition(match.root(), plan);
            }),
            rule<"linear", linear_op>([](const auto& match, Planner& plan) {
              if (plan.quantize(match.root())) {
                start_partition(match.root(), plan);
              }
            }),
            rule<"residual", op<"Add", any_op<>, any_op<>>>(
                [](const auto& match, Planner& plan) { return fuse_residual(match.root(), plan); }),
            rule<"fuse-backbone", any_op<where<continues_backbone>>>(JoinPartition{}),
            rule<"fuse-pointwise",
                 all_of<one_of<marked<Fact::copy>, fusible_pointwise>, where<is_internal>>>(
                JoinPartition{}),
            rule<"see-through-copy",
                 all_of<marked<Fact::copy>, some_input<marked<Fact::after_quantized>>>>(
                MarkRoot<Fact::after_quantized>{})));
}

template <std::same_as<Target> T> void add_leftovers(T& target) {
  using layer_norm_input =
      chain<in_partition, repeat<0, 10, marked<Fact::copy>>, op<"LayerNormalization">>;
  using leftover =
      all_of<one_of<op<"Resize|BatchNormalization|HardSwish|LRN">, gated_mul>, unplaced>;
  using feeds_quantized =
      one_of<marked_value<Fact::quantized>, marked_value<Fact::before_quantized>>;
  using pool_by_quantized = one_of<all_of<pool, feeds_quantized>,
                                   chain<after_quantized, maybe<op<"Relu|Clip">>, copies, pool>>;
  target
      .add(Stage::place,
           rules(rule<"pointwise-head", pointwise_head>(Optionally<quantize_head>{}),
                 rule<"into-layer-norm", layer_norm_input>(Optionally<quantize_whole>{}),
                 rule<"leftover", leftover>(Optionally<quantize_whole>{}),
                 rule<"requested", marked<Fact::requested>>(QuantizeRoot{})))
      .add(Stage::place,
           rule<"copy-into-quantized", all_of<marked<Fact::copy>, feeds_quantized>>(
               [](const auto& match, Planner& plan) {
                 for (const Value input : match.root().inputs()) {
                   plan.mark(input, Fact::before_quantized);
                 }
               }),
           Direction::consumers_first)
      .add(Stage::place,
           rules(rule<"pool", all_of<pool_by_quantized, unplaced>>(QuantizeRoot{}),
                 rule<"mean", op<"ReduceMean", input<0, marked_value<Fact::quantized>>>>(
                     QuantizeRoot{})));
}

template <std::same_as<Target> T> void add_concat_sharing(T& target) {
  target.add(Stage::share,
             rule<"concat", all_of<op<"Concat">, marked_value<Fact::quantized>>>(
                 [](const auto& match, Planner& plan) { pool_concat_ranges(match.root(), plan); }));
}

/// What has no integer form, or reads no data.
using outside_dla =
    op<"Shape|Size|Cast|CastLike|Identity|Range|QuantizeLinear|DequantizeLinear|If|Loop|Scan">;

inline bool is_standard(Node node) { return node.op().is_standard(); }

} // namespace detail::placement

template <std::same_as<Target> T> T tensorrt() {
  using namespace detail::placement;
  T target = basic_target<T>("tensorrt");
  target.prepare = [](auto& model) { prepare_for_tensorrt(model); };
  add_tensorrt_exclusions(target);
  add_backbones(target);
  add_partitions(target);
  add_leftovers(target);
  add_concat_sharing(target);
  return target;
}

template <std::same_as<Target> T> T dla() {
  using namespace detail::placement;
  T target = basic_target<T>("dla");
  target.prepare = [](auto& model) { prepare_for_tensorrt(model); };
  target.add(Stage::exclude, pole_rules<"divisor", division>, Direction::consumers_first);
  target.add(Stage::place,
             rule<"every-operator", all_of<any_op<where<is_standard>>, none_of<outside_dla>>>(
                 QuantizeRoot{}));
  add_concat_sharing(target);
  return target;
}

} // namespace qfuse
