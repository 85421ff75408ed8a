// Recipes for operators that work on each element alone.
#pragma once

#include "random/builder.hpp"
#include "random/layers.hpp"

#include <cstdint>
#include <string>
#include <utility>

namespace qfuse::testing::random_graphs {

/// Another value of the operand's shape: an earlier one, a new input, or a function of the operand.
inline Wire partner(Builder& b, const Wire& x) {
  Wires earlier;
  for (const Wire& wire : b.results) {
    if (wire.shape == x.shape && wire.type == x.type && wire.name != x.name) {
      earlier.push_back(wire);
    }
  }
  if (!earlier.empty() && b.dice.percent(60)) {
    return b.dice.pick(earlier);
  }
  switch (b.dice.between(0, 7)) {
  case 0: return x;
  case 1: return b.in_body() ? x : b.input(x.type, x.shape);
  case 2: return b.op({b.dice.pick({"Sigmoid", "Tanh", "Relu"}), {x}});
  default: return square_layer(b, x);
  }
}

/// A shape that broadcasts to the operand's.
inline Shape broadcastable(Builder& b, const Wire& x) {
  Shape shape(x.shape.begin() + b.dice.between(0, x.rank()), x.shape.end());
  const bool per_channel = x.rank() > 2 && std::ssize(shape) >= x.rank() - 1 && b.dice.percent(70);
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool kept = per_channel ? std::ssize(shape) - axis == x.rank() - 1 : b.dice.percent(50);
    shape[axis] = kept ? shape[axis] : 1;
  }
  return shape;
}

inline Wire clip(Builder& b, const Wire& x) {
  const auto [low, high] =
      b.dice.pick<std::pair<float, float>>({{0, 6}, {0, 6}, {-1, 1}, {0, 1}, {0.5F, 2}, {-2, 0}});
  const std::int64_t absent = b.dice.between(0, 5);
  Call call{"Clip", {x}};
  for (const bool upper : {false, true}) {
    const float bound = upper ? high : low;
    const bool given = absent != (upper ? 1 : 0);
    if (b.opset >= 11) {
      call.inputs.push_back(given ? b.scalar(x, bound) : Wire{});
    } else if (given) {
      call.settings.emplace_back(upper ? "max" : "min", bound);
    }
  }
  return b.op(call);
}

inline Wire activation(Builder& b, const Wire& x) {
  switch (b.dice.between(0, 13)) {
  case 0:
  case 1: return clip(b, x);
  case 2:
    return b.op({b.dice.pick({"LeakyRelu", "LeakyRelu", "Elu", "Celu", "ThresholdedRelu"}),
                 {x},
                 {{"alpha", b.dice.pick({0.01F, 0.2F, 1.0F, 1.5F})}}});
  case 3: return b.op({"PRelu", {x, b.noise(x, broadcastable(b, x), 0.1F, 0.2F)}});
  case 4: return b.op({"Mul", {x, b.op({b.dice.pick({"Sigmoid", "HardSigmoid"}), {x}})}});
  case 5: {
    const Wire erf = b.op({"Erf", {b.op({"Div", {x, b.scalar(x, 1.4142135F)}})}});
    const Wire gated = b.op({"Mul", {x, b.op({"Add", {erf, b.scalar(x, 1)}})}});
    return b.op({"Mul", {gated, b.scalar(x, 0.5F)}});
  }
  case 6:
    return b.op({b.dice.pick({"HardSwish", "HardSigmoid", "Gelu", "Mish", "Selu", "Softplus",
                              "Softsign", "Shrink"}),
                 {x}});
  case 7:
  case 8: return b.op({b.dice.pick({"Sigmoid", "Tanh"}), {x}});
  default: return b.op({"Relu", {x}});
  }
}

inline Wire function(Builder& b, const Wire& x) {
  switch (b.dice.between(0, 5)) {
  case 0: {
    const Wire positive = b.op({"Add", {b.op({"Abs", {x}}), b.scalar(x, 0.5F)}});
    return b.op({b.dice.pick({"Log", "Sqrt", "Reciprocal"}), {positive}});
  }
  case 1: return b.op({b.dice.pick({"Exp", "Sinh", "Cosh", "Tan"}), {b.op({"Tanh", {x}})}});
  case 2: return b.op({b.dice.pick({"Floor", "Ceil", "Round", "Sign"}), {x}});
  case 3: return b.op({"Pow", {x, b.scalar(x, b.dice.pick({1.0F, 2.0F, 2.0F, 3.0F}))}});
  default: return b.op({b.dice.pick({"Neg", "Abs", "Erf", "Sin", "Cos", "Atan", "Asinh"}), {x}});
  }
}

inline Wire with_constant(Builder& b, const Wire& x) {
  const std::string op = b.dice.pick({"Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max"});
  Shape shape = broadcastable(b, x);
  if (b.dice.percent(5)) {
    shape.insert(shape.begin(), x.shape.size() + 1 - shape.size(), 1);
  }
  const bool scales = op == "Mul" || op == "Div";
  const float centre =
      b.dice.percent(60) ? (scales ? 1.0F : 0.0F) : b.dice.pick({-1.0F, 0.5F, 1.0F, 3.0F, 0.0F});
  need(op != "Div" || centre != 0);
  const Wire c = b.noise(x, shape, b.dice.percent(50) ? 0 : 0.15F, centre);
  return b.op({op, op == "Div" || b.dice.percent(70) ? Wires{x, c} : Wires{c, x}});
}

inline Wire binary(Builder& b, const Wire& x) {
  const std::string op = b.dice.pick(
      {"Add", "Add", "Add", "Add", "Mul", "Mul", "Sub", "Div", "Min", "Max", "Sum", "Mean"});
  Wire other = partner(b, x);
  if (b.dice.percent(15)) {
    other = reduced(b, "ReduceMean", other, b.some_axes(x.rank()));
  }
  if (op == "Div") {
    return b.op({op, {x, b.op({"Add", {b.op({"Abs", {other}}), b.scalar(x, 1)}})}});
  }
  Wires inputs = b.dice.percent(50) ? Wires{x, other} : Wires{other, x};
  if (op != "Add" && op != "Sub" && op != "Mul" && b.dice.percent(30)) {
    inputs.push_back(partner(b, x));
  }
  return b.op({op, inputs});
}

inline Wire comparison(Builder& b, const Wire& x) {
  Wire mask = b.op({b.dice.pick({"Greater", "Less", "GreaterOrEqual", "LessOrEqual"}),
                    {x, b.dice.percent(50) ? b.scalar(x, 0.1F) : partner(b, x)},
                    {},
                    x.shape});
  if (b.dice.percent(20)) {
    mask = b.op({"Not", {mask}});
  } else if (b.dice.percent(20)) {
    mask = b.op({b.dice.pick({"And", "Or", "Xor"}), {mask, b.op({"Less", {x, b.scalar(x, 1)}})}});
  } else if (!b.in_body() && b.dice.percent(30)) {
    mask = b.input(ElementType::boolean, broadcastable(b, x), {}, 2);
  }
  if (b.dice.percent(25)) {
    return b.op({"Mul", {x, b.op({"Cast", {mask}, {{"to", x.type}}})}});
  }
  const Wire other = b.dice.percent(50) ? partner(b, x) : b.scalar(x, b.dice.pick({0.0F, -2.0F}));
  return b.op({"Where", b.dice.percent(50) ? Wires{mask, x, other} : Wires{mask, other, x}});
}

/// What runtimes remove or see through.
inline Wire no_op(Builder& b, const Wire& x) {
  switch (b.dice.between(0, 6)) {
  case 0: return b.op({"Identity", {x}});
  case 1: return b.op({"Dropout", {x}});
  case 2: return b.node({"Dropout", {x, b.scalar(x, 0.3F)}}, 2).front();
  case 3: return b.op({"Cast", {x}, {{"to", x.type}}});
  case 4: return b.op({"CastLike", {x, b.scalar(x, 0)}});
  case 5: return b.op({"Expand", {x, b.ints(Ints(b.dice.between(1, x.rank() + 1), 1))}});
  default: {
    const auto type = b.dice.pick(
        {ElementType::float16, ElementType::float32, ElementType::float64, ElementType::int32});
    return b.op({"Cast", {b.op({"Cast", {x}, {{"to", type}}})}, {{"to", x.type}}});
  }
  }
}

} // namespace qfuse::testing::random_graphs
