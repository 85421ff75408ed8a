// Recipes for operators that only move elements, and for the shape arithmetic around them.
#pragma once

#include "random/builder.hpp"
#include "random/pointwise.hpp"

#include <cstdint>
#include <limits>

namespace qfuse::testing::random_graphs {

inline Wire transpose(Builder& b, const Wire& x) {
  need(x.rank() >= 2);
  if (b.dice.percent(10)) {
    return b.op({"Transpose", {x}});
  }
  const Ints perm = x.rank() == 4 && b.dice.percent(50)
                        ? b.dice.pick<Ints>({{0, 2, 3, 1}, {0, 3, 1, 2}})
                        : b.dice.permutation(x.rank());
  return b.op({"Transpose", {x}, {{"perm", perm}}});
}

/// The operand's extent along an axis, as a list of one that is computed at run time.
inline Wire extent(Builder& b, const Wire& x, std::int64_t axis) {
  if (b.opset >= 15 && b.dice.percent(30)) {
    return b.op({"Shape", {x}, {{"start", axis}, {"end", axis + 1}}});
  }
  const Wire one = b.op({"Gather", {b.op({"Shape", {x}}), b.integer(axis)}});
  return b.op(b.with_list({"Unsqueeze", {one}}, "axes", {0}, 13));
}

inline Wire reshape(Builder& b, const Wire& x) {
  need(x.rank() >= 1);
  const std::int64_t rest = product(x.shape) / x.shape[0];
  const auto tail = b.dice.pick<Shape>({{rest},
                                        {rest / x.shape.back(), x.shape.back()},
                                        {16, rest / 16},
                                        {rest / 16, 16},
                                        {16, rest / 32, 2},
                                        Shape(x.shape.begin() + 1, x.shape.end())});
  need(product(tail) == rest && !tail.empty());
  Shape shape = tail;
  shape.insert(shape.begin(), x.shape[0]);
  if (b.dice.percent(40)) {
    const Wire list = b.op({"Concat", {extent(b, x, 0), b.ints(tail)}, {{"axis", 0}}});
    return b.op({"Reshape", {x, list}, {}, shape});
  }
  Ints list = shape;
  list[0] = b.dice.pick<std::int64_t>({0, -1, shape[0]});
  list[1] = list[0] != -1 && b.dice.percent(50) ? -1 : list[1];
  return b.op({"Reshape", {x, b.ints(list)}});
}

inline Wire change_rank(Builder& b, const Wire& x) {
  const std::int64_t axis = b.dice.between(0, x.rank());
  if (b.dice.percent(35)) {
    return b.op({"Flatten", {x}, {{"axis", b.dice.percent(60) ? 1 : axis}}});
  }
  if (axis < x.rank() && x.shape[axis] == 1) {
    return b.op(b.with_list({"Squeeze", {x}}, "axes", {b.spelled(axis, x.rank())}, 13));
  }
  need(x.rank() < 5);
  return b.op(b.with_list({"Unsqueeze", {x}}, "axes", {b.spelled(axis, x.rank() + 1)}, 13));
}

inline Wire sliced(Builder& b, const Wire& x, std::int64_t axis, std::int64_t start,
                   std::int64_t end, std::int64_t step = 1) {
  if (b.opset < 10) {
    need(step == 1);
    return b.op(
        {"Slice", {x}, {{"starts", Ints{start}}, {"ends", Ints{end}}, {"axes", Ints{axis}}}});
  }
  return b.op({"Slice", {x, b.ints({start}), b.ints({end}), b.ints({axis}), b.ints({step})}});
}

inline Wire slice(Builder& b, const Wire& x) {
  const std::int64_t axis = b.some_axes(x.rank()).front();
  const std::int64_t all = std::numeric_limits<std::int64_t>::max();
  switch (b.dice.between(0, 5)) {
  case 0: return sliced(b, x, axis, -1, -all, -1);
  case 1: return sliced(b, x, axis, 0, all, b.dice.between(1, 2));
  case 2: {
    // An empty tensor, as the cache of a decoder is on its first step.
    Wire empty = sliced(b, x, axis, 0, 0);
    empty = b.op({b.dice.pick({"Identity", "Relu", "Softmax"}), {empty}});
    return b.op({"Concat", {empty, x}, {{"axis", axis}}});
  }
  case 3: {
    const Wire half = b.op({"Div", {extent(b, x, axis), b.ints({2})}});
    Shape shape = x.shape;
    shape[axis] /= 2;
    return b.op({"Slice", {x, b.ints({0}), half, b.ints({axis})}, {}, shape});
  }
  default: return sliced(b, x, b.spelled(axis, x.rank()), 1, b.dice.percent(50) ? all : -1);
  }
}

inline Wire concat(Builder& b, const Wire& x) {
  const std::int64_t axis = x.rank() > 1 && b.dice.percent(60) ? 1 : b.some_axes(x.rank()).front();
  Wires parts{x};
  for (int more = b.dice.pick({0, 1, 1, 1, 1, 2}); more > 0; --more) {
    const Wire part = b.dice.percent(15) ? b.noise(x, x.shape) : partner(b, x);
    parts.insert(parts.begin() + b.dice.between(0, 1), part);
  }
  return b.op({"Concat", parts, {{"axis", b.spelled(axis, x.rank())}}});
}

inline Wire split(Builder& b, const Wire& x) {
  const std::int64_t axis = b.some_axes(x.rank()).front();
  const std::int64_t whole = x.shape[axis];
  need(whole >= 2);
  Call call{"Split", {x}, {{"axis", b.spelled(axis, x.rank())}}};
  if (b.dice.percent(50)) {
    const std::int64_t first = b.dice.between(1, whole - 1);
    call = b.with_list(call, "split", {first, whole - first}, 13);
  } else if (b.opset >= 18) {
    call.settings.emplace_back("num_outputs", 2);
  }
  const Wires parts = b.node(call, 2);
  if (parts[0].shape == parts[1].shape && b.dice.percent(50)) {
    return b.op({"Mul", {parts[0], b.op({"Sigmoid", {parts[1]}})}});
  }
  if (b.dice.percent(50)) {
    b.results.push_back(parts[0]);
  }
  return parts[1];
}

inline Wire gather(Builder& b, const Wire& x) {
  const std::int64_t axis = b.some_axes(x.rank()).front();
  const auto indices = [&](const Shape& shape, std::int64_t along) {
    return b.constant({shape, b.dice.list(product(shape), 0, x.shape[along] - 1)});
  };
  switch (b.dice.between(0, 5)) {
  case 0: return b.op({"GatherElements", {x, indices(x.shape, axis)}, {{"axis", axis}}});
  case 1: return b.op({"GatherND", {x, indices({2, 1}, 0)}});
  case 2: {
    Shape shape = x.shape;
    shape[axis] = 1;
    return b.op({b.opset < 11 ? "Scatter" : "ScatterElements",
                 {x, indices(shape, axis), sliced(b, partner(b, x), axis, 0, 1)},
                 {{"axis", axis}}});
  }
  case 3: return b.op({"ScatterND", {x, indices({1, 1}, 0), sliced(b, partner(b, x), 0, 0, 1)}});
  default:
    return b.op({"Gather",
                 {x, indices(b.dice.pick<Shape>({{}, {3}, {x.shape[axis]}, {2, 2}}), axis)},
                 {{"axis", b.spelled(axis, x.rank())}}});
  }
}

inline Wire repeat(Builder& b, const Wire& x) {
  const std::int64_t axis = b.some_axes(x.rank()).front();
  Ints factors(x.rank(), 1);
  factors[axis] = b.dice.between(1, 3);
  if (b.dice.percent(30)) {
    const Wire fill = b.op({"ConstantOfShape",
                            {b.op({"Shape", {x}})},
                            {{"value", Tensor::list(Floats{0.5F}).cast(x.type)}},
                            x.shape});
    return b.op({"Add", {x, fill}});
  }
  return b.op({x.shape[axis] == 1 ? "Expand" : "Tile", {x, b.ints(factors)}});
}

inline Wire rearrange(Builder& b, const Wire& x) {
  need(x.rank() >= 2);
  switch (b.dice.between(0, 4)) {
  case 0: return b.op({"Trilu", {x}, {{"upper", b.dice.percent(50)}}});
  case 1: return b.op({"ReverseSequence", {x, b.ints(b.dice.list(x.shape[1], 1, x.shape[0]))}});
  case 2:
    need(x.rank() == 4 && x.shape[2] % 2 == 0 && x.shape[3] % 2 == 0);
    return b.op({"SpaceToDepth", {x}, {{"blocksize", 2}}});
  default:
    need(x.shape[1] % 4 == 0);
    return b.op({"DepthToSpace",
                 {x},
                 b.dice.percent(50) ? Settings{{"blocksize", 2}}
                                    : Settings{{"blocksize", 2}, {"mode", "CRD"}}});
  }
}

} // namespace qfuse::testing::random_graphs
