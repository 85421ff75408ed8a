// A copy of a model that computes what onnx defines, when a runtime runs it as written.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/bodies.hpp"

#include <cstddef>

namespace qfuse::detail {

/// Makes each QuantizeLinear of float16 divide and round in float32. Says whether there was one.
inline bool widen_quantizers(Graph& graph) {
  const auto is_half = [](Value value) { return value.element_type() == ElementType::float16; };
  bool changed = false;
  Transaction edit(graph);
  for (const Node node : graph.nodes()) {
    changed = change_bodies(edit, node, widen_quantizers) || changed;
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
  widen_quantizers(model.graph);
  return model;
}

} // namespace qfuse::detail
