#include "support/plans.hpp"

#include "qfuse/emit/scales.hpp"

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

TEST_CASE("the user's lists mean the source model, whatever is folded") {
  Net n;
  const Value conv = n.conv(n.input());
  const Value normalized = n.batch_norm(conv);
  const Value product = n.linear(n.op("Reshape", {n.relu(normalized), n.ints({32, 32})}));
  const Value sum = n.op("Add", {product, n.weight({32})});
  n.edit().rename(conv.producer(), "");
  n.edit().rename(sum.producer(), "MatMul");
  const Model model = n.finish({sum});
  const auto chosen = [&](const PlanOptions& options) {
    const Decisions d(model, onnxruntime_cpu(), options);
    return d.ports(normalized) + "," + d.ports(sum);
  };
  CHECK(chosen({.op_types_to_exclude = {"MatMul"}}) == "01,");
  CHECK(chosen({.op_types_to_quantize = {"MatMul"}}) == ",01");
  CHECK(chosen({.op_types_to_exclude = {"Gemm", "Add", "BatchNormalization"}}) == "01,01");
  CHECK(chosen({.nodes_to_exclude = {conv.name()}}) == ",01");
  CHECK(chosen({.nodes_to_exclude = {normalized.producer().name()}}) == ",01");
  CHECK(chosen({.nodes_to_quantize = {"MatMul"}}) == ",01");
  CHECK(to_table(place(model, onnxruntime_cpu())).find("\nconv1 ") != std::string::npos);
}

TEST_CASE("a node that a target fuses goes by the type of its layer, and by any of its names") {
  Target target = basic_target("t");
  target.prepare = [](Model& model) {
    rewrite(model.graph, rule<"fuse", chain<as<"conv", op<"Conv">>, op<"Relu">>>(
                             [](const auto& match, Editor& edit) {
                               edit.fuse(match, "my::ConvRelu", match["conv"_c].inputs());
                             }));
  };
  Net n;
  const Value y = n.relu(n.conv(n.input()));
  const Model model = n.finish({y});
  CHECK_FALSE(Decisions(model, target, {.op_types_to_exclude = {"Conv"}}).excluded_by(y).empty());
  CHECK_FALSE(Decisions(model, target, {.nodes_to_exclude = {"Conv1"}}).excluded_by(y).empty());
  CHECK(Decisions(model, target, {.op_types_to_exclude = {"Relu"}}).excluded_by(y).empty());
}

TEST_CASE("no meaning is read from a tensor's name") {
  Net n;
  const Value x = n.input();
  const Value small = n.op("Tanh", {x});
  n.edit().rename(small, "x/float32");
  const Model model = n.finish({n.conv(x), n.conv(small)});
  CHECK_THROWS_WITH_AS(quantize(model, Ranges{{"x", {-99, 99}}}, tensorrt()),
                       doctest::Contains("'x/float32'"), DataError);
}

TEST_CASE("a rule is replaced in its place, by one that may match elsewhere") {
  Net n;
  const Value conv = n.conv(n.input(), 4);
  const Value narrow = n.conv(conv, 4, 4);
  const Value last = n.op("Tanh", {narrow});
  const Model model = n.finish({last});
  Target target = tensorrt();
  const std::vector<std::string> before = target.rule_names();
  target.replace("narrow-conv", exclusion<"mine", op<"Tanh">>);
  std::vector<std::string> expected = before;
  std::replace(expected.begin(), expected.end(), std::string("narrow-conv"), std::string("mine"));
  CHECK(target.rule_names() == expected);
  CHECK(Decisions(model, target).ports(narrow) == "01");
  CHECK(Decisions(model, target).excluded_by(last) == "mine");
  CHECK(Decisions(model, target.remove("mine")).excluded_by(last) == "graph-output");
  CHECK_THROWS_AS(target.replace("mine", exclusion<"again", op<"Tanh">>), OptionError);
}

TEST_CASE("a new target has facts of its own, and reuses the built-in backbone") {
  using namespace builtin;
  constexpr auto early = fact<"early">;
  Target target = basic_target("t");
  target.add(Stage::classify, rule<"early", op<"Conv", input<0, graph_input>>>(MarkRoot<early>{}))
      .add(backbone<"backbone", conv_batch_norm>)
      .add(Stage::place, rules(rule<"first", marked<early>>(InTurn<QuantizeRoot, StartPartition>{}),
                               rule<"fuse", backbone_step>(JoinPartition{})));
  Net n;
  const Value pool = n.op("MaxPool", {n.relu(n.batch_norm(n.conv(n.input())))}, halve);
  const Value second = n.conv(pool);
  const Decisions d(n.finish({second}), target);
  CHECK(d.is_fused(pool));
  CHECK(d.ports(second).empty());
}

TEST_CASE("masks and vectors are rules, which can be removed") {
  Net n;
  const Value absolute = n.op("Abs", {n.input()});
  const Value vector = n.op("Tanh", {n.input({16}, "v")});
  const Value sloped = n.op("PRelu", {absolute, n.input({1, 16, 1, 1}, "slope")});
  const Model model = n.finish({sloped, vector, n.conv(sloped)});
  const Decisions usual(model, dla());
  CHECK(usual.ports(absolute) + usual.ports(vector) == "");
  CHECK(usual.ports(sloped) == "01");
  const Decisions open(model, dla().remove("mask").remove("vector"));
  CHECK(open.ports(absolute) + open.ports(vector) == "00");
}

TEST_CASE("the order of a Concat's inputs does not change what fuses after it") {
  std::vector<std::size_t> edges;
  for (const bool first : {true, false}) {
    Net n;
    const Value conv = n.conv(n.input());
    const Value other = n.input({1, 16, 8, 8}, "z");
    const Value joined =
        n.op("Concat", {first ? conv : other, first ? other : conv}, {{"axis", 1}});
    const Value sum = n.op("Add", {n.relu(joined), n.relu(n.input({1, 32, 8, 8}, "skip"))});
    edges.push_back(quantized_inputs(place(n.finish({n.conv(sum, 16, 32)}), tensorrt()).plan));
  }
  CHECK(edges[0] == edges[1]);
}

TEST_CASE("explanations name each rule, and keep names text") {
  Net n;
  const Value conv = n.conv(n.input({1, 16, 8, 8}, "a\"\n\\&"));
  const Placement placed = place(n.finish({n.conv(n.relu(conv))}), tensorrt());
  CHECK(to_table(placed).c_str() ==
        doctest::Contains("Conv1  Conv      quantize-input   linear         a\"\\u000a\\&\n"));
  std::string json = to_json(placed);
  std::erase_if(json, [](char letter) { return letter == ' ' || letter == '\n'; });
  CHECK(json.c_str() == doctest::Contains(R"("port":0,"rule":"linear","tensor":"a\"\n\\&")"));
  CHECK(json.c_str() == doctest::Contains(R"("rule":"fuse-backbone","with":"Conv1")"));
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
  CHECK(quantized_inputs(plain.plan) == 4);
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
  CHECK(quantized_outputs(place(model, target).plan) == 2);
  CHECK(quantized_outputs(
            place(model, target, {.nodes_to_exclude = {first.producer().name()}}).plan) == 1);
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
  placed.plan.nodes[NodeId{1'000'000}].fused_into = {NodeId{1'000'000}};
  CHECK_THROWS_AS(to_dot(placed), OptionError);
  CHECK_THROWS_AS(to_table(placed), OptionError);
}

TEST_CASE("values that inherit their scale from each other share it") {
  Net n;
  const Value x = n.input();
  const Value y = n.conv(x);
  const Model model = n.finish({y});
  Plan plan;
  plan.nodes[y.producer().id()].inputs[0] = {};
  plan.values[x.id()].ties = {{{y.id(), true}}};
  plan.values[y.id()].ties = {{{x.id(), true}}};
  CHECK(detail::measured_values(model.graph, plan).size() == 2);
}

} // namespace qfuse::testing::customization_test
