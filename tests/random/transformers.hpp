// Recipes for the parts of a transformer as exporters write them, and for near misses of each.
#pragma once

#include "random/builder.hpp"
#include "random/layers.hpp"
#include "random/movement.hpp"
#include "random/reductions.hpp"

#include <cstdint>
#include <limits>
#include <string>

namespace qfuse::testing::random_graphs {

/// Whether to make a part a little different from what a fusion may take.
inline bool misses(Builder& b) { return b.dice.percent(6); }

inline Wire mean_of(Builder& b, const Wire& x) {
  const Ints axes{b.spelled(x.rank() - (misses(b) ? 2 : 1), x.rank())};
  if (b.dice.percent(85)) {
    return reduced(b, "ReduceMean", x, axes);
  }
  const auto count = static_cast<float>(x.shape.back() + (misses(b) ? 1 : 0));
  return b.op({"Div", {reduced(b, "ReduceSum", x, axes), b.scalar(x, count)}});
}

inline Wire square_of(Builder& b, const Wire& x) {
  return b.dice.percent(50) ? b.op({"Mul", {x, x}})
                            : b.op({"Pow", {x, b.scalar(x, misses(b) ? 4 : 2)}});
}

/// PyTorch's LayerNorm, RMSNorm, Keras's LayerNorm or Flax's.
inline Wire norm_in_pieces(Builder& b, const Wire& x) {
  need(x.rank() >= 2 && x.shape.back() >= 8);
  const std::int64_t form = b.dice.between(0, 3);
  const auto by_channel = [&](float centre) {
    return b.noise(x, {misses(b) ? 1 : x.shape.back()}, 0.2F, centre);
  };
  const Wire mean = form == 1 ? Wire{} : mean_of(b, x);
  const Wire centred = form == 1 ? x : b.op({"Sub", {x, mean}});
  Wire variance = mean_of(b, square_of(b, form == 3 || misses(b) ? x : centred));
  if (form == 3) {
    variance = b.op({"Max", {b.op({"Sub", {variance, square_of(b, mean)}}), b.scalar(x, 0)}});
  }
  const Wire root = b.op({"Sqrt", {b.op({"Add", {variance, b.scalar(x, 1e-2F)}})}});
  if (form < 2) {
    const Wire scaled = b.op({"Mul", {b.op({"Div", {centred, root}}), by_channel(1)}});
    return form == 1 ? scaled : b.op({"Add", {scaled, by_channel(0)}});
  }
  const Wire k = b.op({"Mul", {b.op({"Reciprocal", {root}}), by_channel(1)}});
  if (form == 3) {
    return b.op({"Add", {b.op({"Mul", {centred, k}}), by_channel(0)}});
  }
  const Wire shift = b.op({misses(b) ? "Add" : "Sub", {by_channel(0), b.op({"Mul", {mean, k}})}});
  return b.op({"Add", {b.op({"Mul", {x, k}}), shift}});
}

inline Wire gelu_in_pieces(Builder& b, const Wire& x) {
  const auto about = [&](float number) { return b.scalar(x, number * (misses(b) ? 1.2F : 1)); };
  Wire gate;
  if (b.dice.percent(50)) {
    gate = b.op({"Erf", {b.op({"Div", {x, about(1.4142135F)}})}});
  } else {
    const Wire cube = b.op({"Mul", {b.op({"Pow", {x, b.scalar(x, 3)}}), about(0.044715F)}});
    gate = b.op({"Tanh", {b.op({"Mul", {b.op({"Add", {x, cube}}), about(0.7978846F)}})}});
  }
  return b.op({"Mul", {b.op({"Mul", {x, about(0.5F)}}), b.op({"Add", {gate, about(1)}})}});
}

inline Wire project(Builder& b, const Wire& x, std::int64_t width) {
  const Wire product = b.op({"MatMul", {x, weight(b, x, {x.shape.back(), width}, x.shape.back())}});
  return b.dice.percent(50) ? product : b.op({"Add", {product, b.noise(x, {width}, 0.2F)}});
}

/// Keeps the first two extents, which it copies or reads from the operand.
inline Wire with_tail(Builder& b, const Wire& x, const Ints& tail) {
  Shape shape{x.shape[0], x.shape[1]};
  shape.insert(shape.end(), tail.begin(), tail.end());
  Ints copying{0, 0};
  copying.insert(copying.end(), tail.begin(), tail.end());
  const Wire target =
      b.dice.percent(50)
          ? b.ints(copying)
          : b.op({"Concat", {extent(b, x, 0), extent(b, x, 1), b.ints(tail)}, {{"axis", 0}}});
  return b.op({"Reshape", {x, target}, {}, shape});
}

/// Turns each pair of channels of [batch, heads, tokens, size] by its position.
inline Wire rotated(Builder& b, const Wire& x) {
  need(b.opset >= 11);
  const std::int64_t half = x.shape[3] / 2;
  const Wire length = b.op({"Gather", {b.op({"Shape", {x}}), b.integer(2)}});
  const Wire places = b.op({"Range", {b.integer(0), length, b.integer(1)}, {}, Shape{x.shape[2]}});
  const Wire column = b.op(b.with_list({"Unsqueeze", {places}}, "axes", {1}, 13));
  const Wire angles =
      b.op({"Mul", {b.op({"Cast", {column}, {{"to", x.type}}}), b.noise(x, {half})}});
  const Wire both = b.op({"Concat", {angles, angles}, {{"axis", 1}}});
  const auto part = [&](std::int64_t from) {
    return b.op({"Slice", {x, b.ints({from}), b.ints({from + half}), b.ints({3})}});
  };
  const Wire turned =
      b.op({"Concat", {b.op({misses(b) ? "Abs" : "Neg", {part(half)}}), part(0)}, {{"axis", 3}}});
  return b.op({"Add",
               {b.op({"Mul", {x, b.op({"Cos", {both}})}}),
                b.op({"Mul", {turned, b.op({"Sin", {both}})}})}});
}

/// Hides the keys whose first channel is large, by adding or by overwriting.
inline Wire masked(Builder& b, const Wire& scores, const Wire& memory) {
  const Wire first = b.op({"Gather", {memory, b.integer(0)}, {{"axis", 2}}});
  const Wire row = b.op(b.with_list({"Unsqueeze", {first}}, "axes", {1, 2}, 13));
  if (b.dice.percent(50)) {
    return b.op({"Add", {scores, row}});
  }
  const Wire hide = b.op({"Greater", {row, b.scalar(row, 2.5F)}});
  const float fill = b.dice.pick({-1e4F, std::numeric_limits<float>::lowest()});
  return b.op(
      {"Where", {hide, b.scalar(row, row.type == ElementType::float32 ? fill : -1e4F), scores}});
}

inline Wire multi_head_attention(Builder& b, const Wire& x) {
  need(x.rank() == 3);
  const std::int64_t heads = b.dice.pick({1, 2, 4});
  const std::int64_t size = b.dice.pick({4, 8});
  const std::int64_t value_size = b.dice.percent(20) ? 6 : size;
  Wire memory = x;
  if (!b.in_body() && b.dice.percent(30) && x.shape[0] == b.inputs.front().wire.shape[0]) {
    const std::string batch = b.inputs.front().names.front();
    memory = b.input(x.type, {x.shape[0], b.dice.between(2, 6), 16},
                     {batch, batch.empty() ? "" : "memory" + std::to_string(b.inputs.size()), ""});
  }
  const auto split = [&](const Wire& from, std::int64_t each) {
    const Wire apart = with_tail(b, project(b, from, heads * each), {heads, each});
    return b.op({"Transpose", {apart}, {{"perm", Ints{0, 2, 1, 3}}}});
  };
  Wire q = split(x, size);
  Wire k = split(memory, size);
  if (b.dice.percent(25)) {
    q = rotated(b, q);
    k = rotated(b, k);
  }
  Wire scores = b.op({"MatMul", {q, b.op({"Transpose", {k}, {{"perm", Ints{0, 1, 3, 2}}}})}});
  scores = b.op({"Mul", {scores, b.scalar(x, misses(b) ? -0.3F : 0.3F)}});
  scores = b.dice.percent(50) ? masked(b, scores, memory) : scores;
  Wire shares = b.op({"Softmax", {scores}, {{"axis", misses(b) ? 2 : 3}}});
  shares = misses(b) ? b.op({"Mul", {shares, shares}}) : shares;
  Wire values = split(memory, value_size);
  values = b.dice.percent(25) ? b.op({"Tanh", {values}}) : values;
  const Wire mixed =
      b.op({"Transpose", {b.op({"MatMul", {shares, values}})}, {{"perm", Ints{0, 2, 1, 3}}}});
  return b.op({"Add", {x, project(b, with_tail(b, mixed, {heads * value_size}), x.shape.back())}});
}

inline Wire feed_forward(Builder& b, const Wire& x) {
  need(x.rank() >= 2);
  return b.op({"Add", {x, project(b, gelu_in_pieces(b, project(b, x, 32)), x.shape.back())}});
}

/// A Gemm on all the rows, which are put back by extents that the model computes.
inline Wire by_rows(Builder& b, const Wire& x) {
  need(x.rank() == 3);
  const std::int64_t width = x.shape[2];
  const Wire rows = b.op({"Reshape", {x, b.ints({-1, width})}});
  const Wire product =
      b.op({"Gemm", {rows, weight(b, x, {width, width}, width), b.noise(x, {width})}});
  const Wire like = b.dice.percent(50) ? x : b.op({"Transpose", {x}, {{"perm", Ints{0, 2, 1}}}});
  const Wire target =
      b.op({"Concat",
            {extent(b, like, 0), extent(b, like, like.name == x.name ? 1 : 2), b.ints({width})},
            {{"axis", 0}}});
  return b.op({"Reshape", {product, target}, {}, x.shape});
}

/// Adds a number that is expanded to some of the operand's extents.
inline Wire expanded_number(Builder& b, const Wire& x) {
  need(x.rank() >= 1);
  Wires extents;
  Shape shape;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool follows = b.dice.percent(60);
    extents.push_back(follows ? extent(b, x, axis) : b.ints({1}));
    shape.push_back(follows ? x.shape[axis] : 1);
  }
  const Wire target = b.op({"Concat", extents, {{"axis", 0}}});
  return b.op({"Add", {x, b.op({"Expand", {b.scalar(x, 0.5F), target}, {}, shape})}});
}

} // namespace qfuse::testing::random_graphs
