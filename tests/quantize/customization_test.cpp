#include "support/plans.hpp"

#include "qfuse/quantize/explain.hpp"

namespace qfuse::testing::customization_test {

using namespace pattern;

TEST_CASE("a user adds a backbone, a copy operator and an exclusion, and removes a rule") {
  Net n;
  const Value swish = n.op("HardSwish", {n.conv(n.input())});
  const Value shuffled = n.op("DepthToSpace", {n.relu(n.conv(swish, 64))}, {{"blocksize", 2}});
  const Value pool = n.op("MaxPool", {shuffled}, halve);
  const Value strided = n.op("Conv", {pool, n.weight({16, 16, 2, 2})}, halve);
  const Value row = n.linear(n.op("Flatten", {strided}), 256, 16);
  const Model model = n.finish({row});

  const Decisions usual(model, tensorrt());
  CHECK(usual.ports(swish) == "0");
  CHECK_FALSE(usual.is_fused(pool));
  CHECK(usual.ports(strided) == "01");
  CHECK(usual.ports(row).empty());

  Target target = tensorrt();
  target.add(backbone<"conv-swish", chain<op<"Conv">, op<"HardSwish">>>)
      .add(copy_operator<"shuffle", op<"DepthToSpace">>)
      .add(exclusion<"strided", op<"Conv", attribute<"strides", ints<2, 2>>>>)
      .remove("gemv");
  const Decisions custom(model, target);
  CHECK(custom.is_fused(swish));
  CHECK(custom.is_fused(pool));
  CHECK(custom.excluded_by(strided) == "strided");
  CHECK(custom.ports(row) == "01");
  CHECK_THROWS_WITH_AS(target.remove("gemv"), doctest::Contains("has no rule 'gemv'"), OptionError);
}

TEST_CASE("a new target") {
  Target target = basic_target("mine", {.activations = ElementType::uint8, .symmetric = false});
  target.add(Stage::place, rule<"conv", op<"Conv">>([](const auto& match, Planner& plan) {
               plan.quantize(match.root());
             }));
  Net n;
  const Model model = n.finish({n.linear(n.conv(n.input()), 8, 8)});
  const Quantized result = quantize_within(model, target);
  CHECK(result.quantized_layers == 1);
  CHECK(result.layers == 2);
  check_same(model, result.model, 30);
}

TEST_CASE("the user's lists") {
  Net n;
  const Value first = n.conv(n.input());
  const Value narrow = n.conv(n.conv(first, 4), 4, 4);
  const Value product = n.linear(n.op("Reshape", {narrow, n.ints({8, 32})}));
  n.edit().rename(first.producer(), "stem (1)");
  const Model model = n.finish({product});
  const auto chosen = [&](const PlanOptions& options) {
    const Decisions d(model, tensorrt(), options);
    return d.ports(first) + "," + d.ports(narrow) + "," + d.ports(product);
  };
  CHECK(chosen({}) == "01,,01");
  CHECK(chosen({.nodes_to_exclude = {"stem (1)"}}) == ",,01");
  CHECK(chosen({.nodes_to_exclude = {"Mat.*\\d"}}) == "01,,");
  CHECK(chosen({.nodes_to_quantize = {"Conv"}}) == ",01,");
  CHECK(chosen({.op_types_to_exclude = {"Conv"}}) == ",,01");
  CHECK(chosen({.op_types_to_quantize = {"Conv"}}) == "01,,");
  CHECK_THROWS_WITH_AS(chosen({.nodes_to_exclude = {"tem"}}), doctest::Contains("'tem'"),
                       OptionError);
  CHECK_THROWS_AS(chosen({.nodes_to_quantize = {"("}}), OptionError);
  CHECK_THROWS_WITH_AS(chosen({.op_types_to_exclude = {"matmul"}}),
                       doctest::Contains("did you mean 'MatMul'"), OptionError);
}

TEST_CASE("explanations name each rule, and keep names text") {
  Net n;
  const Value conv = n.conv(n.input({1, 16, 8, 8}, "a\"\n\\&"));
  const Placement placed = place(n.finish({n.conv(n.relu(conv))}), tensorrt());
  CHECK(to_table(placed).c_str() ==
        doctest::Contains("Conv1  Conv      quantize-input   linear         a\"\\u000a\\&\n"));
  CHECK(to_json(placed).c_str() ==
        doctest::Contains(R"("rule": "linear", "port": 0, "tensor": "a\"\u000a\\&")"));
  CHECK(to_json(placed).c_str() ==
        doctest::Contains(R"("decision": "fuse", "rule": "fuse-backbone", "with": "Conv1")"));
  CHECK(to_dot(placed).c_str() == doctest::Contains(R"(label="a\"\\u000a\\&amp;")"));
  CHECK(to_dot(placed).c_str() == doctest::Contains("subgraph cluster"));
}

TEST_CASE("a placement rule that declines leaves no decision behind") {
  const auto conv = rule<"conv", op<"Conv">>(
      [](const auto& match, Planner& plan) { return plan.quantize(match.root()); });
  const auto fickle = rule<"fickle", op<"Conv">>([](const auto& match, Planner& plan) {
    plan.quantize(match.root());
    plan.quantize_output(match.root().output());
    plan.share_scale(match.root().output(), match.root().input(0));
    plan.exclude(match.root());
    return false;
  });
  Net n;
  const Model model = n.finish({n.conv(n.conv(n.input()))});
  const Placement plain = place(model, basic_target("t").add(Stage::place, conv));
  CHECK(plain.plan.inputs.size() == 4);
  CHECK(to_json(place(model, basic_target("t").add(Stage::place, rules(fickle, conv)))) ==
        to_json(plain));
}

TEST_CASE("an exclusion holds for outputs too, and one that comes too late is refused") {
  Net n;
  const Value first = n.conv(n.input());
  const Model model = n.finish({n.conv(first)});
  Target target = basic_target("t");
  target.add(Stage::place, rule<"conv", op<"Conv">>([](const auto& match, Planner& plan) {
               plan.quantize(match.root());
               plan.quantize_output(match.root().output());
             }));
  CHECK(place(model, target).plan.outputs.size() == 2);
  CHECK(place(model, target, {.nodes_to_exclude = {first.producer().name()}}).plan.outputs.size() ==
        1);
  target.add(Stage::share, exclusion<"late", op<"Conv">>.rule);
  CHECK_THROWS_WITH_AS(quantize_within(model, target), doctest::Contains("Stage::exclude"),
                       OptionError);
}

TEST_CASE("a new target raises a float16 model to the opset that its Q/DQ needs") {
  Target target = basic_target("t");
  target.add(Stage::place, rule<"conv", op<"Conv">>([](const auto& match, Planner& plan) {
               return plan.quantize(match.root());
             }));
  Net n;
  const Value weight =
      n.constant(noise(n.random, {16, 16, 1, 1}, 0.25F).cast(ElementType::float16));
  const Model model =
      n.finish({n.op("Conv", {n.input({1, 16, 8, 8}, "x", ElementType::float16), weight})});
  const Ranges ranges{{"x", {-4, 4}}};
  if (detail::newest_opset() >= 19) {
    check_same(model, quantize(model, ranges, target).model, 25);
  } else {
    CHECK_THROWS_AS(quantize(model, ranges, target), ModelError);
  }
}

TEST_CASE("a plan with a foreign id is neither drawn nor listed") {
  Net n;
  Placement placed = place(n.finish({n.conv(n.input())}), tensorrt());
  placed.plan.fusions.push_back({NodeId{1'000'000}, NodeId{1'000'000}, "mine"});
  CHECK_THROWS_AS(to_dot(placed), OptionError);
  CHECK_THROWS_AS(to_table(placed), OptionError);
}

TEST_CASE("values that inherit their scale from each other share it") {
  Net n;
  const Value x = n.input();
  const Value y = n.conv(x);
  const Model model = n.finish({y});
  const Plan plan{.inputs = {{y.producer().id(), 0, "r"}},
                  .outputs = {},
                  .ties = {{x.id(), y.id(), true, "r"}, {y.id(), x.id(), true, "r"}},
                  .fusions = {},
                  .exclusions = {}};
  CHECK(detail::measured_values(model.graph, plan).size() == 2);
}

} // namespace qfuse::testing::customization_test
