// Turns a Q/DQ model into integer operators that ONNX Runtime runs.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/rewrite/settle.hpp"
#include "qfuse/shapes/doubtful_shapes.hpp"
#include "qfuse/simplify/folds.hpp"
#include "qfuse/support/error.hpp"
#include "qfuse/targets/onnxruntime/lower/api.hpp"
#include "qfuse/targets/onnxruntime/lower/channels_last.hpp"
#include "qfuse/targets/onnxruntime/lower/layers.hpp"
#include "qfuse/targets/onnxruntime/lower/movement.hpp"
#include "qfuse/targets/onnxruntime/lower/operators.hpp"
#include "qfuse/targets/onnxruntime/workarounds/layout.hpp"
#include "qfuse/targets/onnxruntime/workarounds/products.hpp"

#include <concepts>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail::lowering {

/// What the rules share. A lowering declines with a reason, since a pattern that merely failed to
/// match could not tell the user why a node stays float.
struct Lowerer {
  LowerOptions options;
  /// Right after a run in which no rule fired.
  std::vector<LowerReport::FloatNode> left_in_float{};
  /// Why the latest rule declined at the node that is being visited.
  Obstacle latest{};

  bool accept(Obstacle reason) {
    latest = reason;
    return reason.empty();
  }

  /// The action that calls `lower(edit, root, the named captures...)`, with the options if it takes
  /// them.
  template <FixedString... Names, Callable Lower> auto with(Lower lower) {
    return [this, lower](const auto& match, Editor& edit) {
      if constexpr (std::invocable<Lower, Editor&, Node, decltype(captured<Names>(match))...>) {
        return accept(lower(edit, match.root(), captured<Names>(match)...));
      } else {
        return accept(lower(edit, match.root(), captured<Names>(match)..., options));
      }
    };
  }

  void leave_in_float(Node node) {
    Obstacle reason = std::exchange(latest, {});
    if (reason.empty()) {
      reason = match<op<"Conv|MatMul|Gemm|Add|Mul|Concat">>(node)
                   ? "not all of its operands are quantized"
                   : "it has no integer form";
    }
    left_in_float.push_back({label(node), std::string(node.op().name()), std::string(reason)});
  }
};

using round_trip = such_that<as<"q", unary<"QuantizeLinear">>, have_same_params, "q", "x">;
using float_reader =
    all_of<any_op<some_input<op<"DequantizeLinear">>>, none_of<op<"QuantizeLinear">>>;

/// In the equations, a Q on the left is the one that `output_params` finds ahead of the root. Where
/// there is one, the kernel is within one step of it.
template <IsModel M> RewriteReport run(M& model, Lowerer& lowerer) {
  const auto lowerings = rules(
      // Q(DQ(x)) = x
      rule<"drop-round-trip", round_trip, as<"x.data">>,
      // Shape(DQ(x)) = Shape(x)
      rule<"lower-shape", unary<"Shape|Size">>([](const auto& match, Editor& edit) {
        edit.set_input(match.root(), 0, match["x.data"_c]);
      }),
      // layer(average(DQ(x))) ≈ layer(DQ(Q(average(DQ(x))))), with the parameters of x
      rule<"round-average", all_of<average, input<0, dequantized<"x">>>>(
          lowerer.with<"x">(round_average)),
      // Transpose(DQ(w)) = DQ(the transposed constant)
      rule<"transpose-weight", unary<"Transpose">>(lowerer.with<"x">(transpose_weight)),
      // f(DQ(x)) = DQ(f(x)), where f only selects elements
      rule<"lower-movement", all_of<selection_op, input<0, dequantized<"x">>>>(
          lowerer.with<"x">(lower_selection)),
      // Concat(DQ(x), DQ(y), ...) = DQ(Concat(x, y, ...)), where all parameters are equal
      rule<"lower-uniform-concat", concat>(lowerer.with<"xs">(lower_uniform_concat)),
      // Clip(DQ(x), a, b) = DQ(Clip(x, Q(a), Q(b)))
      rule<"lower-clamp", unary<"Relu|Clip">>(lowerer.with<"x">(lower_clamp)),
      // Pad(DQ(x), c) = DQ(Pad(x, Q(c)))
      rule<"lower-pad", unary<"Pad">>(lowerer.with<"x">(lower_pad)),
      // Q(Conv(DQ(x), DQ(w), b)) = QLinearConv(x, w, b in int32)
      rule<"lower-conv", layer<"Conv">>(lowerer.with<"x", "w", "b">(lower_layer)),
      // Q(DQ(x) DQ(w)) = QLinearMatMul(x, w), and without a Q, MatMulIntegerToFloat(x, w)
      rule<"lower-matmul", layer<"MatMul">>(lowerer.with<"x", "w", "b">(lower_layer)),
      // Gemm(DQ(x), DQ(w), b) = QGemm(x, w, b in int32), with or without a Q
      rule<"lower-gemm", layer<"Gemm">>(lowerer.with<"x", "w", "b">(lower_layer)),
      // MatMulIntegerToFloat(x, w) + DQ(b) = MatMulIntegerToFloat(x, w, b in float)
      rule<"lower-bias", biased>([&](const auto& match, Editor& edit) {
        return lowerer.accept(lower_bias(edit, match.root(), captured<"b">(match),
                                         or_null(match["product"_c]), or_null(match["w"_c])));
      }),
      // Q(DQ(x) + DQ(y)) = QLinearAdd(x, y), and so for Mul
      rule<"lower-arithmetic", binary<"Add|Mul">>(lowerer.with<"x", "y">(lower_binary)),
      // Q(Concat(DQ(x), DQ(y), ...)) = QLinearConcat(x, y, ...)
      rule<"lower-concat", concat>(lowerer.with<"xs">(lower_concat)),
      // Q(Sigmoid(DQ(x))) = QLinearSigmoid(x)
      rule<"lower-sigmoid", unary<"Sigmoid">>(lowerer.with<"x">(lower_unary)),
      // Q(LeakyRelu(DQ(x))) = QLinearLeakyRelu(x)
      rule<"lower-leaky-relu", unary<"LeakyRelu">>(lowerer.with<"x">(lower_unary)),
      // Q(Softmax(DQ(x))) = QLinearSoftmax(x)
      rule<"lower-softmax", unary<"Softmax">>(lowerer.with<"x">(lower_unary)),
      // Q(AveragePool(DQ(x))) = QLinearAveragePool(x)
      rule<"lower-average-pool", unary<"AveragePool">>(lowerer.with<"x">(lower_unary)),
      // Q(the mean over all spatial axes of DQ(x)) = QLinearGlobalAveragePool(x)
      rule<"lower-global-average", unary<"GlobalAveragePool|ReduceMean">>(
          lowerer.with<"x">(lower_global_average)),
      // Never fires: it is reached when all the others have declined.
      rule<"left-in-float", float_reader>([&](const auto& match, Editor& /*edit*/) {
        lowerer.leave_in_float(match.root());
        return false;
      }));
  return with_sure_shapes(model, [&] { return rewrite(model.graph, lowerings); });
}

/// Keeps the runtime from fusing what was left in float into a kernel that would be wrong.
template <IsModel M> RewriteReport block_faulty_fusions(M& model) {
  using dq = as<"x", op<"DequantizeLinear">>;
  using faulty = such_that<as<"node", op<"Softmax|AveragePool|GlobalAveragePool|DepthToSpace", dq>>,
                           fuses_wrongly, "node", "x">;
  using read_by_body = faulty_kernels::read_by_body<selection_op, selection_op>;
  using misread = such_that<as<"node", op<"Conv|MatMul|Gemm", dq, as<"w">, more_inputs>>,
                            has_unfit_operands, "node", "x">;
  const auto fences = rules(
      // f(DQ(x)) = Sum(f(DQ(x)))
      rule<"fence-kernel", one_of<faulty, read_by_body>>([](const auto& match, Editor& edit) {
        const Value result = match.root().output();
        insert_keeping_name(edit, result, "Sum", {});
        edit.rename(result, result.name() + "/fence");
      }),
      // layer(DQ(x), DQ(w)) = layer(DQ(x), Sum(DQ(w)))
      rule<"fence-weight", misread>([](const auto& match, Editor& edit) {
        faulty_kernels::fence_input(edit, match.root(), 1);
      }),
      rule<"fence-output", faulty_kernels::rounded_output>([](const auto& match, Editor& edit) {
        faulty_kernels::fence_input(edit, match.root(), 0);
      }));
  const Mandatory guard;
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
  const auto round_of_lowering = [&] {
    report.rewrites += detail::fold_constants(model);
    detail::lowering::Lowerer lowerer{options};
    RewriteReport round = detail::lowering::run(model, lowerer);
    if (round.total() != 0) {
      infer_shapes(model);
    }
    if (options.channels_last) {
      round += detail::with_sure_shapes(model, [&] { return detail::to_channels_last(model); });
    }
    report.left_in_float = std::move(lowerer.left_in_float);
    return round;
  };
  report.rewrites += detail::until_settled(round_of_lowering);
  report.rewrites += detail::lowering::block_faulty_fusions(model);
  if (const RewriteReport guards = detail::guard_layout(model); guards.total() != 0) {
    report.rewrites += guards;
    infer_shapes(model);
    report.rewrites += detail::fold_constants(model);
  }
  detail::guard_packed_weights(model);
  return report;
}

} // namespace qfuse
