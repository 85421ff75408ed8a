#include "qfuse/measure/held_out.hpp"
#include "qfuse/measure/judged.hpp"
#include "qfuse/qfuse.hpp"

#include "support/judge.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::floor_test {

using Names = std::vector<std::string>;

Names counted_in(const Model& model) {
  Names names;
  for (const detail::JudgedTensor& tensor :
       detail::as_users_read(detail::all_outputs(model.graph, {}), model, model.graph)) {
    if (tensor.counts) {
      names.push_back(tensor.name);
    }
  }
  return names;
}

TEST_CASE("scores are judged in place of what is finally chosen from them") {
  Net net;
  const Value x = net.input({4, 32});
  const Value scores = net.linear(x);
  const Value boxes = net.linear(x);
  const Value label = net.op("ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}});
  const Value chosen = net.op("Gather", {boxes, label}, {{"axis", 1}});
  CHECK(counted_in(net.finish({chosen})) == Names{scores.name(), boxes.name()});
}

TEST_CASE("a router's choice is not final, since a layer follows") {
  Net net;
  const Value expert =
      net.op("ArgMax", {net.linear(net.input({4, 32}))}, {{"keepdims", 0}, {"axis", 1}});
  const Model model = net.finish({net.linear(net.op("Gather", {net.weight({32, 32}), expert}))});
  CHECK(counted_in(model) == Names{model.graph.outputs().front().name()});
}

#ifdef QFUSE_HAS_ONNXRUNTIME

const OnnxRuntime runtime;

/// A product that reads one huge token, which is then dropped. No weight can make up for that.
Value ruined(Net& net, Value x) {
  Floats sizes(8, 1);
  sizes[0] = 1e4F;
  const Value scales = net.constant({{8, 1}, sizes});
  return net.op("Div", {net.linear(net.op("Mul", {x, scales})), scales});
}

Model with_one_ruinous_layer() {
  Net net;
  return net.finish({net.linear(net.relu(ruined(net, net.linear(net.input({8, 32})))))});
}

TEST_CASE("with samples a floor is on, for every target, and only the ruinous layer gives way") {
  const Model model = with_one_ruinous_layer();
  const std::vector<Feed> feeds = random_feeds(model, 12);
  for (const Target& target : {onnxruntime_cpu(), tensorrt(), dla()}) {
    INFO(target.name());
    const auto figure = [&](const Calibrated& result) {
      return sqnr_db(model, result.model, random_feeds(model, 4, 99),
                     target.format().run_optimized);
    };
    QuantizeOptions options{.target = target, .float_budget = 0};
    const Calibrated plain = quantize(model, runtime, feeds, options);
    CHECK(plain.floor == 20);
    CHECK(figure(plain) > 20);
    CHECK(plain.layers == 3);

    options.plan.mode = Mode::int8;
    const Calibrated named = quantize(model, runtime, feeds, options);
    CHECK(named.floor == 10);
    CHECK(figure(named) > 10);
    CHECK(named.layers_by_mode.at(Mode::int8) >= 1);

    options.min_sqnr = no_floor;
    const Calibrated bare = quantize(model, runtime, feeds, options);
    CHECK(figure(bare) < 5);
    CHECK(summarize(bare, target).warnings.front().find("badly degraded") != std::string::npos);
  }
}

TEST_CASE("a cache does not count, nor does an output that the user leaves out") {
  Net net;
  const Value x = net.input({8, 32});
  Model model = net.finish({net.linear(net.linear(x)), net.relu(ruined(net, x))});
  const std::vector<Feed> feeds = random_feeds(model);
  QuantizeOptions options{.plan = {.mode = Mode::int8}};
  CHECK_FALSE(quantize(model, runtime, feeds, options).kept_float.empty());
  options.judged_outputs = {model.graph.outputs().front().name()};
  CHECK(quantize(model, runtime, feeds, options).kept_float.empty());

  options.judged_outputs.clear();
  const auto result_with = [&](const char* name) {
    edit_graph(model.graph, [&](Editor& edit) { edit.rename(model.graph.outputs().back(), name); });
    return quantize(model, runtime, feeds, options);
  };
  for (const char* name : {"present.0.key", "new_cached_key_0", "KVCache"}) {
    const Calibrated result = result_with(name);
    CHECK(result.kept_float.empty());
    CHECK(result.check->outputs.size() == 1);
  }
  for (const char* name : {"presentation", "uncached_score"}) {
    CHECK_FALSE(result_with(name).kept_float.empty());
  }
}

TEST_CASE("a label is kept right through the scores behind it") {
  Net net;
  const Value scores = ruined(net, net.linear(net.input({8, 32})));
  const Model model = net.finish({net.op("ArgMax", {scores}, {{"axis", 1}})});
  const Calibrated result = quantize(model, runtime, random_feeds(model), {.target = tensorrt()});
  check_valid(result.model);
  CHECK(result.model.graph.outputs().size() == 1);
  CHECK(result.quantized_layers == 1);
  CHECK(result.check->worst > 20);
}

TEST_CASE("the held-out feeds are chosen by content, and no step sees them") {
  const Model model = with_one_ruinous_layer();
  std::vector<Feed> feeds = random_feeds(model, 12);
  feeds.insert(feeds.end(), 3, Feed(feeds.front()));
  const auto first_numbers = [&] {
    std::multiset<float> seen;
    const auto look = [&](Draft& draft, Context& context) {
      context.collect(
          draft, {}, [&](const Collected& found) { seen.insert(found.feed.at("x").at<float>(0)); });
    };
    const Calibrated result =
        quantize(model, runtime, feeds,
                 {.min_sqnr = no_floor,
                  .threads = 1,
                  .pipeline = Pipeline().add({"look", Needs::samples, look})});
    CHECK(result.check->held_out);
    CHECK(seen.size() + result.check->feeds == feeds.size());
    std::multiset<float> judged;
    for (const std::size_t place : result.check->samples) {
      judged.insert(feeds[place].at("x").at<float>(0));
      CHECK_FALSE(seen.contains(feeds[place].at("x").at<float>(0)));
    }
    return judged;
  };
  const std::multiset<float> before = first_numbers();
  CHECK(before.size() >= 3);
  std::ranges::reverse(feeds);
  CHECK(first_numbers() == before);
}

TEST_CASE("validation samples judge the result, and too few samples are owned up to") {
  const Model model = with_one_ruinous_layer();
  const std::vector<Feed> few = random_feeds(model, 4);
  CHECK(quantize(model, runtime, few).check->too_few_samples);

  const std::vector<Feed> others = random_feeds(model, 5, 99);
  const Calibrated result = quantize(model, runtime, few, {.validation = others});
  CHECK(result.check->held_out);
  CHECK(result.check->feeds == 5);
  CHECK(*result.check->outputs[0].sqnr ==
        doctest::Approx(sqnr_db(model, result.model, others, true)).epsilon(0.01));
  CHECK_THROWS_AS(quantize(model, runtime, {.validation = others}), MissingSamples);
}

TEST_CASE("the same inputs give the same bytes on any number of threads") {
  const Model model = with_one_ruinous_layer();
  const std::vector<Feed> feeds = random_feeds(model, 12);
  for (const Target& target : {onnxruntime_cpu(), tensorrt()}) {
    CHECK(serialize(quantize(model, runtime, feeds, {.target = target, .threads = 1}).model) ==
          serialize(quantize(model, runtime, feeds, {.target = target, .threads = 3}).model));
  }
}

TEST_CASE("the table puts wide convolutions on integers, and leaves narrow depthwise ones float") {
  const auto integer_layers = [](std::int64_t width, std::int64_t groups, Cpu cpu) {
    Net net;
    Value x = net.input({1, width, 16, 16});
    for (int layer = 0; layer < 3; ++layer) {
      x = net.relu(net.op("Conv", {x, net.weight({width, width / groups, 3, 3})},
                          {{"group", groups}, {"pads", Ints(4, 1)}}));
    }
    const Model model = net.finish({x});
    Target target = onnxruntime_cpu();
    target.ladders = onnxruntime_ladders(cpu);
    return quantize(model, runtime, random_feeds(model), {.target = target}).check->integer_layers;
  };
  for (const Cpu cpu : {Cpu::avx2, Cpu::vnni}) {
    CHECK(integer_layers(64, 1, cpu) == 3);
    CHECK(integer_layers(24, 24, cpu) == 0);
  }
}

#endif

} // namespace qfuse::testing::floor_test
