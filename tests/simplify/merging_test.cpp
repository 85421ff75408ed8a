#include "simplify/passes.hpp"

namespace qfuse::testing::merging_test {

std::string graph(const std::string& nodes) {
  return "g (float[N, 3] x) => (float[N, 3] y) {" + nodes + "}";
}

TEST_CASE("Equal subgraphs merge, with equal constants and in either order of operands") {
  const std::string constants = constant_text("a", "float {2.0}") +
                                constant_text("b", "float {2.0}") +
                                constant_text("c", "float {3.0}");
  const auto left = [&](const std::string& nodes) {
    return left_by(Pass::merge_duplicates, graph(constants + nodes + "y = Add(p, q)"));
  };
  CHECK(left("m = Mul(x, a)  n = Mul(b, x)  p = Relu(m)  q = Relu(n)") == "Mul, Relu, Add");
  CHECK(left("p = Mul(x, a)  q = Mul(x, c)") == "Mul, Mul, Add");
  CHECK(left("p = Sub(x, a)  q = Sub(a, x)") == "Sub, Sub, Add");
  CHECK(left("p = Softmax<axis = 0>(x)  q = Softmax<axis = 1>(x)") == "Softmax, Softmax, Add");
}

TEST_CASE("Random draws, Q/DQ pairs and graph outputs are not merged") {
  for (const std::string& text :
       {graph("p = RandomNormalLike(x)  q = RandomNormalLike(x)  y = Sub(p, q)"),
        graph("p = my.Draw(x)  q = my.Draw(x)  y = Sub(p, q)"),
        graph(constant_text("s", "float {0.1}") +
              "a = QuantizeLinear(x, s)  p = DequantizeLinear(a, s)"
              "b = QuantizeLinear(x, s)  q = DequantizeLinear(b, s)  y = Add(p, q)"),
        std::string("g (float[3] x) => (float[3] y, float[3] z) { y = Relu(x)  z = Relu(x) }")}) {
    Model model = model_from(text);
    CHECK(simplify(model, {all_passes()}).total() == 0);
  }
}

std::string two_steps(const std::string& first, const std::string& a, const std::string& second,
                      const std::string& b) {
  return graph(constant_text("a", a) + constant_text("b", b) + "p = " + first +
               "(x, a)  q = " + second + "(p, b)  y = Tanh(q)");
}

TEST_CASE("Constant factors merge, and so do constant terms") {
  for (const auto& family : {std::array{"Mul", "Div"}, std::array{"Add", "Sub"}}) {
    for (const char* first : family) {
      for (const char* second : family) {
        const std::string text =
            two_steps(first, "float[3] {0.5, 2.0, 3.0}", second, "float {0.7}");
        CHECK(left_by(Pass::merge_arithmetic, text).size() == std::string("Mul, Tanh").size());
      }
    }
  }
}

TEST_CASE("Constants do not merge where the rounding matters") {
  const Pass pass = Pass::merge_arithmetic;
  const std::string huge = "float {100000000000000000000000.0}";
  const std::string magic = "float {12582912.0}";
  CHECK(left_by(pass, two_steps("Mul", huge, "Mul", huge)) == "Mul, Mul, Tanh");
  CHECK(left_by(pass, two_steps("Div", huge, "Div", huge)) == "Div, Div, Tanh");
  CHECK(left_by(pass, two_steps("Add", magic, "Sub", magic)) == "Add, Sub, Tanh");
  const std::string factor = constant_text("a", "float {0.3}");
  CHECK(left_by(pass, graph(factor + "p = Mul(x, a)  q = Mul(p, a)  y = Floor(q)")) ==
        "Mul, Mul, Floor");
  Net net;
  const Value half = net.constant(Tensor::scalar(0.3F).cast(ElementType::float16));
  const Value x = net.input({3}, "x", ElementType::float16);
  Model model = net.finish({net.op("Mul", {net.op("Mul", {x, half}), half})});
  CHECK(simplify(model, {{pass}}).total() == 0);
}

TEST_CASE("A neutral constant goes unless it broadcasts") {
  CHECK(left_by(Pass::merge_arithmetic,
                two_steps("Mul", "float[3] {1.0, 1.0, 1.0}", "Sub", "float {0.0}")) == "Tanh");
  CHECK(left_by(Pass::merge_arithmetic, "g (float[N] x) => (float[3] y) {" +
                                            constant_text("a", "float[3] {1.0, 1.0, 1.0}") +
                                            "y = Mul(x, a) }") == "Mul");
}

TEST_CASE("Casts merge only if the first loses nothing") {
  const auto left = [](const std::string& to) {
    return left_by(Pass::merge_arithmetic,
                   graph("p = Cast<to = " + to + ">(x)  y = Cast<to = 1>(p)"));
  };
  CHECK(left("11") == "Identity");
  CHECK(left_by(Pass::merge_arithmetic,
                graph("h = Cast<to = 10>(x)  p = Cast<to = 11>(h)  y = Cast<to = 1>(p)")) ==
        "Cast, Cast");
  CHECK(left("6") == "Cast, Cast");
  CHECK(left("9") == "Cast, Cast");
}

TEST_CASE("Negations cancel, and a Not in front of a Where swaps its choices") {
  CHECK(left_by(Pass::merge_arithmetic,
                graph("a = Neg(x)  b = Neg(a)  r = Relu(b)  s = Relu(r)  c = Less(x, s)"
                      "n = Not(c)  y = Where(n, x, s)")) == "Relu, Less, Where");
}

TEST_CASE("an epsilon is not merged into a larger term") {
  const auto left = [](const std::string& term) {
    return left_by(Pass::merge_arithmetic, graph(constant_text("a", "float {1}") +
                                                 constant_text("b", "float {" + term + "}") +
                                                 "p = Add(x, a)  y = Add(p, b)"));
  };
  CHECK(left("0.00000001") == "Add, Add");
  CHECK(left("0.00001") == "Add, Add");
  CHECK(left("0.3") == "Add");
}

TEST_CASE("a product of depth 0 does not become a Gemm") {
  const Model model = model_from(R"(g (float[2, 0] x, float[0, 3] w) => (float[2, 3] y)
    <float[3] b = {1, 2, 3}> { p = MatMul(x, w) y = Add(p, b) })");
  CHECK(operators_of(after_passes(model, all_passes())) == "MatMul, Add");
}

TEST_CASE("a pool behind a DQ becomes ReduceMax only where that takes integers") {
  const std::string text = R"(g (uint8[1, 2, 4, 4] x) => (uint8[1, 2, 1, 1] y)
    <float s = {0.1}, uint8 z = {0}> {
      d = DequantizeLinear(x, s, z) m = GlobalMaxPool(d) y = QuantizeLinear(m, s, z) })";
  CHECK(left_by(Pass::pool_to_reduce, text, 11).find("GlobalMaxPool") != std::string::npos);
  CHECK(left_by(Pass::pool_to_reduce, text, 12).find("ReduceMax") != std::string::npos);
}

TEST_CASE("a Transpose stays apart from a product that broadcasts its batch to empty keys") {
  Model model = from_text(R"(g (float[1, 3, 8] q, float[N, M, 8] k) => (float[N, 3, M] y) {
    t = Transpose<perm = [0, 2, 1]>(k)  u = Identity(t)  y = MatMul(q, u) })");
  simplify(model);
  CHECK(operators_of(model) == "Transpose, Sum, MatMul");
  CHECK(simplify(model).total() == 0);
}

} // namespace qfuse::testing::merging_test
