// The small patterns and edits that the transformer fusions share.
#pragma once

#include "qfuse/rewrite/rewrite.hpp"

#include <cstdint>
#include <string>
#include <utility>

namespace qfuse::detail::fusions {

using namespace pattern;

/// The types for which ONNX Runtime has the fused operators.
using real = element<ElementType::float32, ElementType::float16>;

inline bool is_one_number(Value value) {
  return value.constant() != nullptr && value.constant()->size() == 1;
}
using one_number = all_of<constant, one_of<rank<0>, shape<1>, shape<1, 1, 1>>>;
using number = all_of<hinted<where<is_one_number, "a constant of one element">, one_number>, real>;

inline double number_in(Value constant) { return constant.constant()->at<double>(0); }

inline bool has_fixed_width(Value value) { return value.extent(-1) > 0; }
using fixed_width = where<has_fixed_width, "a last extent that is known">;

template <Pattern A, Pattern B> using plus = op<"Add", either_order<A, B>>;
template <Pattern A, Pattern B> using times = op<"Mul", either_order<A, B>>;

/// P, which captures "x", and whose result has the shape of x. So no constant in it broadcasts x.
template <Pattern P>
using shaped_like_x = such_that<as<"y", all_of<P, output<0, any>>>, have_same_shape, "x", "y">;

/// The reason that a rule gives, and by which `fuse_transformers` knows to raise the opset.
inline std::string needs_opset(std::int64_t opset) {
  return "it needs opset " + std::to_string(opset);
}

inline Value list(Editor& edit, Ints numbers) {
  return edit.add_constant(Tensor::list(std::move(numbers)));
}

inline Value transposed(Editor& edit, Value x, Ints perm) {
  return edit.add("Transpose", {x}, {{"perm", std::move(perm)}});
}

/// [batch, tokens, heads, size] to [batch, tokens, width].
inline Value with_heads_merged(Editor& edit, Value x, std::int64_t width) {
  return edit.add("Reshape", {x, list(edit, {0, 0, width})});
}

/// [batch, tokens, width] to [batch, tokens, heads, size].
inline Value with_heads_split(Editor& edit, Value x, std::int64_t heads, std::int64_t size) {
  return edit.add("Reshape", {x, list(edit, {0, 0, heads, size})});
}

inline Value expanded(Editor& edit, Value x, const SymbolicShape& extents) {
  return edit.add("Expand", {x, edit.add_shape(extents)});
}

} // namespace qfuse::detail::fusions
