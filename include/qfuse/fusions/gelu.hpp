// GELU: exact, with tanh, and with a sigmoid.
#pragma once

#include "qfuse/fusions/parts.hpp"
#include "qfuse/fusions/product.hpp"
#include "qfuse/model/model.hpp"

namespace qfuse::detail::fusions {

inline void fuse_gelu(Editor& edit, const MatchedNodes& match, Value x, bool with_tanh) {
  if (edit.graph().opset() >= 20) {
    edit.fuse(match, "Gelu", {x}, {{"approximate", with_tanh ? "tanh" : "none"}});
  } else {
    edit.fuse(match, with_tanh ? Op("com.microsoft::FastGelu") : Op("com.microsoft::Gelu"), {x});
  }
}

/// FastGelu refuses a scalar.
template <Pattern P>
using activation =
    shaped_like_x<all_of<hinted<op<"Mul|Div", any, any>, any>, real, rank<1, limits::rank>, P>>;

template <IsModel M> auto gelu_rules() {
  using x = as<"x">;
  using erf = op<"Erf", product<0.70710678, x>>;
  using cubic = one_of<product<0.79788456, plus<x, product<0.044715, x, x, x>>>,
                       product<0.79788456, x, plus<splat<1>, product<0.044715, x, x>>>,
                       plus<product<0.79788456, x>, product<0.035677408, x, x, x>>>;
  using gate = one_of<erf, as<"tanh", op<"Tanh", cubic>>>;
  using gelu = one_of<product<0.5, x, plus<gate, splat<1>>>,
                      product<1, x, plus<product<0.5, gate>, splat<0.5>>>>;
  return rules(
      // x/2 (1 + erf(x / √2)), or x/2 (1 + tanh(√(2/π) (x + 0.044715 x³)))
      rule<"gelu", activation<gelu>>([](const auto& match, Editor& edit) {
        fuse_gelu(edit, match, match["x"_c], match["tanh"_c].has_value());
      }),
      // x sigmoid(1.702 x)
      rule<"quick-gelu", activation<times<x, op<"Sigmoid", product<1.702, x>>>>,
           op<"com.microsoft::QuickGelu", x, attribute<"alpha", 1.702>>>);
}

} // namespace qfuse::detail::fusions
