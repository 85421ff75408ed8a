// Makes one Gemm of a MatMul of more than two axes and its bias, where that saves nodes. Gemm takes
// only matrices, so it does only if Reshapes are there anyway, or if several layers share one.
#pragma once

#include "qfuse/shapes/extent_analysis.hpp"
#include "qfuse/simplify/rounds.hpp"

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace gemms {

using namespace pattern;

using real = all_of<constant, element<ElementType::float16, ElementType::float32>>;
using product =
    op<"MatMul", all_of<rank<3, limits::rank>, none_of<op<"DequantizeLinear", more_inputs>>>,
       all_of<real, rank<2>>>;
using shaping = op<"Reshape|Flatten|Squeeze|Unsqueeze", more_inputs>;
using reshaped_layer = op<"Reshape",
                          single_use<op<"Add", either_order<single_use<as<"product", product>>,
                                                            as<"bias", all_of<real, rank<1>>>>>>,
                          constant>;

struct Layer {
  Node product;
  Value bias;
  Node reshape;
  /// What the Reshape needs behind a Gemm.
  Ints target;
};

/// The layer that a reader of some value starts, if a Reshape follows it.
inline std::optional<Layer> layer_from(symbolic::Analysis& known, Node reader) {
  const Node last = reader.output().use(0).node.output().use(0).node;
  const auto found = match<reshaped_layer>(last);
  if (!found || (*found)["product"_c] != reader) {
    return std::nullopt;
  }
  const Value bias = (*found)["bias"_c];
  const Value weight = reader.input(1);
  const symbolic::MaybeExtents& to = known.shape(last.output());
  const auto target = to ? symbolic::constant_target({}, *to) : std::nullopt;
  if (!target || weight.constant()->size() == 0 || bias.extent(0) != weight.extent(1)) {
    return std::nullopt;
  }
  return Layer{reader, bias, last, *target};
}

/// Converts all the layers that read the input of `first`.
inline bool convert(Editor& edit, symbolic::Analysis& known, Node first) {
  constexpr std::size_t most_readers = 32;
  const Value input = first.input(0);
  if (first.opset() < 7 || input.use_count() > most_readers) {
    return false;
  }
  std::vector<Layer> layers;
  for (const Use use : input.readers()) {
    if (auto layer = layer_from(known, use.node); layer && use.port == 0) {
      layers.push_back(std::move(*layer));
    }
  }
  const bool spares_input = layers.size() == input.use_count() && match<shaping>(input.producer());
  if (layers.size() < 2 && !spares_input) {
    return false;
  }
  const auto add_reshape = [&](Value data, const Ints& target) {
    return edit.add("Reshape", {data, edit.add_constant(Tensor::list(target), "shape")});
  };
  const Value rows =
      add_reshape(spares_input ? input.producer().input(0) : input, {-1, first.input(1).extent(0)});
  for (const Layer& layer : layers) {
    const Value gemm = edit.add("Gemm", {rows, layer.product.input(1), layer.bias});
    edit.rename(gemm.producer(), layer.product.name());
    edit.note_folded(layer.product, gemm.producer());
    edit.replace(layer.reshape, add_reshape(gemm, layer.target));
  }
  return true;
}

/// Reshape(x W + b) = Reshape(Gemm(Reshape(x, [-1, k]), W, b))
template <IsModel M> auto converting_rule(symbolic::Analysis& known) {
  return rule<"matmul-to-gemm", reshaped_layer>(
      [&](const auto& match, Editor& edit) { return convert(edit, known, match["product"_c]); });
}

} // namespace gemms

template <IsModel M> RewriteReport matmul_to_gemm(M& model) {
  return in_rounds(model, [](Graph& graph) {
    symbolic::Analysis known;
    return rewrite(graph, gemms::converting_rule<M>(known), this_graph_only);
  });
}

} // namespace qfuse::detail
