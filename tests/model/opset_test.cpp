#include "support/judge.hpp"
#include "support/protos.hpp"

#include "qfuse/model/opset.hpp"

namespace qfuse::testing::opset_test {

inline Model with(const std::string& nodes, int opset) {
  return model_from("g (float[2, 4, 6, 6] x) => (float[A, B, C, D] y) {" + nodes + "}", opset);
}

inline void check_upgrade(const std::string& nodes, int from, std::int64_t to = 13) {
  INFO(nodes);
  const Model before = with(nodes, from);
  Model after = before;
  detail::require_opset(after, to);
  CHECK(after.graph.opset() == to);
  check_same(before, after);
}

inline std::string resize(const std::string& op, const std::string& mode,
                          const std::string& factors) {
  return "s = Constant<value = float[4] {1.0, 1.0, " + factors + "}>()  y = " + op + "<mode = \"" +
         mode + "\">(x, s)";
}

TEST_CASE("attributes that became inputs") {
  check_upgrade("y = Clip<min = -0.5, max = 0.5>(x)", 7);
  check_upgrade("y = Clip<max = 0.5>(x)", 10);
  check_upgrade("y = Pad<pads = [0, 0, 1, 2, 0, 0, 0, 1], value = 3.0>(x)", 9);
  check_upgrade("y = Slice<starts = [1], ends = [3], axes = [2]>(x)", 9);
  check_upgrade("y, i = TopK<k = 2>(x)", 9);
  check_upgrade("y, m = Dropout<ratio = 0.2>(x)", 7);
  check_upgrade(
      "a = ReduceSum<axes = [1]>(x)  b = Squeeze<axes = [1]>(a)  y = Unsqueeze<axes = [0]>(b)", 11);
  check_upgrade("a, y = Split<axis = 1, split = [1, 3]>(x)", 12);
}

TEST_CASE("operators whose meaning changed") {
  check_upgrade("y = Softmax(x)", 11);
  check_upgrade("y = LogSoftmax<axis = 2>(x)", 7);
  check_upgrade("y = Softmax<axis = 3>(x)", 12);
  check_upgrade("y = Upsample<mode = \"linear\", scales = [1.0, 1.0, 2.0, 1.5]>(x)", 7);
  for (const char* mode : {"nearest", "linear"}) {
    check_upgrade(resize("Upsample", mode, "2.0, 1.5"), 9);
    for (const char* factors : {"2.0, 1.5", "0.7, 0.4", "0.7, 1.7"}) {
      check_upgrade(resize("Resize", mode, factors), 10);
    }
  }
}

TEST_CASE("an empty input of Resize is left out") {
  Net net(11);
  const Value none = net.constant(Tensor::list(Floats{}));
  const Model before =
      net.finish({net.op("Resize", {net.input({2, 1, 4, 4}), none, none, net.ints({2, 1, 8, 8})})});
  Model after = before;
  detail::require_opset(after, 13);
  CHECK(!after.graph.outputs()[0].producer().input(2));
  check_same(before, after, 100, true);
}

// onnx 1.12 refuses an empty list as an attribute.
#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("an empty list of axes still means all of them") {
  Net net(11);
  const Value x = net.input({2, 1, 4, 4});
  const Model before = net.finish(
      {net.op("Squeeze", {x}, {{"axes", Ints{}}}), net.op("ReduceSum", {x}, {{"axes", Ints{}}})});
  Model after = before;
  detail::require_opset(after, 13);
  CHECK(after.graph.outputs()[0].producer().input_count() == 1);
  CHECK(sqnr_db(before, after, random_feeds(before), true) > 100);
}
#endif

TEST_CASE("a mask of Dropout keeps its contents") {
  check_upgrade("a, m = Dropout(x)  n = Neg(a)  y = Where(m, a, n)", 10);
}

TEST_CASE("Softmax goes on taking empty tensors, at opset 14 where it has to") {
  const auto check = [](const Shape& declared, std::int64_t axis, const Shape& fed, int opset) {
    Net net(11);
    const Model before = net.finish({net.op("Softmax", {net.input(declared)}, {{"axis", axis}})});
    Model after = before;
    detail::require_opset(after, 13);
    CHECK(after.graph.opset() == opset);
    check_same(before, after);
    [[maybe_unused]] const Feed feed{{"x", noise(net.random, fed)}};
#ifdef QFUSE_HAS_ONNXRUNTIME
    CHECK(sqnr_db(before, after, {feed}, true) > 100);
#endif
  };
  check({dynamic, 3, 4, 5}, 2, {0, 3, 4, 5}, 13);
  check({2, dynamic, 4, 5}, 1, {2, 0, 4, 5}, 13);
  check({2, dynamic, 4, 5}, 2, {2, 0, 4, 5}, 14);
  check({2, 3, dynamic, 5}, -3, {2, 3, 0, 5}, 14);
  check({dynamic, 3}, 0, {0, 3}, 14);
  check({2, 3, 0}, 1, {2, 3, 0}, 14);
}

TEST_CASE("experimental operators become standard ones") {
  check_upgrade("y = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0, 4.0]>(x)", 9);
  check_upgrade("y = Affine<alpha = 0.5, beta = 2.0>(x)", 7);
  check_upgrade("y = Scale<scale = 3.0>(x)", 8);
  check_upgrade("y = ScaledTanh<alpha = 0.5, beta = 2.0>(x)", 9);
  check_upgrade("y = ParametricSoftplus<alpha = 0.5, beta = 2.0>(x)", 9);
  check_upgrade("y = Crop<border = [1, 2, 3, 0]>(x)", 9);
  check_upgrade("y = Crop<border = [1, 2, 0, 0], scale = [3, 4]>(x)", 9);
  check_upgrade("y = ThresholdedRelu<alpha = 0.5>(x)", 9);
  check_upgrade("s = Constant<value = int64[2] {1, 0}>()  e = Constant<value = int64[2] {2, -1}>()"
                "y = DynamicSlice(x, s, e)",
                9);
  for (const std::string switches :
       {"across_channels = 0", "across_channels = 1", "across_channels = 0, normalize_variance = 0",
        "across_channels = 1, normalize_variance = 0"}) {
    check_upgrade("y = MeanVarianceNormalization<" + switches + ">(x)", 8);
  }
  // Clip needs a type that onnx cannot infer.
  check_upgrade("a = Scale<scale = 3.0>(x)  b = Relu(a)  c = ThresholdedRelu<alpha = 0.5>(b)"
                "d = Neg(c)  e = Clip<min = -2.0>(d)  y = Scale<scale = 2.0>(e)",
                9);
  Model filled = with("y = GivenTensorFill<values = [1.0], shape = [1, 1, 1, 1]>()", 9);
  CHECK_THROWS_WITH_AS(detail::require_opset(filled, 13), doctest::Contains("GivenTensorFill"),
                       ModelError);
}

TEST_CASE("the step to opset 19, where onnx knows it") {
  const std::string nodes = "a, b = Split<axis = 1>(x)  y = ReduceMean<axes = [2]>(b)";
  if (detail::newest_opset() >= 19) {
    check_upgrade(nodes, 11, 19);
  } else {
    Model model = with(nodes, 11);
    CHECK_THROWS_WITH_AS(detail::require_opset(model, 19), doctest::Contains("newer onnx"),
                         ModelError);
  }
}

TEST_CASE("what has no later form is refused, and a newer model is left alone") {
  Model old = with("y = Relu(x)", 6);
  CHECK_THROWS_WITH_AS(detail::require_opset(old, 13), doctest::Contains("older than 7"),
                       ModelError);
  Model masked = with("a, y = Dropout(x)", 7);
  CHECK_THROWS_WITH_AS(detail::require_opset(masked, 13), doctest::Contains("mask"), ModelError);
  Model recent = with("y = Softmax<axis = 1>(x)", 14);
  detail::require_opset(recent, 13);
  CHECK(recent.graph.opset() == 14);
  CHECK(recent.graph.nodes().size() == 1);
}

} // namespace qfuse::testing::opset_test
