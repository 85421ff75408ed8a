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
