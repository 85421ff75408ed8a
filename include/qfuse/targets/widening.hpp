// Lets a float16 node compute in float32. Integer kernels take only float32 scales, and
// QuantizeLinear truncates float16.
#pragma once

#include "qfuse/plan/provenance.hpp"
#include "qfuse/rewrite/editor.hpp"

#include <cstddef>
#include <vector>

namespace qfuse::detail {

inline bool is_widened_form(Value wide, Value half) {
  return is_derived(wide, Derivation::Kind::widened) && range_name(wide) == half.name();
}

inline Value as_float32(Editor& edit, Value half) {
  const Node source = half.producer();
  if (half.element_type() != ElementType::float16) {
    return half;
  }
  if (source.is("Cast") && is_widened_form(source.input(0), half)) {
    return source.input(0);
  }
  // New readers are listed last, so a Cast that was made for an earlier one is among the last few.
  for (std::size_t use = half.use_count(); use-- > 0 && use + 8 > half.use_count();) {
    if (const Value cast = half.use(use).node.output(); is_widened_form(cast, half)) {
      return cast;
    }
  }
  const Value wide =
      half.constant() != nullptr
          ? edit.add_constant(half.constant()->cast(ElementType::float32))
          : edit.add("Cast", {half}, {{"to", static_cast<int>(ElementType::float32)}});
  derive(edit, wide, half, Derivation::Kind::widened);
  edit.set_type(wide, {ElementType::float32, half.shape()});
  return wide;
}

/// For a node with one result, of float16.
inline void widen(Editor& edit, Node node) {
  std::vector<Value> inputs = node.inputs();
  for (Value& input : inputs) {
    input = as_float32(edit, input);
  }
  const Value wide = edit.add(node.op(), inputs, node.attributes());
  derive(edit, wide, node.output(), Derivation::Kind::widened);
  edit.rename(wide.producer(), node.name());
  edit.set_type(wide, {ElementType::float32, node.output().shape()});
  edit.replace(node.output(),
               edit.add("Cast", {wide}, {{"to", static_cast<int>(ElementType::float16)}}));
}

} // namespace qfuse::detail
