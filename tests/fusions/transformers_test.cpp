#include "qfuse/runtime/drawn_feeds.hpp"
#include "support/int8.hpp"
#include "support/judge.hpp"
#include "support/net.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::transformers_test {

/// The operators of the fused model, less those that only move data or compute shapes. It must give
/// the numbers of the source, with the runtime's optimizations on.
inline std::string fused(const std::string& text, std::int64_t opset = 17,
                         [[maybe_unused]] const InputShapes& shapes = {}) {
  const Model source = from_text(text, opset);
  Model model = source;
  fuse_transformers(model);
  check_valid(model);
#ifdef QFUSE_HAS_ONNXRUNTIME
  detail::FeedDrawer drawer(source);
  std::vector<Feed> feeds(8);
  std::ranges::generate(feeds, [&] { return drawer.draw(detail::drawn_shapes(source, shapes)); });
  CHECK(sqnr_db(source, model, feeds, true) > 80);
#else
  check_same(source, model);
#endif
  std::string ops;
  for (const Node node : model.graph.nodes()) {
    using moving = pattern::one_of<
        pattern::op<"Concat|Equal|Expand|Gather|Pad|Reshape|Shape|Slice|Squeeze|Unsqueeze">,
        pattern::op<"Cast", pattern::op<"Equal">>>;
    if (!match<moving>(node)) {
      detail::append_item(ops, node.op().type(), " ");
    }
  }
  return ops;
}

inline std::string activation(const std::string& nodes) {
  return R"(g (float[N, 8] x) => (float[N, 8] y) <float half = {0.5}, float one = {1},
    float three = {3}, float root = {1.41421}, float inverse = {0.70710678}, float c = {0.044715},
    float k = {0.797885}, float quick = {1.702}, float other = {0.6}> {)" +
         nodes + "}";
}

TEST_CASE("every form of GELU is fused, and what is only like one is not") {
  const std::string erf = "a = Div(x, root) e = Erf(a) gate = Add(e, one) ";
  CHECK(fused(activation(erf + "p = Mul(x, gate) y = Mul(p, half)")) == "Gelu");
  CHECK(fused(activation(erf + "p = Mul(half, gate) y = Mul(x, p)")) == "Gelu");
  CHECK(fused(activation("a = Mul(inverse, x) e = Erf(a) h = Mul(e, half) gate = Add(half, h) "
                         "y = Mul(gate, x)")) == "Gelu");
  const std::string tanh = "t = Tanh(inner) gate = Add(one, t) h = Mul(x, half) y = Mul(h, gate)";
  for (const std::string inner :
       {"p = Pow(x, three) q = Mul(p, c) s = Add(x, q) inner = Mul(s, k) ",
        "p = Mul(c, x) q = Mul(p, x) r = Mul(q, x) s = Add(r, x) inner = Mul(k, s) ",
        "p = Mul(c, x) q = Mul(p, x) s = Add(q, one) r = Mul(x, k) inner = Mul(r, s) "}) {
    CHECK(fused(activation(inner + tanh)) == "FastGelu");
  }
  CHECK(fused(activation("a = Mul(x, quick) s = Sigmoid(a) y = Mul(x, s)")) == "QuickGelu");
  CHECK(fused(activation(erf + "p = Mul(x, gate) y = Mul(p, other)")) == "Div Erf Add Mul Mul");
  CHECK(fused(activation(erf + "p = Mul(x, gate) q = Mul(p, half) y = Add(q, e)")) ==
        "Div Erf Add Mul Mul Add");
}

inline std::string normalized(const std::string& nodes) {
  return R"(g (float[B, S, 3] a, float[B, S, 3] b, float[C, S, 3] c) => (float[?, ?, ?] y)
    <float two = {2}, float epsilon = {0.001}, float[3] scale = {1, 2, 3},
     float[1, 1, 3] bias = {4, 5, 6}> {)" +
         nodes + "}";
}

inline const std::string root_mean_square = R"( p = Pow(d, two) v = ReduceMean<axes = [2]>(p)
    e = Add(v, epsilon) r = Sqrt(e) n = Div(d, r) s = Mul(scale, n) )";

TEST_CASE("LayerNorm takes its scale, its bias and a skip of the same shape") {
  const std::string norm = " m = ReduceMean<axes = [-1]>(x) d = Sub(x, m)" + root_mean_square;
  CHECK(fused(normalized("x = Relu(a)" + norm + "y = Add(s, bias)"), 11) ==
        "Relu LayerNormalization");
  CHECK(fused(normalized("x = Add(a, b)" + norm + "y = Add(s, bias)")) == "SkipLayerNormalization");
  CHECK(fused(normalized("x = Add(a, b)" + norm + "y = Mul(s, x)")) ==
        "SkipLayerNormalization Mul");
  CHECK(fused(normalized("x = Add(a, c)" + norm + "y = Neg(s)"), 17, {{"a", {1, 2, 3}}}) ==
        "Add LayerNormalization Neg");
}

TEST_CASE("RMSNorm raises the opset, or says that onnx is too old for it") {
  const std::string text = normalized("d = Add(a, b)" + root_mean_square + "y = Mul(s, d)");
  if (detail::newest_opset() >= 23) {
    CHECK(fused(text) == "SkipSimplifiedLayerNormalization Mul");
  } else {
    Model model = from_text(text);
    CHECK(fuse_transformers(model).refused.at("rms-norm") == "it needs opset 23");
  }
}

TEST_CASE("the opset is not raised to where the runtime gets a pool wrong") {
  const std::string pool =
      "d = AveragePool<kernel_shape = [3], pads = [1, 1], ceil_mode = 1, count_include_pad = 1>(a)";
  CHECK(fused(normalized(pool + root_mean_square + "y = Neg(s)")).starts_with("AveragePool Pow"));
}

/// `steps` lead from `scores` to `weights`.
inline std::string attention(const std::string& mask, const std::string& steps,
                             const std::string& keys = "B, T") {
  return "g (float[B, S, 8] q, float[" + keys + ", 8] k, float[" + keys + ", 8] v, " + mask +
         R"( mask) => (float[?, ?, 8] y)
    <int64[4] split = {0, 0, 2, 4}, int64[3] merge = {0, 0, 8}, float two = {2}, float zero = {0},
     float one = {1}, float lowest = {-3e38}, float mild = {-10}> {
      q4 = Reshape(q, split) k4 = Reshape(k, split) v4 = Reshape(v, split)
      qt = Transpose<perm = [0, 2, 1, 3]>(q4) kt = Transpose<perm = [0, 2, 3, 1]>(k4)
      vt = Transpose<perm = [0, 2, 1, 3]>(v4) product = MatMul(qt, kt) scores = Div(product, two) )" +
         steps +
         " o = MatMul(weights, vt) ot = Transpose<perm = [0, 2, 1, 3]>(o) y = Reshape(ot, merge) }";
}

inline const std::string added = "m = Add(mask, scores) weights = Softmax(m)";

TEST_CASE("attention is fused with masks of any shape, and no Transpose is left") {
  CHECK(fused(attention("float[1]", "weights = Softmax(scores)")) == "MultiHeadAttention");
  for (const std::string shape :
       {"B, 1, 1, T", "B, 2, S, T", "S, T", "T", "2, 1, T", "B, 1, S, 1"}) {
    CHECK(fused(attention("float[" + shape + "]", added)) == "MultiHeadAttention");
  }
  const std::string filled = "m = Where(mask, scores, lowest) weights = Softmax(m)";
  std::string same_source = attention("bool[B, 1, S, T]", filled);
  // Keys of their own may hold NaN that the Where hides.
  CHECK(fused(same_source).find("Softmax") != std::string::npos);
  same_source.replace(same_source.find("Reshape(v,"), 10, "Reshape(k,");
  CHECK(fused(same_source) == "Where MultiHeadAttention");
}

TEST_CASE("fused attention still broadcasts what the products and the masks did") {
  const std::string other_mask = attention("float[C, 1, R, T]", added);
  CHECK(fused(other_mask, 17, {{"q", {1, 1, 8}}, {"mask", {3, 1, 2, 5}}}) == "MultiHeadAttention");
  CHECK(fused(other_mask, 17, {{"q", {3, 2, 8}}, {"mask", {1, 1, 1, 5}}}) == "MultiHeadAttention");
  CHECK(fused(attention("float[T]", added, "C, T"), 17, {{"k", {1, 5, 8}}}) ==
        "MultiHeadAttention");
}

TEST_CASE("a row that is masked whole stays zero") {
  const std::string guarded = R"(a = Log(zero) bias = Where(mask, zero, a) m = Add(scores, bias)
      p = Softmax(m) nan = IsNaN(p) weights = Where(nan, zero, p))";
  CHECK(fused(attention("bool[B, 1, S, 1]", guarded)).ends_with("MultiHeadAttention IsNaN Where"));
}

TEST_CASE("what is not attention stays") {
  for (const std::string steps :
       {"weights = Softmax<axis = 2>(scores)", "m = Where(mask, scores, mild) weights = Softmax(m)",
        "p = Softmax(scores) weights = Mul(p, p)"}) {
    CHECK(fused(attention("bool[B, 1, S, T]", steps)).find("Softmax") != std::string::npos);
  }
}

TEST_CASE("attention over a stack of matrices is fused, with a mask that is added by head") {
  CHECK(fused(R"(g (float[6, S, 4] q, float[6, 4, T] k, float[6, T, 5] v, float[3, 1, S, T] mask)
      => (float[6, S, 5] y) <int64[2] heads = {3, 2}, int64[2] last = {1, 2}> {
    s = MatMul(q, k) flat = Shape(s) rows = Gather(flat, last) full = Concat<axis = 0>(heads, rows)
    a = Reshape(s, full) m = Add(a, mask) b = Reshape(m, flat) p = Softmax(b) y = MatMul(p, v) })")
            .ends_with("MultiHeadAttention"));
}

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("fusing and quantizing compose in either order") {
  Net n;
  const Value x = n.input({1, 8, 64});
  const auto heads = [&](const Ints& perm) {
    const Value split = n.op("Reshape", {n.linear(x, 64, 64), n.ints({1, 8, 2, 32})});
    return n.op("Transpose", {split}, {{"perm", perm}});
  };
  const Value scores = n.op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  const Value weights = n.op("Softmax", {n.op("Mul", {scores, n.scalar(0.125F)})});
  const Value mixed =
      n.op("Transpose", {n.op("MatMul", {weights, heads({0, 2, 1, 3})})}, {{"perm", {0, 2, 1, 3}}});
  const Model source = n.finish({n.linear(n.op("Reshape", {mixed, n.ints({1, 8, 64})}), 64, 64)});
  const std::vector<Feed> feeds = random_feeds(source);
  for (const bool fuses_first : {true, false}) {
    Model model = source;
    if (fuses_first) {
      fuse_transformers(model);
    }
    model = quantize_int8(model, OnnxRuntime{}, feeds).model;
    fuse_transformers(model);
    CHECK(count(model, "com.microsoft::MultiHeadAttention") == 1);
    CHECK(OnnxRuntime::integer_layers(model) == 4);
    CHECK(sqnr_db(source, model, feeds, true) > 25);
  }
}
#endif

inline std::string rotary(const std::string& angles) {
  return R"(g (float[B, 2, S, 4] x, float[1, S, 2] f, float[1, S, 2] g) => (float[B, 2, S, 4] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {99},
     int64[1] last = {3}> { both = Concat<axis = -1>()" +
         angles + R"()
      c = Cos(both) s = Sin(both) cos = Unsqueeze(c, one) sin = Unsqueeze(s, one)
      a = Slice(x, zero, two, last) b = Slice(x, two, end, last) n = Neg(b)
      r = Concat<axis = 3>(n, a) p = Mul(x, cos) q = Mul(r, sin) y = Add(p, q) })";
}

TEST_CASE("a rotary embedding is fused only if both halves have the same angles") {
  const std::string pieces = "Cos Sin Neg Mul Mul Add";
  CHECK(fused(rotary("f, f")) ==
        (detail::newest_opset() >= 23 ? "Cos Sin RotaryEmbedding" : pieces));
  CHECK(fused(rotary("f, g")) == pieces);
}

TEST_CASE("a rotary embedding of a part of each head is fused, and one of other columns is not") {
  const auto partial = [](const std::string& source) {
    return R"(g (float[B, 2, 1, 8] h) => (float[B, 2, 1, 4] y)
      <int64[1] zero = {0}, int64[1] two = {2}, int64[1] four = {4}, int64[1] six = {6},
       int64[1] last = {-1}, float[4] cos = {1, 2, 1, 2}, float[4] sin = {3, 4, 3, 4}> {
        x = Slice(h, two, six, last) a = Slice()" +
           source + ", zero, two, last) b = Slice(" + source +
           R"(, two, four, last) n = Neg(b) r = Concat<axis = 3>(n, a)
        p = Mul(x, cos) q = Mul(r, sin) y = Add(p, q) })";
  };
  const std::string pieces = "Neg Mul Mul Add";
  CHECK(fused(partial("x")) == (detail::newest_opset() >= 23 ? "RotaryEmbedding" : pieces));
  CHECK(fused(partial("h")) == pieces);
}

TEST_CASE("an interleaved rotary embedding is fused") {
  const std::string ops = fused(R"(g (float[B, 2, 3, 4] x) => (float[B, 2, 3, 4] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {99},
     int64[1] last = {-1}, int64[4] flat = {0, 0, 0, 4},
     float[2, 1, 4] cos = {1, 1, 2, 2, 3, 3, 4, 4}, float[2, 1, 4] sin = {5, 5, 6, 6, 7, 7, 8, 8}> {
      even = Slice(x, zero, end, last, two) odd = Slice(x, one, end, last, two) n = Neg(odd)
      a = Unsqueeze(n, last) b = Unsqueeze(even, last) pairs = Concat<axis = -1>(a, b)
      r = Reshape(pairs, flat) p = Mul(x, cos) q = Mul(r, sin) y = Add(p, q) })");
  CHECK(ops == (detail::newest_opset() >= 23 ? "RotaryEmbedding" : "Neg Mul Mul Add"));
}

TEST_CASE("Keras's and Flax's LayerNorm are fused, and what is only like them is not") {
  const std::string mean = "m = ReduceMean<axes = [2]>(a) d = Sub(a, m) ";
  const std::string factor =
      " e = Add(v, epsilon) r = Sqrt(e) i = Reciprocal(r) k = Mul(i, scale) ";
  const std::string keras =
      mean + "p = Mul(d, d) v = ReduceMean<axes = [2]>(p)" + factor + "u = Mul(m, k) ";
  CHECK(fused(normalized(keras + "t = Sub(bias, u) s = Mul(a, k) y = Add(s, t)")) ==
        "LayerNormalization");
  CHECK(fused(normalized(keras + "t = Sub(bias, u) s = Mul(b, k) y = Add(s, t)"))
            .starts_with("ReduceMean"));
  const auto flax = [&](const std::string& squared) {
    return normalized(mean + "p = Pow(" + squared +
                      ", two) q = ReduceMean<axes = [2]>(p) mm = Mul(m, m) " +
                      "w = Sub(q, mm) v = Relu(w)" + factor + "s = Mul(d, k) y = Add(s, bias)");
  };
  CHECK(fused(flax("a")) == "LayerNormalization");
  CHECK(fused(flax("b")).starts_with("ReduceMean"));
}

TEST_CASE("fused attention takes an empty batch, no queries and no keys") {
  for (const std::string& steps : {added, std::string("weights = Softmax(scores)")}) {
    for (const Shape& extents : {Shape{0, 3, 4}, Shape{2, 0, 4}, Shape{2, 3, 0}}) {
      const InputShapes shapes = {{"q", {extents[0], extents[1], 8}},
                                  {"k", {extents[0], extents[2], 8}}};
      CHECK(fused(attention("float[B, 1, S, T]", steps), 17, shapes) == "MultiHeadAttention");
    }
  }
}

TEST_CASE("values of another size than the keys are fused") {
  CHECK(
      fused(
          R"(g (float[B, 2, S, 6] q, float[B, 2, 6, T] k, float[B, 2, T, 4] v) => (float[B, 2, S, 4] y) {
    s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) })")
          .find("MultiHeadAttention") != std::string::npos);
}

TEST_CASE("attention is fused behind MatMulNBits") {
  Net n;
  const Value x = n.input({dynamic, dynamic, 32});
  const auto heads = [&](Ints perm) {
    return n.op("Transpose", {n.op("Reshape", {n.linear(x), n.ints({0, 0, 2, 16})})},
                {{"perm", perm}});
  };
  const Value scores = n.op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  const Value mask = n.op(
      "Unsqueeze", {n.op("ReduceMax", {x}, {{"axes", Ints{2}}, {"keepdims", 0}}), n.ints({1, 2})});
  const Value mixed =
      n.op("MatMul", {n.op("Softmax", {n.op("Add", {scores, mask})}), heads({0, 2, 1, 3})});
  const Model small =
      parse(serialize(quantize(n.finish({mixed}), onnxruntime_cpu(), {.mode = Mode::int4}).model));
  Model model = small;
  fuse_transformers(model);
  CHECK(count(model, "com.microsoft::MultiHeadAttention") == 1);
  check_same(small, model, 60, true);
}

} // namespace qfuse::testing::transformers_test
