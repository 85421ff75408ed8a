// How far rounding alone can move each element of a model's outputs.
//
// Where terms cancel, a right rewrite changes an element by far more than a share of its own size.
// So the source is run with noise on the operands and results of every operator that rounds, and
// each element may move as far as that moves it. This is Monte Carlo arithmetic.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/functions/functions.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/rewrite/transaction.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

namespace qfuse::detail::drawing {

/// The share of itself by which a number of this type may change, if floats may by `share`.
inline double share_for(ElementType type, double share) {
  return !is_floating(type) ? 0 : bit_width(type) == 16 ? std::max(share, 0x1p-8) : share;
}

class RoundingNoise {
public:
  /// With `halves`, the inputs are such that sums and products of short numbers are exact. Those
  /// then get no noise, which would break their ties.
  static Model added_to(Model model, double share, bool halves) {
    inline_functions(model);
    raise_opset(model, 13);
    infer_shapes(model);
    Transaction edit(model.graph);
    RoundingNoise noise(edit, share, halves);
    for (const Node node : model.graph.nodes()) {
      noise.visit(node);
      edit.commit();
    }
    return model;
  }

private:
  using never_rounds = pattern::one_of<
      pattern::copy_op, pattern::mask_op,
      pattern::op<
          "Relu|Neg|Clip|Floor|Ceil|Round|Pad|Dropout|Shape|Size|Cast|CastLike|Range|Trilu|TopK|"
          "MaxPool|GlobalMaxPool|ReduceMax|ReduceMin|Hardmax|ConstantOfShape|DepthToSpace|"
          "SpaceToDepth">>;
  using keeps_short_numbers = pattern::op<"Add|Sub|Mul|Sum">;
  /// Their other operands are exact by nature: exponents and scales.
  using rounds_first_operand = pattern::op<"Pow|Resize|Upsample">;
  /// Runtimes approximate these, with an error that does not shrink as the result does.
  using approximated = pattern::op<
      "Sigmoid|Tanh|Erf|Softmax|LogSoftmax|Sin|Cos|Log|Elu|Selu|Celu|Softplus|Mish|Gelu|"
      "Swish|HardSigmoid|HardSwish|LSTM|GRU|RNN">;

  RoundingNoise(Editor& edit, double share, bool halves)
      : edit_(&edit), share_(share), halves_(halves) {}

  [[nodiscard]] bool is_short(Value value) const {
    if (!is_floating(value.element_type())) {
      return true;
    }
    if (value.constant() == nullptr) {
      return value.is_graph_input() ? halves_ : short_.contains(value.id());
    }
    return std::ranges::all_of(value.constant()->to_vector<double>(), [](double number) {
      return std::fabs(number) <= 16 && 4 * number == std::round(4 * number);
    });
  }

  void visit(Node node) {
    const bool is_exact = match<never_rounds>(node).has_value();
    const bool stays_short =
        (is_exact || match<keeps_short_numbers>(node)) &&
        std::ranges::all_of(node.inputs(), [this](Value input) { return is_short(input); });
    for (const Value output : stays_short ? node.outputs() : std::vector<Value>()) {
      short_.insert(output.id());
    }
    // ONNX Runtime can fail to load a Cast from float16 to float16.
    if (node.is("Cast") && takes_noise(node.output()) &&
        node.input(0).element_type() == node.output().element_type()) {
      edit_->replace(node, node.input(0));
      return;
    }
    // A runtime may keep more bits of a float16 between two operators than it stores.
    const bool narrows = match<pattern::op<"Cast|CastLike">>(node) &&
                         node.output().element_type() == ElementType::float16;
    if (stays_short || (is_exact && !narrows)) {
      return;
    }
    for (std::size_t port = 0; port < (match<rounds_first_operand>(node) ? 1 : node.input_count());
         ++port) {
      if (const Value input = node.input(port); takes_noise(input)) {
        edit_->set_input(node, port, edit_->add("Mul", {input, noise_like(input, 1, 1)}));
      }
    }
    for (const Value output : node.outputs()) {
      if (takes_noise(output) && output.use_count() != 0) {
        Value noisy = edit_->add("Mul", {output, noise_like(output, 1, 1)});
        if (match<approximated>(node)) {
          noisy = edit_->add("Add", {noisy, noise_like(output, 0, 1.0 / 16)});
        }
        edit_->replace(output, noisy);
      }
    }
  }

  static bool takes_noise(Value value) {
    return is_floating(value.element_type()) && value.element_type() != ElementType::bfloat16;
  }

  /// A little above or below `middle` for each element, anew in each run. Dropout is the one random
  /// operator that ONNX Runtime has at every opset. Widths differ, so that two noises never cancel.
  Value noise_like(Value value, double middle, double part) {
    const double width = part * share_for(value.element_type(), share_) *
                         (1 - static_cast<double>(++sites_ % 5) / 8);
    const auto number = [this](double given, ElementType type = ElementType::float32) {
      return edit_->add_constant(Tensor::scalar(given).cast(type));
    };
    const Node coins = edit_->add_node(
        "Dropout", {value, number(0.5), number(1, ElementType::boolean)}, 2, {{"seed", sites_}});
    const Value wide =
        edit_->add("Where", {coins.output(1), number(middle + width), number(middle - width)});
    return value.element_type() == ElementType::float32
               ? wide
               : edit_->add("Cast", {wide}, {{"to", static_cast<int>(value.element_type())}});
  }

  Editor* edit_;
  double share_;
  bool halves_;
  std::set<ValueId> short_;
  std::int64_t sites_ = 0;
};

} // namespace qfuse::detail::drawing
