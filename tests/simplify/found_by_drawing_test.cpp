// Graphs on which `verify` broke a built-in rule.
#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::found_by_drawing_test {

/// Simplifies and fuses, and requires that the check had nothing to leave out.
inline Model rewritten(const std::string& text, std::int64_t opset = 17) {
  Model model = from_text(text, opset);
  const auto change = [](Model& copy) {
    simplify(copy, {all_passes()});
    fuse_transformers(copy);
  };
  const RewriteCheck check = checked_rewrite(model, change, OnnxRuntime{});
  CHECK(check.feeds != 0);
  CHECK(check.left_out.empty());
  return model;
}

TEST_CASE("an old Squeeze takes its axes in any order") {
  const Model model = rewritten("g (float[1,1,2] x) => (float[N] y) { t = Transpose(x) s = "
                                "Squeeze<axes = [2, 1]>(t) y = Neg(s) }",
                                10);
  CHECK(model.graph.outputs().front().shape() == Shape{2});
}

TEST_CASE("the GELU of a scalar is not fused") {
  const Model model = rewritten(R"(g (float x) => (float y)
    <float a = {0.044715}, float b = {0.79788456}, float half = {0.5}, float one = {1}, float three = {3}> {
    p = Pow(x, three) q = Mul(p, a) s = Add(x, q) u = Mul(s, b) t = Tanh(u) g = Add(t, one) h = Mul(x, half) y = Mul(h, g) })");
  CHECK(model.graph.nodes().size() == 8);
}

TEST_CASE("a square whose exponent broadcasts stays a Pow") {
  const Model model = rewritten(
      R"(g (float16[1,2] x, float16[1,1] e) => (float16[2,1] y) <float[2,2] two = {2, 2, 2, 2}> {
    i = Identity(x) p = Pow(i, two) m = ReduceMean<axes = [1]>(p) s = Add(m, e) y = Sqrt(s) })");
  CHECK(model.graph.nodes().front().is("Pow"));
}

TEST_CASE("attention whose guard against NaN broadcasts the weights is not fused") {
  const Model model =
      rewritten(R"(g (float[2,2,2] q, float[2,2,1] k, float[2,3,3] v) => (float[2,2,3] y)
    <float[3] zeros = {0, 0, 0}> {
    s = MatMul(q, k) p = Softmax<axis = -1>(s) n = IsNaN(p) g = Where(n, zeros, p) y = MatMul(g, v) })");
  CHECK(model.graph.nodes().size() == 5);
}

TEST_CASE("a product of integers gets no Sum as a fence") {
  const Model model = rewritten(R"(g (int32[2,3] x, int32[2,N,3] w) => (int32[2,2,N] y) {
    i = Identity(w) t = Transpose<perm = [0, 2, 1]>(i) y = MatMul(x, t) })");
  CHECK(model.graph.nodes().size() == 2);
}

} // namespace qfuse::testing::found_by_drawing_test
#endif
