#include "support/plans.hpp"

#include "qfuse/model/files/save.hpp"

namespace qfuse::testing::insertion_test {

TEST_CASE("scales and zero points") {
  const Format asymmetric{.activations = ElementType::uint8, .symmetric = false};
  const auto affine = [](Range range, const Format& format) {
    const detail::Affine found =
        detail::affine_for(range, detail::activation_spec(format), ElementType::float32);
    return std::pair(found.scale, found.zero_point);
  };
  CHECK(affine({-254, 10}, {}) == std::pair(2.0F, 0));
  CHECK(affine({-55, 200}, asymmetric) == std::pair(1.0F, 55));
  CHECK(affine({10, 510}, asymmetric) == std::pair(2.0F, 0));
  CHECK(affine({0, 0}, asymmetric) == std::pair(1.0F, 0));
  CHECK(detail::storable_scale(1e-12, {}, ElementType::float16) == 0x1p-24F);
}

TEST_CASE("a range is narrowed to what its readers tell apart") {
  Net n;
  const Value x = n.input();
  const Value a = n.conv(x);
  const Value b = n.conv(x);
  const Value c = n.conv(x);
  const auto swish = [&](Value v) {
    return n.op("Mul",
                {v, n.op("Clip", {n.op("Add", {v, n.scalar(3)}), n.scalar(0), n.scalar(6)})});
  };
  n.finish({swish(a), n.op("HardSigmoid", {b}), swish(c), c});
  CHECK(detail::clipped({-20, 20}, a, 254).min == doctest::Approx(-3.09).epsilon(0.01));
  CHECK(detail::clipped({-20, 20}, a, 254).max == 20);
  CHECK(detail::clipped({-20, 20}, b, 254).max == doctest::Approx(2.52).epsilon(0.01));
  CHECK(detail::clipped({-20, 20}, c, 254) == Range{-20, 20});
}

TEST_CASE("weights are int8, with a scale for each output channel") {
  Net n;
  const Value x = n.input({16, 32});
  const Value image = n.input({1, 16, 4, 4}, "image");
  const std::vector<Value> layers = {
      n.conv(image, 24),
      n.op("ConvTranspose", {image, n.constant(noise(n.random, {16, 24, 1, 1}, 0.25F))}),
      n.linear(x, 32, 24), n.op("Gemm", {x, n.weight({24, 32})}, {{"transB", 1}}),
      n.op("Gemm", {x, n.weight({32, 24})})};
  const Model model = n.finish({layers[0], n.relu(layers[1]), layers[2], layers[3], layers[4]});
  const Quantized result = quantize_within(model, tensorrt());
  std::string axes;
  for (const Value layer : layers) {
    const Node stored = node_named(result.model, layer.producer().name()).input(1).producer();
    CHECK(stored.input(0).element_type() == ElementType::int8);
    CHECK(stored.input(1).shape() == Shape{24});
    axes += std::to_string(stored.attribute<std::int64_t>("axis", -1));
  }
  CHECK(axes == "01101");
  CHECK(result.quantized_layers == 5);
  CHECK(count(result.model, "QuantizeLinear") == 2);
  check_same(model, result.model, 30);

  Target target = tensorrt();
  target.format().float_weights = true;
  const Model unstored = quantize_within(model, target).model;
  CHECK(count(unstored, "QuantizeLinear") == 7);
  check_same(model, unstored, 30);
}

TEST_CASE("zero channels, overflowing biases and shared weights come out right") {
  Net n;
  std::vector<float> weights = noise(n.random, {16, 16, 3, 3}, 1.0F / 12).to_vector<float>();
  std::fill_n(weights.begin(), 144, 0.0F);
  std::transform(weights.begin() + 144, weights.begin() + 288, weights.begin() + 144,
                 [](float w) { return w * 1e-9F; });
  const Value weight = n.constant(Tensor({16, 16, 3, 3}, weights));
  const Value x = n.input();
  const Model model =
      n.finish({n.op("Conv", {x, weight}),
                n.op("Conv", {x, weight, n.constant(Tensor::list(Floats(16, 1.3F)))})});
  check_same(model, quantize_within(model, onnxruntime_cpu()).model, 28, true);
  const Model shared = quantize_within(model, tensorrt()).model;
  CHECK(count(shared, "DequantizeLinear") == 2);
  check_same(model, shared, 28);
}

TEST_CASE("a plan that quantizes a dead activation gives it a usable scale") {
  Net n;
  const Value dead = n.relu(n.op("Neg", {n.op("Abs", {n.input()})}));
  const Model model = n.finish({n.conv(dead)});
  const Placement placed = place(model, tensorrt());
  const Model result = apply_plan(placed.model, placed.plan, tensorrt(), {{dead.name(), {0, 0}}});
  CHECK(node_named(result, dead.name() + "/Q").input(1).constant()->at<float>(0) == 1);
  check_same(model, result);
}

TEST_CASE("quantizing twice changes nothing") {
  Net n;
  const Model once =
      quantize_within(n.finish({n.conv(n.relu(n.conv(n.input())))}), tensorrt()).model;
  CHECK(serialize(quantize_within(once, tensorrt()).model) == serialize(once));
}

TEST_CASE("missing and unusable ranges, and weights that are not finite, are errors") {
  Net n;
  const Value x = n.input({16, 16});
  const Model model =
      n.finish({n.op("MatMul", {x, n.constant(Tensor({16, 16}, Floats(256, NAN)))})});
  CHECK_THROWS_WITH_AS(quantize(model, Ranges{}, tensorrt()),
                       doctest::Contains("no range for tensor 'x'"), DataError);
  CHECK_THROWS_AS(quantize_within(model, tensorrt(), {0, INFINITY}), DataError);
  CHECK_THROWS_AS(quantize_within(model, tensorrt(), {1, -1}), DataError);
  CHECK_THROWS_WITH_AS(quantize_within(model, tensorrt()), doctest::Contains("'c1'"), ModelError);
}

TEST_CASE("quantizing nothing gives the reason") {
  Net n;
  const Model model = n.finish({n.linear(n.input({1, 32}))});
  CHECK(quantize_within(model, tensorrt()).warning ==
        "no layer is quantized: layers are excluded: 1 by 'gemv'");
  CHECK(quantize_within(model, onnxruntime_cpu()).warning.empty());
}

} // namespace qfuse::testing::insertion_test
