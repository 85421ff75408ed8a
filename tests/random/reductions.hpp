// Recipes for pools, reductions and normalizations.
#pragma once

#include "random/builder.hpp"
#include "random/layers.hpp"

#include <algorithm>
#include <cstdint>
#include <string>

namespace qfuse::testing::random_graphs {

/// From opset 19, ONNX Runtime 1.24's float AveragePool miscounts uneven padding, and so is no
/// reference for it.
inline bool pads_evenly(const Settings& window) {
  return std::all_of(window.begin(), window.end(), [](const Setting& setting) {
    const auto& pads = setting.proto.ints();
    return !setting.proto.s().starts_with("SAME") &&
           (setting.proto.name() != "pads" ||
            std::count(pads.begin(), pads.end(), pads[0]) == pads.size());
  });
}

inline Wire pool(Builder& b, const Wire& x) {
  const Ints kernel = kernel_for(b, x);
  const std::string op =
      b.dice.pick({"MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"});
  if (b.dice.percent(25)) {
    return b.op({"Global" + op, {x}});
  }
  Call call{op, {x}, window(b, kernel, true)};
  call.settings.emplace_back("kernel_shape", kernel);
  if (b.dice.percent(20)) {
    call.settings.emplace_back("ceil_mode", 1);
  }
  if (op == "AveragePool" && b.dice.percent(40) && pads_evenly(call.settings)) {
    call.settings.emplace_back("count_include_pad", 1);
  }
  return b.node(call, op == "MaxPool" && b.dice.percent(10) ? 2 : 1).front();
}

/// Squeeze and excitation.
inline Wire channel_gate(Builder& b, const Wire& x) {
  need(x.rank() >= 4);
  const Wire means = square_layer(b, b.op({"GlobalAveragePool", {x}}));
  return b.op({"Mul", {x, b.op({b.dice.pick({"Sigmoid", "HardSigmoid"}), {means}})}});
}

inline Wire reduction(Builder& b, const Wire& x) {
  const std::string op =
      b.dice.pick({"ReduceMean", "ReduceMean", "ReduceMax", "ReduceMax", "ReduceMin", "ReduceSum",
                   "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp", "ReduceProd"});
  if (b.dice.percent(8)) {
    return b.op({op, {x}, {{"noop_with_empty_axes", 1}}, x.shape});
  }
  Ints axes = b.some_axes(x.rank());
  need(op != "ReduceProd" || (axes.size() == 1 && x.shape[axes[0]] <= 4));
  for (std::int64_t& axis : axes) {
    axis = b.spelled(axis, x.rank());
  }
  return reduced(b, op, x, axes, b.dice.percent(65));
}

inline Wire ranking(Builder& b, const Wire& x) {
  const std::int64_t axis = b.some_axes(x.rank()).front();
  const std::int64_t count = b.dice.between(1, x.shape[axis]);
  switch (b.dice.between(0, 3)) {
  case 0: {
    const Wire place = b.op({b.dice.pick({"ArgMax", "ArgMin"}), {x}, {{"axis", axis}}});
    return b.op({"GatherElements", {x, place}, {{"axis", axis}}});
  }
  case 1: return b.op({"CumSum", {x, b.integer(axis)}, {{"reverse", b.dice.percent(30)}}});
  default:
    return b
        .node(b.opset < 10 ? Call{"TopK", {x}, {{"axis", axis}, {"k", count}}}
                           : Call{"TopK", {x, b.ints({count})}, {{"axis", axis}}},
              2)
        .front();
  }
}

inline Wire softmax(Builder& b, const Wire& x) {
  Call call{b.dice.pick({"Softmax", "Softmax", "Softmax", "Softmax", "LogSoftmax", "Hardmax"}),
            {b.dice.percent(25) ? b.op({"Mul", {x, b.scalar(x, b.dice.pick({0.05F, 3.0F}))}}) : x}};
  const std::int64_t axis = b.some_axes(x.rank()).front();
  if (x.rank() < 2 || b.dice.percent(80)) {
    call.settings.emplace_back("axis", b.spelled(axis, x.rank()));
  }
  const Wire shares = b.op(call);
  return call.op == "Softmax" && b.dice.percent(10) ? b.op({"Log", {shares}}) : shares;
}

inline Wire batch_norm(Builder& b, const Wire& x) {
  need(x.rank() >= 2);
  const Shape shape{x.shape[1]};
  return b.op({"BatchNormalization",
               {x, b.noise(x, shape, 0.2F, b.dice.pick({1.0F, 1.0F, -1.0F})),
                b.noise(x, shape, 0.3F), b.noise(x, shape, 0.3F), b.noise(x, shape, 0.2F, 1)},
               {{"epsilon", b.dice.pick({1e-5F, 1e-3F, 0.1F})}}});
}

inline Wire spelled_out_layer_norm(Builder& b, const Wire& x) {
  const Ints last{b.spelled(x.rank() - 1, x.rank())};
  const Wire centred = b.op({"Sub", {x, reduced(b, "ReduceMean", x, last)}});
  const Wire variance = reduced(b, "ReduceMean", b.op({"Pow", {centred, b.scalar(x, 2)}}), last);
  const Wire spread = b.op({"Sqrt", {b.op({"Add", {variance, b.scalar(x, 1e-3F)}})}});
  const Wire unit = b.op({"Div", {centred, spread}});
  const Wire scaled = b.op({"Mul", {unit, b.noise(x, {x.shape.back()}, 0.2F, 1)}});
  return b.op({"Add", {scaled, b.noise(x, {x.shape.back()}, 0.2F)}});
}

inline Wire normalization(Builder& b, const Wire& x) {
  need(x.rank() >= 2 && x.shape.back() > 2);
  const Shape channel{x.shape[1]};
  const float spread = b.dice.pick({0.0F, 0.2F});
  const std::int64_t axis = b.dice.percent(70) ? x.rank() - 1 : b.dice.between(1, x.rank() - 1);
  const Shape tail(x.shape.begin() + axis, x.shape.end());
  switch (b.dice.between(0, 8)) {
  case 0:
  case 1:
    need(x.rank() >= 3);
    return b.op({"InstanceNormalization",
                 {x, b.noise(x, channel, spread, 1), b.noise(x, channel, spread)}});
  case 2:
    need(b.opset >= 21 && x.shape[1] % 2 == 0);
    return b.op({"GroupNormalization",
                 {x, b.noise(x, channel, spread, 1), b.noise(x, channel, spread)},
                 {{"num_groups", 2}},
                 x.shape});
  case 3: need(x.rank() == 4); return b.op({"LRN", {x}, {{"size", 3}, {"alpha", 0.1F}}});
  case 4: return b.op({"LpNormalization", {x}, {{"axis", axis}, {"p", b.dice.between(1, 2)}}});
  case 5: return b.op({"RMSNormalization", {x, b.noise(x, tail, spread, 1)}, {{"axis", axis}}});
  case 6: return spelled_out_layer_norm(b, x);
  default:
    return b.op({"LayerNormalization",
                 {x, b.noise(x, tail, spread, 1), b.noise(x, tail, spread)},
                 {{"axis", b.spelled(axis, x.rank())}}});
  }
}

} // namespace qfuse::testing::random_graphs
