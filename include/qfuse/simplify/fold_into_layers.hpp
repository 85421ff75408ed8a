// Moves a factor or a bias for each output channel into the layer before it.
#pragma once

#include "qfuse/evaluate/evaluate.hpp"
#include "qfuse/simplify/fold_batch_norm.hpp"
#include "qfuse/simplify/rounds.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace qfuse::detail {
namespace layer_folds {

using namespace pattern;

/// Whether a constant varies at most along one axis, counted from the end, of `channels` elements.
inline bool is_by_channel(Value constant, std::int64_t axis, std::int64_t channels) {
  const auto size = static_cast<std::int64_t>(constant.constant()->size());
  return size == 1 || (channels > 0 && size == channels && constant.extent(axis) == channels);
}

inline Tensor by_channel(Value constant, std::int64_t channels) {
  const Tensor& numbers = *constant.constant();
  return broadcast(numbers.reshaped({static_cast<std::int64_t>(numbers.size())}), {channels});
}

/// For a MatMul of any rank, whose bias stays an Add. `bias` may be absent.
inline bool scale_product(Editor& edit, Node product, Value bias, Node step, Value factor) {
  const Value weight = product.input(1);
  const std::int64_t channels = weight.extent(1);
  const auto fits = [&](Value constant) {
    return is_by_channel(constant, -1, channels) &&
           (constant.rank() <= 1 || constant.rank() <= product.output().rank());
  };
  // A shared weight would be stored twice, which only a small one is worth.
  constexpr std::size_t small = 4096;
  const bool cheap = (weight.use_count() == 1 && Access::vertex(weight).role == Role::stored) ||
                     weight.constant()->size() <= small;
  if (!cheap || step.opset() < 7 || weight.constant()->size() == 0 || !fits(factor) ||
      (bias && !fits(bias))) {
    return false;
  }
  std::vector<double> scale = by_channel(factor, channels).to_vector<double>();
  for (double& number : scale) {
    number = step.is("Div") ? 1 / number : number;
  }
  const auto columns = static_cast<std::size_t>(channels);
  const auto rows = static_cast<std::size_t>(weight.extent(0));
  const auto scaled = affine::scaled(*weight.constant(), {1, rows, columns}, scale);
  const auto shift =
      bias ? affine::scaled(by_channel(bias, channels), {1, 1, columns}, scale) : std::nullopt;
  if (!scaled || (bias && !shift)) {
    return false;
  }
  Value result = edit.add("MatMul", {product.input(0), edit.add_constant(*scaled, weight.name())});
  edit.rename(result.producer(), product.name());
  edit.note_folded(product, result.producer());
  edit.note_folded(step, result.producer());
  if (bias) {
    result = edit.add("Add", {result, edit.add_constant(*shift, bias.name())});
    edit.rename(result.producer(), product.output().use(0).node.name());
  }
  edit.replace(step, result);
  return true;
}

/// For a layer without a bias, whatever its weight and its type of floats.
inline bool attach_bias(Editor& edit, Node layer, Node step, Value bias) {
  const std::int64_t rank = layer.is("MatMul") ? 2 : layer.input(1).rank();
  const std::int64_t channels = layer.output().extent(1);
  // ONNX Runtime does not load a Gemm of depth 0.
  const bool is_empty = layer.input(1).extent(0) == 0 || layer.input(0).extent(-1) == 0;
  if (step.opset() < 7 || channels <= 0 || is_empty || bias.rank() > rank ||
      !is_by_channel(bias, 1 - rank, channels)) {
    return false;
  }
  const Value list = edit.add_constant(by_channel(bias, channels), bias.name());
  const Value result = edit.add(layer.is("MatMul") ? Op("Gemm") : layer.op(),
                                {layer.input(0), layer.input(1), list}, layer.attributes());
  edit.rename(result.producer(), layer.name());
  edit.note_folded(layer, result.producer());
  edit.note_folded(step, result.producer());
  edit.replace(step, result);
  return true;
}

using affine::floats;
using product = single_use<as<"product", op<"MatMul", any, all_of<floats, rank<2>>>>>;
using biased = one_of<product, single_use<op<"Add", either_order<product, as<"bias", floats>>>>>;
using scaled_product = one_of<op<"Mul", either_order<biased, as<"factor", floats>>>,
                              op<"Div", biased, as<"factor", floats>>>;

/// A runtime would round the bias of a quantized layer.
using operand = all_of<any, none_of<op<"DequantizeLinear", more_inputs>>>;
using matrix = all_of<operand, rank<2>>;
using bare_layer = one_of<op<"Conv|ConvTranspose", operand, operand>, op<"MatMul", matrix, matrix>>;
using real = all_of<constant, element<ElementType::float16, ElementType::float32>>;
using shifted_layer =
    op<"Add", either_order<single_use<as<"layer", bare_layer>>, as<"bias", real>>>;

template <IsModel M> auto rule_set() {
  return rules(
      // s (x W + b) = x (s W) + s b
      rule<"fold-scale", scaled_product>([](const auto& match, Editor& edit) {
        return scale_product(edit, match["product"_c], match["bias"_c].value_or(Value{}),
                             match.root(), match["factor"_c]);
      }),
      // Conv(x, W) + b = Conv(x, W, b)
      rule<"fold-bias", shifted_layer>([](const auto& match, Editor& edit) {
        return attach_bias(edit, match["layer"_c], match.root(), match["bias"_c]);
      }));
}

} // namespace layer_folds

template <IsModel M> RewriteReport fold_into_layers(M& model) {
  RewriteReport report;
  for (std::size_t found = 1; found != 0;) {
    report += fold_scale_and_bias(model);
    const RewriteReport more = rewrite(model.graph, layer_folds::rule_set<M>());
    found = more.total();
    report += more;
  }
  if (report.total() != 0) {
    infer_shapes(model);
  }
  return report;
}

} // namespace qfuse::detail
