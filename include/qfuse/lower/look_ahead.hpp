// Looking ahead from a float value to the nodes that quantize it, or that can take it as integers.
#pragma once

#include "qfuse/lower/quant_params.hpp"
#include "qfuse/ops/op_classes.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <optional>
#include <set>
#include <vector>

namespace qfuse::detail::lowering {

using average = op<"AveragePool|GlobalAveragePool|ReduceMean">;

inline bool selects(Use use) { return use.port == 0 && match<selection_op>(use.node); }

/// Whether Q(f(x)) depends on x only through Q(x).
inline bool commutes_with_q(Use use) {
  return selects(use) || use.node.is("Concat") ||
         (use.port == 0 && match<op<"Relu|Clip|Pad">>(use.node));
}

/// The uses that one look ahead may visit, which keeps lowering linear.
inline constexpr std::size_t look_ahead_limit = 256;

/// The uses at which a value arrives after any number of steps for which `passes` holds, except
/// those that need only its shape. Nothing if there are too many.
template <std::predicate<Use> Passes>
std::optional<std::vector<Use>> destinations(Value start, const Passes& passes) {
  std::vector<Use> ends;
  std::vector<Value> pending{start};
  std::set<NodeId> seen;
  for (std::size_t visits = 0; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (visits += value.use_count(); visits > look_ahead_limit) {
      return std::nullopt;
    }
    for (std::size_t index = 0; index < value.use_count(); ++index) {
      const Use use = value.use(index);
      if (use.node && passes(use)) {
        append(pending,
               seen.insert(use.node.id()).second ? use.node.outputs() : std::vector<Value>());
      } else if (!use.node.is("Shape") && !use.node.is("Size")) {
        ends.push_back(use);
      }
    }
  }
  return ends;
}

/// The parameters with which every use of a value goes on to quantize it. Quantizing it at once
/// then changes nothing.
inline std::optional<QuantParams> output_params(Value value) {
  std::optional<QuantParams> common;
  for (const Use use : destinations(value, commutes_with_q).value_or(std::vector<Use>())) {
    const bool quantizes = use.port == 0 && use.node.is("QuantizeLinear") &&
                           use.node.input(0).element_type() == ElementType::float32;
    const auto params = quantizes ? activation_params(Qdq::of(use.node)) : std::nullopt;
    if (!params || (common && common->in(params->type) != *params)) {
      return std::nullopt;
    }
    common = params;
  }
  return common;
}

inline constexpr Reason no_output_params =
    "not every use of its result quantizes it to 8 bits with one and the same scale";

/// Whether something ahead may take a node's results as integers. If not, its group is left alone.
inline bool leads_to_integers(Node node) {
  const auto passes = [](Use use) { return commutes_with_q(use) || match<average>(use.node); };
  const auto takes_integers = [](Use use) {
    return match<op<"QuantizeLinear|MatMul|Gemm">>(use.node) ||
           (match<op<"Conv|Add|Mul|Sigmoid|LeakyRelu|Softmax">>(use.node) &&
            output_params(use.node.output()));
  };
  const std::vector<Value> results = node.outputs();
  return std::any_of(results.begin(), results.end(), [&](Value result) {
    const auto ends = destinations(result, passes);
    return !ends || std::any_of(ends->begin(), ends->end(), takes_integers);
  });
}

inline constexpr Reason no_integer_reader = "nothing after it takes integers";

} // namespace qfuse::detail::lowering
