#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/measure/compare.hpp"
#include "qfuse/qfuse.hpp"
#include "qfuse/support/file.hpp"

#include "support/int8.hpp"
#include "support/judge.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::calibrate_test {

TEST_CASE("statistics quantize the model that they are of, with no runner, and no other") {
  Net net;
  const Model model = net.finish({net.conv(net.input())});
  Statistics statistics;
  statistics.fingerprint = detail::fingerprint(model.graph);
  CHECK_THROWS_WITH_AS(quantize(model, statistics), doctest::Contains("lack tensor"), DataError);
  detail::Recorded::in(statistics)["x"].add(Tensor::list<float>({-1, 2}), true);
  const Calibrated result =
      quantize(model, statistics, {.target = tensorrt(), .method = Method::max});
  CHECK(result.ranges == Ranges{{"x", {-1, 2}}});
  check_valid(result.model);
  CHECK_THROWS_AS(quantize(model, statistics, {.effort = Effort::best}), OptionError);
  ++statistics.fingerprint;
  CHECK_THROWS_WITH_AS(quantize(model, statistics), doctest::Contains("another model"), DataError);
}

#ifdef QFUSE_HAS_ONNXRUNTIME

const OnnxRuntime runtime;

Model residual() {
  Net net;
  const Value skip = net.relu(net.batch_norm(net.conv(net.input({dynamic, 16, 4, 4}))));
  return net.finish({net.op("Add", {net.conv(net.relu(net.conv(skip))), skip})});
}

/// Seven layers, of which the fourth reads a tensor in which one row is an outlier.
Model with_weak_layer() {
  Net net;
  Floats scales(16, 1);
  scales[0] = 1000;
  Value x = net.input({1, 16, 32});
  for (int layer = 0; layer < 7; ++layer) {
    x = layer == 3 ? net.op("Mul", {x, net.constant(Tensor({16, 1}, scales))}) : x;
    x = net.op("Tanh", {net.linear(x)});
  }
  return net.finish({x});
}

TEST_CASE("order, batching, threads and sharding change no byte") {
  const Model model = residual();
  const std::vector<Feed> feeds = random_feeds(model, 6);
  std::string joined;
  for (const Feed& feed : feeds) {
    joined += detail::as_text(feed.at("x").bytes());
  }
  const std::vector<Feed> batched = {
      {{"x", detail::owning(ElementType::float32, {6, 16, 4, 4}, joined)}}};
  const std::vector<Feed> reversed(feeds.rbegin(), feeds.rend());
  Statistics shards = calibrate(model, runtime, std::vector(feeds.begin() + 2, feeds.end()));
  shards.merge(calibrate(model, runtime, std::vector(feeds.begin(), feeds.begin() + 2)));
  CHECK(shards == calibrate(model, runtime, feeds));
  for (const Method method : {Method::max, Method::entropy, Method::percentile, Method::mse}) {
    QuantizeOptions options{.method = method, .threads = 1};
    const std::string plain = serialize(quantize_int8(model, runtime, feeds, options).model);
    options.threads = 3;
    CHECK(serialize(quantize_int8(model, runtime, reversed, options).model) == plain);
    CHECK(serialize(quantize_int8(model, runtime, batched, options).model) == plain);
    CHECK(quantize(model, shards, options).quantized_layers == 3);
  }
  check_same(model, quantize(model, shards).model, 25, true);
}

TEST_CASE("a floor leaves just the weak layer float, by SQNR or by the caller's metric") {
  const Model model = with_weak_layer();
  const std::vector<Feed> feeds = random_feeds(model);
  CHECK(quantize_int8(model, runtime, feeds, {.min_sqnr = -5}).kept_float.empty());
  const Calibrated result = quantize_int8(model, runtime, feeds, {.min_sqnr = 15});
  CHECK(result.kept_float == std::vector<std::string>{"MatMul8"});
  CHECK(result.score.value() >= 15);
  CHECK(result.score.value() == doctest::Approx(sqnr_db(model, result.model, feeds, true)));

  const Metric thrift = [](const Model& candidate) {
    return -static_cast<double>(count(candidate, "QuantizeLinear"));
  };
  CHECK(quantize_int8(model, runtime, feeds, {.min_sqnr = -4, .metric = thrift})
            .layers_by_mode.at(Mode::int8) == 4);
  CHECK_THROWS_WITH_AS(quantize_int8(model, runtime, feeds, {.min_sqnr = 1, .metric = thrift}),
                       doctest::Contains("out of reach"), OptionError);
}

TEST_CASE("the best effort evens out channels, and compare sees through that") {
  Net net;
  Floats loud(16, 1);
  Floats quiet(16, 1);
  loud[0] = 200;
  quiet[0] = 1 / loud[0];
  const auto times = [&](const Floats& factors, const Shape& shape) {
    Floats weights = noise(net.random, {16, 16, 1, 1}, 0.25F).to_vector<float>();
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] *= factors[shape[0] == 16 ? i / 16 : i % 16];
    }
    return net.constant(Tensor({16, 16, 1, 1}, weights));
  };
  const Value hidden = net.relu(net.op("Conv", {net.input(), times(loud, {16, 1})}));
  const Model model = net.finish({net.op("Conv", {hidden, times(quiet, {1, 16})})});
  const std::vector<Feed> feeds = random_feeds(model, 8);
  const std::vector<Feed> unseen = random_feeds(model, 4, 99);
  for (const Target& target : {onnxruntime_cpu(), tensorrt()}) {
    const bool optimize = target.format().run_optimized;
    const Model fast = quantize_int8(model, runtime, feeds, {.target = target}).model;
    const Model best = quantize_int8(model, runtime, feeds,
                                     {.target = target, .effort = Effort::best, .threads = 1})
                           .model;
    CHECK(sqnr_db(model, best, unseen, optimize) > sqnr_db(model, fast, unseen, optimize) + 10);
    CHECK(serialize(quantize_int8(model, runtime, feeds,
                                  {.target = target, .effort = Effort::best, .threads = 3})
                        .model) == serialize(best));

    const Comparison found = compare(model, best, runtime, unseen);
    CHECK(found.outputs.at(0).sqnr == doctest::Approx(sqnr_db(model, best, unseen, optimize)));
    REQUIRE(found.layers.size() == 2);
    CHECK(found.layers[0].name == detail::label(model.graph.outputs()[0].producer()));
    CHECK(found.layers[1].sqnr > 30);
    CHECK(found.quantized.bytes == serialize(best).size());
  }
  CHECK_THROWS_AS(compare(model, residual(), runtime, unseen), ModelError);
}

TEST_CASE("the best effort leaves a layer float where that gains much") {
  const Model model = with_weak_layer();
  const Calibrated result =
      quantize_int8(model, runtime, random_feeds(model), {.effort = Effort::best});
  CHECK(std::ranges::count(result.kept_float, "MatMul8") == 1);
  CHECK(result.kept_float.size() <= 2);
}

TEST_CASE("a session outlives the model whose weights it was lent") {
  auto session = [] {
    Net net;
    return OnnxRuntime::open(net.finish(
        {net.op("Add", {net.input({1, 8192}), net.constant(Tensor::list(Floats(8192, 2)))})}));
  }();
  CHECK(session.run({{"x", Tensor({1, 8192}, Floats(8192, 1))}}).at(0) ==
        Tensor({1, 8192}, Floats(8192, 3)));
}

#endif

} // namespace qfuse::testing::calibrate_test
