#include "qfuse/steps/channel_scales.hpp"

#include "support/judge.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::equalize_test {

/// Equalizes as if the first channel of each input were a hundred times as large as the rest,
/// checks that the results stay, and returns how many values were rescaled.
std::size_t equalized(const Model& before) {
  Model after = before;
  std::vector<WeightMatrix> layers;
  detail::ChannelMoments moments;
  for (const Node node : after.graph.nodes()) {
    if (const WeightMatrix layer(node); layer) {
      layers.push_back(layer);
      moments[layer.input()].assign(layer.input().count, {1, 0, 1, 3, 8, 8 * 3});
      moments[layer.input()].front() = {1, 0, 1e4, 300, 8, 8 * 300};
    }
  }
  detail::equalize::run(after.graph, {}, layers, moments);
  check_same(before, after);
  const std::vector<Node> nodes = after.graph.nodes();
  return static_cast<std::size_t>(std::count_if(nodes.begin(), nodes.end(), [](Node node) {
    return node.output().name().ends_with("/equalized");
  }));
}

TEST_CASE("scales pass through Relu, pools and residual sums, into grouped Convs and a Gemm") {
  Net net;
  const Value skip = net.op("MaxPool", {net.relu(net.batch_norm(net.conv(net.input())))}, halve);
  const Value grouped = net.op("Conv", {skip, net.weight({16, 4, 1, 1})}, {{"group", 4}});
  const Value sum = net.op("Add", {skip, net.op("Add", {grouped, net.weight({16, 1, 1})})});
  const Value flat = net.op("Flatten", {net.op("GlobalAveragePool", {sum})});
  CHECK(equalized(net.finish({net.op("Gemm", {flat, net.weight({8, 16})}, {{"transB", 1}})})) == 8);
}

TEST_CASE("a constant factor or divisor takes the scales, whatever comes before it") {
  Net net;
  const Value x = net.op("Tanh", {net.input()});
  CHECK(equalized(net.finish({net.conv(net.op("Div", {x, net.scalar(6)})),
                              net.conv(net.op("Mul", {net.weight({1, 16, 1, 1}), x}))})) == 2);
}

TEST_CASE("channels stay where anything else would notice") {
  using Tail = std::vector<Value> (*)(Net&, Value);
  for (const Tail tail : std::initializer_list<Tail>{
           [](Net& net, Value y) { return std::vector{net.conv(y), y}; },
           [](Net& net, Value y) { return std::vector{net.conv(y), net.op("Tanh", {y})}; },
           [](Net& net, Value y) { return std::vector{net.conv(net.op("Sigmoid", {y}))}; },
           [](Net& net, Value y) {
             return std::vector{net.conv(net.op("Add", {y, net.weight({8})}))};
           },
           [](Net& net, Value y) {
             return std::vector{net.conv(net.op("Add", {y, net.input({1, 16, 8, 8}, "z")}))};
           },
           [](Net& net, Value y) {
             return std::vector{net.conv(net.op("Mul", {y, net.scalar(0.5F)}))};
           }}) {
    Net net;
    CHECK(equalized(net.finish(tail(net, net.conv(net.input())))) == 0);
  }
}

TEST_CASE("a matrix product takes scales from a LayerNormalization, or else from a new Mul") {
  for (const bool shared : {false, true}) {
    Net net;
    const Value normal =
        net.op("LayerNormalization", {net.input({1, 4, 32}), net.weight({32}), net.weight({32})});
    const Value product = net.linear(normal);
    CHECK(equalized(net.finish({shared ? net.op("Add", {product, normal}) : product})) == 1);
  }
}

TEST_CASE("scales pass through a gated product, but never into its gate") {
  for (const bool gates_itself : {false, true}) {
    Net net;
    const Value x = net.conv(net.input());
    const Value gate = net.op("Sigmoid", {gates_itself ? x : net.input({1, 16, 1, 1}, "z")});
    CHECK(equalized(net.finish({net.conv(net.op("Mul", {gate, x}))})) == (gates_itself ? 0 : 2));
  }
}

TEST_CASE("a small channel keeps room for a peak that another has in only some feeds") {
  // Two channels of one element. The second is always 0.
  const auto fill = [](const Floats& first) {
    std::vector<detail::Moments> all(2);
    for (const float number : first) {
      std::vector<detail::Moments> seen(2);
      detail::add_moments(Tensor({1, 2}, Floats{number, 0}), {{}, false, 2}, seen.data());
      all[0] += seen[0];
      all[1] += seen[1];
    }
    return detail::equalize::fill_of(all);
  };
  CHECK(fill(Floats(8, 64)) == std::vector{1.0, 1.0 / 64});
  CHECK(fill({64, 0, 0, 0, 0, -64, 0, 0}) == std::vector{1.0, 45.0 / 64});
  CHECK(fill({64}) == std::vector{1.0, 1.0});
}

} // namespace qfuse::testing::equalize_test
