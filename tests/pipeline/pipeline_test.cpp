#include "qfuse/adapters/eigen.hpp"
#include "qfuse/qfuse.hpp"

#include "support/judge.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::pipeline_test {

using Names = std::vector<std::string>;

TEST_CASE("steps are added, replaced and removed by name, those on trial too") {
  Pipeline steps;
  steps.add({"a"}).add(if_better("trial", {{"b"}, {"a"}}));
  steps.insert_after("a", {"c"}).insert_before("b", {"d"}).replace("b", {"e"});
  CHECK(steps.names() == Names{"a", "c", "trial", "d", "e", "a", "c"});
  CHECK(steps.remove("a").names() == Names{"c", "trial", "d", "e", "c"});
  CHECK_THROWS_WITH_AS(steps.remove("b"), doctest::Contains("it has c, trial"), OptionError);
}

std::vector<Mode> modes_of(const Target& target) {
  std::vector<Mode> modes = target.modes();
  modes.push_back(Mode::automatic);
  return modes;
}

TEST_CASE("more effort only extends the default's steps") {
  for (const Target& target : {onnxruntime_cpu(), tensorrt(), dla()}) {
    for (const Mode mode : modes_of(target)) {
      const Names usual = default_pipeline(target, {.plan = {.mode = mode}}).names();
      Names best =
          default_pipeline(target, {.plan = {.mode = mode}, .effort = Effort::best}).names();
      REQUIRE(best.size() > usual.size());
      best.resize(usual.size());
      CHECK(best == usual);
    }
  }
}

TEST_CASE("a step that needs more than the call has is refused by its name") {
  const QuantizeOptions options{.pipeline = Pipeline().add({"mine", Needs::statistics})};
  CHECK_NOTHROW(check_options(options, Needs::statistics));
  CHECK_THROWS_WITH_AS(check_options(options, Needs::ranges), doctest::Contains("'mine'"),
                       MissingSamples);
}

#ifdef QFUSE_HAS_ONNXRUNTIME

const OnnxRuntime runtime;

/// Products on a stream with `outliers` in two channels, or else convolutions.
Model drawn_model(unsigned seed, float outliers) {
  Net net;
  net.random.seed(seed);
  if (seed % 2 == 0) {
    Value x = net.input();
    for (unsigned layer = 0; layer < 2 + seed % 3; ++layer) {
      x = net.op("Add", {x, net.relu(net.conv(x))});
    }
    return net.finish({net.conv(x)});
  }
  Floats sizes(64, 1);
  sizes[3] = sizes[40] = outliers;
  Value x = net.input({1, 32, 64});
  for (unsigned layer = 0; layer < 2; ++layer) {
    const Value uneven = net.op("Mul", {net.op("Tanh", {x}), net.constant(Tensor::list(sizes))});
    Floats weights = noise(net.random, {64, 64}, 0.15F).to_vector<float>();
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] /= sizes[i / 64];
    }
    x = net.op("MatMul", {uneven, net.constant({{64, 64}, weights})});
  }
  return net.finish({x});
}

TEST_CASE("on every target more effort is never worse, and a floor that is met changes nothing") {
  for (unsigned seed = 0; seed < 4; ++seed) {
    const Model model = drawn_model(seed, seed < 2 ? 100 : 5);
    const std::vector<Feed> feeds = random_feeds(model);
    for (const Target& target : {onnxruntime_cpu(), tensorrt(), dla()}) {
      for (const Mode mode : modes_of(target)) {
        INFO(target.name(), " ", to_string(mode), ", seed ", seed);
        QuantizeOptions options{target, {.mode = mode}};
        const Calibrated usual = quantize(model, runtime, feeds, options);
        REQUIRE(usual.score >= usual.floor);
        options.effort = Effort::best;
        CHECK(quantize(model, runtime, feeds, options).score >= usual.score);
        options.effort = Effort::fast;
        options.min_sqnr = usual.score;
        CHECK(serialize(quantize(model, runtime, feeds, options).model) == serialize(usual.model));
      }
    }
  }
}

TEST_CASE("apply_plan makes quantize's model of what place returns") {
  Target half = tensorrt();
  half.format().high_precision = ElementType::float16;
  for (const Model& model : {drawn_model(0, 1), drawn_model(1, 100)}) {
    const std::vector<Feed> feeds = random_feeds(model);
    for (const Target& target : {onnxruntime_cpu(), half}) {
      const QuantizeOptions options{.target = target, .effort = Effort::best, .rounding = gptq()};
      const auto [prepared, plan] = place(model, runtime, feeds, options);
      check_same(model, prepared, 90);
      CHECK(serialize(apply_plan(prepared, plan, target)) ==
            serialize(quantize(model, runtime, feeds, options).model));
    }
  }
}

void zero_first_layer(Draft& draft, Context& context) {
  const Layer layer = context.layers(draft).front();
  const Matrix weights = layer.weights.matrix();
  draft.set_integers(layer, layer.integers({layer.grid(weights)}), "zeros");
}

TEST_CASE("a user's step gets the floor, and on trial it is dropped if it does harm") {
  const Model model = drawn_model(1, 1);
  const std::vector<Feed> feeds = random_feeds(model);
  const Step harm{"zeros", Needs::ranges, zero_first_layer};
  const auto with = [&](const Step& step, double floor = no_floor) {
    QuantizeOptions options{.plan = {.mode = Mode::int8}, .min_sqnr = floor};
    options.pipeline = default_pipeline(onnxruntime_cpu(), options).add(step);
    return quantize(model, runtime, feeds, options);
  };
  CHECK(with(harm).check->outputs.at(0).sqnr < 1);
  CHECK(serialize(with(if_better("try", {harm})).model) == serialize(with({"nothing"}).model));
  const Calibrated held = with(harm, 25);
  CHECK(held.kept_float.size() == 1);
  CHECK(sqnr_db(model, held.model, feeds, true) >= 25);
}

TEST_CASE("a layer that goes from 8 bits to 16 keeps its integers, and not its bias's shift") {
  Net net;
  const Model model = net.finish({net.conv(net.input())});
  bool has_run = false;
  const auto widen = [&](Draft& draft, Context& context) {
    zero_first_layer(draft, context);
    const Layer layer = context.layers(draft).front();
    draft.shift_bias(layer, std::vector<double>(layer.weights.outputs(), 1), "shift");
    CHECK(context.plan(draft).of(layer.at).bias_shift);
    draft.set_precision(layer.at, {Mode::int16}, {Cause::step, "wide"});
    CHECK(context.plan(draft).of(layer.at).integers.contains(1));
    CHECK(!context.plan(draft).of(layer.at).bias_shift);
    has_run = true;
  };
  QuantizeOptions options{.target = qnn(), .plan = {.mode = Mode::int8}, .min_sqnr = no_floor};
  options.pipeline = Pipeline().add(steps::calibrate()).add({"widen", Needs::ranges, widen});
  quantize(model, runtime, random_feeds(model), options);
  CHECK(has_run);
}

TEST_CASE("a rewrite drops the integers and the ranges that it makes stale") {
  Net net;
  const Value sum = net.op("Mul", {net.input({16, 32}), net.scalar(1)});
  const Value product = net.linear(sum);
  const Model model = net.finish({product});
  const std::vector<Feed> feeds = random_feeds(model);
  Context context(model, runtime, feeds, {.target = tensorrt()});
  Draft draft = context.first_draft();
  context.run(steps::calibrate(), draft);
  zero_first_layer(draft, context);
  const Draft before = draft;
  draft.rewrite([&](Model& changed) {
    edit_graph(changed.graph, [&](Editor& edit) {
      const Node layer = changed.graph[product.producer().id()];
      Floats weights = layer.input(1).constant()->to_vector<float>();
      std::ranges::transform(weights, weights.begin(), [](float weight) { return weight / 8; });
      edit.set_input(layer, 1, edit.add_constant({{32, 32}, weights}));
      edit.set_input(layer.input(0).producer(), 1, edit.add_constant(Tensor::scalar(8.0F)));
    });
  });
  CHECK(context.score(before) < 1);
  CHECK(context.score(draft) > 30);
}

#endif

} // namespace qfuse::testing::pipeline_test
