// Placement for Qualcomm's NPU, under ONNX Runtime's QNN provider.
#pragma once

#include "qfuse/fusions/api.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/opsets/kernel_gaps.hpp"
#include "qfuse/simplify/api.hpp"
#include "qfuse/targets/api.hpp"
#include "qfuse/targets/implied_activation.hpp"
#include "qfuse/targets/qnn/kernels.hpp"
#include "qfuse/targets/qnn/masks.hpp"
#include "qfuse/targets/qnn/rewrites.hpp"
#include "qfuse/targets/widening.hpp"

#include <algorithm>
#include <concepts>
#include <string>

namespace qfuse {
namespace detail::qnn_rules {

/// A move to 16 bits costs the numbers that it widens. Float is the last resort. No rung has 16-bit
/// weights, since their kernels keep only about nine bits of a result.
inline Ladders ladders() {
  const auto costing = [](const Rates& narrow, const Rates& wide, double wide_bytes) {
    return Ladder{
        {Mode::int8, narrow}, {Mode::int16, wide, wide_bytes}, {Mode::floating, {.call = 1e9}, 4}};
  };
  Ladders all(costing({.output = 1}, {.output = 2}, 1));
  all.set(NodeKind::table, costing({.term = 1}, {.term = 2}, 2));
  all.set(NodeKind::movement, costing({.term = 1}, {.term = 2}, 1));
  all.set(NodeKind::arithmetic, all[NodeKind::movement]);
  all.conversion = {.term = 1};
  all.four_bit_channels = true;
  return all;
}

template <IsModel M> void prepare(M& model) {
  using half = all_of<any_op<where<qnn_rewrites::has_one_result>>, element<ElementType::float16>,
                      none_of<op<"Cast">>, any_op<some_input<element<ElementType::float16>>>>;
  constexpr RewriteOptions main_graph{.bodies = false};
  SimplifyOptions passes{all_passes()};
  std::erase(passes.passes, Pass::matmul_to_gemm);
  // Gelu is an operator of ONNX from opset 20 on.
  raise_opset(model, std::min({std::int64_t{20}, opset_limit(model).opset, newest_opset()}));
  simplify(model, passes);
  rewrite(model.graph,
          rule<"widen", all_of<half, none_of<any_op<where<has_body>>>>>(
              [](const auto& match, Editor& edit) { widen(edit, match.root()); }),
          main_graph);
  fuse_norms_and_gelu(model);
  qnn_masks::soften_masks(model);
  infer_shapes(model);
  rewrite(model.graph, qnn_rewrites::rewriting_rules<M>(), main_graph);
  infer_shapes(model);
  simplify(model, passes);
}

/// The runtime takes any node between a DQ and a Q for an integer kernel, and gives a float weight
/// there one scale. It looks for none behind a Max, which the NPU has.
template <IsModel M> void finish(M& model) {
  using float_node = chain<
      op<"DequantizeLinear">, through<selection_op>,
      one_of<op<"Conv|ConvTranspose|Gemm", previous, constant, more_inputs>, faulty_on_integers>>;
  rewrite(
      model.graph,
      rules(drop_implied_activation, rule<"fence", float_node>([](const auto& match, Editor& edit) {
              const Value x = match.root().input(0);
              edit.set_type(edit.insert_before(match.root(), 0, "Max", {x}), x.type());
            })),
      {.bodies = false});
}

/// Scores and a mask that the caller gives, which may hold any number.
using given_mask =
    chain<graph_input, through<marked<Fact::copy>>,
          op<"Add", either_order<previous, in_context<op<"MatMul|Mul|Div">>>>, op<"Softmax">>;

using masked_scores = op<"Where", some_input<as<"floor", qnn_masks::row_floor>>>;

/// The samples may never mask anything.
struct CoverFill {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    const Node floor = match["floor"_c];
    plan.share_scale(match.root().output(), floor.output());
  }
};

} // namespace detail::qnn_rules

template <std::same_as<Target> T> T qnn(int architecture) {
  using namespace detail::qnn_rules;
  if (std::ranges::count(htp_architectures, architecture) == 0) {
    throw OptionError("there is no architecture " + std::to_string(architecture) +
                      " of the NPU; choose 68, 69, 73, 75, 79 or 81");
  }
  T target = basic_target<T>("qnn", {.activations = ElementType::uint8,
                                     .symmetric = false,
                                     .integer_bias = true,
                                     .static_shapes = true,
                                     .always_refines = true});
  target.modes() = {Mode::int8, Mode::int16};
  target.ladders = ladders();
  target.prepare = [](auto& model) { prepare(model); };
  target.finish = [](auto& model) { finish(model); };
  describe_operators(target.operators());
  target.remove("vector").remove("int16").remove("from-int16");
  target.replace("attention-mask", exclusion<"attention-mask", given_mask>);
  target.add(Stage::classify, rule<"cpu-only", cpu_only>([](const auto& match, Planner& plan) {
               plan.exclude(match.root(), Cause::no_kernel);
             }));
  target.add(Stage::exclude, rules(rule<"float-kernel", float_operator>(ExcludeRoot{}),
                                   rule<"infinity", reads_infinity>(ExcludeRoot{})));
  target.add(Stage::place, rule<"readers", any_op<>>(NoteReaders{}), Direction::consumers_first);

  const auto kernel_with = [quantize = QuantizeKernel{architecture >= 73}](auto before,
                                                                           auto after) {
    return [=](const auto& match, Planner& plan) {
      return detail::accepts(before, match, plan) && quantize(match, plan) &&
             detail::accepts(after, match, plan);
    };
  };
  target.add(Stage::place,
             rules(rule<"table", lookup>(kernel_with(InTurn<>{}, KeepTableScale{})),
                   rule<"movement", keeps_scale>(kernel_with(FollowInput{}, KeepScale{})),
                   rule<"resampling", movement>(kernel_with(FollowInput{}, InTurn<>{})),
                   rule<"kernel", kernel>(kernel_with(Bridge{}, AbsorbActivation{}))));
  using quantized = all_of<marked_value<rounded>, none_of<read_by<bounded>>>;
  target.add(
      Stage::share,
      rules(rule<"unit-range", all_of<op<"Sigmoid|HardSigmoid|Softmax">, quantized>>(FixRange<0>{}),
            rule<"signed-unit-range", all_of<op<"Tanh">, quantized>>(FixRange<-1>{}),
            rule<"masked-scores", all_of<masked_scores, quantized>>(CoverFill{})));
  return target;
}

} // namespace qfuse
