#include "qfuse/measure/sensitivity.hpp"
#include "qfuse/qfuse.hpp"

#include "support/int8.hpp"
#include "support/judge.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::effort_test {

TEST_CASE("a survey stays within its runs, but measures every site once") {
  using Sizes = std::vector<std::size_t>;
  CHECK(detail::Schedule{32, 10, 8}.rounds(96) == Sizes{96});
  CHECK(detail::Schedule{32, 230, 30}.rounds(96) == Sizes{96, 48, 32, 30});
  CHECK(detail::Schedule{2, 1000, 8}.rounds(10) == Sizes{10, 10});
}

#ifdef QFUSE_HAS_ONNXRUNTIME

const OnnxRuntime runtime;

/// A residual sum over a stream whose first channel is `gain` times the rest. It is then dropped.
Model with_stream(float gain) {
  Net net;
  Floats scales(32, 1);
  scales[0] = gain;
  const Value x = net.input({1, 16, 32});
  const Value stream = net.op("Mul", {net.linear(x), net.constant(Tensor::list(scales))});
  const Value sum = net.op("Add", {stream, net.linear(x)});
  scales[0] = 0;
  return net.finish({net.op("Mul", {sum, net.constant(Tensor::list(scales))})});
}

TEST_CASE("a sum stays float by default where outliers would round its input away") {
  const Model model = with_stream(500);
  const std::vector<Feed> feeds = random_feeds(model);
  QuantizeOptions options{.target = tensorrt()};
  const Calibrated result = quantize_int8(model, runtime, feeds, options);
  REQUIRE(result.with_outliers.size() == 1);
  CHECK(node_named(model, result.with_outliers[0]).is("Add"));
  CHECK(result.plan.of(node_named(model, result.with_outliers[0]).id()).exclusion->cause ==
        Cause::outliers);
  CHECK(result.quantized_layers == 2);
  CHECK(sqnr_db(model, result.model, feeds) > 30);
  CHECK(quantize(model, calibrate(model, runtime, feeds), options).with_outliers ==
        result.with_outliers);
  CHECK(quantize_int8(with_stream(1), runtime, feeds, options).with_outliers.empty());
  options.plan.op_types_to_quantize = {"MatMul", "Add"};
  CHECK(sqnr_db(model, quantize_int8(model, runtime, feeds, options).model, feeds) < 10);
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
    const Calibrated result = quantize_int8(model, runtime, feeds, {.target = target});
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
  Context context(model, runtime, feeds, {.target = tensorrt()});
  const Draft draft = context.first_draft();
  const std::vector<NodeGroup> groups = {{{{}, second.producer().id()}},
                                         {{{}, first.producer().id()}}};
  const std::vector<Sensitivity> found = context.sensitivity(draft, groups, {100, 2});
  for (std::size_t i = 0; i < groups.size(); ++i) {
    Plan alone = context.plan(draft);
    std::erase_if(alone.nodes, [&](const auto& entry) { return entry.first != groups[i][0].id; });
    double noise = 0;
    for (const auto& output :
         compare(model, apply_plan(draft.model(), alone, tensorrt()), runtime, feeds).outputs) {
      noise += std::pow(10, -output.sqnr / 10);
    }
    CHECK(found[i].noise / noise == doctest::Approx(1).epsilon(0.01));
  }
}

TEST_CASE("a corrected bias takes back the rounding of a plain input, under padding too") {
  Net net;
  const Value conv = net.conv(net.input({1, 16, 2, 2}));
  const Value product = net.linear(net.input({1, 4, 32}, "z"));
  const Model model = net.finish({conv, net.op("Add", {net.weight({32}), product})});
  const std::vector<Feed> feeds = {{{"x", Tensor({1, 16, 2, 2}, Floats(64, 1.4F))},
                                    {"z", Tensor({1, 4, 32}, Floats(128, 1.4F))}}};
  Context context(model, runtime, feeds, {.target = tensorrt()});
  Draft draft = context.first_draft();
  draft.set_ranges({{"x", {0, 127}}, {"z", {0, 127}}});
  // The worst output comes first.
  const auto judged = [&] { return compare(model, context.build(draft), runtime, feeds).outputs; };
  const auto before = judged();
  context.run(steps::correct_bias(), draft);
  const auto after = judged();
  CHECK(after[0].sqnr >
        std::ranges::find(before, after[0].name, &Comparison::Entry::name)->sqnr + 1);
  CHECK(after[1].sqnr > 100);
  // A layer that stays float keeps its bias.
  for (const Layer& layer : context.layers(draft)) {
    draft.withdraw(layer.at, {});
  }
  CHECK(context.score(draft) > 100);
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
            quantize_int8(model, runtime, feeds, {.target = target, .effort = effort}).model;
        check_valid(result);
        return sqnr_db(model, result, feeds, target.format().run_optimized);
      };
      CHECK(figure(Effort::best) >= figure(Effort::fast));
    }
  }
}

/// `layers` products, of which the one in the middle reads an outlier token that is then dropped.
Model with_noisy_layer(int layers) {
  Net net;
  Value x = net.input({8, 32});
  Floats scales(8, 1);
  scales[0] = 300;
  for (int layer = 0; layer < layers; ++layer) {
    const auto scaled = [&](Op op, Value value) {
      return layer == layers / 2 ? net.op(op, {value, net.constant({{8, 1}, scales})}) : value;
    };
    const Value product = scaled("Div", net.linear(scaled("Mul", x)));
    x = net.op("Add", {x, net.op("Mul", {net.op("Tanh", {product}), net.scalar(0.1F)})});
  }
  return net.finish({x});
}

TEST_CASE("the float budget decides whether the best effort leaves a layer float") {
  const Model model = with_noisy_layer(8);
  const std::vector<Feed> feeds = random_feeds(model);
  const auto kept = [&](double budget) {
    return quantize_int8(model, runtime, feeds, {.effort = Effort::best, .float_budget = budget})
        .kept_float;
  };
  CHECK(kept(0).empty());
  CHECK_FALSE(kept(10).empty());
  CHECK_THROWS_AS(kept(-1), OptionError);
}

TEST_CASE("with more sites than runs, a survey still finds the noisiest") {
  const Model model = with_noisy_layer(110);
  const std::vector<Feed> feeds = random_feeds(model, 1);
  Context context(model, runtime, feeds);
  const Draft draft = context.first_draft();
  std::vector<NodeGroup> groups;
  for (const Layer& layer : context.layers(draft)) {
    groups.push_back({layer.at});
  }
  const std::vector<Sensitivity> found = context.sensitivity(draft, groups, {10, 1});
  CHECK(std::ranges::max_element(found, {}, &Sensitivity::noise) - found.begin() == 55);
}

TEST_CASE("a floor takes a bounded number of trials, and reports each") {
  const Model model = with_noisy_layer(60);
  std::size_t trials = 0;
  const auto progress = [&](std::string_view task, std::size_t /*done*/, std::size_t /*total*/) {
    trials += task == "reaching the floor" ? 1U : 0U;
    return true;
  };
  const Calibrated result = quantize_int8(model, runtime, random_feeds(model, 1),
                                          {.min_sqnr = 90, .threads = 1, .progress = progress});
  CHECK(result.kept_float.size() > 48);
  CHECK(trials > 0);
  CHECK(trials <= 12);
}

TEST_CASE("a deep convolution's quiet channels are amplified for as long as they are integers") {
  for (const bool is_output : {false, true}) {
    Net net;
    Floats bias(8);
    bias[0] = 100;
    const Value loud = net.op(
        "Conv",
        {net.input({1, 144, 4, 4}), net.weight({8, 144, 3, 3}), net.constant(Tensor::list(bias))},
        same_3x3);
    const Value quiet =
        net.op("Atan", {net.op("Slice", {loud, net.ints({1}), net.ints({8}), net.ints({1})})});
    const Model model = net.finish(is_output ? std::vector{quiet, loud} : std::vector{quiet});
    const auto figure = [&](Effort effort) {
      const Model result =
          quantize_int8(model, runtime, random_feeds(model), {.effort = effort}).model;
      check_same(model, result, 10);
      return sqnr_db(model, result, random_feeds(model, 4, 99), true);
    };
    CHECK(figure(Effort::best) > figure(Effort::fast) + 6);
  }
}

TEST_CASE("a range ends where what follows the tensor stops caring") {
  // The Conv's result reaches far below zero, where the Relu behind the difference hides it.
  Net net;
  const Value x = net.input();
  Floats bias(16);
  bias[0] = -40;
  const Value low =
      net.op("Conv", {x, net.weight({16, 16, 3, 3}), net.constant(Tensor::list(bias))}, same_3x3);
  const Model model = net.finish({net.relu(net.op("Sub", {low, x}))});
  const std::vector<Feed> unseen = random_feeds(model, 4, 99);
  const Calibrated usual = quantize_int8(model, runtime, random_feeds(model));
  const Calibrated best =
      quantize_int8(model, runtime, random_feeds(model), {.effort = Effort::best});
  CHECK(usual.ranges.at(low.name()).min < -40);
  CHECK(best.ranges.at(low.name()).min > -10);
  CHECK(sqnr_db(model, best.model, unseen, true) > sqnr_db(model, usual.model, unseen, true) + 5);
}

#endif

} // namespace qfuse::testing::effort_test
