#include "support/judge.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::symbolic_test {

inline Value named(const Model& model, const std::string& name) {
  const std::vector<Node> nodes = model.graph.nodes();
  return std::ranges::find(nodes, name, [](Node node) { return node.output().name(); })->output();
}

TEST_CASE("symbolic extents follow the arithmetic of shapes") {
  Model model = from_text(R"(
    g (float[B, S, 8] x, float[B, P, 8] past, float[C, S, 8] other) => (float[?, ?, ?] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] four = {4},
     int64[1] rest = {-1}, int64[2] rows = {-1, 8}, float[1, 2, 1] table = {1, 2}> {
      s = Shape(x) lead = Slice(s, zero, two) length = Slice(s, one, two)
      target = Concat<axis = 0>(lead, rest, four) heads = Reshape(x, target)
      flat = Reshape(heads, rows) back = Reshape(flat, s)
      cache = Concat<axis = 1>(past, x) again = Concat<axis = 1>(back, past)
      places = Slice(table, zero, length, one) placed = Add(x, places)
      mixed = Add(x, other) y = Add(mixed, x) })");
  const Value x = model.graph.inputs()[0];
  CHECK_FALSE(have_same_shape(x, named(model, "back")));
  infer_symbolic_shapes(model);
  CHECK(named(model, "heads").symbolic_shape() ==
        SymbolicShape{x.symbolic_extent(0), x.symbolic_extent(-2), 2, 4});
  CHECK(have_same_shape(x, named(model, "back")));
  CHECK(have_same_shape(x, named(model, "placed")));
  CHECK(have_same_shape(named(model, "cache"), named(model, "again")));
  CHECK_FALSE(have_same_shape(x, named(model, "cache")));
  // Either batch may be 1, so the sum's is neither.
  CHECK_FALSE(have_same_shape(x, named(model, "mixed")));
  CHECK(have_same_shape(named(model, "y"), named(model, "mixed")));
}

TEST_CASE("only the names on inputs are trusted") {
  Model model = from_text(R"(g (float[N] x, float[?] a, float[?] b) => (float[N] y, float[?] z) {
    y = Concat<axis = 0>(x, x) z = Add(a, b) })");
  infer_symbolic_shapes(model);
  const std::vector<Value> inputs = model.graph.inputs();
  CHECK_FALSE(have_same_shape(inputs[0], named(model, "y")));
  CHECK_FALSE(have_same_shape(inputs[1], inputs[2]));
}

TEST_CASE("a symbolic shape becomes a list at run time, read from the earliest value") {
  const Model source = from_text(R"(g (float[B, S] x) => (float[B, S] y) <float one = {1}> {
    a = Relu(x) zero = Mul(a, one) y = Neg(zero) })");
  Model model = source;
  infer_symbolic_shapes(model);
  const Value a = named(model, "a");
  edit_graph(model.graph, [&](Editor& edit) {
    const Value flat = edit.add("Reshape", {a, edit.add_shape({-1})});
    edit.replace(named(model, "zero"),
                 edit.add("Reshape", {flat, edit.add_shape(a.symbolic_shape())}));
  });
  CHECK(model.graph.inputs()[0].use_count() == 3);
  CHECK(have_same_shape(named(model, "zero"), a));
  check_same(source, model);
}

TEST_CASE("arithmetic takes a constant value and a number") {
  Net net;
  CHECK(2 * net.scalar(3) == Tensor::scalar(6.0F));
}

TEST_CASE("constants are joined, split and transposed, and misfits are errors") {
  const Tensor a({2, 2}, Floats{1, 2, 3, 4});
  const Tensor b({2, 1}, Floats{5, 6});
  const Tensor both = concatenate({a, b}, -1);
  CHECK(both == Tensor({2, 3}, Floats{1, 2, 5, 3, 4, 6}));
  CHECK(split(both, 1, {2, 1}) == std::vector{a, b});
  CHECK(transpose(both, {1, 0}) == Tensor({3, 2}, Floats{1, 3, 2, 4, 5, 6}));
  CHECK_THROWS_AS(concatenate({a, b}, 0), ModelError);
  CHECK_THROWS_AS(concatenate({a, b.cast(ElementType::int32)}, 1), ModelError);
  CHECK_THROWS_AS(concatenate(std::vector<Tensor>{}, 0), ModelError);
  CHECK_THROWS_AS(concatenate(std::vector<Value>(1), 0), ModelError);
  CHECK_THROWS_AS(split(both, 1, {4, -1}), ModelError);
  CHECK_THROWS_AS(split(both, 2, {1}), ModelError);
  CHECK_THROWS_AS(transpose(both, {0, 0}), ModelError);
}

} // namespace qfuse::testing::symbolic_test
