#include "support/sketch.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::replacement_test {

using namespace pattern;

using x = as<"x">;

inline Node last(const Graph& graph) { return graph.outputs().front().producer(); }

TEST_CASE("a replacement takes inputs and attributes from a captured node, and is a fusion") {
  constexpr auto fuse =
      rule<"fuse", chain<as<"conv", op<"Conv">>, as<"act", op<"LeakyRelu">>>,
           op<"my::Fused", inputs_of<"conv">, attributes_of<"conv">, attribute<"group", 4>,
              attribute_of<"act", "alpha", "slope">, attribute_of<"conv", "pads">>>;
  for (const bool is_shared : {false, true}) {
    Sketch s;
    const Value w = s.constant(1);
    const Value conv = s.op("Conv", {s.x, w}, {{"group", 2}, {"strides", {1, 2}}}).output();
    const Value act = s.op("LeakyRelu", {conv}, {{"alpha", 0.5}}).output();
    Graph& graph = s.finish(is_shared ? std::vector{act, conv} : std::vector{act});
    CHECK(rewrite(graph, fuse).refused.size() == (is_shared ? 1 : 0));
    REQUIRE(ops_of(graph) == (is_shared ? "Conv LeakyRelu" : "my::Fused"));
    if (!is_shared) {
      CHECK(last(graph).inputs() == std::vector{s.x, w});
      CHECK(last(graph).attributes() ==
            Attributes{{"strides", {1, 2}}, {"group", 4}, {"slope", 0.5}});
    }
  }
}

TEST_CASE(
    "a capture as the whole replacement leaves shared nodes, and a nested one keeps its node") {
  Sketch s;
  const Value inner = s.op("Neg", {s.x}).output();
  Graph& graph = s.finish({s.line(inner, {"Neg", "Exp", "Abs", "Sqrt"}).output(), inner});
  rewrite(graph, rules(rule<"twice", op<"Neg", op<"Neg", x>>, x>,
                       rule<"root", op<"Sqrt", op<"Abs", as<"e", op<"Exp">>>>,
                            op<"Relu", op<"Sqrt", as<"e">>>>));
  CHECK(ops_of(graph) == "Neg Exp Sqrt Relu");
  CHECK(is_sound(graph));
}

TEST_CASE("a number in a replacement has the type of the operand beside it, or the rule declines") {
  constexpr auto halve = rule<"halve", op<"Div", x, splat<2>>, op<"Mul", splat<0.5>, x>>;
  for (const ElementType type : {ElementType::float16, ElementType::int32, ElementType::unknown}) {
    Sketch s;
    s.edit.set_type(s.x, {type});
    Graph& graph = s.finish({s.op("Div", {s.x, s.constant(2)}).output()});
    const RewriteReport report = rewrite(graph, halve);
    if (type == ElementType::float16) {
      CHECK(*last(graph).input(0).constant() == Tensor::scalar(0.5).cast(type));
    } else {
      CHECK(report.refused.at("halve") == (type == ElementType::int32
                                               ? "int32 cannot hold the constant 0.5"
                                               : "the type of the constant 0.5 is not known"));
    }
  }
}

TEST_CASE(
    "a replacement has lists, typed and computed constants, and a number of the result's shape") {
  Sketch s;
  const Value difference = s.op("Sub", {s.x, s.x}).output();
  s.edit.set_type(difference, s.x.type());
  Graph& graph = s.finish({s.op("PRelu", {difference, s.constant(3)}).output()});
  constexpr auto doubled = [](Value c) { return Tensor::scalar(2 * c.constant()->at<float>(0)); };
  constexpr auto number = [](Value c) { return c.constant()->at<float>(0); };
  using index = all_of<splat<1>, element<ElementType::int64>>;
  rewrite(
      graph,
      rules(rule<"zero", op<"Sub", x, x>, splat<0>>,
            rule<"all", op<"PRelu", x, as<"c", constant>>,
                 op<"my::All", x, constant_list<0, -1>, absent, index,
                    computed_constant<doubled, "c">, computed_attribute<"alpha", number, "c">>>));
  const Node all = last(graph);
  CHECK(*all.input(0).constant() == Tensor({1, 4}, Floats(4)));
  CHECK(*all.input(1).constant() == Tensor::list({0, -1}));
  CHECK_FALSE(all.input(2));
  CHECK(*all.input(3).constant() == Tensor::scalar<std::int64_t>(1));
  CHECK(*all.input(4).constant() == Tensor::scalar(6.0F));
  CHECK(all.attribute_or("alpha", 0.0) == 3);
}

TEST_CASE(
    "a replacement follows the opset: its parameters' form, and whether its operators exist") {
  for (const std::int64_t opset : {10, 17, 20}) {
    Graph graph(opset);
    edit_graph(graph, [](Editor& edit) {
      const Value input = edit.add_input("x", {ElementType::float32});
      edit.add_output(
          edit.add("my::Gelu", {edit.add("GlobalAveragePool", {edit.add("Relu", {input})})}));
    });
    const RewriteReport report = rewrite(
        graph,
        rules(rule<"clip", op<"Relu", x>, op<"Clip", x, parameter<"max", 6>, parameter<"min", 0>>>,
              rule<"mean", op<"GlobalAveragePool", x>, op<"ReduceMean", x, parameter<"axes", -1>>>,
              rule<"gelu", op<"my::Gelu", x>, op<"Gelu", x>>));
    const Node mean = last(graph).input(0).producer();
    const Node clip = mean.input(0).producer();
    CHECK(parameter_of<Ints>(mean, "axes") == Ints{-1});
    CHECK(mean.input_count() == (opset < 18 ? 1 : 2));
    CHECK(parameter_of<float>(clip, "max") == 6);
    CHECK(clip.input_count() == (opset < 11 ? 1 : 3));
    CHECK(report.refused.contains("gelu") == (opset < 20));
    CHECK(match<any_op<in_opset<11, 17>>>(clip).has_value() == (opset == 17));
  }
}

TEST_CASE("a replacement never takes one result of a node for another") {
  Sketch s;
  const Node split = s.edit.add_node("Split", {s.x}, 2);
  const Node pool = s.edit.add_node("MaxPool", {s.x}, 2);
  Graph& graph =
      s.finish({s.op("Abs", {split.output(1)}).output(), pool.output(0), pool.output(1)});
  constexpr auto negate =
      rule<"negate", op<"Abs", as<"split", op<"Split">>>, op<"Neg", as<"split">>>;
  Graph both = graph;
  edit_graph(both, [&](Editor& edit) { edit.add_output(both[split.output(0).id()]); });
  CHECK(rewrite(both, negate).refused.size() == 1);
  CHECK(rewrite(graph, rules(negate, rule<"pool", op<"MaxPool", x>, op<"GlobalMaxPool", x>>))
            .refused.size() == 1);
  CHECK(last(graph).input(0).port() == 1);
}

TEST_CASE("an empty optional capture is an input that is left out, and a range is several") {
  using sum = op<"Add", op<"MatMul", x, as<"w">>, as<"bias", constant>>;
  using layer = one_of<op<"Relu", sum>, op<"Relu", op<"MatMul", x, as<"w">>>>;
  const auto made = [](const auto& each) {
    Sketch s;
    Graph& graph =
        s.finish({s.line(s.op("MatMul", {s.x, s.constant(1)}).output(), {"Relu"}).output()});
    rewrite(graph, each);
    return std::pair(last(graph).input_count(), static_cast<bool>(last(graph).input(2)));
  };
  CHECK(made(rule<"typed", layer, op<"my::Layer", x, as<"w">, as<"bias">>>) ==
        std::pair<std::size_t, bool>(2, false));
  CHECK(made(rule<"action", layer>([](const auto& match, Editor& edit) {
          edit.fuse(match, "my::Layer", {match["x"_c], match["w"_c], match["bias"_c]});
        })) == std::pair<std::size_t, bool>(3, false));
  CHECK(made(rule<"range", op<"MatMul", every_input<as<"all">>>, op<"Sum", as<"all">, as<"all">>>)
            .first == 1);
}

TEST_CASE("a name in a shape captures an extent, which must be the same wherever it stands") {
  using same = op<"Add", shape<"batch", "width">, shape<"batch", 1>>;
  const auto sum_of = [](const Shape& a, const Shape& b, const auto& ask) {
    Sketch s;
    const Node add = s.op("Add", {s.edit.add_input("a", {ElementType::float32, a}),
                                  s.edit.add_input("b", {ElementType::float32, b})});
    ask(add);
  };
  sum_of({0, 4}, {0, 1}, [](Node add) {
    CHECK(match<same>(add).value()["batch"_c] == Extent(0));
    CHECK(match<same>(add).value()["width"_c].number() == 4);
  });
  sum_of({2, 4}, {1, 1}, [](Node add) {
    CHECK(why_not<same>(add) == "wanted shape [batch, 1], found float32[1, 1]");
    CHECK(
        match<op<"Add", either_order<shape<"n", "n">, shape<dynamic, "m">>>>(add).value()["m"_c] ==
        Extent(4));
  });
  sum_of({dynamic, 4}, {dynamic, 1},
         [](Node add) { CHECK(why_not<same>(add)->ends_with("after infer_symbolic_shapes)")); });
}

} // namespace qfuse::testing::replacement_test
