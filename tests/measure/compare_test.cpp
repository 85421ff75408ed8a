#include "qfuse/measure/compare.hpp"
#include "qfuse/measure/injector.hpp"
#include "qfuse/qfuse.hpp"

#include "support/int8.hpp"
#include "support/judge.hpp"
#include "support/protos.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

namespace qfuse::testing::compare_test {

using detail::energy_of;

Tensor strings(const std::vector<std::string>& words) { return {{std::ssize(words)}, words}; }

TEST_CASE("what holds no numbers is not measured, and so is not exact") {
  const Tensor nan = Tensor::list(Floats{std::nanf("")});
  const Tensor empty = Tensor::list(Floats{});
  for (const Tensor& tensor : {Tensor{}, nan, empty}) {
    CHECK_FALSE(energy_of(tensor, tensor).measured());
    CHECK_FALSE(energy_of(tensor, tensor).sizes_differ());
  }
  CHECK(energy_of(nan, Tensor::list(Floats{1})).ruined());
  CHECK(energy_of(Tensor::list(Ints{1 << 30}), Tensor::list(Ints{(1 << 30) + 1})).noise == 1);
  CHECK(energy_of(strings({"a", "b"}), strings({"a", "c"})).ratio() == 0.5);
}

TEST_CASE("a feed of another size is counted, and stays out of the sums") {
  detail::Energy energy = energy_of(Tensor::list(Floats{1}), Tensor::list(Floats{1, 2}));
  CHECK_FALSE(energy.measured());
  energy += energy_of(Tensor::list(Floats{3, 4}), Tensor::list(Floats{4, 3}));
  CHECK(energy.measured());
  CHECK(energy.sizes_differ());
  CHECK(energy.ratio() == doctest::Approx(2.0 / 25));
  CHECK(energy.cosine() == doctest::Approx(24.0 / 25));
  CHECK(detail::worst_db({energy}) == -300);
}

TEST_CASE("a feed that has float's size by luck does not decide between two models") {
  const auto with_sizes = [](const std::vector<std::size_t>& sizes) {
    detail::Energy energy;
    for (const std::size_t size : sizes) {
      energy += energy_of(Tensor::list(Floats(100, 1)), Tensor::list(Floats(size, 1.5F)));
    }
    return std::vector{energy};
  };
  CHECK(detail::gain_db(with_sizes({100, 110, 90}), with_sizes({101, 101, 99})) > 15);
  CHECK(detail::gain_db(with_sizes({100, 100, 90}), with_sizes({100, 100, 50})) == 0);
  CHECK(detail::gain_db(with_sizes({100, 100, 100}), with_sizes({101, 101, 99})) < 0);
}

TEST_CASE("top-1 agreement follows the class axis") {
  const auto share = [](const std::string& type, const std::string& node, const Shape& shape) {
    const Model model =
        model_from("g (" + type + " x) => (" + type + " y) { y = " + node + "(x) }");
    detail::Top1 top1(model.graph.outputs()[0]);
    top1.add(Tensor(shape, Floats{1, 2, 3, 4}), Tensor(shape, Floats{2, 1, 3, 4}));
    return top1.share();
  };
  CHECK(share("float[2, 2]", "Neg", {2, 2}) == 0.5);
  CHECK(share("float[1, 2, 1, 2]", "Softmax<axis = 1>", {1, 2, 1, 2}) == 1.0);
  CHECK_FALSE(share("float[1, 2, 1, 2]", "Neg", {1, 2, 1, 2}));
  CHECK_FALSE(share("float[1, T]", "Neg", {1, 4}));
}

#ifdef QFUSE_HAS_ONNXRUNTIME

const OnnxRuntime runtime;

/// A user's runner that cannot give a model's first output.
struct Withholding {
  struct Opened {
    decltype(OnnxRuntime::open(Model{})) inner;
    [[nodiscard]] std::vector<Tensor> run(const Feed& feed) const {
      std::vector<Tensor> outputs = inner.run(feed);
      outputs.at(0) = {};
      return outputs;
    }
  };
  static Opened open(const Model& model, const SessionOptions& options) {
    return {OnnxRuntime::open(model, options)};
  }
};

TEST_CASE("an output that the runner cannot give has no figure, and no floor") {
  Net net;
  const Value y = net.linear(net.input({1, 16, 32}));
  const Model model = net.finish({net.op("Shape", {y}), y});
  const std::vector<Feed> feeds = random_feeds(model);
  const Model result = quantize_int8(model, runtime, feeds).model;
  const Comparison found = compare(model, result, Withholding(), feeds);
  CHECK(std::isnan(found.outputs.at(0).sqnr));
  CHECK(found.output_details.at(0).why_unmeasured.c_str() == doctest::Contains("runner"));
  CHECK(found.output_details.at(1).cosine.value_or(0) > 0.999);
  CHECK(found.output_details.at(1).top1.value_or(0) > 0.9);
  CHECK_THROWS_WITH_AS(quantize(model, Withholding(), feeds, {.min_sqnr = 10}),
                       doctest::Contains("'shape2' cannot be measured"), OptionError);
}

TEST_CASE("float16 is quantized as onnx defines it") {
  const auto rounding = [](bool quantized) {
    Net net(19);
    const Value x = net.input({1, 4096}, "x", ElementType::float16);
    const Value step = net.constant(Tensor::scalar(0x1p-5F).cast(ElementType::float16));
    const Value zero = net.constant(Tensor::scalar(std::int8_t{0}));
    const Value y = quantized ? net.op("DequantizeLinear",
                                       {net.op("QuantizeLinear", {x, step, zero}), step, zero})
                              : net.op("Identity", {x});
    net.edit().rename(y, "y");
    return net.finish({y});
  };
  const Model model = rounding(false);
  // Unit signal, against noise of step^2 / 12.
  CHECK(compare(model, rounding(true), runtime, random_feeds(model)).outputs.at(0).sqnr ==
        doctest::Approx(40.9).epsilon(0.01));
}

/// Layers and sums on the rows that the first layer selects, some hundreds of them.
Model selecting() {
  Net net;
  const Value hidden = net.linear(net.input({2048, 32}));
  const Value sum = net.op("Add", {hidden, net.linear(hidden)});
  const Value score = net.op("ReduceMean", {sum}, {{"axes", Ints{1}}, {"keepdims", 0}});
  const Value rows =
      net.op("Compress", {sum, net.op("Greater", {score, net.scalar(0)})}, {{"axis", 0}});
  const Value more = net.op("Add", {net.linear(rows), rows});
  return net.finish({net.linear(net.op("Add", {net.linear(more), more}))});
}

TEST_CASE("an output whose size depends on the numbers is explained, and survives the search") {
  const Model model = selecting();
  const std::vector<Feed> feeds = random_feeds(model, 2);
  for (const Target& target : {onnxruntime_cpu(), tensorrt()}) {
    const Calibrated best = quantize_int8(
        model, runtime, feeds, {.target = target, .effort = Effort::best, .float_budget = 0});
    const Comparison::Output output = compare(model, best.model, runtime, feeds).output_details[0];
    CHECK(output.resized_feeds > 0);
    CHECK_FALSE(output.sqnr <= -300);

    const Calibrated held =
        quantize_int8(model, runtime, feeds, {.target = target, .min_sqnr = 20});
    CHECK(held.quantized_layers >= 2);
    CHECK(sqnr_db(model, held.model, feeds, target.format().run_optimized) >= 20);
  }
}

TEST_CASE("an error is injected only where it fits") {
  const Model model = selecting();
  const NodeId early = node_named(model, "MatMul1").id();
  const NodeId late = model.graph.outputs()[0].producer().id();
  const std::vector<NodeId> nodes = {early, late};
  CHECK(detail::resizable_among(model.graph, nodes) == std::set<NodeId>{late});
  const std::vector<Feed> feeds = random_feeds(model, 1);
  const detail::AnySource source(feeds);
  const detail::Harness harness(model, runtime, source);
  const detail::Injector inject(harness, model, nodes);
  const Tensor exact = inject(feeds[0], {}, {}).at(0);
  const std::map<NodeId, Tensor> errors = {
      {early, Tensor({2048, 32}, Floats(std::size_t{2048} * 32, 0.5F))},
      {late, Tensor(exact.shape(), Floats(exact.size(), 1))}};
  CHECK(inject(feeds[0], {&late, 1}, errors).at(0).at<float>(5) == exact.at<float>(5) + 1);
  const Tensor resized = inject(feeds[0], {&early, 1}, errors).at(0);
  CHECK(resized.shape() != exact.shape());
  CHECK(inject(feeds[0], nodes, errors).at(0) == resized);
}

TEST_CASE("NaN that the model discards spoils no figure") {
  Net net;
  Floats signs(std::size_t{16} * 32, 1);
  std::fill_n(signs.begin(), 32, -1);
  const Value x = net.input({1, 16, 32});
  const Value roots =
      net.op("Sqrt", {net.op("Mul", {net.op("Abs", {x}), net.constant(Tensor({16, 32}, signs))})});
  const Value rows = net.linear(net.linear(roots));
  const Model model = net.finish(
      {net.linear(net.op("Slice", {rows, net.ints({1}), net.ints({16}), net.ints({1})}))});
  const std::vector<Feed> feeds = random_feeds(model);
  for (const Target& target : {onnxruntime_cpu(), tensorrt()}) {
    const Calibrated result = quantize_int8(
        model, runtime, feeds, {.target = target, .effort = Effort::best, .min_sqnr = 25});
    CHECK(result.quantized_layers == 3);
    const Comparison found = compare(model, result.model, runtime, feeds);
    REQUIRE(found.layers.size() == 3);
    for (const auto& [name, sqnr] : found.layers) {
      CHECK((sqnr > 25 && sqnr < 60));
    }
  }
}

TEST_CASE("a model for TensorRT is timed although ONNX Runtime would fuse it wrongly") {
  Net net;
  const Model model =
      net.finish({net.op("MatMul", {net.input({2, 16, 32}), net.weight({2, 32, 32})})});
  const std::vector<Feed> feeds = random_feeds(model);
  const Model result = quantize_int8(model, runtime, feeds, {.target = tensorrt()}).model;
  REQUIRE(count(result, "DequantizeLinear") == 2);
  CHECK(compare(model, result, runtime, feeds).quantized.milliseconds > 0);
}

TEST_CASE("the noise starts at the layer that makes it, and not at the noisiest") {
  Net net;
  Floats scales(32, 1);
  scales[0] = 100;
  const Value early = net.linear(net.linear(net.input({1, 16, 32})));
  const Value loud = net.op("Mul", {early, net.constant(Tensor::list(scales))});
  Floats weights = noise(net.random, {32, 32}, 0.2F).to_vector<float>();
  std::fill_n(weights.begin(), 32, 0);
  const Value weak = net.op("MatMul", {loud, net.constant(Tensor({32, 32}, weights))});
  const Model model = net.finish({net.linear(net.linear(weak))});
  const std::vector<Feed> feeds = random_feeds(model);
  for (const Target& target : {onnxruntime_cpu(), tensorrt()}) {
    const Comparison found = compare(
        model,
        quantize_int8(model, runtime, feeds, {.target = target, .method = Method::max}).model,
        runtime, feeds);
    REQUIRE_FALSE(found.drops.empty());
    CHECK(found.drops[0].name == weak.producer().name());
    CHECK(found.drops[0].inputs_sqnr > found.drops[0].result_sqnr + 15);
  }
}

#endif

} // namespace qfuse::testing::compare_test
