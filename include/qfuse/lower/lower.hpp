// Turns a Q/DQ model into integer operators that ONNX Runtime runs.
#pragma once

#include "qfuse/lower/api.hpp"
#include "qfuse/lower/channels_last.hpp"
#include "qfuse/lower/layers.hpp"
#include "qfuse/lower/movement.hpp"
#include "qfuse/lower/operators.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/simplify/doubtful_shapes.hpp"
#include "qfuse/simplify/fold_constants.hpp"
#include "qfuse/simplify/layout_guards.hpp"
#include "qfuse/support/error.hpp"

#include <string>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail::lowering {

/// What the rules share. Its list is right after a run in which none of them fired.
struct Context {
  LowerOptions options;
  std::vector<LowerReport::FloatNode> left_in_float{};
  /// The latest obstacle at the node that is being visited.
  Obstacle latest{};
};

/// The action that calls a lowering function, and declines if that meets an obstacle.
struct Attempt {
  Context* context;
  Obstacle (*lower)(Editor&, Node, const LowerOptions&);

  template <Pattern P> bool operator()(const RuleMatch<P>& match, Editor& edit) const {
    context->latest = lower(edit, match.root(), context->options);
    return context->latest.empty();
  }
};

inline void note_obstacle(Context& context, Node node) {
  Obstacle reason = std::exchange(context.latest, {});
  if (reason.empty()) {
    reason = match<op<"Conv|MatMul|Gemm|Add|Mul|Concat">>(node)
                 ? "not all of its operands are quantized"
                 : "it has no integer form";
  }
  context.left_in_float.push_back(
      {label(node), std::string(node.op().name()), std::string(reason)});
}

template <FixedString Names> using unary = op<Names, dequantized, more_inputs>;
template <FixedString Names> using binary = op<Names, dequantized, dequantized, more_inputs>;
using concat = op<"Concat", every_input<dequantized>>;
using stored_bias = all_of<dequantized, where<is_stored_bias>>;
using float_reader = all_of<any_op<some_input<dequantized>>, none_of<op<"QuantizeLinear">>>;

template <IsModel M> RewriteReport run(M& model, Context& context) {
  const auto by = [&](decltype(Attempt::lower) function) { return Attempt{&context, function}; };
  const auto lowerings = rules(
      // Q(DQ(x)) = x
      rule<"drop-round-trip", op<"QuantizeLinear", input<0, dequantized>, where<is_round_trip>>>(
          [](const auto& match, Editor& edit) {
            edit.replace(match.root().output(), match.root().input(0).producer().input(0));
          }),
      // Shape(DQ(x)) = Shape(x)
      rule<"lower-shape", unary<"Shape|Size">>([](const auto& match, Editor& edit) {
        edit.set_input(match.root(), 0, match.root().input(0).producer().input(0));
      }),
      // layer(average(DQ(x))) ≈ layer(DQ(Q(average(DQ(x))))), on the grid of x
      rule<"round-average", all_of<average, input<0, dequantized>>>(by(round_average)),
      // f(DQ(x)) = DQ(f(x))
      rule<"transpose-weight", unary<"Transpose">>(by(transpose_weight)),
      rule<"lower-movement", all_of<selection, input<0, dequantized>>>(by(lower_selection)),
      rule<"lower-uniform-concat", concat>(by(lower_uniform_concat)),
      rule<"lower-clamp", unary<"Relu|Clip">>(by(lower_clamp)),
      rule<"lower-pad", unary<"Pad">>(by(lower_pad)),
      // Q(f(DQ(x), ...)) = the integer kernel of f(x, ...), within one step
      rule<"lower-conv", binary<"Conv">>(by(lower_layer)),
      rule<"lower-matmul", binary<"MatMul">>(by(lower_layer)),
      rule<"lower-gemm", binary<"Gemm">>(by(lower_layer)),
      rule<"lower-bias", op<"Add", either_order<any, stored_bias>>>(by(lower_bias)),
      rule<"lower-arithmetic", binary<"Add|Mul">>(by(lower_plainly)),
      rule<"lower-concat", concat>(by(lower_plainly)),
      rule<"lower-sigmoid", unary<"Sigmoid">>(by(lower_plainly)),
      rule<"lower-leaky-relu", unary<"LeakyRelu">>(by(lower_leaky_relu)),
      rule<"lower-softmax", unary<"Softmax">>(by(lower_softmax)),
      rule<"lower-average-pool", unary<"AveragePool">>(by(lower_average_pool)),
      rule<"lower-global-average", unary<"GlobalAveragePool|ReduceMean">>(by(lower_global_average)),
      // Never fires: it is reached when all the others have declined.
      rule<"left-in-float", float_reader>([&](const auto& match, Editor& /*edit*/) {
        note_obstacle(context, match.root());
        return false;
      }));
  return with_sure_shapes(model, [&] { return rewrite(model.graph, lowerings); });
}

/// Keeps in float what was left there. A Sum of one input is the cheapest copy that the runtime
/// does not remove.
template <IsModel M> RewriteReport fence_faulty_kernels(M& model) {
  using faulty =
      all_of<unary<"Softmax|AveragePool|GlobalAveragePool|DepthToSpace">, where<fuses_wrongly>>;
  using captured = all_of<chain<dequantized, through<selection>, selection>, where<is_captured>>;
  using misread = all_of<binary<"Conv|MatMul|Gemm">, where<has_odd_operands>>;
  const auto fences =
      rules(rule<"fence-kernel", one_of<faulty, captured>>([](const auto& match, Editor& edit) {
              const Value result = match.root().output();
              succeed(edit, result, "Sum", {});
              edit.rename(result, result.name() + "/fence");
            }),
            rule<"fence-weight", misread>([](const auto& match, Editor& edit) {
              const Type type = match.root().input(1).type();
              edit.set_type(edit.insert_before(match.root(), 1, "Sum"), type);
            }));
  return with_sure_shapes(model, [&] { return rewrite(model.graph, fences); });
}

} // namespace detail::lowering

template <IsModel M> LowerReport lower(M& model, const LowerOptions& options) {
  if (options.channels_last && options.standard_only) {
    throw OptionError(
        "the standard domain has no channels-last operators; ask for one or the other");
  }
  LowerReport report;
  // Folding and a change of layout can each bring a DQ to a node that can take it in.
  for (bool changed = true; changed;) {
    report.rewrites += detail::fold_constants(model);
    detail::lowering::Context context{options};
    RewriteReport round = detail::lowering::run(model, context);
    if (round.total() != 0) {
      infer_shapes(model);
    }
    if (options.channels_last) {
      round += detail::with_sure_shapes(model, [&] { return detail::to_channels_last(model); });
    }
    changed = round.total() != 0;
    report.rewrites += round;
    report.left_in_float = std::move(context.left_in_float);
  }
  report.rewrites += detail::lowering::fence_faulty_kernels(model);
  if (const RewriteReport guards = detail::guard_layout(model); guards.total() != 0) {
    report.rewrites += guards;
    infer_shapes(model);
    report.rewrites += detail::fold_constants(model);
  }
  return report;
}

} // namespace qfuse
