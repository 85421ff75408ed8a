#include "qfuse/model/functions/functions.hpp"

#include "support/judge.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

#include <string>

namespace qfuse::testing::functions_test {

using namespace pattern;

std::string function(const std::string& text, int opset = 17) {
  return "\n<domain: \"my\", opset_import: [\"\" : " + std::to_string(opset) + ", \"my\" : 1]>\n" +
         text;
}

const std::string leaky = function("Leaky <slope> (a) => (b) {"
                                   "n = Neg(a)  b = LeakyRelu<alpha : float = @slope>(n) }");

Model inlined(const Model& before, std::size_t calls) {
  Model after = before;
  CHECK(inline_functions(after).count("inline-function") == calls);
  CHECK(to_proto(after).functions_size() == 0);
  CHECK(after.graph.opset("my") == 0);
  CHECK(inline_functions(after).total() == 0);
  check_same(before, after, 100, true);
  return after;
}

TEST_CASE("Nested calls are inlined with the attributes that each passes on or leaves out") {
  const Model flat =
      inlined(model_from("g (float[2, 3] x) => (float[2, 3] y) {"
                         "n = my.Twice<k = 0.5>(x)  y = my.Leaky(n) }" +
                         leaky +
                         function("Twice <k> (a) => (b) { n = my.Leaky<slope : float = @k>(a)"
                                  "b = my.Leaky<slope = 0.25>(n) }")),
              4);
  Floats slopes;
  for (const Node node : flat.graph.nodes()) {
    CHECK(node.output().shape() == Shape{2, 3});
    if (node.is("LeakyRelu")) {
      slopes.push_back(node.attribute<float>("alpha", -1));
    }
  }
  CHECK(slopes == Floats{0.5, 0.25, -1});
}

/// Only newer versions of onnx have defaults and overloads.
template <detail::Message M> void check_default_and_overload(M proto) {
  if constexpr (requires { proto.functions(0).overload(); }) {
    proto.set_ir_version(10);
    *proto.add_functions() = proto.functions(0);
    proto.mutable_functions(1)->set_overload("steep");
    proto.mutable_functions(1)->clear_attribute();
    detail::write_attribute({"slope", 3.0}, *proto.mutable_functions(1)->add_attribute_proto());
    proto.mutable_graph()->mutable_node(0)->set_overload("steep");
    const Model flat = inlined(from_proto(proto), 1);
    CHECK(flat.graph.nodes().back().attribute<float>("alpha", 0) == 3);
  } else {
    inlined(from_proto(proto), 1);
  }
}

TEST_CASE("A call gets its overload, and that function's default attributes") {
  check_default_and_overload(
      proto_from("g (float[2, 3] x) => (float[2, 3] y) { y = my.Leaky(x) }" + leaky));
}

const std::string bounded = function("Bounded (a, low, high) => (b, c) {"
                                     "b = Clip(a, low, high)  c = Neg(a) }");
const std::string calls_bounded =
    "g (float[2, 3] x) => (float[2, 3] y, float[2, 3] n, float[2, 3] z) {"
    "k = Constant<value = float {0.5}>()"
    "y, n = my.Bounded(x, k)  z, m = my.Bounded(x, k, k) }";

TEST_CASE("An input that a call leaves out is absent, and an unused result is not computed") {
  const Model flat = inlined(model_from(calls_bounded + bounded), 2);
  CHECK(count(flat, "Neg") == 1);
  CHECK(!flat.graph.outputs()[0].producer().input(2));
}

TEST_CASE("Calls in bodies and bodies in functions are inlined") {
  const std::string choose = function(
      "Choose (a) => (b) { s = ReduceSum<keepdims = 0>(a)"
      "zero = Constant<value = float {0.0}>()  c = Greater(s, zero)"
      "b = If(c) <then_branch = yes () => (float[2, 3] x) { x = my.Leaky<slope = 0.5>(a) },"
      "else_branch = no () => (float[2, 3] y) { y = Abs(a) }> }");
  inlined(model_from("g (float[2, 3] x) => (float[2, 3] y) { n = my.Choose(x)  y = my.Choose(n) }" +
                     leaky + choose),
          4);
}

TEST_CASE("A function that an edit outlined is inlined") {
  const Model before = model_from("g (float[2] x) => (float[2] y) { n = Neg(x)  y = Relu(n) }");
  Model model = before;
  rewrite(model, rule<"outline", op<"Relu", op<"Neg", any>>>(
                     [](const auto& match, Editor& edit) { edit.outline(match, "my::Both"); }));
  CHECK(inline_functions(model).total() == 1);
  CHECK(count(model, "Relu") == 1);
  check_same(before, model);
}

TEST_CASE("A call stays if its function's operators mean something else at the model's opset") {
  Model model = model_from("g (float[2, 3, 4] x) => (float[2, 3, 4] y) { n = Neg(x) y = my.F(n) }" +
                           function("F (a) => (b) { b = Softmax(a) }", 11));
  const RewriteReport report = inline_functions(model);
  CHECK(report.total() == 0);
  CHECK(report.refused.at("inline-function").find("opset 11") != std::string::npos);
  CHECK(to_proto(model).functions_size() == 1);
}

TEST_CASE("Recursion is refused by name") {
  Model model = model_from("g (float[2] x) => (float[2] y) { y = Neg(x) }");
  auto file = proto_from("g () => () {}" + function("Self (a) => (b) { b = my.Self(a) }"));
  file.clear_graph();
  model.envelope.unparsed = file.SerializeAsString();
  CHECK_THROWS_WITH_AS(inline_functions(model), doctest::Contains("'Self'"), ModelError);
}

const auto negate_by_product =
    rule<"negate", op<"Neg", all_of<element<ElementType::float32>, as<"x">>>>(
        [](const auto& match, Editor& edit) {
          const Value factor = edit.add_constant(Tensor::scalar(-1.0F));
          edit.replace(match.root(), edit.add("Mul", {match["x"_c], factor}));
        });

TEST_CASE("Rules run inside functions, but not on nodes that depend on the call") {
  const auto drop = rule<"drop", op<"LeakyRelu|Clip", any, more_inputs>>(
      [](const auto& match, Editor& edit) { edit.bypass(match.root()); });
  for (const std::string& text :
       {"g (float[2, 3] x) => (float[2, 3] y) { y = my.Leaky<slope = 0.5>(x) }" + leaky,
        calls_bounded + bounded}) {
    const Model before = model_from(text);
    Model after = before;
    const RewriteReport report = rewrite(after, rules(negate_by_product, drop));
    CHECK(report.count("negate") == 1);
    CHECK(report.count("drop") == 0);
    CHECK(to_proto(after).functions_size() == 1);
    CHECK(rewrite(after, negate_by_product).total() == 0);
    // The full check of onnx 1.12 fails on a call that leaves an input out.
    inline_functions(after);
    check_same(before, after, 100, true);
  }
}

TEST_CASE("A function imports the domain of what a rule outlines in it") {
  const Model before =
      model_from("g (float[2, 3] x) => (float[2, 3] y) { y = my.Leaky<slope = 0.5>(x) }" + leaky);
  Model after = before;
  const auto outline = rule<"outline", op<"Neg", any>>(
      [](const auto& match, Editor& edit) { edit.outline(match, "other::Minus"); });
  CHECK(rewrite(after, outline).total() == 1);
  CHECK(to_proto(after).functions_size() == 2);
  check_same(before, after, 100, true);
  inlined(after, 2);
}

} // namespace qfuse::testing::functions_test
