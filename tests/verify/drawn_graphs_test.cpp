#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"

#include <doctest/doctest.h>

#include <sstream>

namespace qfuse::testing::drawn_graphs_test {

using namespace pattern;

using x = as<"x">;
using y = as<"y">;
using floats = element<ElementType::float32>;

/// Its example must show the fault again, with no help from the pattern.
template <class R> std::string fault_of(const R& wrong) {
  const Verification result = verify(wrong, OnnxRuntime{});
  INFO(R::name, ": ", result.message);
  REQUIRE(result.culprit);
  CHECK(result.culprit->rule == R::name);
  Model example = from_text(result.example);
  infer_symbolic_shapes(example);
  VerifyOptions options;
  options.feeds.assign(result.feed.empty() ? 0 : 1, result.feed);
  CHECK(verify(wrong, example, OnnxRuntime{}, options).culprit);
  CHECK(example.graph.nodes().size() <= 4);
  return result.message;
}

template <class R> Verification checked(const R& right) {
  return verify(right, OnnxRuntime{}, {.draw = {.graphs = 60}});
}

inline bool adds_no_extent(Value zeros, Value data) {
  return zeros.rank() <= data.rank() && zeros.constant()->size() == 1;
}

TEST_CASE("verify finds the broadcast that x + zeros loses") {
  using sum = op<"Add", either_order<x, as<"zeros", splat<0>>>>;
  CHECK(fault_of(rule<"zeros", sum, x>).find("output 'y' is float32[") != std::string::npos);
  CHECK(checked(rule<"zeros", such_that<sum, adds_no_extent, "zeros", "x">, x>));
}

TEST_CASE("verify finds the upper bound that Clip to Relu loses") {
  fault_of(rule<"clip", op<"Clip", as<"x", floats>, splat<0>, more_inputs>, op<"Relu", x>>);
  fault_of(rule<"relu6", op<"Clip", as<"x", floats>, splat<0>, splat<6>>, op<"Relu", x>>);
  CHECK(checked(rule<"clip", op<"Clip", as<"x", floats>, splat<0>>, op<"Relu", x>>));
}

TEST_CASE("verify finds the axes that a Squeeze loses") {
  using squeezed = as<"squeeze", op<"Squeeze", op<"Identity", x>, more_inputs>>;
  fault_of(rule<"lost", squeezed, op<"Squeeze", x>>);
  fault_of(rule<"as-attribute", squeezed, op<"Squeeze", x, attributes_of<"squeeze">>>);
  CHECK(checked(
      rule<"kept", squeezed, op<"Squeeze", x, input_of<"squeeze", 1>, attributes_of<"squeeze">>>));
}

TEST_CASE("verify finds an attribute that became an input") {
  using mean = op<"GlobalAveragePool", as<"x", rank<4>>>;
  CHECK(fault_of(rule<"mean", mean, op<"ReduceMean", x, attribute<"axes", ints<2, 3>>>>)
            .find("\"\" : 18") != std::string::npos);
  CHECK(checked(rule<"mean", mean, op<"ReduceMean", x, parameter<"axes", ints<2, 3>>>>));
}

TEST_CASE("verify finds the operands that Gemm does not take") {
  using a = as<"a", floats>;
  using b = as<"b">;
  using c = as<"c">;
  using gemm = op<"Gemm", a, b, c>;
  fault_of(rule<"ranks", op<"Add", either_order<op<"MatMul", a, b>, c>>, gemm>);
  using product = op<"MatMul", all_of<a, rank<2>>, all_of<b, shape<dynamic, "n">>>;
  fault_of(rule<"broadcast", op<"Add", either_order<product, all_of<c, rank<2>>>>, gemm>);
  CHECK(checked(rule<"mended", op<"Add", either_order<product, all_of<c, shape<"n">>>>, gemm>));
}

TEST_CASE("verify tries negative, tiny and large numbers, and ties") {
  fault_of(rule<"negative", op<"Sqrt", op<"Mul", x, x>>, x>);
  fault_of(rule<"domain", op<"Exp", op<"Log", as<"x", floats>>>, x>);
  fault_of(rule<"tiny", op<"Add", as<"x", floats>, all_of<splat<1e-7>, rank<0>>>, x>);
  fault_of(rule<"large", op<"Min", as<"x", floats>, all_of<splat<1000>, rank<0>>>, x>);
  fault_of(rule<"ties", op<"Not", op<"Less", x, y>>, op<"Greater", x, y>>);
  fault_of(rule<"halves", op<"Floor", op<"Add", as<"x", floats>, all_of<splat<0.5>, rank<0>>>>,
                op<"Round", x>>);
}

TEST_CASE("verify tries free attributes, element types and other readers") {
  fault_of(rule<"perm", op<"Transpose", op<"Transpose", x>>, x>);
  fault_of(rule<"alpha", op<"Relu", op<"LeakyRelu", as<"x", floats>>>, op<"Relu", x>>);
  using two = all_of<splat<2>, rank<0>>;
  fault_of(rule<"integers", op<"Mul", op<"Div", x, two>, two>, x>);
  fault_of(
      rule<"shared", op<"Neg", as<"inner", op<"Neg", x>>>>([](const auto& match, Editor& edit) {
        edit.replace(match["inner"_c], match["x"_c]);
        edit.bypass(match.root());
      }));
}

TEST_CASE("verify passes right rules whose results differ by rounding") {
  using a = as<"a", all_of<constant, floats>>;
  using b = as<"b", constant>;
  constexpr auto sum = [](Value first, Value second) { return first + second; };
  CHECK(checked(rule<"terms", op<"Add", op<"Add", x, a>, b>,
                     op<"Add", x, computed_constant<sum, "a", "b">>>));
  using half = op<"Mul", op<"Tanh", op<"Mul", x, splat<0.5>>>, splat<0.5>>;
  CHECK(checked(rule<"tanh", op<"Sigmoid", x>, op<"Add", half, splat<0.5>>>));
  CHECK(checked(rule<"conv-relu", chain<as<"conv", op<"Conv">>, op<"Relu">>,
                     op<"com.microsoft::FusedConv", inputs_of<"conv">, attributes_of<"conv">,
                        attribute<"activation", "Relu">>>));
}

inline bool has_seventeen_rows(Value value) { return value.extent(0) == 17; }

TEST_CASE("verify says what it never reached, and a hint takes it there") {
  using rare = where<has_seventeen_rows, "17 rows">;
  const Verification none = checked(rule<"rare", op<"Identity", as<"x", rare>>, x>);
  CHECK(none.message.starts_with("rule 'rare' never fired: the pattern wanted 17 rows"));
  CHECK(checked(rule<"rare", op<"Identity", as<"x", hinted<rare, shape<17, dynamic>>>>, x>));

  const Verification some =
      checked(rule<"some", one_of<op<"Identity", x>, op<"Sum", as<"x", rare>>>, x>);
  CHECK(some);
  CHECK(some.unreached == std::vector<std::string>{"rule 'some': alternative 2 of 2: Sum(x)"});
}

TEST_CASE("verify is seeded, and reports an action that throws or never settles") {
  constexpr auto wrong = rule<"abs", op<"Abs", x>, x>;
  const Verification first = verify(wrong, OnnxRuntime{});
  CHECK(first.message == verify(wrong, OnnxRuntime{}).message);
  std::ostringstream shown;
  shown << first;
  CHECK(shown.str() == first.message);

  const auto throwing = rule<"second", op<"Mul", any, as<"c", constant>>>(
      [](const auto& match, Editor&) { return Value(match["c"_c]).constant()->at<float>(1) == 0; });
  CHECK(verify(throwing, OnnxRuntime{})
            .message.starts_with("rule 'second' throws: a tensor of shape []"));
  CHECK(verify(rule<"swap", op<"Add", x, y>, op<"Add", y, x>>, OnnxRuntime{})
            .message.find("do not converge") != std::string::npos);
}

TEST_CASE("verify_pass takes a pass that makes and applies its rules itself") {
  using Wrong = decltype(rule<"abs", op<"Abs", x>, x>);
  const ModelPass pass = [](Model& model) { return rewrite(model, Wrong{}); };
  CHECK(verify_pass<Wrong>(pass, OnnxRuntime{}).culprit);
}

inline constexpr const char* swish = R"(<domain: "my", opset_import: ["" : 17]>
  Swish (x) => (y) { gate = Sigmoid(x) y = Mul(x, gate) })";

TEST_CASE("a definition gives verify the meaning of an operator, on either side of a rule") {
  const VerifyOptions options{.draw = {.graphs = 30, .operators = swish}};
  using gated = op<"Mul", either_order<x, op<"Sigmoid", x>>>;
  CHECK(verify(rule<"fuse", gated, op<"my::Swish", x>>, OnnxRuntime{}, options));
  CHECK(verify(rule<"spell", op<"my::Swish", x>, op<"Mul", x, op<"Sigmoid", x>>>, OnnxRuntime{},
               options));
  CHECK(
      verify(rule<"wrong", op<"Mul", x, op<"Tanh", x>>, op<"my::Swish", x>>, OnnxRuntime{}, options)
          .culprit);

  Model model = from_text("g (float[N] x) => (float[N] y) { s = Sigmoid(x) y = Mul(x, s) }");
  CHECK_FALSE(verify(rule<"fuse", gated, op<"my::Swish", x>>, model, OnnxRuntime{}));
  define_operators(model, swish);
  CHECK(verify(rule<"fuse", gated, op<"my::Swish", x>>, model, OnnxRuntime{}));
}

TEST_CASE("on a given model, verify varies extents and magnitudes, and looks at each element") {
  const Model broadcast =
      from_text("g (float[N] x) => (float[3] y) <float[3] z = {0, 0, 0}> { y = Add(x, z) }");
  CHECK(verify(rule<"zeros", op<"Add", x, splat<0>>, x>, broadcast, OnnxRuntime{}).culprit);

  const Model clipped = from_text(
      "g (float[4] x) => (float[4] y) <float a = {0}, float b = {6}> { y = Clip(x, a, b) }");
  CHECK(verify(rule<"relu6", op<"Clip", x, any, any>, op<"Relu", x>>, clipped, OnnxRuntime{})
            .culprit);

  const Model hidden = from_text(R"(g (float[2] x) => (float[3] y) <float[1] big = {1e9}> {
    a = Abs(x) y = Concat<axis = 0>(big, a) })");
  CHECK(verify(rule<"abs", op<"Abs", x>, x>, hidden, OnnxRuntime{}).message.find("element") !=
        std::string::npos);
}

} // namespace qfuse::testing::drawn_graphs_test
#endif
