#include <doctest/doctest.h>

namespace qfuse::testing::overlaps_test {

using namespace pattern;

using x = as<"x">;

template <class Rules> std::string listed(const Rules& set) {
  std::string text;
  for (const Overlap& overlap : overlaps(set, {.graphs = 30})) {
    detail::append_item(text, to_string(overlap), "; ");
    const Model example = from_text(overlap.example);
    CHECK(example.graph.nodes().size() <= 3);
  }
  return text;
}

TEST_CASE("overlaps lists a rule that takes another's nodes, until that one is preferred") {
  constexpr auto small = rule<"small", op<"Sigmoid", x>, op<"my::Gate", x>>;
  constexpr auto large = rule<"large", op<"Mul", x, op<"Sigmoid", x>>, op<"my::Swish", x>>;
  CHECK(listed(rules(large, small)) == "'small' always shadows 'large'");
  CHECK(listed(rules(preferred(large), small)) == "'large' shadows 'small'");
  CHECK(listed(rules(large, rule<"other", op<"Neg", op<"Neg", x>>, x>)) == "");
}

TEST_CASE("overlaps lists rules that undo each other, with a graph on which they never settle") {
  const auto set = rules(rule<"square", op<"Mul", x, x>, op<"Pow", x, splat<2>>>,
                         rule<"product", op<"Pow", x, splat<2>>, op<"Mul", x, x>>);
  CHECK(listed(set) == "'product' undoes 'square'");
  Model example = from_text(overlaps(set, {.graphs = 30}).at(0).example);
  CHECK_THROWS_AS(rewrite(example, set), RewriteError);
  CHECK(listed(rule<"swap", op<"Add", x, as<"y">>, op<"Add", as<"y">, x>>) ==
        "'swap' undoes 'swap'");
}

} // namespace qfuse::testing::overlaps_test
