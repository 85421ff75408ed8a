#include "qfuse/accuracy/quantize.hpp"

#include "support/judge.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::refinement_test {

TEST_CASE("a survey stays within its runs, but measures every site once") {
  using Sizes = std::vector<std::size_t>;
  CHECK(detail::Schedule{32, 10, 8}.rounds(96) == Sizes{96});
  CHECK(detail::Schedule{32, 230, 30}.rounds(96) == Sizes{96, 48, 32, 30});
  CHECK(detail::Schedule{2, 1000, 8}.rounds(10) == Sizes{10, 10});
}

TEST_CASE("only nodes that make more than their share of the noise are left float") {
  const auto chosen = [](const std::vector<double>& noises, std::size_t allowance) {
    std::vector<detail::Site> sites;
    sites.reserve(noises.size());
    for (const double noise : noises) {
      sites.push_back({{static_cast<NodeId>(sites.size())}, noise});
    }
    return detail::worth_leaving_float(sites, allowance);
  };
  using Nodes = std::vector<NodeId>;
  CHECK(chosen({1, 1, 1, 1, 0, 0}, 2).empty());
  CHECK(chosen({1, 9, 1, 90, 0, 0}, 3) == Nodes{NodeId{3}, NodeId{1}});
  CHECK(chosen({1, 9, 1, 90, 2, 1}, 1) == Nodes{NodeId{3}, NodeId{4}});
}

#ifdef QFUSE_HAS_ONNXRUNTIME

const OnnxRuntime runtime;

/// A residual sum over a stream whose first channel is `gain` times the rest. It is then dropped.
Model with_stream(float gain) {
  Net net;
  Floats gains(32, 1);
  gains[0] = gain;
  const Value x = net.input({1, 16, 32});
  const Value stream = net.op("Mul", {net.linear(x), net.constant(Tensor::list(gains))});
  const Value sum = net.op("Add", {stream, net.linear(x)});
  gains[0] = 0;
  return net.finish({net.op("Mul", {sum, net.constant(Tensor::list(gains))})});
}

TEST_CASE("a sum stays float by default where outliers would round its input away") {
  const Model model = with_stream(500);
  const std::vector<Feed> feeds = random_feeds(model);
  QuantizeOptions options{.target = tensorrt()};
  const Calibrated result = quantize(model, runtime, feeds, options);
  REQUIRE(result.with_outliers.size() == 1);
  CHECK(node_named(model, result.with_outliers[0]).is("Add"));
  CHECK(result.plan.exclusions.back().rule == "outliers");
  CHECK(result.quantized_layers == 2);
  CHECK(sqnr_db(model, result.model, feeds) > 30);
  CHECK(quantize(model, calibrate(model, runtime, feeds), options).with_outliers ==
        result.with_outliers);
  CHECK(quantize(with_stream(1), runtime, feeds, options).with_outliers.empty());
  options.plan.op_types_to_quantize = {"MatMul", "Add"};
  CHECK(sqnr_db(model, quantize(model, runtime, feeds, options).model, feeds) < 10);
}

TEST_CASE("a custom rule can let outliers leave its nodes float") {
  const Model model = with_stream(500);
  const std::vector<Feed> feeds = random_feeds(model);
  for (const bool optional : {false, true}) {
    Target target = basic_target("sums");
    target.add(Stage::place,
               rule<"sum", pattern::op<"Add">>([optional](const auto& match, Planner& plan) {
                 plan.quantize(match.root());
                 plan.mark(optional ? match.root() : Node{}, Fact::optional);
               }));
    const Calibrated result = quantize(model, runtime, feeds, {.target = target});
    CHECK(result.with_outliers.empty() != optional);
    CHECK((sqnr_db(model, result.model, feeds) > 30) == optional);
  }
}

TEST_CASE("a survey finds the noise that quantizing a node alone gives") {
  Net net;
  const Value first = net.conv(net.input());
  const Value second = net.conv(net.relu(first));
  const Model model = net.finish({second, first});
  const std::vector<Feed> feeds = random_feeds(model);
  const Target target = tensorrt();
  const detail::Harness harness(model, runtime, feeds);
  Placement placed = place(model, target);
  detail::Recipe recipe{placed.model, placed.plan};
  recipe.ranges = quantize(model, runtime, feeds, {.target = target}).ranges;
  std::vector<detail::Site> sites = {{{second.producer().id()}}, {{first.producer().id()}}};
  detail::survey(harness, recipe, target, sites, {feeds.size(), 100, 2},
                 detail::Probabilities::as_they_are);
  for (const detail::Site& site : sites) {
    recipe.plan = detail::split_by_node(placed.model.graph, placed.plan).at(site.nodes[0]);
    double noise = 0;
    for (const auto& output :
         detail::Comparator(harness, model).judge(recipe.build(target), false).outputs) {
      noise += output.ratio();
    }
    CHECK(site.noise / noise == doctest::Approx(1).epsilon(0.01));
  }
}

TEST_CASE("a corrected bias takes back the rounding of a plain input, under padding too") {
  Net net;
  const Value conv = net.conv(net.input({1, 16, 2, 2}));
  const Value product = net.linear(net.input({1, 4, 32}, "z"));
  const Model model = net.finish({conv, net.op("Add", {net.weight({32}), product})});
  const std::vector<Feed> feeds = {{{"x", Tensor({1, 16, 2, 2}, Floats(64, 1.4F))},
                                    {"z", Tensor({1, 4, 32}, Floats(128, 1.4F))}}};
  const Target target = tensorrt();
  const detail::Harness harness(model, runtime, feeds);
  Placement placed = place(model, target);
  detail::Recipe recipe{placed.model, placed.plan, {}, {{"x", {0, 127}}, {"z", {0, 127}}}};
  const auto judged = [&] {
    return detail::Comparator(harness, model).judge(recipe.build(target), false).outputs;
  };
  const std::vector<detail::Energy> before = judged();
  recipe.shifts = detail::measure_shifts(harness, recipe.prepared, recipe.plan, target,
                                         recipe.ranges, recipe.filters(), detail::all_feeds);
  const std::vector<detail::Energy> after = judged();
  CHECK(after[0].db() > before[0].db() + 1);
  CHECK(after[1].db() > 100);
  // A layer that stays float keeps its bias.
  recipe.plan = {};
  CHECK(detail::worst_db(judged()) > 100);
}

TEST_CASE("the best effort takes float16, and is no worse than the default on the samples") {
  for (const ElementType type : {ElementType::float32, ElementType::float16}) {
    Net net;
    Value x = net.input({1, 16, 32}, "x", type);
    for (int layer = 0; layer < 7; ++layer) {
      const Value weight = net.constant(noise(net.random, {32, 32}, 0.2F).cast(type));
      x = net.op("Add", {x, net.op("MatMul", {x, weight})});
    }
    const Model model = net.finish({x});
    const std::vector<Feed> feeds = random_feeds(model);
    for (const Target& target : {onnxruntime_cpu(), tensorrt(), dla()}) {
      const auto figure = [&](Effort effort) {
        const Model result =
            quantize(model, runtime, feeds, {.target = target, .effort = effort}).model;
        check_valid(result);
        return sqnr_db(model, result, feeds, target.format().run_optimized);
      };
      CHECK(figure(Effort::best) >= figure(Effort::fast));
    }
  }
}

#endif

} // namespace qfuse::testing::refinement_test
