// Some releases of ONNX Runtime mishandle the Pow of a normalization as they fuse it. Whether they
// try depends on the ranks and casts around it, which rewriting changes.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/rewrite.hpp"

namespace qfuse::detail {

template <Pattern Power>
using root_of_mean =
    pattern::chain<pattern::op<"ReduceMean", pattern::as<"power", Power>, pattern::more_inputs>,
                   pattern::op<"Add", pattern::either_order<pattern::previous, pattern::any>>,
                   pattern::op<"Sqrt">>;

/// Any other exponent may broadcast the base.
inline bool has_one_exponent(Node power) {
  const Value exponent = power.input(1);
  return exponent.constant()->size() == 1 &&
         (exponent.rank() == 0 || exponent.rank() <= power.input(0).rank());
}

template <IsModel M> auto power_guards() {
  using namespace pattern;
  // The runtime takes any exponent for 2. A Sum of one input, which it keeps, ends its pattern.
  const auto fence =
      rule<"fence-power", root_of_mean<op<"Pow", any, all_of<constant, none_of<splat<2>>>>>>(
          [](const auto& match, Editor& edit) {
            const Value result = Node(match["power"_c]).output();
            edit.set_type(edit.insert_after(result, "Sum"), result.type());
          });
  // It casts a float16 exponent, and then fails to load the model.
  const auto product = rule<
      "square-as-product",
      root_of_mean<op<"Pow", element<ElementType::float16>, splat<2>, where<has_one_exponent>>>>(
      [](const auto& match, Editor& edit) {
        const Node power = match["power"_c];
        edit.replace(power, edit.add("Mul", {power.input(0), power.input(0)}));
      });
  return rules(fence, product);
}

template <IsModel M> RewriteReport guard_powers(M& model) {
  const Mandatory guard;
  return rewrite(model.graph, power_guards<M>());
}

} // namespace qfuse::detail
