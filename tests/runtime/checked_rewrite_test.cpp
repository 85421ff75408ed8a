#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#include "qfuse/runtime/baseline.hpp"

#include "support/judge.hpp"
#include "support/net.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::checked_rewrite_test {

using namespace pattern;

inline Model products(const std::string& nodes) {
  return from_text("g (float[N, M] x) => (float[N, M] y) <float one = {1}, float two = {2}> {" +
                   nodes + "}");
}

inline void drop_factors(Model& model) {
  rewrite(model.graph, rule<"drop", op<"Mul", any, constant>>(
                           [](const auto& match, Editor& edit) { edit.bypass(match.root()); }));
}

TEST_CASE("only the rewrites that change the numbers are left out") {
  const Model source = products("a = Mul(x, one) b = Mul(a, two) c = Mul(b, one) y = Neg(c)");
  Model model = source;
  const RewriteCheck check = checked_rewrite(model, drop_factors, OnnxRuntime());
  CHECK(check.feeds == 4);
  CHECK(check.drawn);
  REQUIRE(check.left_out.size() == 1);
  CHECK(check.left_out[0].node == "Mul node 'b'");
  CHECK(model.graph.nodes().size() == 2);
  check_same(source, model);
}

TEST_CASE("a rule that fails again and again is left out everywhere") {
  Model model =
      products("a = Mul(x, two) b = Mul(a, two) c = Mul(b, two) d = Mul(c, two) y = Neg(d)");
  const RewriteCheck check = checked_rewrite(model, drop_factors, OnnxRuntime());
  REQUIRE(check.left_out.size() == 1);
  CHECK(check.left_out[0].node.empty());
  CHECK(model.graph.nodes().size() == 5);
}

TEST_CASE("a rewrite that holds for some extents only, or that does not load, is left out") {
  const auto leaves_out = [](Op op, const Attributes& attributes) {
    Model model = products("a = Identity(x) y = Neg(a)");
    const auto swap = rule<"swap", pattern::op<"Identity", as<"x">>>(
        [&](const auto& match, Editor& edit) { edit.fuse(match, op, {match["x"_c]}, attributes); });
    return checked_rewrite(
               model, [&](Model& copy) { rewrite(copy.graph, swap); }, OnnxRuntime())
               .left_out.size() == 1;
  };
  CHECK(leaves_out("ReduceMax", {{"axes", Ints{0}}}));
  CHECK(leaves_out("no.such::Op", {}));
  CHECK_FALSE(leaves_out("Sum", {}));
}

TEST_CASE("a wrong change that no rule made is refused, and the model stays") {
  Model model = products("a = Mul(x, two) y = Neg(a)");
  const std::string before = serialize(model);
  const auto by_hand = [](Model& copy) {
    edit_graph(copy.graph, [&](Editor& edit) { edit.bypass(copy.graph.nodes().front()); });
  };
  CHECK_THROWS_WITH_AS(checked_rewrite(model, by_hand, OnnxRuntime()),
                       doctest::Contains("--no-check"), RunError);
  CHECK(serialize(model) == before);
}

TEST_CASE("feeds that the source refuses prove nothing, and samples do") {
  const Model source = from_text(R"(g (float[N] x) => (float[7, 11] y)
    <int64[2] shape = {7, 11}, float two = {2}> { a = Mul(x, two) y = Reshape(a, shape) })");
  Model model = source;
  const RewriteCheck loaded = checked_rewrite(model, drop_factors, OnnxRuntime());
  CHECK(loaded.loaded);
  CHECK(loaded.feeds == 0);
  CHECK(loaded.obstacle.starts_with("the source refuses drawn feeds"));
  model = source;
  const std::vector<Feed> samples = {{{"x", Tensor::list(Floats(77, 1))}}};
  CHECK(checked_rewrite(model, drop_factors, OnnxRuntime(), samples).left_out.size() == 1);
}

TEST_CASE("a source that the runtime does not load is changed unchecked") {
  Model model = from_text(R"(<ir_version: 8, opset_import: ["" : 17, "my" : 1]>
    g (float[2] x) => (float[2] y) <float one = {1}> { a = Mul(x, one) y = my.Plugin(a) })");
  CHECK_FALSE(checked_rewrite(model, drop_factors, OnnxRuntime()).loaded);
  CHECK(model.graph.nodes().size() == 1);
}

TEST_CASE("the reference is the source as written, also where the optimizer gets that wrong") {
  const Model source = from_text(R"(g (float[3, 3] x, float[3, 3] w) => (float[3, 3] y) {
    r = Relu(x) t = Transpose<perm = [0, 1]>(r) y = Gemm(t, w) })");
  Model model = source;
  const RewriteCheck mended =
      checked_rewrite(model, [](Model& copy) { simplify(copy); }, OnnxRuntime());
  CHECK(mended.left_out.empty());
  CHECK(mended.optimizer_fault.empty());
  check_same(source, model, 100, true);
  model = source;
  CHECK_FALSE(checked_rewrite(model, drop_factors, OnnxRuntime()).optimizer_fault.empty());
  const std::vector<Feed> feeds = random_feeds(source);
  CHECK(compare(source, source, OnnxRuntime(), feeds, {.optimize = false}).outputs[0].sqnr > 100);
}

TEST_CASE("drawn feeds suit a strided network, a table, a cache and a logarithm") {
  const auto feeds_for = [](const std::string& text) {
    const Model model = from_text(text);
    const OnnxRuntime runtime;
    const detail::Harness harness(model, runtime, {});
    const detail::Baseline baseline(harness, model);
    for (const std::vector<Tensor>& outputs : baseline.answers()) {
      CHECK_FALSE(detail::holds_nan(outputs[0]));
    }
    return baseline.feeds();
  };
  CHECK(feeds_for("g (float[N, 1, H, W] x) => (float[N, ?, ?, ?] y) { y = SpaceToDepth<blocksize = "
                  "32>(x) }")
            .size() == 4);
  CHECK(feeds_for("g (float[N, 8] x) => (float[N, 8] y) { y = Log(x) }").size() == 4);
  CHECK(feeds_for(
            R"(g (float[B, S] x, float[B, past] old, float[B, total] mask) => (float[B, total] y) {
    all = Concat<axis = 1>(old, x) y = Add(all, mask) })")
            .size() == 4);
  const std::vector<Feed> ids = feeds_for(
      "g (int64[N, 40] ids, float[9, 2] table) => (float[N, 40, 2] y) { y = Gather(table, ids) }");
  CHECK(std::ranges::max(ids.at(0).at("ids").to_vector<std::int64_t>()) == 8);
}

} // namespace qfuse::testing::checked_rewrite_test
#endif
