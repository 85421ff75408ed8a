#include "support/int8.hpp"
#include "support/plans.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

namespace qfuse::testing::tensorrt_modes_test {

inline const PlanOptions fp8 = {.mode = Mode::fp8};

TEST_CASE("FP8 takes wide Convs with small kernels and residual Adds, and nothing else") {
  Net n;
  const Value skip = n.relu(n.conv(n.input({1, 32, 8, 8}), 32, 32));
  const Value sum = n.op("Add", {n.conv(skip, 32, 32), skip});
  const Value pool = n.op("AveragePool", {sum}, halve);
  const Value large = n.op("Conv", {pool, n.weight({32, 32, 7, 7})}, {{"pads", Ints{3, 3, 3, 3}}});
  const Value narrow = n.conv(large, 16, 32);
  const Model model = n.finish({narrow});
  const Decisions d(model, tensorrt(), fp8);
  CHECK(d.ports(sum) == "1");
  CHECK(d.ports(pool).empty());
  CHECK(d.excluded_by(large) == "fp8-conv");
  CHECK(d.excluded_by(narrow) == "fp8-conv");
  if (detail::newest_opset() >= 19) {
    const Quantized result = quantize_within(model, tensorrt(), {-6, 6}, fp8);
    CHECK(result.layers_by_mode == std::map<Mode, std::size_t>{{Mode::fp8, 2}});
    CHECK(count(result.model, "QuantizeLinear") == 2);
    for (const Node node : result.model.graph.nodes()) {
      CHECK((!node.is("DequantizeLinear") ||
             node.input(0).element_type() == ElementType::float8e4m3fn));
    }
    const Node first = node_named(result.model, "Conv1").input(0).producer();
    CHECK(first.input(1).constant()->at<float>(0) == doctest::Approx(4.0 * 6 / 448));
    CHECK(first.input(0).producer().input(1) == first.input(1));
    check_same(model, result.model, 20);
  }
}

TEST_CASE("FP8 attention is quantized whole, at any length, where it can be one kernel") {
  const auto verdict = [](std::int64_t head, Op between, const Target& target = tensorrt()) {
    Net n;
    const Value x = n.input({1, 600, head});
    const Value scores = n.op("MatMul", {x, n.op("Transpose", {x}, {{"perm", Ints{0, 2, 1}}})});
    const Value scaled = n.op("Div", {scores, n.scalar(4)});
    const Value masked = n.op(between, {scaled, n.input({1, 1, 600}, "mask")});
    const Value mixed = n.op("MatMul", {n.op("Softmax", {masked}), x});
    const Decisions d(n.finish({mixed}), target, fp8);
    return d.ports(scores) + "," + d.ports(mixed);
  };
  CHECK(verdict(64, "Add") == "01,01");
  CHECK(verdict(512, "Add") == ",");
  CHECK(verdict(64, "Sub") == ",");
  CHECK(verdict(64, "Add", tensorrt().remove("fp8-attention")) == ",");
}

TEST_CASE("a ConvTranspose stays float beside 16 bits and in FP8") {
  Net n;
  const Value y = n.op("ConvTranspose", {n.input({1, 32, 4, 4}), n.weight({32, 32, 2, 2})});
  const Model model = n.finish({n.relu(y)});
  Target half = tensorrt();
  half.format().high_precision = ElementType::float16;
  CHECK(Decisions(model, half).excluded_by(y) == "conv-transpose");
  CHECK(Decisions(model, tensorrt(), fp8).excluded_by(y) == "conv-transpose");
}

TEST_CASE("INT4 weights come in blocks that divide their depth, for a single row too") {
  Net n;
  const Value first = n.linear(n.input({1, 256}), 256, 192);
  const Value second = n.op("Gemm", {first, n.weight({200, 192})}, {{"transB", 1}});
  const Value ragged = n.linear(second, 200, 64);
  const Model model = n.finish({ragged});
  CHECK(Decisions(model, tensorrt(), {.mode = Mode::int4}).excluded_by(ragged) == "int4-depth");
  CHECK(Decisions(model, tensorrt(), {.mode = Mode::int4, .block_size = 32}).ports(ragged) == "1");
  CHECK_THROWS_WITH_AS(place(model, tensorrt(), {.mode = Mode::int4, .block_size = 256}),
                       doctest::Contains("64 or 128"), OptionError);
  if (detail::newest_opset() >= 21) {
    const Quantized result = quantize(model, tensorrt(), PlanOptions{.mode = Mode::int4});
    const auto stored = [&](Value layer) {
      return node_named(result.model, layer.producer().name()).input(1).producer();
    };
    CHECK(stored(first).input(0).element_type() == ElementType::int4);
    CHECK(stored(first).input(1).shape() == Shape{2, 192});
    CHECK(stored(second).input(1).shape() == Shape{200, 3});
    CHECK(count(result.model, "QuantizeLinear") == 0);
    check_same(model, result.model, 14);
  }
}

TEST_CASE("dla leaves float a difference of moments, and the cube in a GELU") {
  Net n;
  const Value x = n.linear(n.input({1, 16, 32}));
  const Value cube = n.op("Mul", {x, n.op("Mul", {x, n.op("Mul", {n.scalar(0.04F), x})})});
  const Value gate = n.op("Tanh", {n.op("Mul", {n.scalar(0.8F), n.op("Add", {x, cube})})});
  const auto mean_of = [&](Value value) {
    return n.op("ReduceMean", {value}, {{"axes", Ints{2}}});
  };
  const Value mean = mean_of(gate);
  const Value squares = mean_of(n.op("Mul", {gate, gate}));
  const Value variance = n.op("Sub", {squares, n.op("Mul", {mean, mean})});
  const Value y = n.linear(n.op("Div", {gate, n.op("Sqrt", {variance})}));
  const Decisions d(n.finish({y}), dla());
  CHECK(d.excluded_by(gate) == "gelu");
  for (const Value value : {cube, variance, squares, mean}) {
    CHECK(d.ports(value).empty());
  }
  CHECK(d.ports(y) == "01");
}

TEST_CASE("what TensorRT's parser would refuse is written in another way") {
  Net n;
  const Value x = n.input({1, dynamic, 8, 8});
  const Value y = n.op("Conv", {x, n.weight({16, 1, 3, 3}), Value{}}, {{"group", 16}});
  const Model result = quantize_within(n.finish({y}), tensorrt()).model;
  check_valid(result);
  const Node conv = node_named(result, y.producer().name());
  CHECK(conv.input_count() == 2);
  const Node stating = conv.input(0).producer().input(0).producer().input(0).producer();
  REQUIRE(stating.is("Reshape"));
  CHECK(*stating.input(1).constant() == Tensor::list(Ints{0, 16, 0, 0}));
}

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("with samples, the biases take back the mean error of FP8 weights") {
  Net n;
  const Value x = n.op("Add", {n.input({1, 32, 8, 8}), n.scalar(8)});
  const Model model = n.finish({n.op("Conv", {x, n.weight({32, 32, 1, 1})})});
  const Calibrated result =
      quantize_int8(model, OnnxRuntime(), random_feeds(model), {.target = tensorrt(), .plan = fp8});
  const Model plain = quantize(model, result.ranges, tensorrt(), fp8).model;
  const std::vector<Feed> unseen = random_feeds(model, 4, 99);
  CHECK(sqnr_db(model, result.model, unseen) > sqnr_db(model, plain, unseen) + 1);
}

TEST_CASE("a product stays float if outlier tokens dominate its input") {
  Net n;
  Floats scales(2048, 1);
  scales[7] = 1000;
  const Value x = n.op("Mul", {n.input({1, 2048, 32}), n.constant({{2048, 1}, scales})});
  const Value drowned = n.linear(x);
  const Model model = n.finish({drowned, n.linear(n.input({1, 64, 32}, "other"))});
  const Calibrated result =
      quantize_int8(model, OnnxRuntime(), random_feeds(model), {.target = tensorrt()});
  CHECK(result.with_outliers == std::vector{drowned.producer().name()});
  CHECK(result.quantized_layers == 1);
}

TEST_CASE("outlier channels in front of a product are evened out at the default effort") {
  const auto run = [](float loudness, bool smooths) {
    Net n;
    Floats scales(64, 1);
    scales[5] = loudness;
    Floats weights = noise(n.random, {64, 32}, 0.125F).to_vector<float>();
    for (float& weight : std::span(weights).subspan(std::size_t{5} * 32, 32)) {
      weight /= loudness;
    }
    const Value x = n.op("Mul", {n.input({1, 64, 64}), n.constant(Tensor::list(scales))});
    const Model model = n.finish({n.op("MatMul", {x, n.constant({{64, 32}, weights})})});
    Target target = tensorrt();
    target.format().smooths = smooths;
    const Calibrated result =
        quantize_int8(model, OnnxRuntime(), random_feeds(model, 16), {.target = target});
    CHECK(result.quantized_layers == 1);
    // The ranges still serve the float model, as a cache must.
    CHECK(quantize(model, result.ranges, target).quantized_layers == 1);
    return std::pair(sqnr_db(model, result.model, random_feeds(model, 4, 99)),
                     count(result.model, "Mul"));
  };
  CHECK(run(100, true).first > run(100, false).first + 10);
  CHECK(run(1, true).second == 1);
}
#endif

} // namespace qfuse::testing::tensorrt_modes_test
