#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::given_model_test {

using namespace pattern;

inline Model layers() {
  return from_text(R"(g (float[N, M] x) => (float[N, M] y) <float one = {1}, float two = {2}> {
    a = Mul(x, one) b = Mul(a, one) c = Mul(b, two) d = Mul(c, one) y = Mul(d, two) })");
}

template <Pattern Factor> auto dropping() {
  return rule<"drop", op<"Mul", any, Factor>>(
      [](const auto& match, Editor& edit) { edit.bypass(match.root()); });
}

TEST_CASE("verify passes a sound rule, and names the first firing of an unsound one") {
  const Verification sound = verify(dropping<splat<1>>(), layers(), OnnxRuntime{});
  CHECK(sound);
  CHECK(sound.model.graph.nodes().size() == 2);

  const Verification unsound = verify(dropping<constant>(), layers(), OnnxRuntime{});
  CHECK_FALSE(unsound);
  CHECK(unsound.culprit.value().index == 2);
  CHECK(unsound.message == "rule 'drop' at Mul node 'c' (firing 3 of 5) breaks the model: output "
                           "'y' has an SQNR of only 6.0 dB");

  // On zeros the difference does not show.
  const Feed zeros = {{"x", Tensor({1, 1}, Floats{0})}};
  CHECK(verify(dropping<constant>(), layers(), OnnxRuntime{}, {.feeds = {zeros}}));
}

TEST_CASE("verify blames the firing after which a model no longer loads or keeps its shapes") {
  const auto replacing = [](Op op) {
    return rule<"swap", pattern::op<"Mul", as<"x">, splat<2>>>(
        [op](const auto& match, Editor& edit) { edit.fuse(match, op, {match["x"_c]}); });
  };
  const Verification unknown = verify(replacing("no.such::Op"), layers(), OnnxRuntime{});
  CHECK(unknown.culprit.value().node == "Mul node 'c'");
  const Verification turned = verify(replacing("Transpose"), layers(), OnnxRuntime{});
  CHECK(turned.message.ends_with("output 'y' is float32[3, 2], not float32[2, 3]"));
}

TEST_CASE("verify looks into local functions") {
  const Model model = from_text(R"(<ir_version: 8, opset_import: ["" : 17, "my" : 1]>
    g (float[N] x) => (float[N] y) { y = my.Twice(x) }
    <domain: "my", opset_import: ["" : 17]>
    Twice (a) => (b) { two = Constant<value = float {2}>() m = Mul(a, two) b = Neg(m) })");
  CHECK(verify(dropping<constant>(), model, OnnxRuntime{}).culprit.value().node == "Mul node 'm'");
}

TEST_CASE("verify says when only the runtime's optimizer is at fault") {
  // The runtime folds a Transpose into a Gemm without looking at its perm.
  const auto idle = rule<"idle", op<"Identity", as<"x">>>([](const auto& match, Editor& edit) {
    edit.fuse(match, "Transpose", {match["x"_c]}, {{"perm", Ints{0, 1}}});
  });
  const Model model = from_text(R"(g (float[3, 3] x, float[3, 3] w) => (float[3, 3] y) {
    r = Relu(x) a = Identity(r) y = Gemm(a, w) })");
  CHECK(verify(idle, model, OnnxRuntime{}).message.find("only the runtime's optimizer") !=
        std::string::npos);
  CHECK(verify(idle, model, OnnxRuntime{}, {.optimize = false}));
}

TEST_CASE("verify fails if no rule fires, and says why") {
  const Verification idle = verify(dropping<splat<3>>(), layers(), OnnxRuntime{});
  CHECK_FALSE(idle);
  CHECK(idle.message.starts_with("no rule fired\n  drop at 'a': wanted the constant 3, found 1.0"));
}

} // namespace qfuse::testing::given_model_test
#endif
