// Modes as decisions of a plan: who may ask for them, what is refused, and ready-made numbers.
#include "qfuse/plan/placement.hpp"
#include "support/plans.hpp"

namespace qfuse::testing::modes_test {

inline Model two_layers() {
  Net n;
  return n.finish({n.linear(n.op("Erf", {n.conv(n.input())}), 8, 32)});
}

TEST_CASE("a target refuses the modes that it lacks") {
  CHECK_THROWS_WITH_AS(place(two_layers(), basic_target("mine"), {.mode = Mode::int4}),
                       "target 'mine' has no mode 'int4'; it has int8, auto", OptionError);
  CHECK_THROWS_AS(place(two_layers(), dla(), {.node_modes = {{"Conv1", Mode::dynamic}}}),
                  OptionError);
  CHECK_THROWS_AS(
      place(two_layers(), onnxruntime_cpu(), {.node_modes = {{"Conv1", Mode::automatic}}}),
      OptionError);
  CHECK(quantize_within(two_layers(), dla(), {-6, 6}, {.node_modes = {{"Conv1", Mode::floating}}})
            .quantized_layers == 1);
  CHECK(mode_named(to_string(Mode::int8_weights)) == Mode::int8_weights);
}

TEST_CASE("without samples, the modes that need none are named") {
  CHECK_THROWS_WITH_AS(quantize(two_layers(), onnxruntime_cpu(), {.mode = Mode::int8}),
                       doctest::Contains("dynamic, int8-weights, int4"), OptionError);
  CHECK_THROWS_AS(quantize(two_layers(), tensorrt()), MissingSamples);
}

TEST_CASE("a user's rule sees the mode, and static rules stand back") {
  using namespace builtin;
  Target target = basic_target("mine");
  target.modes().push_back(Mode::int8_weights);
  target.add(Stage::place, rules(rule<"static", linear_op>(QuantizeRoot{}),
                                 rule<"weight", all_of<linear_op, in_mode<Mode::int8_weights>>>(
                                     [](const auto& match, Planner& plan) {
                                       return plan.quantize_input(match.root(), 1);
                                     })));
  const Quantized result = quantize(two_layers(), target, {.mode = Mode::int8_weights});
  CHECK(count(result.model, "QuantizeLinear") == 0);
  CHECK(count(result.model, "DequantizeLinear") == 2);
  CHECK(result.plan.nodes.begin()->second.precision->reason.text == "weight");
  check_same(two_layers(), result.model, 30);
}

TEST_CASE("a search gives each layer a mode with a reason, and the user's choice prevails") {
  const Target target = onnxruntime_cpu();
  const PlanOptions options{.node_modes = {{"Conv1", Mode::floating}}};
  Placement placed = place(two_layers(), target, options);
  detail::Precisions chosen;
  for (const char* name : {"Conv1", "MatMul3"}) {
    chosen[{{}, node_named(placed.model, name).id()}] = {{Mode::dynamic},
                                                         {Cause::step, "measured"}};
  }
  placed.plan = detail::make_plan(placed.model, target, options, chosen);
  CHECK(placed.plan.of(chosen.begin()->first).exclusion->cause == Cause::option);
  CHECK(placed.plan.of(chosen.rbegin()->first).mode() == Mode::dynamic);
  CHECK(to_json(placed).find(R"("rule": "measured")") != std::string::npos);
  check_same(two_layers(), apply_plan(placed.model, placed.plan, target, {}), 30, true);
}

TEST_CASE("a named node is quantized or refused") {
  const auto with = [](const PlanOptions& options) {
    return quantized_inputs(place(two_layers(), onnxruntime_cpu(), options).plan);
  };
  CHECK_THROWS_WITH_AS(with({.nodes_to_quantize = {"Conv1", "Erf2"}}),
                       doctest::Contains("Erf node 'Erf2'"), OptionError);
  CHECK_THROWS_WITH_AS(with({.node_modes = {{"Conv1", Mode::int4}}}),
                       doctest::Contains("can have int8-weights"), OptionError);
  CHECK_THROWS_AS(with({.node_modes = {{"Erf2", Mode::dynamic}}}), OptionError);
  CHECK_THROWS_AS(with({.node_modes = {{"typo", Mode::floating}}}), OptionError);
  CHECK(with({.node_modes = {{".*", Mode::int4}}}) == 2);
  CHECK(with({.nodes_to_exclude = {"Conv1"}, .nodes_to_quantize = {"Conv1", "MatMul3"}}) == 2);
  Net n;
  const Model rectified = n.finish({n.relu(n.linear(n.input({4, 32})))});
  CHECK_NOTHROW(place(rectified, onnxruntime_cpu(), {.nodes_to_quantize = {"MatMul1", "Relu2"}}));
}

TEST_CASE("a plan can bring the numbers of a weight") {
  Net n;
  const Model model = n.finish({n.linear(n.input({4, 32}), 32, 2)});
  const auto result_with = [&](Mode mode, std::int8_t number, std::size_t scales, float zero) {
    Placement placed = place(model, onnxruntime_cpu(), {.mode = mode});
    placed.plan.nodes[node_named(placed.model, "MatMul1").id()].integers[1] = {
        {Tensor({32, 2}, std::vector<std::int8_t>(64, number)), std::vector(scales, 0.25F),
         std::vector(scales, zero)}};
    return apply_plan(placed.model, placed.plan, onnxruntime_cpu(), {});
  };
  Net same;
  const Value halves = same.constant({{32, 2}, std::vector(64, 0.5F)});
  const Value x = same.input({4, 32});
  const Model wanted = same.finish({same.op("MatMul", {x, halves})});
  check_same(wanted, result_with(Mode::int4, 5, 2, 3), 30, true);
  check_same(wanted, result_with(Mode::dynamic, 2, 2, 0), 30, true);
  CHECK_THROWS_WITH_AS(result_with(Mode::int4, 8, 2, 0), doctest::Contains("type"), OptionError);
  CHECK_THROWS_WITH_AS(result_with(Mode::int4, 5, 3, 0), doctest::Contains("shape"), OptionError);
  CHECK_THROWS_WITH_AS(result_with(Mode::dynamic, 100, 2, 0), doctest::Contains("saturate"),
                       OptionError);
}

} // namespace qfuse::testing::modes_test
