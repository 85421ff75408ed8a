// Looking ahead from a float value to the nodes that quantize it, or that can take it as integers.
#pragma once

#include "qfuse/ops/op_classes.hpp"
#include "qfuse/targets/onnxruntime/lower/quant_params.hpp"

#include <optional>
#include <vector>

namespace qfuse::detail::lowering {

using average = op<"AveragePool|GlobalAveragePool|ReduceMean">;

template <Pattern P> using by_data = all_of<P, input<0, previous>>;

/// Q(f(x)) depends on x only through Q(x).
using commutes_with_q = one_of<op<"Concat">, by_data<one_of<selection_op, op<"Relu|Clip|Pad">>>>;

/// A value whose numbers go nowhere but into the "qs".
using quantized_ahead =
    every_use<commutes_with_q,
              one_of<op<"Shape|Size">,
                     as<"qs", op<"QuantizeLinear", all_of<previous, element<ElementType::float32>>,
                                 more_inputs>>>>;

/// The same for "layers" that read it as their data.
using only_for_layers = every_use<
    by_data<selection_op>,
    one_of<op<"Shape|Size">, as<"layers", op<"Conv|MatMul|Gemm", previous, more_inputs>>>>;

/// The parameters with which every use of a node's result goes on to quantize it. Quantizing it at
/// once then changes nothing.
inline std::optional<QuantParams> output_params(Node node) {
  const auto found = match<quantized_ahead>(node);
  std::optional<QuantParams> common;
  for (const Node q : found ? (*found)["qs"_c] : std::vector<Node>()) {
    const auto params = activation_params(Qdq::of(q));
    if (!params || (common && common->in(params->type) != *params)) {
      return std::nullopt;
    }
    common = params;
  }
  return common;
}

inline constexpr Obstacle no_output_params =
    "not every use of its result quantizes it to 8 bits with one and the same scale";

inline bool has_output_params(Node node) { return output_params(node).has_value(); }

using takes_integers =
    one_of<op<"QuantizeLinear|MatMul|Gemm">,
           op<"Conv|Add|Mul|Sigmoid|LeakyRelu|Softmax", where<has_output_params>>>;

/// Whether something ahead may take a node's results as integers. If not, its group is left alone.
inline bool leads_to_integers(Node node) {
  using leads_on = some_use<one_of<commutes_with_q, average>, takes_integers>;
  return match<leads_on>(node).has_value();
}

inline constexpr Obstacle no_integer_reader = "nothing after it takes integers";

} // namespace qfuse::detail::lowering
