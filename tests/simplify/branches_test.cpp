#include "qfuse/simplify/fold_constants.hpp"

#include "support/judge.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

#include <string>

namespace qfuse::testing::branches_test {

/// Has a weight that is large enough for ONNX Runtime to hold it outside the graph.
std::string weighted(const std::string& name, const std::string& input = "x") {
  std::string numbers = "0.5";
  for (int i = 1; i < 36; ++i) {
    numbers += ", " + std::to_string(i % 5) + ".0";
  }
  return name + " () => (float[N, 6] " + name + "_y) { " + name +
         "_w = Constant<value = float[6, 6] {" + numbers + "}>()  " + name + "_y = MatMul(" +
         input + ", " + name + "_w) }";
}

std::string choice(const std::string& condition, const std::string& yes, const std::string& no) {
  return "If(" + condition + ") <then_branch = " + yes + ", else_branch = " + no + ">";
}

/// `width` is 6, which the runtime cannot tell, since the other extent is dynamic.
Model folded(const std::string& nodes, const RewriteOptions& options = {}) {
  const Model before = model_from("g (float[N, 6] x) => (float[N, 6] y) {"
                                  "one = Constant<value = int64 {1}>()  shape = Shape(x)"
                                  "width = Gather(shape, one)  wide = Greater(width, one)" +
                                  nodes + "}");
  Model after = before;
  detail::fold_constants(after, options);
  CHECK(detail::fold_constants(after, options).total() == 0);
  check_same(before, after, 100, true);
  return after;
}

TEST_CASE("An If that a static extent decides becomes its branch, under the If's name") {
  const std::string negation = "no () => (float[N, 6] n) { n = Neg(x) }";
  const Model taken = folded("z = " + choice("wide", weighted("yes"), negation) + "y = Relu(z)");
  REQUIRE(taken.graph.nodes().size() == 2);
  CHECK(taken.graph.nodes()[0].is("MatMul"));
  CHECK(taken.graph.nodes()[0].output().name() == "z");
  const Model other =
      folded("narrow = Not(wide)  y = " + choice("narrow", weighted("yes"), negation));
  REQUIRE(other.graph.nodes().size() == 1);
  CHECK(other.graph.nodes()[0].is("Neg"));
}

TEST_CASE("A branch brings its own bodies along, with what they capture") {
  const auto nested = [](const std::string& condition) {
    return "outer () => (float[N, 6] o) { r = Relu(x)  m = ReduceMax<keepdims = 0>(r)"
           "open = Cast<to = 9>(m)  o = " +
           choice(condition, weighted("a", "r"), weighted("b")) + "}";
  };
  CHECK(count(folded("y = " + choice("wide", nested("open"), weighted("c"))), "If") == 1);
  CHECK(count(folded("y = " + choice("wide", nested("wide"), weighted("c"))), "If") == 0);
}

TEST_CASE("Extents stay unfolded if only the runtime could then decide an If") {
  SUBCASE("behind an operator that does not fold") {
    const Model model =
        folded("real = Cast<to = 1>(width)  wave = Cos(real)  c = Cast<to = 9>(wave)"
               "y = " +
               choice("c", weighted("yes"), weighted("no")));
    CHECK(count(model, "Shape") == 1);
  }
  SUBCASE("in a body that is left alone") {
    const std::string inner =
        "outer () => (float[N, 6] o) { o = " + choice("wide", weighted("a"), weighted("b")) + "}";
    const Model model = folded("m = ReduceMax<keepdims = 0>(x)  open = Cast<to = 9>(m)  y = " +
                                   choice("open", inner, weighted("c")),
                               {.bodies = false});
    CHECK(count(model, "Shape") == 1);
  }
}

} // namespace qfuse::testing::branches_test
