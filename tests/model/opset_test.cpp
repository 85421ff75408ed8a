#include "support/judge.hpp"
#include "support/protos.hpp"

#include "qfuse/model/opsets/opset.hpp"

namespace qfuse::testing::opset_test {

inline Model with(const std::string& nodes, int opset) {
  return model_from("g (float[2, 4, 6, 6] x) => (float[A, B, C, D] y) {" + nodes + "}", opset);
}

inline void check_upgrade(const std::string& nodes, int from, std::int64_t to = 13) {
  INFO(nodes);
  const Model before = with(nodes, from);
  Model after = before;
  raise_opset(after, to);
  CHECK(after.graph.opset() == to);
  check_same(before, after);
}

/// The newest opset that both the linked onnx and ONNX Runtime take.
inline std::int64_t newest() { return std::min<std::int64_t>(detail::newest_opset(), 23); }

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
    Model exact = before;
    raise_opset(exact, 13);
    CHECK(exact.graph.opset() == 13);
    check_same(before, exact);
#ifdef QFUSE_HAS_ONNXRUNTIME
    CHECK(sqnr_db(before, exact, {feed}, true) > 100);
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

TEST_CASE("every opset on the way can be reached") {
  for (std::int64_t to = 8; to <= newest(); ++to) {
    INFO(to);
    check_upgrade("a = Upsample<mode = \"linear\", scales = [1.0, 1.0, 2.0, 1.5]>(x)"
                  "b = Upsample<scales = [1.0, 1.0, 1.5, 2.0]>(a)  c, m = Dropout<ratio = 0.2>(b)"
                  "d = Slice<starts = [1], ends = [5], axes = [2]>(c)  e = Clip<max = 0.5>(d)"
                  "f = Pad<pads = [0, 0, 1, 2, 0, 0, 0, 1]>(e)  g, h = Split<axis = 1>(f)"
                  "i = Softmax(h)  j = Scale<scale = 3.0>(i)  y = ReduceMax<axes = [2]>(j)",
                  7, to);
  }
  Model model = with("y = Relu(x)", 7);
  raise_opset(model, detail::newest_opset());
  CHECK(model.graph.opset() == detail::newest_opset());
  check_valid(model);
}

TEST_CASE("GridSample, DFT and GroupNormalization keep their results, where onnx knows opset 21") {
  if (detail::newest_opset() < 21) {
    Model model = with("y = Relu(x)", 16);
    CHECK_THROWS_WITH_AS(raise_opset(model, 21), doctest::Contains("newer onnx"), ModelError);
    return;
  }
  const std::string pairs = "s = Constant<value = int64[4] {2, 8, 9, 2}>()  p = Reshape(x, s)";
  for (const std::string mode : {"bilinear", "bicubic", "nearest"}) {
    check_upgrade(pairs + "y = GridSample<mode = \"" + mode + "\">(x, p)", 16, 20);
  }
  check_upgrade(pairs + "y = DFT(p)", 17, 20);
  check_upgrade(pairs + "y = DFT<axis = 2>(p)", 17, 21);
  for (const std::int64_t channels : {std::int64_t{4}, dynamic}) {
    // Newer versions of onnx refuse GroupNormalization-18, so the reference is written at 21.
    const auto norm = [&](int opset, const Floats& factors) {
      Model model = model_from("g (float[2, " + std::string(channels == 4 ? "4" : "C") +
                                   ", 3] x) => (float[2, C, 3] y) { y = Identity(x) }",
                               opset);
      edit_graph(model.graph, [&](Editor& edit) {
        const Value list = edit.add_constant(Tensor::list(factors));
        edit.insert_before(model.graph.nodes()[0], 0, "GroupNormalization", {list, list},
                           {{"num_groups", 2}});
      });
      return model;
    };
    Model raised = norm(18, {2, 3});
    raise_opset(raised, 21);
    check_valid(raised);
#ifdef QFUSE_HAS_ONNXRUNTIME
    Net net(21);
    CHECK(sqnr_db(norm(21, {2, 2, 3, 3}), raised, {{{"x", noise(net.random, {2, 4, 3})}}}) > 100);
#endif
  }
}

TEST_CASE("bodies and local functions are raised too") {
  const std::string branch = "c = Constant<value = bool {1}>()  y = If(c) <then_branch = t () => "
                             "(float[A, B, C, D] u) { u = ReduceMean<axes = [2]>(x) }, else_branch "
                             "= e () => (float[A, B, C, D] v) { v = ReduceSum<axes = [2]>(x) }>";
  check_upgrade(branch, 11, newest());
  const auto calling = [](const std::string& call, const std::string& function) {
    return model_from("g (float[2, 4, 6, 6] x) => (float[A, B, C, D] y) { y = my.F" + call +
                          "(x) } <domain: \"my\", opset_import: [\"\" : 12]> F " + function,
                      12);
  };
  const Model before = calling(
      "", "(p) => (q) { a, b = Split<axis = 1>(p)  s = Softmax(b)  r = ReduceSum<axes = [3]>(s)"
          "m = Mul(a, r)  q = ReduceMean<axes = [2]>(m) }");
  for (const std::int64_t to : {std::int64_t{13}, newest()}) {
    Model after = before;
    raise_opset(after, to);
    check_same(before, after);
  }
  Model open = calling("<k = [1]>", "<k> (p) => (q) { q = ReduceSum<axes: ints = @k>(p) }");
  CHECK_THROWS_WITH_AS(raise_opset(open, 13), doctest::Contains("'axes' from the caller"),
                       ModelError);
}

TEST_CASE("a Softmax on the last axis stays alone, though onnx infers no rank after a Reshape") {
  const std::string nodes =
      "i = Constant<value = int64[2] {0, 1}>()  k = Constant<value = int64[2] {4, 9}>()"
      "s = Shape(x)  h = Gather(s, i)  t = Concat<axis = 0>(h, k)  a = Reshape(x, t)"
      "b = Softmax<axis = 3>(a)  u = Shape(b)  n = Neg(b)  c = Reshape(n, u)"
      "y = LogSoftmax<axis = 3>(c)";
  check_upgrade(nodes, 11);
  const Model before = with(nodes, 11);
  Model exact = before;
  raise_opset(exact, 13);
  CHECK(exact.graph.nodes().size() == before.graph.nodes().size());
  Model prepared = before;
  detail::require_opset(prepared, 13);
  CHECK(prepared.graph.opset() == 14);
  CHECK(prepared.graph.nodes().size() == before.graph.nodes().size());
  check_same(before, prepared, 100, true);
}

TEST_CASE("a refusal leaves the model as it was") {
  Model model = with("a = Clip<max = 0.5>(x)  b, m = Dropout(a)  y = Add(b, m)", 7);
  const std::string bytes = serialize(model);
  CHECK_THROWS_WITH_AS(raise_opset(model, 13), doctest::Contains("Dropout node 'b'"), ModelError);
  CHECK_THROWS_WITH_AS(raise_opset(model, 1000), doctest::Contains("opset 1000"), ModelError);
  raise_opset(model, 3);
  CHECK(serialize(model) == bytes);
}

TEST_CASE("the opset can follow Q/DQ nodes that already need it") {
  Model model = with("y = ReduceMean<axes = [2]>(x)", 13);
  edit_graph(model.graph, [&](Editor& edit) {
    const Node mean = model.graph.nodes()[0];
    const std::vector parameters{edit.add_constant(Tensor::scalar(1e-3F)),
                                 edit.add_constant(Tensor::scalar(0.0F).cast(ElementType::int16))};
    edit.insert_before(mean, 0, "QuantizeLinear", parameters, {{"block_size", 0}});
    edit.insert_before(mean, 0, "DequantizeLinear", parameters);
  });
  if (detail::newest_opset() >= 21) {
    detail::require_opset(model, 21);
    check_same(with("y = ReduceMean<axes = [2]>(x)", 13), model, 40);
  } else {
    CHECK_THROWS_AS(detail::require_opset(model, 21), ModelError);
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

TEST_CASE("the limit of a model's opset is where the runtime loses one of its kernels") {
  const auto limit = [](const std::string& call) {
    return opset_limit(
               from_text("g (float[1, 1, 8] x) => (float[?, ?, ?] y) { y = " + call + " }", 13))
        .opset;
  };
  CHECK(limit("Relu(x)") == 25);
  CHECK(limit("RandomNormalLike(x)") == 21);
  CHECK(limit("AveragePool<kernel_shape = [3], strides = [2], ceil_mode = 1, count_include_pad = "
              "1>(x)") == 18);
}

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("a pool that counts uneven padding gives the same numbers from opset 19") {
  const Model source = from_text(R"(g (float[1, 2, 6, 6] x) => (float[?, ?, ?, ?] y) {
    y = AveragePool<kernel_shape = [3, 3], pads = [0, 0, 2, 0], count_include_pad = 1>(x) })",
                                 13);
  Model model = source;
  raise_opset(model, 19);
  check_same(source, model, 100, true);
}
#endif

} // namespace qfuse::testing::opset_test
