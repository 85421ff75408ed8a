// Makes one node, or none, of elementwise operators in a row.
#pragma once

#include "qfuse/evaluate/arithmetic.hpp"
#include "qfuse/simplify/rounding.hpp"
#include "qfuse/simplify/rounds.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace algebra {

using namespace pattern;

/// Whether broadcasting with `other` surely leaves `data` its shape.
inline bool adds_no_extent(Value other, Value data) {
  bool within = other.rank() == 0 || other.rank() <= data.rank();
  for (std::int64_t axis = -other.rank(); within && axis < 0; ++axis) {
    within = other.extent(axis) == 1 || other.extent(axis) == data.extent(axis);
  }
  return within;
}

/// Before opset 7, broadcasting had other rules.
inline bool is_modern(Node node) { return node.opset() >= 7; }

inline double largest(const std::vector<double>& numbers) {
  double most = 0;
  for (const double number : numbers) {
    most = std::max(most, std::fabs(number));
  }
  return most;
}

/// f(g(x, a), b), where both are Add or Sub, or both are Mul or Div.
inline bool merge_constants(Editor& edit, Value data, Node first, const Tensor& a, Node second,
                            const Tensor& b) {
  const auto shape = broadcast_shape(a.shape(), b.shape());
  const bool real = is_floating(a.element_type());
  if (!shape || !element_count(*shape) ||
      std::cmp_greater(*element_count(*shape), std::max(a.size(), b.size())) ||
      (real ? leads_to_a_step(second.output()) : first.is("Div") || second.is("Div"))) {
    return false;
  }
  const bool adds = first.is("Add") || first.is("Sub");
  // x / a / b stays a quotient and x - a - b a difference. Any other pair has an Add or a Mul.
  const bool alike = first.op() == second.op();
  const bool first_leads = alike || first.is("Add") || first.is("Mul");
  std::vector<double> merged = broadcast(first_leads ? a : b, *shape).to_vector<double>();
  const std::vector<double> other = broadcast(first_leads ? b : a, *shape).to_vector<double>();
  const double size = std::max(largest(merged), largest(other));
  const double lesser = std::min(largest(merged), largest(other));
  const bool single = a.element_type() == ElementType::float32;
  for (std::size_t i = 0; i < merged.size(); ++i) {
    const double x = merged[i];
    const double y = other[i];
    merged[i] = adds ? (alike ? x + y : x - y) : (alike ? x * y : x / y);
    const double kept = std::fabs(merged[i]);
    const double least =
        single ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
    const double most =
        single ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
    if (!(kept <= most) || (!adds && kept < least && x != 0 && y != 0)) {
      return false;
    }
  }
  // Adding a large number and taking it away again is a way to round. And a term that is far
  // smaller than the other is an epsilon, which counts where the data cancels that one.
  constexpr double most_ratio = 16;
  const auto is_exact = [&](double sum) { return !single || sum == static_cast<float>(sum); };
  const bool loses_term = size > most_ratio * lesser && lesser != 0 &&
                          (!std::ranges::all_of(merged, is_exact) || size + lesser == size);
  if (real ? adds && (size > most_ratio * largest(merged) || loses_term)
           : size >= evaluate::exact_integers) {
    return false;
  }
  const auto constant = evaluate::narrowed(a.element_type(), *shape, std::move(merged));
  if (constant) {
    const Op op = first_leads ? first.op() : second.op();
    edit.replace(second, edit.add(op, {data, edit.add_constant(*constant)}));
  }
  return constant.has_value();
}

/// Whether a Cast's result holds every value of its input exactly.
inline bool is_lossless(Node cast) {
  using enum ElementType;
  const ElementType from = cast.input(0).element_type();
  const ElementType to = element_type_numbered(cast.attribute<std::int64_t>("to", 0));
  if (!is_numeric(from) || !is_numeric(to)) {
    return false;
  }
  const bool wider = bit_width(to) > bit_width(from);
  // A float's significand holds an integer of half its width.
  return from == boolean || (wider && is_floating(to)) ||
         (wider && !is_floating(from) && (to == int16 || to == int32 || to == int64));
}

inline bool casts_to_number(Node cast) {
  return is_numeric(element_type_numbered(cast.attribute<std::int64_t>("to", 0)));
}

using data = as<"data">;

/// 16-bit floats are left alone, since a merged constant would be rounded too coarsely.
template <FixedString Name>
using number = as<Name, all_of<constant, element<ElementType::float32, ElementType::float64,
                                                 ElementType::int32, ElementType::int64>>>;

template <FixedString Commutative, FixedString Inverse, Pattern Data, Pattern Constant>
using step =
    all_of<one_of<op<Commutative, either_order<Data, Constant>>, op<Inverse, Data, Constant>>,
           any_op<where<is_modern>>>;

template <FixedString Commutative, FixedString Inverse>
using two_steps =
    step<Commutative, Inverse,
         single_use<as<"between", output<0, step<Commutative, Inverse, data, number<"a">>>>>,
         number<"b">>;

template <int N> using all_are = as<"neutral", splat<N>>;
using neutral_step = such_that<one_of<step<"Mul|And", "Div|Pow", data, all_are<1>>,
                                      step<"Add|Or|Xor", "Sub", data, all_are<0>>>,
                               adds_no_extent, "neutral", "data">;

template <IsModel M> auto rule_set() {
  const auto merge = [](const auto& match, Editor& edit) {
    return merge_constants(edit, match["data"_c], match["between"_c].producer(),
                           *match["a"_c].constant(), match.root(), *match["b"_c].constant());
  };
  using two_casts = op<"Cast", op<"Cast", data, where<is_lossless>>, where<casts_to_number>>;
  return rules(
      // x · 1 = x + 0 = x
      rule<"drop-neutral", neutral_step, data>,
      // (x · a) · b = x · (a · b)
      rule<"merge-factors", two_steps<"Mul", "Div">>(merge),
      // (x + a) + b = x + (a + b)
      rule<"merge-terms", two_steps<"Add", "Sub">>(merge),
      // -(-x) = x
      rule<"drop-negations", one_of<op<"Neg", op<"Neg", data>>, op<"Not", op<"Not", data>>>, data>,
      // Relu(Relu(x)) = Relu(x)
      rule<"merge-relus", op<"Relu", all_of<data, op<"Relu", any>>>, data>,
      // Where(Not(c), a, b) = Where(c, b, a)
      rule<"merge-not-where", op<"Where", single_use<op<"Not", data>>, as<"a">, as<"b">>,
           op<"Where", data, as<"b">, as<"a">>>,
      // Cast(Cast(x)) = Cast(x), if the first loses nothing
      rule<"merge-casts", two_casts>([](const auto& match, Editor& edit) {
        const Value source = match["data"_c];
        // ONNX Runtime can refuse a Cast from float16 to float16.
        if (source.element_type() == match.root().output().element_type()) {
          edit.replace(match.root(), source);
        } else {
          edit.set_input(match.root(), 0, source);
        }
      }));
}

} // namespace algebra

template <IsModel M> RewriteReport merge_arithmetic(M& model) {
  return in_rounds(model, algebra::rule_set<M>());
}

} // namespace qfuse::detail
