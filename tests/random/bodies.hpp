// Recipes for If, Loop and Scan.
#pragma once

#include "random/builder.hpp"
#include "random/movement.hpp"
#include "random/pointwise.hpp"
#include "random/reductions.hpp"
#include "random/transformers.hpp"

#include <cstdint>

namespace qfuse::testing::random_graphs {

inline Wire branch(Builder& b, const Wire& x);

/// A few recipes in a row that keep the operand's shape.
inline Wire block(Builder& b, const Wire& x) {
  Wire last = x;
  for (std::int64_t steps = b.dice.between(0, 3); steps > 0; --steps) {
    const auto recipe = b.dice.pick<Recipe>(
        {square_layer, square_layer, square_layer, activation, activation, with_constant, binary,
         batch_norm, no_op, softmax, reshape, branch, by_rows, by_rows, expanded_number,
         expanded_number, norm_in_pieces, multi_head_attention});
    last = b.attempt([&] {
              const Wire next = recipe(b, last);
              need(next.shape == x.shape);
              return next;
            }).value_or(last);
  }
  return last.name == x.name ? b.op({"Identity", {x}}) : last;
}

/// It is a constant, follows from a shape, or depends on the samples.
inline Wire condition(Builder& b, const Wire& x) {
  switch (b.dice.between(0, 4)) {
  case 0: return b.constant(Tensor::scalar(b.dice.between(0, 1)).cast(ElementType::boolean));
  case 1:
  case 2: {
    const std::int64_t axis = b.some_axes(x.rank()).front();
    return b.op({"Equal", {extent(b, x, axis), b.ints({x.shape[axis] + b.dice.between(0, 1)})}});
  }
  default: {
    const Wire largest = b.op({"ReduceMax", {b.op({"Abs", {x}})}, {{"keepdims", 0}}, Shape{}});
    return b.op({"Greater", {largest, b.scalar(x, b.dice.pick({-1.0F, 6e4F}))}});
  }
  }
}

inline Wire branch(Builder& b, const Wire& x) {
  const auto arm = [&] { return b.body({}, [&] { return Wires{block(b, x)}; }); };
  const Wire result = b.fresh("If", x.type, x.shape);
  const Wire test = condition(b, x);
  const auto [yes, no] = b.siblings(arm);
  b.add({"If", {test}, {{"then_branch", yes}, {"else_branch", no}}}, {result});
  return result;
}

inline Wire loop(Builder& b, const Wire& x) {
  const Wires parameters{b.fresh("turn", ElementType::int64, {}),
                         b.fresh("going", ElementType::boolean, {}),
                         b.fresh("carried", x.type, x.shape)};
  const auto body = b.body(parameters, [&] {
    const Wire next = block(b, parameters[2]);
    return Wires{b.op({"Identity", {parameters[1]}}),
                 b.dice.percent(50) ? b.op({"Add", {next, x}}) : next};
  });
  const Wire result = b.fresh("Loop", x.type, x.shape);
  b.add({"Loop",
         {b.integer(b.dice.between(1, 3)), b.constant(Tensor::scalar(1).cast(ElementType::boolean)),
          x},
         {{"body", body}}},
        {result});
  return result;
}

inline Wire scan(Builder& b, const Wire& x) {
  need(x.rank() >= 2);
  const Shape row(x.shape.begin() + 1, x.shape.end());
  const Wires parameters{b.fresh("state", x.type, row), b.fresh("row", x.type, row)};
  const auto body = b.body(parameters, [&] {
    const Wire state = b.op({"Tanh", {b.op({"Add", {parameters[0], block(b, parameters[1])}})}});
    return Wires{state, b.op({"Identity", {state}})};
  });
  const Wires results{b.fresh("Scan", x.type, row), b.fresh("Scan", x.type, x.shape)};
  b.add({"Scan", {b.noise(x, row, 0), x}, {{"body", body}, {"num_scan_inputs", 1}}}, results);
  return results[1];
}

} // namespace qfuse::testing::random_graphs
