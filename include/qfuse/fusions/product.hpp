// A product in any order and grouping. It is a model for a pattern that is written as code.
#pragma once

#include "qfuse/fusions/parts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <tuple>

namespace qfuse::detail::fusions {

/// Sees a tree of Mul, Div by a number and Pow as a coefficient times `Count` factors.
template <Literal Coefficient, std::size_t Count> struct Factors {
  static constexpr std::string_view wanted = "a product with the right factors and coefficient";

  static bool match(Value value, const Callable auto& next) {
    const double tolerance = value.element_type() == ElementType::float16 ? 2e-3 : 1e-4;
    return open({.factors = {value}, .size = 1}, 0, [&](Cut cut) {
      if (cut.size != Count ||
          !(std::abs(cut.coefficient / Coefficient.number() - 1) < tolerance)) {
        return false;
      }
      const auto by_id = [](Value a, Value b) { return a.id() < b.id(); };
      std::ranges::sort(cut.factors, by_id);
      do {
        if (std::apply(next, cut.factors)) {
          return std::all_of(cut.nodes.begin(), cut.nodes.begin() + cut.opened,
                             [&](Node node) { return next.cover(node); });
        }
      } while (std::ranges::next_permutation(cut.factors, by_id).found);
      return false;
    });
  }

private:
  /// A factor may be a product itself, so there are several places at which to stop.
  struct Cut {
    std::array<Value, Count> factors{};
    std::size_t size = 0;
    double coefficient = 1;
    std::array<Node, Count + 2> nodes{};
    std::size_t opened = 0;
  };

  /// Offers `visit` each cut that keeps the factors before `index` as they are.
  static bool open(const Cut& cut, std::size_t index, const Callable auto& visit) {
    if (index == cut.size) {
      return visit(cut);
    }
    Cut finer = cut;
    return open(cut, index + 1, visit) || (take_apart(finer, index) && open(finer, index, visit));
  }

  static bool take_apart(Cut& cut, std::size_t index) {
    const Node node = cut.factors[index].producer();
    const Value a = node.input(0);
    const Value b = node.input(1);
    if (cut.opened == cut.nodes.size() || !(node.is("Mul") || is_one_number(b))) {
      return false;
    }
    cut.nodes[cut.opened++] = node;
    const bool swapped = node.is("Mul") && is_one_number(a);
    const Value other = swapped ? a : b;
    cut.factors[index] = swapped ? b : a;
    if (is_one_number(other) && (node.is("Mul") || node.is("Div"))) {
      cut.coefficient *= node.is("Mul") ? number_in(other) : 1 / number_in(other);
      return true;
    }
    const double more = node.is("Mul") ? 1 : node.is("Pow") ? number_in(b) - 1 : 0;
    if ((more != 1 && more != 2) || cut.size + static_cast<std::size_t>(more) > Count) {
      return false;
    }
    for (int copy = 0; copy < more; ++copy) {
      cut.factors[cut.size++] = node.is("Mul") ? other : a;
    }
    return true;
  }
};

template <Pattern First, Pattern... Rest> struct Multiplied : times<First, Multiplied<Rest...>> {};
template <Pattern Last> struct Multiplied<Last> : Last {};

/// The ways in which exporters write a product, from which `verify` draws its graphs.
template <Literal Coefficient, Pattern First, Pattern... Rest>
struct UsualProduct : one_of<times<Multiplied<First, Rest...>, splat<Coefficient>>,
                             op<"Div", Multiplied<First, Rest...>, splat<1 / Coefficient.number()>>,
                             Multiplied<Rest..., times<First, splat<Coefficient>>>> {};

/// Coefficient times these factors.
template <Literal Coefficient, Pattern... Parts>
struct product : hinted<custom<Factors<Coefficient, sizeof...(Parts)>, Parts...>,
                        UsualProduct<Coefficient, Parts...>> {};

} // namespace qfuse::detail::fusions
