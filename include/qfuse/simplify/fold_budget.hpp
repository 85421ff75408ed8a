// How much folding may make a model grow, over all its passes together.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/simplify/folds.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>

namespace qfuse::detail {

class FoldBudget {
public:
  /// The model keeps the count, and must outlive this.
  FoldBudget(Model& model, std::int64_t allowance)
      : growth_(&model.envelope.folding_growth),
        most_(allowance + (static_cast<std::int64_t>(weight_bytes(model.graph)) - *growth_) /
                              share_of_weights) {}

  /// Counts the constant that is to replace a node's result, unless it would go past the budget.
  bool admit(Value old, const Tensor& result) {
    const Node node = old.producer();
    std::int64_t freed = 0;
    std::size_t largest_operand = 0;
    for (const Value input : node.inputs()) {
      if (const Tensor* operand = input.constant()) {
        // A constant goes with the last of its readers, so each frees its share.
        freed += std::ssize(operand->bytes()) /
                 static_cast<std::int64_t>(input.use_count() * node.output_count());
        largest_operand = std::max(largest_operand, operand->size());
      }
    }
    const std::int64_t growth = std::ssize(result.bytes()) - freed;
    if (growth <= node_bytes && growth >= 0) {
      return true;
    }
    const bool is_weight = result.size() <= largest_operand && is_on_way_to_layer(old);
    if (growth > 0 && *growth_ + growth > most_ && !is_weight) {
      return false;
    }
    // Quantizing shrinks a layer's weight, and stores equal ones once.
    *growth_ += is_weight && std::ranges::all_of(old.readers(), is_layer_operand) ? 0 : growth;
    return true;
  }

private:
  static constexpr std::int64_t share_of_weights = 16;
  /// About what the node and its names took in the file.
  static constexpr std::int64_t node_bytes = 128;

  static bool is_layer_operand(Use use) {
    return is_weighted_layer(use.node) || use.node.is("Einsum") || use.node.is("QuantizeLinear");
  }

  /// Whether each reader is a layer, or is about to be folded too.
  static bool is_on_way_to_layer(Value value) {
    return std::ranges::all_of(value.readers(), [value](Use use) {
      return is_layer_operand(use) || std::ranges::all_of(use.node.inputs(), [value](Value input) {
               return input == value || !input || input.constant() != nullptr;
             });
    });
  }

  std::int64_t* growth_;
  std::int64_t most_;
};

} // namespace qfuse::detail
