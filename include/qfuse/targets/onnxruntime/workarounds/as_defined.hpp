// A copy of a model that computes what onnx defines, when a runtime runs it as written.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/bodies.hpp"

#include <cstddef>

namespace qfuse::detail {

/// Folds the Cast of a packed product's scales, and the Identity that goes with it. Only then does
/// the runtime take the kernel that users get.
inline bool fold_scales(Editor& edit, Node product) {
  const Node held = product.input(1).producer();
  const Node cast = product.input(2).producer();
  const bool folds = product.is("com.microsoft::MatMulNBits") && held.is("Identity") &&
                     cast.is("Cast") && cast.input(0).constant() != nullptr &&
                     cast.attribute_or("to", 0) == static_cast<int>(ElementType::float32);
  if (folds) {
    edit.set_input(product, 1, held.input(0));
    edit.set_input(product, 2,
                   edit.add_constant(cast.input(0).constant()->cast(ElementType::float32)));
  }
  return folds;
}

/// Does that, and makes each QuantizeLinear of float16 divide and round in float32. Says whether it
/// changed anything.
inline bool make_as_defined(Graph& graph) {
  const auto is_half = [](Value value) { return value.element_type() == ElementType::float16; };
  bool changed = false;
  Transaction edit(graph);
  for (const Node node : graph.nodes()) {
    changed = change_bodies(edit, node, make_as_defined) || fold_scales(edit, node) || changed;
    if (!node.is("QuantizeLinear") || !(is_half(node.input(0)) || is_half(node.input(1)))) {
      continue;
    }
    for (std::size_t port = 0; port < 2; ++port) {
      const Type wide{ElementType::float32, node.input(port).shape()};
      const Attributes to_float = {{"to", static_cast<int>(wide.element)}};
      edit.set_type(edit.insert_before(node, port, "Cast", {}, to_float), wide);
    }
    edit.remove_attribute(node, "precision");
    changed = true;
  }
  edit.commit();
  return changed;
}

/// ONNX Runtime's QuantizeLinear truncates float16 where the definition rounds, which costs some
/// 10 dB that no other runtime loses. The copy keeps every id, and is only for measuring.
inline Model as_defined(Model model) {
  make_as_defined(model.graph);
  return model;
}

} // namespace qfuse::detail
