// Each model here is quantized from fixed ranges, so no check stands behind the rules.
#include "support/int8.hpp"
#include "support/plans.hpp"
#include "support/protos.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"

namespace qfuse::testing::onnxruntime_guards_test {

/// The result keeps its numbers when optimized, and just `layers` of it run on integers.
inline Model guarded(const Model& model, std::size_t layers, const PlanOptions& options = {}) {
  const Quantized result = quantize_within(model, onnxruntime_cpu(), {-6, 6}, options);
  check_same(model, result.model, 15, true);
  CHECK(result.quantized_layers == layers);
  CHECK(OnnxRuntime::integer_layers(result.model) == layers);
  return result.model;
}

/// As `quantize_within`, with other ranges for some tensors.
inline Model with_ranges(const Model& model, Ranges ranges) {
  const Placement placed = place(model, onnxruntime_cpu());
  for (const Value value : detail::measured_values(placed.model.graph, placed.plan)) {
    ranges.emplace(value.name(), Range{-6, 6});
  }
  return quantize(model, ranges, onnxruntime_cpu()).model;
}

TEST_CASE("MatMul and bias run on integers at any rank and opset, with any shapes") {
  for (const std::int64_t opset : {13, 21, 24}) {
    for (const Shape& shape : {Shape{32}, Shape{4, 32}, Shape{1, 4, 32}, Shape{2, 2, 4, 32},
                               Shape{dynamic, dynamic, 32}}) {
      CAPTURE(opset);
      CAPTURE(to_string(shape));
      Net n(opset);
      const Value hidden = n.op("Add", {n.weight({32}), n.linear(n.input(shape))});
      const Value last = n.op("Add", {n.linear(n.op("Erf", {hidden})), n.weight({32})});
      guarded(n.finish({n.relu(last)}), 2);
    }
  }
}

TEST_CASE("a bias that joins no Gemm is not dequantized on every run") {
  Net n;
  const Value y = n.op("Add", {n.linear(n.input({dynamic, dynamic, 32})), n.weight({32})});
  CHECK(count_after_fusion(guarded(n.finish({y}), 1), "DequantizeLinear") == 0);
}

TEST_CASE("a product runs on integers whatever is added to it") {
  Net n;
  const Value x = n.input({4, 32});
  const Value tokens = n.input({1, 4, 32}, "tokens");
  const Value gemm = n.op("Gemm", {x, n.weight({32, 32})});
  guarded(
      n.finish({n.op("Add", {n.linear(x), n.op("Tanh", {x})}),
                n.op("Add", {n.linear(x), n.weight({4, 1})}), n.op("Sum", {gemm, n.op("Erf", {x})}),
                n.op("Add", {n.linear(tokens), n.input({32}, "term")}),
                n.op("Add", {n.op("Dropout", {n.linear(tokens)}), n.weight({32})}),
                n.op("Add",
                     {n.linear(tokens), n.constant(Tensor::list(std::vector<float>(32, 1e9F)))})}),
      6);
}

TEST_CASE("a product with a float result runs on integers in front of an activation") {
  Net n;
  const Value x = n.input({4, 32});
  const Value gemm = n.op("Gemm", {x, n.weight({32, 32}), n.weight({32})});
  const Value twice = n.relu(n.op("Dropout", {n.relu(n.linear(x))}));
  guarded(n.finish({n.relu(n.linear(x)), n.op("Clip", {gemm, n.scalar(-1), n.scalar(1)}),
                    n.linear(twice)}),
          4);
}

TEST_CASE("so does one whose result is an output too, and a Gemm in front of a Transpose") {
  Net n;
  const Value x = n.input({4, 32});
  const Value shown = n.linear(x);
  const Value turned =
      n.op("Transpose", {n.op("Gemm", {x, n.weight({32, 32})})}, {{"perm", Ints{1, 0}}});
  guarded(n.finish({shown, n.relu(shown), n.linear(turned, 4)}), 3);
}

TEST_CASE("a float output is not rounded for the sake of a layer behind a Transpose") {
  Net n;
  const Value shown = n.op("Erf", {n.input({1, 32, 4})});
  const Model model =
      n.finish({shown, n.linear(n.op("Transpose", {shown}, {{"perm", Ints{0, 2, 1}}}))});
  const Feed feed = random_feeds(model).front();
  CHECK(OnnxRuntime::open(guarded(model, 1)).run(feed).front() ==
        OnnxRuntime::open(model).run(feed).front());
}

TEST_CASE("a linear Resize behind a Conv's Transpose loads") {
  guarded(model_from(R"(
    g (float[N,2,H,4] x) => (float[N,2,A,B] y)
    <float[2,2,1,1] w = {1, 0.5, -0.5, 1}, float[2,4,1,1] v = {1, 0, -1, 0.5, 0, 1, 0.5, -1}, float[4] s = {1, 1, 2, 2}> {
    a = Conv(x, w)  t = Transpose<perm = [0, 3, 1, 2]>(a)  r = Resize<mode = "linear">(t, , s)
    y = Conv(r, v) })"),
          2);
}

TEST_CASE("a Transpose that moves nothing is not folded into a Gemm") {
  Net n;
  const Value same = n.op("Transpose", {n.op("Erf", {n.input({4, 32})})}, {{"perm", Ints{0, 1}}});
  const Model model = n.finish({same, n.linear(n.op("Gemm", {same, n.weight({32, 32})}))});
  const QuantizeOptions options{.plan = {.op_types_to_exclude = {"Gemm"}}};
  check_same(model, quantize_int8(model, OnnxRuntime(), random_feeds(model), options).model, 25,
             true);
}

TEST_CASE("a float16 node that is not widened stays float, and is refused if it is named") {
  const Model model =
      model_from(R"(g (float16[1,2,4,4] x) => (float16[1,2,4,4] y) { y = Sigmoid(x) })");
  CHECK(count(guarded(model, 0), "QuantizeLinear") == 0);
  CHECK_THROWS_WITH_AS(guarded(model, 0, {.nodes_to_quantize = {"y"}}),
                       doctest::Contains("Sigmoid node 'y', whose input is float16"), OptionError);
}

TEST_CASE("a product whose float result a Q shares runs on integers") {
  Net n;
  const Value hidden = n.linear(n.input({4, 32}));
  guarded(n.finish({n.op("Erf", {hidden}), n.linear(n.op("Identity", {hidden}))}), 2);
}

TEST_CASE("a Clip that Q nearly implies does not stop the model from loading") {
  Net n;
  const Value gate = n.op("LeakyRelu", {n.conv(n.input())});
  const Value clipped = n.op("Clip", {gate, n.scalar(0), n.scalar(1.998F)});
  const Model model = n.finish({n.conv(clipped)});
  const PlanOptions options{.nodes_to_exclude = {gate.producer().name()}};
  const Placement placed = place(model, onnxruntime_cpu(), options);
  Ranges ranges;
  for (const Value value : detail::measured_values(placed.model.graph, placed.plan)) {
    ranges[value.name()] = {-6, 6};
  }
  check_same(model, quantize(model, ranges, onnxruntime_cpu(), options).model, 15, true);
}

TEST_CASE("an excluded layer stays float behind what the runtime drops or folds") {
  const std::vector<std::function<Value(Net&, Value)>> steps = {
      [](Net& n, Value x) { return n.op("Pad", {x, n.ints({0, 0, 1, 1, 0, 0, 1, 1})}); },
      [](Net& n, Value x) { return n.op("Cast", {x}, {{"to", 1}}); },
      [](Net& n, Value x) { return n.op("Div", {x, n.scalar(1)}); },
      [](Net& n, Value x) { return n.op("Sub", {x, n.scalar(0)}); }};
  for (const auto& step : steps) {
    Net n;
    const Value middle = n.conv(step(n, n.relu(n.conv(n.input()))));
    const Model model = n.finish({n.conv(n.op("Div", {middle, n.scalar(1)}))});
    guarded(model, 2, {.nodes_to_exclude = {middle.producer().name()}});
  }
}

TEST_CASE("Softmax and a mean with extreme scales stay off their integer kernels") {
  Net n;
  const Value scores = n.op("Conv", {n.input(), n.constant(noise(n.random, {2, 16, 1, 1}, 0.02F))});
  const Value shares = n.op("Softmax", {scores}, {{"axis", 1}});
  const Model softmax = n.finish({n.conv(shares, 16, 2)});
  check_same(softmax, with_ranges(softmax, {{scores.name(), {-1, 1}}, {shares.name(), {0, 0.7F}}}),
             20, true);

  Net m;
  const Value mean = m.op("GlobalAveragePool", {m.conv(m.input())});
  const Model pooled = m.finish({m.conv(mean)});
  const Model result = with_ranges(pooled, {{mean.name(), {-1e-6F, 1e-6F}}});
  check_same(result, result, 40, true);
}

TEST_CASE("Resize and Pad survive the channels-last pass") {
  const std::vector<std::function<Value(Net&, Value)>> steps = {
      [](Net& n, Value x) {
        return n.op("Resize", {x, {}, n.constant(Tensor::list<float>({2, 1.5F}))},
                    {{"axes", Ints{3, 2}}});
      },
      [](Net& n, Value x) {
        return n.op("Resize", {x, {}, {}, n.ints({12, 12})}, {{"axes", Ints{2, 3}}});
      },
      [](Net& n, Value x) {
        return n.op("Resize", {x, {}, n.constant(Tensor::list<float>({1, 1, 0.5F, 0.5F}))},
                    {{"mode", "cubic"}});
      },
      [](Net& n, Value x) { return n.op("Pad", {x, n.ints({1, 0, 2, 1}), {}, n.ints({3, -2})}); }};
  for (const auto& step : steps) {
    Net n(18);
    guarded(n.finish({n.conv(step(n, n.relu(n.conv(n.input()))))}), 2);
  }
}

TEST_CASE("a body may read a copy of a quantized result") {
  guarded(model_from(R"(g (float[1,2,2,2] x) => (float[1,8] y)
    <float[2,2,1,1] w = {1, 0.5, -0.5, 1}, int64[2] s = {1, 8}, float z = {0}> {
    a = Conv(x, w)  r = Reshape(a, s)  m = ReduceMean<keepdims = 0>(x)  c = Greater(m, z)
    y = If(c) <then_branch = yes () => (float[1,8] p) { p = Neg(r) },
               else_branch = no () => (float[1,8] q) { q = Abs(r) }> })"),
          1);
}

TEST_CASE("an output's extents keep their names only where they equal the input's") {
  const Model model = model_from(R"(
    g (float[N,2,H,W] x) => (float[N,2,H,W] large, float[N,2,H,W] same)
    <float[2,2,1,1] w = {1, 0.5, -0.5, 1}, float[4] s = {1, 1, 2, 2}> {
    a = Conv(x, w)  same = Conv(a, w)  r = Resize(same, , s)  large = Conv(r, w) })");
  for (const Model& result : {guarded(model, 3), quantize_within(model, dla(), {-6, 6}).model}) {
    const onnx::ModelProto proto = to_proto(result);
    const auto name = [&](int output, int axis) {
      return proto.graph().output(output).type().tensor_type().shape().dim(axis).dim_param();
    };
    CHECK(name(0, 0) == "N");
    CHECK(name(0, 2) != "H");
    CHECK(name(0, 3) != "W");
    CHECK(name(1, 2) == "H");
  }
}

TEST_CASE("an extent that is computed at run time loses a name that is not its own") {
  const Model model = model_from(R"(
    g (float[N,T,2] x) => (float[N,T,2] y)
    <float[2,2] w = {1, 0.5, -0.5, 1}, int64[2] rows = {-1, 2}, int64[3] order = {0, 2, 1}> {
    twice = Concat<axis = 1>(x, x)  flat = Reshape(twice, rows)  p = MatMul(flat, w)
    t = Transpose<perm = [0, 2, 1]>(twice)  s = Shape(t)  back = Gather(s, order)
    y = Reshape(p, back) })");
  const onnx::ModelProto proto = to_proto(quantize_within(model, dla(), {-6, 6}).model);
  const auto& shape = proto.graph().output(0).type().tensor_type().shape();
  CHECK(shape.dim(0).dim_param() == "N");
  CHECK(shape.dim(1).dim_param() != "T");
}

TEST_CASE("the readers of an output do not inherit names of extents that are in doubt") {
  const Model model = model_from(R"(
    g (float[N,2] x) => (float[N,2] some, float[M,2] y) <float[2,2] w = {1, 0.5, -0.5, 1}, bool[2] rows = {0, 1}> {
    p = MatMul(x, w)  some = Compress<axis = 0>(p, rows)  y = Neg(some) })");
  const Model result = quantize_within(model, dla(), {-6, 6}).model;
  CHECK(result.graph.outputs().front().readers().empty());
  CHECK(to_proto(result).graph().output(0).type().tensor_type().shape().dim(0).dim_param() == "N");
}

TEST_CASE("a linear Resize stays channels-first behind any operator that a Transpose passes") {
  const Model model = model_from(R"(
    g (float[1,2,4,4] x) => (float[1,4,4,8] y)
    <float[2,2,1,1] w = {1, 0.5, -0.5, 1}, float[4,4,1,1] v = {1, 0, 0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 1, 1},
     float[4] s = {1, 1, 2, 2}> {
    a = Conv(x, w)  b = Softsign(a)  t = Transpose<perm = [0, 3, 1, 2]>(b)
    r = Resize<mode = "linear">(t, , s)  y = Conv(r, v) })");
  CHECK(count(guarded(model, 2), "Flatten") == 1);
}

TEST_CASE("the barrier to Transposes does not rely on the extent behind a pool's dropped window") {
  const Model model = model_from(R"(
    g (float[1,2,6,7] x) => (float[1,2,H,W] y)
    <float[2,2,1,1] w = {1, 0.5, -0.5, 1}, float[4] s = {1, 1, 2, 2}> {
    p = AveragePool<kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1>(x)
    a = Conv(p, w)  r = Resize<mode = "cubic">(a, , s)  y = Conv(r, w) })");
  CHECK(count(guarded(model, 2), "Gather") == 1);
}

TEST_CASE("a float output stays unrounded when a channels-last layer reads it") {
  const Model model = model_from(R"(
    g (float[1,32] x) => (float[1,2,4,4] seen, float[1,2,4,4] y)
    <float[2,2,1,1] w = {1, 0.5, -0.5, 1}, int64[4] s = {1, 2, 4, 4}> {
    e = Erf(x)  seen = Reshape(e, s)  y = Conv(seen, w) })");
  Model lowered = guarded(model, 1);
  lower(lowered, {.channels_last = true});
  const Feed feed = {{"x", Tensor({1, 32}, std::vector<float>(32, 0.123F))}};
  CHECK(OnnxRuntime().open(lowered, {}).run(feed).front().at<float>(0) ==
        doctest::Approx(std::erf(0.123F)));
}

TEST_CASE("an even Split still takes an empty axis at opset 18") {
  Model model = model_from("g (float[N] x) => (float[A] a, float[B] b) { a, b = Split(x) }");
  raise_opset(model, 18);
  const auto session = OnnxRuntime::open(model, {});
  CHECK(session.run({{"x", Tensor::list(Floats{})}}).back().size() == 0);
  CHECK(session.run({{"x", Tensor::list(Floats{1, 2})}}).back() == Tensor::list(Floats{2}));
}

TEST_CASE("a Conv whose result came quantized gets no second pair") {
  Net n;
  const std::vector<Value> params = {n.scalar(0.05F),
                                     n.constant(Tensor::scalar<std::uint8_t>(128))};
  const Value integers = n.op("QuantizeLinear", {n.conv(n.input()), params[0], params[1]});
  const Model result =
      guarded(n.finish({n.op("DequantizeLinear", {integers, params[0], params[1]})}), 1);
  CHECK(count(result, "QuantizeLinear") == 2);
}

TEST_CASE("a fourth power under a root is not taken for a normalization") {
  Net n;
  const Value x = n.linear(n.input({1, 4, 32}));
  const Value mean = n.op("ReduceMean", {n.op("Pow", {x, n.scalar(4)})}, {{"axes", Ints{-1}}});
  const Value root = n.op("Sqrt", {n.op("Add", {mean, n.scalar(0.01F)})});
  const Value y = n.op("Mul", {n.op("Div", {x, root}), n.weight({32})});
  const Model model = n.finish({n.op("Neg", {n.op("Identity", {y})})});
  CHECK(count_after_fusion(guarded(model, 1), "SimplifiedLayerNormalization") == 0);
  Model simple = model;
  simplify(simple);
  CHECK(count_after_fusion(simple, "SimplifiedLayerNormalization") == 0);
}

TEST_CASE("a float16 normalization in pieces loads") {
  const Model model = from_text(R"(g (float[2, 4, 8] given) => (float[2, 4, 8] y) {
    x = Cast<to = 10>(given)
    two = Constant<value = float {2}>()  exponent = Cast<to = 10>(two)
    tenth = Constant<value = float {0.1}>()  epsilon = Cast<to = 10>(tenth)
    gains = Constant<value = float[8] {1, 2, 3, 4, 5, 6, 7, 8}>()  scale = Cast<to = 10>(gains)
    square = Pow(x, exponent)  mean = ReduceMean<axes = [2]>(square)
    sum = Add(mean, epsilon)  root = Sqrt(sum)  unit = Div(x, root)  scaled = Mul(unit, scale)
    shifted = Add(scaled, x)  y = Cast<to = 1>(shifted) })");
  Model simple = model;
  simplify(simple);
  for (const Model& result : {simple, place(model, onnxruntime_cpu()).model}) {
    CHECK(count(result, "Pow") == 0);
    check_same(model, result, 40, true);
  }
}

} // namespace qfuse::testing::onnxruntime_guards_test
#endif
