// Removes the Reshapes and Shapes that stand in the way of a fusion, or that one leaves behind.
// Unlike the passes of `simplify`, these rules rely on the names that inputs give their extents.
#pragma once

#include "qfuse/fusions/parts.hpp"
#include "qfuse/model/model.hpp"

#include <cstddef>

namespace qfuse::detail::fusions {

/// Whether `stack` holds the matrices of x in a row, and y holds them as x does, but transposed.
inline bool transposes_matrices(Value x, Value stack, Value y) {
  SymbolicShape swapped = x.symbolic_shape();
  std::swap(swapped[2], swapped[3]);
  return stack.symbolic_extent(1) == swapped[3] && stack.symbolic_extent(2) == swapped[2] &&
         y.symbolic_shape() == swapped;
}

inline bool has_known_rank(Value value) { return value.rank() != dynamic; }

template <IsModel M> auto reshape_rules() {
  using x = as<"x">;
  using reshape = op<"Reshape", previous, any>;
  using stack = as<"stack", all_of<op<"Reshape", as<"x", rank<4>>, any>, output<0, rank<3>>>>;
  using key = as<
      "y",
      output<0, chain<in_context<chain<stack, op<"Transpose", attribute<"perm", ints<0, 2, 1>>>>>,
                      reshape>>>;
  using scores = chain<op<"MatMul", any, none_of<constant>>,
                       repeat<0, 4, op<"Add|Div|Mul|Softmax|Where", some_input<previous>>>>;
  using measured = all_of<one_of<only_read_by<op<"Shape">>, scores>, where<has_known_rank>>;
  return rules(
      // Reshape(x) = x, if the shapes are the same
      rule<"drop-reshape",
           one_of<shaped_like_x<chain<x, repeat<1, 3, reshape>>>,
                  shaped_like_x<op<"Expand", x, any>>>,
           x>,
      // Reshape(Transpose(Reshape(x))) = Transpose(x), as PyTorch transposes keys
      rule<"transposed-matrices", such_that<key, transposes_matrices, "x", "stack", "y">,
           op<"Transpose", x, attribute<"perm", ints<0, 1, 3, 2>>>>,
      // Shape(x) comes from earlier values, if x is otherwise unused or is about to be fused away.
      rule<"earlier-shape", op<"Shape", as<"x", measured>>>([](const auto& match, Editor& edit) {
        const Value value = match["x"_c];
        const SymbolicShape all = value.symbolic_shape();
        const auto bound = [&](const char* name, std::int64_t otherwise) {
          const std::int64_t given = match.root().attribute_or(name, otherwise);
          return all.begin() + std::clamp<std::int64_t>(given < 0 ? given + value.rank() : given, 0,
                                                        value.rank());
        };
        const std::size_t uses = value.use_count();
        const auto start = bound("start", 0);
        edit.replace(match.root(),
                     edit.add_shape({start, std::max(start, bound("end", value.rank()))}));
        return value.use_count() == uses;
      }));
}

} // namespace qfuse::detail::fusions
