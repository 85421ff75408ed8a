// Exact rewrites of what TensorRT's parser would refuse.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <cstddef>

namespace qfuse::detail::tensorrt_rules {

using namespace pattern;

inline bool lists_no_bias(Node layer) { return layer.input_count() == 3 && !layer.input(2); }

/// The parser takes a bias that is left out, but not one with an empty name.
template <IsModel M> void drop_empty_biases(M& model) {
  using layer = op<"Conv|ConvTranspose|Gemm", where<lists_no_bias>>;
  rewrite(model.graph, rule<"empty-bias", layer>([](const auto& match, Editor& edit) {
            const Node old = match.root();
            edit.replace(old, edit.add(old.op(), {old.input(0), old.input(1)}, old.attributes()));
          }));
}

inline bool hides_channels(Node conv) {
  const LinearLayer layer(conv);
  return layer.groups() > 1 && layer.data().extent(1) == dynamic && layer.inputs() != dynamic;
}

/// Behind Q/DQ the parser takes a dynamic number of channels for 1, which no groups divide. A
/// Reshape that changes nothing tells it the number.
template <IsModel M> void state_channels(M& model) {
  using pair =
      op<"DequantizeLinear",
         as<"q", op<"QuantizeLinear", any, all_of<constant, rank<0>>, more_inputs>>, more_inputs>;
  using conv = op<"Conv", pair, any, more_inputs, where<hides_channels>>;
  rewrite(model.graph, rule<"state-channels", conv>([](const auto& match, Editor& edit) {
            const LinearLayer layer(match.root());
            const Node q = match["q"_c];
            const auto rank = static_cast<std::size_t>(layer.weight().rank());
            Ints extents(rank, 0);
            Shape shape = layer.data().shape().value_or(Shape(rank, dynamic));
            shape.at(1) = extents.at(1) = layer.groups() * layer.inputs();
            const Value stated =
                edit.insert_before(q, 0, "Reshape", {edit.add_constant(Tensor::list(extents))});
            edit.set_type(stated, {layer.data().element_type(), shape});
            edit.set_type(q.output(), {q.output().element_type(), shape});
            edit.set_type(layer.data(), stated.type());
          }),
          {.bodies = false});
}

} // namespace qfuse::detail::tensorrt_rules
