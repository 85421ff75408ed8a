// No scale holds both attention's scores and minus infinity. So a masked score becomes one that
// lies far enough below all of its row, however large those are:
//   Softmax(Where(keep, s, -inf)) = Softmax(Where(keep, s, min(s) - 20))
// That leaves a masked place at most 2e-9 of the weight of any other.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/ops/masks.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail::qnn_masks {

using namespace pattern;

inline bool is_masking(float number) { return number <= -least_fill; }

inline bool masks_all(Value value) {
  return value.constant() != nullptr && value.element_type() == ElementType::float32 &&
         std::ranges::all_of(value.constant()->view<float>(), is_masking);
}

using fill = where<masks_all>;

/// The inputs from which a node's result takes its fills, if it makes or passes on a mask. What a
/// fill is multiplied by is taken to be 0 or 1.
inline std::vector<std::size_t> ports_of_mask(Node node) {
  if (match<op<"Mul", either_order<any, fill>>>(node)) {
    return {masks_all(node.input(1)) ? 1U : 0U};
  }
  if (node.is("Where")) {
    const bool is_else_zero =
        match<op<"Where", op<"Cast", as<"x">>, fill, as<"x">>>(node).has_value();
    return is_else_zero ? std::vector<std::size_t>{1} : std::vector<std::size_t>{1, 2};
  }
  std::vector<std::size_t> ports(
      match<op<"Add|Min|Concat">>(node) ? node.input_count()
      : match<op<"Reshape|Squeeze|Unsqueeze|Expand|Tile|Slice|Gather|Transpose|Trilu">>(node) ? 1
                                                                                              : 0);
  std::iota(ports.begin(), ports.end(), 0);
  return ports;
}

/// The lowest number of a value that holds only zeros and fills. Nothing for any other value.
inline std::optional<float> lowest_of_mask(Value value, int depth = 12) {
  if (value.element_type() != ElementType::float32) {
    return std::nullopt;
  }
  std::optional<float> lowest;
  if (const Tensor* numbers = value.constant()) {
    for (const float number : numbers->view<float>()) {
      if (number != 0 && !is_masking(number)) {
        return std::nullopt;
      }
      lowest = std::min(lowest.value_or(0), number);
    }
    return lowest;
  }
  for (const std::size_t port : ports_of_mask(depth > 0 ? value.producer() : Node())) {
    const std::optional<float> own = lowest_of_mask(value.producer().input(port), depth - 1);
    if (!own) {
      return std::nullopt;
    }
    lowest = std::min(lowest.value_or(0), *own);
  }
  return lowest;
}

inline bool is_mask(Value value) { return lowest_of_mask(value).value_or(0) < 0; }

/// The same mask with -1 for each fill, which float16 holds too.
inline Value with_unit_fills(Editor& edit, Value mask) {
  if (const Tensor* numbers = mask.constant()) {
    std::vector<float> units = numbers->to_vector<float>();
    std::ranges::replace_if(units, is_masking, -1.0F);
    return edit.add_constant({numbers->shape(), std::move(units)});
  }
  const Node node = mask.producer();
  std::vector<Value> inputs = node.inputs();
  for (const std::size_t port : ports_of_mask(node)) {
    inputs[port] = with_unit_fills(edit, inputs[port]);
  }
  return edit.add(node.op(), inputs, node.attributes());
}

/// True where a mask is 0.
inline Value kept_by(Editor& edit, Value mask) {
  if (match<op<"Where", any, splat<0>, fill>>(mask.producer()) &&
      mask.producer().input(0).shape() == mask.shape()) {
    return mask.producer().input(0);
  }
  // The compiler can fail on a comparison of floats in front of an integer Where.
  const Attributes to_flags = {{"to", static_cast<int>(ElementType::boolean)}};
  return edit.add("Not", {edit.add("Cast", {with_unit_fills(edit, mask)}, to_flags)});
}

inline bool keeps_rows(Node reshape) {
  return reshape.output().extent(-1) > 0 &&
         reshape.output().extent(-1) == reshape.input(0).extent(-1);
}

using mask = where<is_mask>;
template <FixedString Name> using scores = as<Name, all_of<any, none_of<constant, mask>>>;
using softmax = op<"Softmax", any, parameter<"axis", -1>>;

/// Nothing but further masks stands between it and a Softmax.
using into_softmax =
    every_use<one_of<op<"Add", either_order<previous, mask>>, op<"Where", any, previous, fill>,
                     op<"Where", any, fill, previous>, op<"Max", either_order<previous, fill>>,
                     op<"Reshape", previous, any, where<keeps_rows>>>,
              softmax>;

template <Pattern P> using before_softmax = all_of<P, into_softmax>;

using below_row = op<"Add", op<"ReduceMin", as<"s">, parameter<"axes", ints<-1>>>, splat<-20>>;

/// Scores in which the rules below have left no infinity.
using row_floor = op<"Add", op<"ReduceMin">, constant>;
using finite_scores = one_of<op<"MatMul">, op<"Mul|Div", either_order<op<"MatMul">, constant>>,
                             op<"Where", any, any, row_floor>>;

/// PyTorch gives zeros for a row that is all masked.
template <Pattern Scores>
using nan_guard = op<"Where", op<"IsNaN", as<"p">>, as<"zero", splat<0>>,
                     as<"p", all_of<softmax, op<"Softmax", Scores>>>>;

inline bool is_infinite(Value constant) {
  return masks_all(constant) && std::isinf(constant.constant()->at<float>(0));
}

/// First every mask takes the form Where(keep, s, fill).
template <IsModel M> auto selecting_rules() {
  using bias = as<"bias", all_of<any, none_of<mask>>>;
  using biased_mask = op<"Add", either_order<bias, as<"mask", mask>>>;
  return rules(
      rule<"mask-after-bias",
           before_softmax<op<"Add", either_order<scores<"s">, in_context<biased_mask>>>>,
           op<"Add", op<"Add", as<"s">, as<"bias">>, as<"mask">>>,
      rule<"added-mask", before_softmax<op<"Add", either_order<scores<"s">, as<"mask", mask>>>>>(
          [](const auto& match, Editor& edit) {
            const Value given = match["mask"_c];
            const Value lowest = edit.add_constant(Tensor::scalar(lowest_of_mask(given).value()));
            edit.replace(match.root(),
                         edit.add("Where", {kept_by(edit, given), match["s"_c], lowest}));
          }),
      rule<"masked-fill", before_softmax<op<"Where", as<"c">, as<"fill", fill>, scores<"s">>>,
           op<"Where", op<"Not", as<"c">>, as<"s">, as<"fill">>>,
      rule<"mask-limit", before_softmax<op<"Max", either_order<scores<"s">, fill>>>, as<"s">>);
}

template <IsModel M> void soften_masks(M& model) {
  using infinite = op<"Where", as<"keep">, any, where<is_infinite>>;
  constexpr RewriteOptions main_graph{.bodies = false};
  rewrite(model.graph, selecting_rules<M>(), main_graph);
  rewrite(model.graph, rule<"empty-rows", nan_guard<infinite>>([](const auto& match, Editor& edit) {
            const Node weights = match["p"_c].producer();
            edit.replace(match.root(),
                         edit.add("Where", {match["keep"_c], weights.output(), match["zero"_c]}));
          }),
          main_graph);
  rewrite(model.graph,
          rules(rule<"finite-mask", before_softmax<op<"Where", as<"keep">, scores<"s">, fill>>,
                     op<"Where", as<"keep">, as<"s">, below_row>>,
                rule<"needless-guard", nan_guard<finite_scores>, as<"p">>),
          main_graph);
}

} // namespace qfuse::detail::qnn_masks
