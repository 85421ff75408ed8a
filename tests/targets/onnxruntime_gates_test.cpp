#include "qfuse/qfuse.hpp"

#include "support/int8.hpp"
#include "support/plans.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::onnxruntime_gates_test {

/// A block of MobileNetV3, with HardSwish as an operator or spelt out in one of two ways.
Model efficient_block(int spelling = 0) {
  Net net;
  const Value x = net.conv(net.input());
  const auto relu6 = [&] {
    return net.op("Clip", {net.op("Add", {x, net.scalar(3)}), net.scalar(0), net.scalar(6)});
  };
  const Value y = spelling == 0 ? net.op("HardSwish", {x})
                  : spelling == 1
                      ? net.op("Div", {net.op("Mul", {x, relu6()}), net.scalar(6)})
                      : net.op("Mul", {net.op("Mul", {relu6(), net.scalar(1.0F / 6)}), x});
  const Value mean = net.op("ReduceMean", {y}, {{"axes", Ints{-1, -2}}});
  const Value gate = net.op("HardSigmoid", {net.op("Conv", {mean, net.weight({16, 16, 1, 1})})});
  return net.finish({net.conv(net.op("Mul", {y, gate}))});
}

TEST_CASE("HardSwish and a channel's mean are respelt exactly") {
  for (int spelling = 0; spelling < 3; ++spelling) {
    const Model model = efficient_block(spelling);
    const Model prepared = place(model, onnxruntime_cpu()).model;
    CHECK(count(prepared, "HardSigmoid") == 2);
    CHECK(count(prepared, "GlobalAveragePool") == 1);
    check_same(model, prepared, 100, true);
  }
}

#ifdef QFUSE_HAS_ONNXRUNTIME

TEST_CASE("an efficient block runs on integers from end to end") {
  const Model model = efficient_block();
  const std::vector<Feed> feeds = random_feeds(model);
  const Model result = quantize_int8(model, OnnxRuntime(), feeds).model;
  CHECK(count_after_fusion(result, "QuantizeLinear") == 1);
  CHECK(count_after_fusion(result, "QLinearAdd") == 2);
  check_same(model, result, 25, true);
  CHECK(serialize(quantize(model, calibrate(model, OnnxRuntime(), feeds)).model) ==
        serialize(result));
}

TEST_CASE("a cache that has only the layers' tensors leaves what lies between them float") {
  const Model model = efficient_block();
  const Ranges all = quantize_int8(model, OnnxRuntime(), random_feeds(model)).ranges;
  Ranges of_layers;
  for (const Node node : model.graph.nodes()) {
    for (const Value value :
         node.is("Conv") ? std::vector{node.input(0), node.output()} : std::vector<Value>()) {
      of_layers[value.name()] = all.at(value.name());
    }
  }
  REQUIRE(of_layers.size() < all.size());
  const Quantized result = quantize(model, of_layers, onnxruntime_cpu());
  CHECK(result.quantized_layers == 3);
  check_same(model, result.model, 25, true);
}

#endif

} // namespace qfuse::testing::onnxruntime_gates_test
