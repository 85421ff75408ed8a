// Recipes for Resize, Upsample, GridSample and Pad.
#pragma once

#include "random/builder.hpp"

#include <cstdint>
#include <string>

namespace qfuse::testing::random_graphs {

inline Settings resize_settings(Builder& b, const std::string& mode) {
  Settings settings{{"mode", mode}};
  if (b.dice.percent(60)) {
    settings.emplace_back("coordinate_transformation_mode",
                          b.dice.pick({"asymmetric", "align_corners", "pytorch_half_pixel",
                                       b.opset >= 19 ? "half_pixel_symmetric" : "half_pixel"}));
  }
  if (mode == "nearest" && b.dice.percent(50)) {
    settings.emplace_back("nearest_mode", b.dice.pick({"floor", "ceil", "round_prefer_ceil"}));
  }
  if (mode != "nearest" && b.opset >= 18 && b.dice.percent(20)) {
    settings.emplace_back("antialias", 1);
  }
  if (mode == "cubic" && b.dice.percent(30)) {
    settings.emplace_back("exclude_outside", 1);
  }
  return settings;
}

inline Wire resize(Builder& b, const Wire& x) {
  need(x.rank() >= 3 && x.rank() <= 5);
  const std::string mode = b.dice.pick({"nearest", "nearest", "linear", "linear", "cubic"});
  need(mode != "cubic" || (x.rank() == 4 && b.opset >= 11));
  Floats scales(x.rank(), 1);
  Shape shape = x.shape;
  Ints axes;
  for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
    const bool as_last = axis > 2 && b.dice.percent(70);
    scales[axis] = as_last ? scales[axis - 1] : b.dice.pick({2.0F, 2.0F, 1.5F, 1.0F, 0.5F, 0.75F});
    need(b.opset >= 10 || scales[axis] >= 1);
    shape[axis] = static_cast<std::int64_t>(static_cast<float>(shape[axis]) * scales[axis]);
    axes.push_back(axis);
  }
  if (b.opset < 11) {
    return b.op({b.opset < 10 ? "Upsample" : "Resize",
                 {x, b.constant(Tensor::list(scales))},
                 {{"mode", mode}},
                 shape});
  }
  const auto absent = [&] { return b.opset < 13 ? b.constant(Tensor::list(Floats{})) : Wire{}; };
  Call call{"Resize", {x, absent()}, resize_settings(b, mode), shape};
  if (b.opset >= 18 && b.dice.percent(40)) {
    call.settings.emplace_back("axes", axes);
    scales.erase(scales.begin(), scales.begin() + 2);
    shape.erase(shape.begin(), shape.begin() + 2);
  }
  if (b.dice.percent(60)) {
    call.inputs.push_back(b.constant(Tensor::list(scales)));
  } else {
    call.inputs.insert(call.inputs.end(), {absent(), b.ints(shape)});
  }
  return b.op(call);
}

inline Wire grid_sample(Builder& b, const Wire& x) {
  need(x.rank() == 4);
  return b.op({"GridSample", {x, b.noise(x, {x.shape[0], 4, 4, 2}, 0.4F)}});
}

inline Wire pad(Builder& b, const Wire& x) {
  const std::string mode = b.dice.pick(
      {"constant", "constant", "constant", "reflect", "edge", b.opset >= 19 ? "wrap" : "edge"});
  Ints axes = b.some_axes(x.rank());
  if (x.rank() > 2 && b.dice.percent(75)) {
    axes.resize(x.rank() - 2);
    std::iota(axes.begin(), axes.end(), 2);
  }
  const bool listed = b.opset >= 18 && b.dice.percent(40);
  const std::int64_t count = listed ? std::ssize(axes) : x.rank();
  const std::int64_t least = mode == "constant" && b.dice.percent(10) ? -1 : 0;
  Ints pads(2 * count);
  for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
    need(x.shape[axes[i]] > 2 || (mode != "reflect" && least == 0));
    for (const std::int64_t side : {std::int64_t{0}, count}) {
      pads[side + (listed ? i : axes[i])] = b.dice.between(least, 1);
    }
  }
  Call call = b.with_list({"Pad", {x}, {{"mode", mode}}}, "pads", pads, 11);
  const bool fills = mode == "constant" && b.dice.percent(50);
  const float fill = b.dice.pick({0.0F, 0.0F, 1.0F, -0.5F, 8.0F});
  if (b.opset >= 11 && (fills || listed)) {
    call.inputs.push_back(fills ? b.scalar(x, fill) : Wire{});
  } else if (fills) {
    call.settings.emplace_back("value", fill);
  }
  if (listed) {
    call.inputs.push_back(b.ints(axes));
  }
  return b.op(call);
}

/// Padding that a maximum ignores.
inline Wire padded_max_pool(Builder& b, const Wire& x) {
  need(x.rank() == 4);
  const Wire padded = b.op({"Pad", {x, b.ints({0, 0, 1, 1, 0, 0, 1, 1}), b.scalar(x, -3e4F)}});
  return b.op({"MaxPool", {padded}, {{"kernel_shape", Ints{3, 3}}}});
}

} // namespace qfuse::testing::random_graphs
