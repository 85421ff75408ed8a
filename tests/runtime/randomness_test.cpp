#include "qfuse/measure/channels.hpp"
#include "qfuse/qfuse.hpp"
#include "qfuse/runtime/randomness.hpp"

#include "support/int8.hpp"
#include "support/judge.hpp"
#include "support/protos.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

namespace qfuse::testing::randomness_test {

TEST_CASE("a Dropout is random only if it may train") {
  const auto with_mode = [](const std::string& mode) {
    return model_from("g (float[4] x) => (float[4] y) <bool mode = {" + mode +
                      "}, float ratio = {0.5}> { y = Dropout(x, ratio, mode) }");
  };
  CHECK_FALSE(detail::is_random(with_mode("0")));
  REQUIRE(detail::is_random(with_mode("1")));
  const Model fixed = detail::without_randomness(with_mode("1"));
  CHECK_FALSE(detail::is_random(fixed));
  check_valid(fixed);
}

#ifdef QFUSE_HAS_ONNXRUNTIME

const OnnxRuntime runtime;

Feed filled(float number, std::int64_t rows = 2000) {
  return {{"x", Tensor({rows, 2}, Floats(static_cast<std::size_t>(rows) * 2, number))}};
}

/// The outputs for a feed, which must not depend on the session or on what it ran before.
std::vector<Tensor> drawn(const Model& model, const Feed& feed) {
  const auto session = detail::open_repeatably(runtime, model, {});
  std::vector<Tensor> first = session(feed);
  CHECK(session(filled(0.5F, 3)) != first);
  CHECK(session(feed) == first);
  CHECK(detail::open_repeatably(runtime, model, {.optimize = false})(feed) == first);
  return first;
}

void check_moments(const Tensor& tensor, double mean, double deviation) {
  detail::Moments seen;
  for (const double number : tensor.to_vector<double>()) {
    seen += {1, number, number * number};
  }
  CHECK(std::fabs(seen.mean() - mean) < 0.08 * deviation);
  CHECK(std::sqrt(seen.variance()) == doctest::Approx(deviation).epsilon(0.08).scale(0));
}

TEST_CASE("fixed random numbers keep their distribution, type and shape") {
  struct Case {
    std::string result;
    std::string nodes;
    int opset;
    double mean;
    double deviation;
  };
  const std::vector<Case> cases = {
      {"float[N, 2]", "y = RandomNormalLike<mean = 3.0, scale = 2.0>(x)", 17, 3, 2},
      {"float[N, 2]", "y = RandomNormalLike(x)", 8, 0, 1},
      {"double[N, 2]", "y = RandomUniformLike<low = 1.0, high = 7.0, dtype = 11>(x)", 11, 4, 1.732},
      {"float[50, 80]", "y = RandomNormal<shape = [50, 80]>()", 13, 0, 1},
      {"float[4000]", "y = RandomUniform<shape = [4000], seed = 1.0>()", 10, 0.5, 0.289},
      {"float[N, 2]",
       "c = Constant<value = bool {1}>() "
       "y = If(c) <then_branch = a () => (float[N, 2] p) { p = RandomNormalLike(x) }, "
       "else_branch = b () => (float[N, 2] q) { q = Neg(x) }>",
       17, 0, 1},
      {"float[N, 2]", "y = Bernoulli(x)", 17, 0.25, 0.433},
      {"int32[N, 3]",
       "c = Constant<value = float[2] {0.0, 4.394}>()  z = Mul(x, c) "
       "y = Multinomial<sample_size = 3>(z)",
       17, 0.75, 0.433},
      {"float[N, 2]",
       "t = Constant<value = bool {1}>()  r = Constant<value = float {0.2}>() "
       "y, m = Dropout(x, r, t)",
       17, 0.25, 0.125},
  };
  for (const Case& one : cases) {
    CAPTURE(one.nodes);
    const Model model =
        model_from("g (float[N, 2] x) => (" + one.result + " y) {" + one.nodes + "}", one.opset);
    const Tensor got = drawn(model, filled(0.25F)).at(0);
    const Tensor real = OnnxRuntime::open(model).run(filled(0.25F)).at(0);
    CHECK(got.shape() == real.shape());
    CHECK(got.element_type() == real.element_type());
    check_moments(got, one.mean, one.deviation);
  }
}

TEST_CASE("fixed random numbers can be none") {
  for (const int opset : {9, 13, 17}) {
    const Model model =
        model_from("g (float[N, M] x) => (float[N, M] y) { y = RandomNormalLike(x) }", opset);
    CHECK(drawn(model, {{"x", Tensor({2, 0}, Floats{})}}).at(0).shape() == Shape{2, 0});
  }
}

TEST_CASE("each call of a function, and each round of a loop, draws numbers of its own") {
  const Model called = model_from(R"(
      g (float[N, 2] x) => (float[N, 2] y) {
        a = my.Noise<spread = 3.0>(x)  b = my.Noise<spread = 4.0>(x)  y = Sub(a, b)
      }
      <domain: "my", opset_import: ["" : 17]>
      Noise <spread> (p) => (q) { q = RandomNormalLike<scale: float = @spread>(p) })");
  check_moments(drawn(called, filled(0)).at(0), 0, 5);
  const Model looped = model_from(R"(
      g (float[N, 2] x) => (float[N, 2] y) <int64 rounds = {4}, bool on = {1}> {
        y = Loop(rounds, on, x) <body = b (int64 i, bool c, float[N, 2] s) => (bool d, float[N, 2] t) {
          d = Identity(c)  n = RandomNormalLike(s)  t = Add(s, n)
        }>
      })");
  check_moments(drawn(looped, filled(0)).at(0), 0, 2);
}

TEST_CASE("a model with random operators is measured without them, and written with them") {
  Net net;
  const Value hidden = net.linear(net.input({1, 16, 32}));
  const Value noisy = net.op("Add", {hidden, net.op("RandomNormalLike", {hidden})});
  const Model model = net.finish({net.linear(net.relu(net.linear(noisy)))});
  const std::vector<Feed> feeds = random_feeds(model, 8);
  for (const Effort effort : {Effort::fast, Effort::best}) {
    const Calibrated result =
        quantize_int8(model, runtime, feeds, {.effort = effort, .min_sqnr = 20, .threads = 1});
    CHECK(result.quantized_layers == 3);
    CHECK(count(result.model, "RandomNormalLike") == 1);
    CHECK(result.model.graph.inputs().size() == 1);
    CHECK(serialize(result.model) ==
          serialize(
              quantize_int8(model, runtime, feeds, {.effort = effort, .min_sqnr = 20, .threads = 3})
                  .model));
    CHECK(compare(model, result.model, runtime, feeds).outputs.at(0).sqnr > 25);
  }
}

#endif

} // namespace qfuse::testing::randomness_test
