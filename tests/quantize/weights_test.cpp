#include "qfuse/emit/weights.hpp"

#include "support/int8.hpp"
#include "support/judge.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::weight_rounding_test {

detail::QuantizedWeight stored(Value result, bool saturates) {
  const Node layer = result.producer();
  const Spec spec = detail::constant_spec(layer, 1, {}, OpTable()[layer.op()]);
  return detail::quantize_weight(layer.input(1), spec, {layer, 1, spec, saturates}, {});
}

TEST_CASE("a kernel's rounding errors cancel, and none reaches a whole step") {
  Net net;
  const Value conv = net.conv(net.input());
  const auto [integers, scales, zeros] = stored(conv, false);
  const auto weights = conv.producer().input(1).constant()->view<float>();
  for (std::size_t kernel = 0; kernel < weights.size(); kernel += 9) {
    float sum = 0;
    float largest = 0;
    for (std::size_t i = kernel; i < kernel + 9; ++i) {
      const float error = integers.at<float>(i) - weights[i] / scales[kernel / 144];
      sum += error;
      largest = std::max(largest, std::fabs(error));
    }
    CHECK((std::fabs(sum) <= 0.501F && largest < 1));
  }
}

TEST_CASE("only neighbours of one sign make a saturating target give up range") {
  Net net;
  const Value weight = net.constant(Tensor({2, 2}, Floats{1, 1, -1, 1}));
  const Value product = net.op("MatMul", {net.input({1, 2}), weight});
  CHECK(stored(product, true).integers.to_vector<int>() == std::vector{127, 64, -127, 64});
  CHECK(stored(product, false).integers.to_vector<int>() == std::vector{127, 127, -127, 127});
}

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("whole-range weights are checked as a processor with VNNI would run them") {
  Net n;
  const Value weight = n.constant({{8, 16, 1, 1}, Floats(128, 0.5F)});
  const Model model = n.finish({n.op("Conv", {n.input(), weight})});
  const std::vector<Feed> feeds = {{{"x", Tensor({1, 16, 8, 8}, Floats(1024, 1))}}};
  Target target = onnxruntime_cpu();
  target.format().saturates = false;
  const Calibrated result =
      quantize_int8(model, OnnxRuntimeWithOps().without_saturation(), feeds, {.target = target});
  CHECK(result.check->integer_layers == 1);
  CHECK(result.check->outputs.front().sqnr > 40);
}

TEST_CASE("ONNX Runtime's integer kernels do not saturate on the largest inputs") {
  struct Case {
    Op op;
    Shape input;
    Shape weight;
    Attributes attributes{};
  };
  for (const Case& layer :
       std::vector<Case>{{"Conv", {1, 16, 5, 5}, {16, 16, 3, 3}},
                         {"Conv", {1, 3, 5, 5}, {64, 3, 2, 2}},
                         {"Conv", {1, 1, 5, 5}, {64, 1, 3, 3}},
                         {"Conv", {1, 20, 5, 5}, {16, 5, 1, 1}, {{"group", 4}}},
                         {"Conv", {1, 16, 5, 5}, {32, 1, 3, 3}, {{"group", 16}}},
                         {"Conv", {1, 16, 5, 5}, {16, 1, 3, 3}, {{"group", 16}}},
                         {"Conv", {1, 7, 5, 5}, {7, 1, 2, 2}, {{"group", 7}}},
                         {"MatMul", {4, 33}, {33, 32}},
                         {"Gemm", {4, 33}, {32, 33}, {{"transB", 1}}}}) {
    Net net;
    const Value x = net.input(layer.input);
    const Value y = net.op(layer.op, {x, net.constant(noise(net.random, layer.weight, 1, 1))},
                           layer.attributes);
    const Model model = net.finish({y});
    const Shape& shape = layer.weight;
    const auto terms = static_cast<float>(shape.size() == 2 ? 33 : shape[1] * shape[2] * shape[3]);
    const Quantized result =
        quantize(model, {{"x", {0, 1}}, {y.name(), {-terms, 3 * terms}}}, onnxruntime_cpu());
    REQUIRE(result.quantized_layers == 1);
    // The same model on both sides: as written, and with integer kernels.
    CHECK(sqnr_db(result.model, result.model, {{{"x", noise(net.random, layer.input, 0, 1)}}},
                  true) > 50);
  }
}
#endif

} // namespace qfuse::testing::weight_rounding_test
