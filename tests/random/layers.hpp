// Recipes for operators with weights.
#pragma once

#include "random/builder.hpp"

#include <cmath>
#include <cstdint>
#include <string>

namespace qfuse::testing::random_graphs {

/// Mostly wide enough for every target to quantize.
inline std::int64_t channels(Builder& b) { return b.dice.pick({16, 16, 16, 16, 32, 8, 3, 1}); }

inline Wire reduced(Builder& b, const std::string& op, const Wire& x, const Ints& axes,
                    bool keep = true) {
  return b.op(
      b.with_list({op, {x}, {{"keepdims", keep}}}, "axes", axes, op == "ReduceSum" ? 13 : 18));
}

/// A weight that keeps about unit variance, in one of the forms that exporters leave.
inline Wire weight(Builder& b, const Wire& x, const Shape& shape, std::int64_t fan_in) {
  const float spread = 1 / std::sqrt(static_cast<float>(fan_in));
  switch (b.dice.between(0, 30)) {
  case 0: return b.op({"Transpose", {b.noise(x, Shape(shape.rbegin(), shape.rend()), spread)}});
  case 1: return b.op({"Reshape", {b.noise(x, {product(shape)}, spread), b.ints(shape)}});
  case 2: return b.op({"Mul", {b.noise(x, shape), b.scalar(x, spread)}});
  case 3: {
    const Tensor half = b.dice.noise(shape, spread).cast(ElementType::float16);
    return b.op({"Cast", {b.constant(half)}, {{"to", x.type}}});
  }
  case 4: {
    const Wire direction = b.noise(x, shape);
    Ints axes(shape.size() - 1);
    std::iota(axes.begin(), axes.end(), 1);
    need(!axes.empty());
    const Wire norm = reduced(b, "ReduceL2", direction, axes);
    return b.op({"Mul", {b.op({"Div", {direction, norm}}), b.noise(x, norm.shape, 0.1F, 1)}});
  }
  default: return b.noise(x, shape, spread);
  }
}

/// Strides, dilations and padding for a kernel.
inline Settings window(Builder& b, const Ints& kernel, bool dilates) {
  const std::int64_t count = std::ssize(kernel);
  Settings settings;
  if (b.dice.percent(25)) {
    settings.emplace_back("strides", b.dice.list(count, 1, 2));
  }
  if (b.dice.percent(20)) {
    settings.emplace_back("auto_pad", b.dice.pick({"SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"}));
    return settings;
  }
  if (dilates && b.dice.percent(20)) {
    settings.emplace_back("dilations", b.dice.list(count, 1, 2));
  }
  if (b.dice.percent(80)) {
    const bool same = b.dice.percent(70);
    Ints pads;
    for (std::int64_t i = 0; i < 2 * count; ++i) {
      pads.push_back(same ? kernel[i % count] / 2 : b.dice.between(0, kernel[i % count] - 1));
    }
    settings.emplace_back("pads", pads);
  }
  return settings;
}

inline Ints kernel_for(Builder& b, const Wire& x) {
  need(x.rank() >= 3 && x.rank() <= 5);
  return b.dice.percent(70) ? Ints(x.rank() - 2, b.dice.pick({1, 3, 3}))
                            : b.dice.list(x.rank() - 2, 1, 3);
}

inline Wire convolution(Builder& b, const Wire& x, bool transposed) {
  const Ints kernel = kernel_for(b, x);
  const std::int64_t in = x.shape[1];
  const auto groups = b.dice.pick<std::int64_t>({1, 1, 1, 1, 1, 2, in});
  const std::int64_t out = groups == in && in > 2 ? in * b.dice.pick({1, 1, 2}) : channels(b);
  need(in % groups == 0 && out % groups == 0);
  Shape shape = transposed ? Shape{in, out / groups} : Shape{out, in / groups};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  Call call{transposed ? "ConvTranspose" : "Conv",
            {x, weight(b, x, shape, in / groups * product(kernel))},
            window(b, kernel, true)};
  if (b.dice.percent(70)) {
    call.inputs.push_back(b.noise(x, {out}, b.dice.pick({0.3F, 0.3F, 0.3F, 0.0F, 3.0F})));
  }
  if (groups != 1 || b.dice.percent(50)) {
    call.settings.emplace_back("group", groups);
  }
  if (b.dice.percent(70)) {
    call.settings.emplace_back("kernel_shape", kernel);
  }
  return b.op(call);
}

inline Wire conv(Builder& b, const Wire& x) { return convolution(b, x, false); }
inline Wire conv_transpose(Builder& b, const Wire& x) { return convolution(b, x, true); }

inline Wire gemm(Builder& b, const Wire& x) {
  need(x.rank() == 2);
  const bool trans_a = b.dice.percent(15);
  const bool trans_b = b.dice.percent(50);
  const std::int64_t rows = x.shape[trans_a ? 1 : 0];
  const std::int64_t in = x.shape[trans_a ? 0 : 1];
  const std::int64_t out = channels(b);
  Call call{"Gemm",
            {x, weight(b, x, trans_b ? Shape{out, in} : Shape{in, out}, in)},
            {{"transA", trans_a}, {"transB", trans_b}}};
  if (b.opset < 11 || b.dice.percent(80)) {
    const auto shape =
        b.dice.pick<Shape>({{out}, {out}, {out}, {1, out}, {rows, out}, {rows, 1}, {1}, {}});
    const Wire bias = b.noise(x, shape, 0.3F);
    call.inputs.push_back(b.dice.percent(10) ? b.op({"Tanh", {bias}}) : bias);
  }
  for (const char* factor : {"alpha", "beta"}) {
    if (b.dice.percent(20)) {
      call.settings.emplace_back(factor, b.dice.pick({0.5F, 2.0F, -1.0F, 1.0F}));
    }
  }
  return b.op(call);
}

inline Wire matmul(Builder& b, const Wire& x) {
  need(x.rank() >= 1);
  const std::int64_t in = x.shape.back();
  const std::int64_t out = channels(b);
  const std::int64_t form = b.dice.between(0, 14);
  Wire y;
  if (form == 0 && x.rank() >= 2) {
    const std::int64_t rows = x.shape[x.rank() - 2];
    y = b.op({"MatMul", {weight(b, x, {out, rows}, rows), x}});
  } else if (form == 1 && x.rank() >= 3) {
    y = b.op({"MatMul", {x, weight(b, x, {x.shape[x.rank() - 3], in, out}, in)}});
  } else {
    y = b.op({"MatMul", {x, weight(b, x, form == 2 ? Shape{in} : Shape{in, out}, in)}});
  }
  if (y.rank() == 0 || b.dice.percent(40)) {
    return y;
  }
  Shape shape(b.dice.percent(80) ? 1 : y.rank(), 1);
  shape.back() = y.shape.back();
  const Wire bias = b.noise(x, b.dice.percent(90) ? shape : y.shape, 0.3F);
  return b.op({"Add", b.dice.percent(50) ? Wires{y, bias} : Wires{bias, y}});
}

/// The kind of layer that is usual at the operand's rank.
inline Wire layer(Builder& b, const Wire& x) {
  if (x.rank() == 2 && b.dice.percent(50)) {
    return gemm(b, x);
  }
  const bool convolves = x.rank() >= 3 && x.rank() <= 5 && b.dice.percent(x.rank() == 3 ? 40 : 92);
  return convolves ? conv(b, x) : matmul(b, x);
}

/// A layer whose result has the operand's shape.
inline Wire square_layer(Builder& b, const Wire& x) {
  need(x.rank() >= 1);
  if (x.rank() < 4 || x.rank() > 5) {
    return b.op({"MatMul", {x, weight(b, x, {x.shape.back(), x.shape.back()}, x.shape.back())}});
  }
  Shape shape(x.rank(), 1);
  shape[0] = shape[1] = x.shape[1];
  return b.op({"Conv", {x, weight(b, x, shape, shape[1]), b.noise(x, {shape[0]}, 0.3F)}});
}

inline Wire attention(Builder& b, const Wire& x) {
  need(x.rank() >= 2 && x.rank() <= 4);
  Ints perm(x.rank());
  std::iota(perm.begin(), perm.end(), 0);
  std::swap(perm[x.rank() - 1], perm[x.rank() - 2]);
  const Wire keys = b.op({"Transpose", {square_layer(b, x)}, {{"perm", perm}}});
  Wire scores = b.op({"MatMul", {square_layer(b, x), keys}});
  const bool divides = b.dice.percent(50);
  scores = b.op({divides ? "Div" : "Mul", {scores, b.scalar(x, divides ? 4 : 0.25F)}});
  if (b.dice.percent(40)) {
    Floats mask(scores.shape.back(), 0);
    mask.back() = mask.size() > 1 ? -1e4F : 0;
    scores = b.op({"Add", {scores, b.constant(Tensor::list(mask).cast(x.type))}});
  }
  return b.op({"MatMul", {b.op({"Softmax", {scores}, {{"axis", x.rank() - 1}}}), x}});
}

inline Wire einsum(Builder& b, const Wire& x) {
  need(x.rank() >= 2);
  const std::int64_t in = x.shape.back();
  const std::string front = std::string("abcde").substr(0, x.rank() - 1);
  Shape shape = x.shape;
  shape.back() = channels(b);
  return b.op({"Einsum",
               {x, weight(b, x, {shape.back(), in}, in)},
               {{"equation", front + "i,oi->" + front + "o"}},
               shape});
}

inline Wire recurrent(Builder& b, const Wire& x) {
  need(x.rank() == 3);
  const std::string op = b.dice.pick({"LSTM", "GRU", "RNN"});
  const std::string direction = b.dice.pick({"forward", "reverse", "bidirectional"});
  const std::int64_t ways = direction == "bidirectional" ? 2 : 1;
  const std::int64_t hidden = 16;
  const std::int64_t gates = hidden * (op == "LSTM" ? 4 : op == "GRU" ? 3 : 1);
  const Wires outputs = b.node(
      {op,
       {x, weight(b, x, {ways, gates, x.shape[2]}, x.shape[2]),
        weight(b, x, {ways, gates, hidden}, 4 * hidden), b.noise(x, {ways, 2 * gates}, 0.1F)},
       {{"hidden_size", hidden}, {"direction", direction}}},
      2);
  return b.dice.pick(outputs);
}

/// Adds the rows of a table, looked up by a new input.
inline Wire embedding(Builder& b, const Wire& x) {
  need(x.rank() >= 2 && !b.in_body());
  const Wire ids = b.input(ElementType::int64, {x.shape[x.rank() - 2]}, {}, 10);
  return b.op({"Add", {x, b.op({"Gather", {b.noise(x, {10, x.shape.back()}), ids}})}});
}

} // namespace qfuse::testing::random_graphs
