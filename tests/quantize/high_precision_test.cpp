#include "support/int8.hpp"
#include "support/plans.hpp"

#include "qfuse/targets/onnxruntime/workarounds/as_defined.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <limits>

namespace qfuse::testing::high_precision_test {

using enum ElementType;

inline Target tensorrt_in(ElementType type) {
  Target target = tensorrt();
  target.format().high_precision = type;
  return target;
}

TEST_CASE("a high precision that cannot be had is refused") {
  Net n;
  const Model model = n.finish({n.conv(n.input())});
  CHECK_THROWS_AS(quantize_within(model, tensorrt_in(int8)), OptionError);
  Target cpu = onnxruntime_cpu();
  cpu.format().high_precision = float16;
  CHECK_THROWS_WITH_AS(quantize_within(model, cpu), doctest::Contains("tensorrt"), OptionError);
  if (detail::newest_opset() < 19) {
    CHECK_THROWS_WITH_AS(quantize_within(model, tensorrt_in(float16)),
                         doctest::Contains("opset 19"), ModelError);
  }
}

#ifdef QFUSE_HAS_ONNXRUNTIME

/// A model quantized on noise, which has to keep `least_db` with every result rounded.
class Narrowed {
public:
  explicit Narrowed(const Model& original, const Target& target = tensorrt_in(float16),
                    double least_db = 25) {
    const Calibrated result =
        quantize_int8(original, OnnxRuntime(), random_feeds(original), {.target = target});
    model = result.model;
    check_valid(model);
    REQUIRE(result.check->feeds == 4);
    for (const CheckResult::Output& output : result.check->outputs) {
      CHECK(output.sqnr.value_or(0) > least_db);
    }
    check_same(original, detail::as_rounded(model, target.format().high_precision), least_db);
  }

  Model model;

  /// The type in which the producer of a value computes.
  [[nodiscard]] ElementType operator[](Value value) const {
    return node_named(model, value.producer().name()).output().element_type();
  }
};

TEST_CASE("all but the interface takes 16 bits, scales too") {
  for (const ElementType type : {float16, bfloat16}) {
    Net n;
    const Value hidden = n.relu(n.batch_norm(n.conv(n.input())));
    const Value large = n.op("Resize", {hidden, {}, n.constant(Tensor::list(Floats{1, 1, 2, 2}))});
    const Value y = n.op("Sigmoid", {n.conv(large)});
    const Narrowed result(n.finish({y, hidden}), tensorrt_in(type));
    CHECK(result[y] == type);
    CHECK(result[large] == type);
    CHECK(count(result.model, "Cast") == 3);
    for (const Node node : result.model.graph.nodes()) {
      CHECK((!node.is("DequantizeLinear") || node.input(1).element_type() == type));
    }
  }
}

TEST_CASE("what would overflow or underflow stays float32") {
  for (const float gain : {400.0F, 1e-3F}) {
    Net n;
    const Value x = n.op("Mul", {n.conv(n.input()), n.scalar(gain)});
    const Value square = n.op("Mul", {x, x});
    const Value y = n.conv(n.op("Mul", {square, n.scalar(0.2F / gain / gain)}));
    const Narrowed result(n.finish({y}), tensorrt_in(float16), 20);
    CHECK(result[x] == float16);
    CHECK(result[square] == float32);
    CHECK(result[y] == float16);
  }
}

TEST_CASE("a layer that overflows reads a DQ of its own type, with the scale of its Q") {
  Net n;
  const Value x = n.relu(n.conv(n.input()));
  const Value loud = n.op("Conv", {x, n.constant(noise(n.random, {16, 16, 1, 1}, 1e4F))});
  const Value quiet = n.conv(x);
  const Narrowed result(n.finish({loud, quiet}));
  CHECK(result[loud] == float32);
  CHECK(result[quiet] == float16);
  for (const Value layer : {loud, quiet}) {
    const Node pair = node_named(result.model, layer.producer().name()).input(0).producer();
    REQUIRE(pair.is("DequantizeLinear"));
    CHECK(pair.input(1).constant()->at<float>(0) ==
          pair.input(0).producer().input(1).constant()->at<float>(0));
  }
}

TEST_CASE("a variance stays float32, with or without statistics") {
  Net n;
  const Value x = n.linear(n.input({1, 16, 32}));
  const Value mean = n.op("ReduceMean", {n.op("Pow", {x, n.scalar(2)})}, {{"axes", Ints{-1}}});
  const Value normed = n.op("Div", {x, n.op("Sqrt", {n.op("Add", {mean, n.scalar(1e-12F)})})});
  const Value y = n.linear(normed);
  const Model model = n.finish({y});
  const Narrowed result(model);
  CHECK(result[mean] == float32);
  CHECK(result[y] == float16);
  CHECK(count(result.model, "Cast") == 4);
  const Model unmeasured = quantize_within(model, tensorrt_in(float16)).model;
  CHECK(node_named(unmeasured, mean.producer().name()).output().element_type() == float32);
}

TEST_CASE("an operator between two float32 ones stays float32 to save two Casts") {
  Net n;
  const Value between = n.op("Neg", {n.op("Elu", {n.conv(n.input())})});
  const Value y = n.conv(n.op("Elu", {between}));
  Target target = tensorrt_in(float16);
  target.format().float32_op_types = {"Elu"};
  const Narrowed result(n.finish({y}), target);
  CHECK(result[between] == float32);
  CHECK(count(result.model, "Cast") == 4);
}

TEST_CASE("a mask is made to fit, unless its fill is also an output") {
  for (const ElementType type : {float16, bfloat16}) {
    for (const bool exposed : {false, true}) {
      Net n;
      const Value x = n.input({1, 16, 32});
      const Value scores = n.linear(x, 32, 32);
      const Value hidden = n.op("Less", {x, n.scalar(0)});
      const Value fill = n.scalar(std::numeric_limits<float>::lowest());
      const Value masked = n.op("Add", {scores, n.op("Where", {hidden, fill, n.scalar(0)})});
      const Value shares = n.op("Softmax", {masked});
      const Model model =
          exposed ? n.finish({shares, n.op("Max", {masked, n.scalar(-9)})}) : n.finish({shares});
      const Narrowed result(model, tensorrt_in(type));
      CHECK(result[masked] == (exposed ? float32 : type));
      CHECK(result[scores] == type);
    }
  }
}

TEST_CASE("extents, indices and phases keep every bit") {
  Net n;
  const Value x = n.conv(n.input({dynamic, 16, 8, 8}));
  const Value extent = n.op("Cast", {n.op("Shape", {x})}, {{"to", 1}});
  const Value many = n.op("Mul", {extent, n.scalar(257)});
  const Value angle = n.op("Mul", {n.input({1, 8}, "time"), n.scalar(1000)});
  const Narrowed result(n.finish({x, many, n.op("Sin", {angle})}));
  CHECK(result[many] == float32);
  CHECK(result[angle] == float32);
}

TEST_CASE("statistics and samples give the same model") {
  Net n;
  const Model model = n.finish({n.conv(n.relu(n.conv(n.input())))});
  const Statistics statistics = calibrate(model, OnnxRuntime(), random_feeds(model));
  CHECK(serialize(quantize(model, statistics, {.target = tensorrt_in(float16)}).model) ==
        serialize(Narrowed(model).model));
}

TEST_CASE("a floor holds for the converted model") {
  Net n;
  const Model model = n.finish({n.conv(n.relu(n.conv(n.input())))});
  QuantizeOptions options{.target = tensorrt_in(bfloat16), .min_sqnr = 42};
  const Calibrated result = quantize_int8(model, OnnxRuntime(), random_feeds(model), options);
  CHECK(result.score >= 42);
  CHECK(result.check->outputs.at(0).sqnr.value() == doctest::Approx(*result.score).epsilon(1e-3));
  options.min_sqnr = 70;
  CHECK_THROWS_WITH_AS(quantize_int8(model, OnnxRuntime(), random_feeds(model), options),
                       doctest::Contains("in bfloat16"), OptionError);
}

TEST_CASE("the rounded copy overflows where float16 would") {
  Net n(19);
  const Value x = n.op("Cast", {n.input({1, 64})}, {{"to", 10}});
  const Value gain = n.constant(Tensor::scalar(6e4F).cast(float16));
  const Value y = n.op("Cast", {n.op("Div", {n.op("Mul", {x, gain}), gain})}, {{"to", 1}});
  const Model rounded = detail::as_rounded(n.finish({y}), float16);
  auto session = OnnxRuntime().open(rounded, {.optimize = false});
  const std::vector<float> got =
      session.run(random_feeds(rounded).front()).at(0).to_vector<float>();
  CHECK(std::ranges::any_of(got, [](float number) { return std::isinf(number); }));
}

TEST_CASE("a search for float16 races against float16") {
  Net n;
  const Model model = n.finish({n.conv(n.relu(n.conv(n.input())))});
  std::size_t trials = 0;
  const auto benchmark = [&](const Model& trial) {
    ++trials;
    CHECK(node_named(trial, "Conv1").output().element_type() == float16);
    return 1.0 + static_cast<double>(count(trial, "QuantizeLinear"));
  };
  const Tuned tuned = autotune(model, OnnxRuntime(), random_feeds(model), benchmark,
                               {.target = tensorrt_in(float16)}, {.schemes_per_pattern = 2});
  CHECK(trials >= 2);
  CHECK(tuned.quantized_layers == 0);
  check_same(model, tuned.model, 50);
}

#endif

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("from a cache, what may overflow float16 stays float32, and the rest does not") {
  for (const float factor : {3.0F, 30000.0F}) {
    Net n;
    const Value x = n.input({1, 16, 64});
    const Value product = n.op("Mul", {n.op("Mul", {n.linear(x, 64, 64), n.scalar(factor)}), x});
    const Model model = n.finish({n.op("Neg", {product})});
    Ranges ranges = {{"x", {-4, 4}}};
    allow_gaps(ranges, place(model, tensorrt_in(float16)));
    const Model result = quantize(model, ranges, tensorrt_in(float16)).model;
    CHECK(result.graph[product.id()].element_type() == (factor < 10 ? float16 : float32));
    CHECK(sqnr_db(model, detail::as_defined(detail::as_rounded(result, float16)),
                  random_feeds(model)) > 25);
  }
}

TEST_CASE("a CastLike between layers loads in float16") {
  Net n;
  const Value x = n.input({1, 16, 32});
  const Value counts = n.op("Cast", {x}, {{"to", static_cast<int>(int32)}});
  const Value sum = n.op("Add", {n.op("CastLike", {n.linear(x), n.scalar(0)}),
                                 n.op("CastLike", {counts, n.scalar(0)})});
  const Narrowed result(n.finish({n.linear(sum)}));
  CHECK(count(result.model, "CastLike") == 0);
}

TEST_CASE("no Cast goes from float16 to float16") {
  Net n;
  const Value cast =
      n.op("Cast", {n.linear(n.input({1, 16, 32}))}, {{"to", static_cast<int>(float32)}});
  const Model model = n.finish({n.linear(n.op("Sigmoid", {cast}))});
  const Model result = quantize_within(model, tensorrt_in(float16)).model;
  for (const Node node : result.graph.nodes()) {
    CHECK_FALSE((node.is("Cast") && node.input(0).element_type() == node.output().element_type()));
  }
}
#endif

} // namespace qfuse::testing::high_precision_test
