// Resize of a constant, with which vision transformers fit their position embedding to the image.
#pragma once

#include "qfuse/evaluate/arithmetic.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::evaluate {

/// The weight of a sample at a distance: the triangle, or Keys' cubic with the parameter `a`.
inline double tap_weight(double distance, bool cubic, double a) {
  const double d = std::fabs(distance);
  if (!cubic) {
    return std::max(1 - d, 0.0);
  }
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * a;
}

/// Gives one axis of `numbers`, which have `shape`, the extent `to`.
inline std::vector<double> resample_axis(Node node, const std::vector<double>& numbers,
                                         const Shape& shape, std::int64_t axis, std::int64_t to,
                                         double scale) {
  const auto mapping = node.attribute<std::string>("coordinate_transformation_mode", "half_pixel");
  const bool cubic = node.attribute<std::string>("mode", "") == "cubic";
  const double a = node.attribute<float>("cubic_coeff_a", -0.75F);
  const std::int64_t from = shape[axis];
  const std::int64_t rows = extent_product(shape, 0, axis);
  const std::int64_t run = extent_product(shape, axis + 1, std::ssize(shape));
  std::vector<double> result(static_cast<std::size_t>(rows * to * run));
  for (std::int64_t index = 0; index < to; ++index) {
    const auto at = static_cast<double>(index);
    const double place = mapping == "align_corners"
                             ? at * static_cast<double>(from - 1) / static_cast<double>(to - 1)
                         : mapping == "asymmetric" ? at / scale
                                                   : (at + 0.5) / scale - 0.5;
    const auto left = static_cast<std::int64_t>(std::floor(place));
    for (std::int64_t tap = left - 1; tap <= left + 2; ++tap) {
      const double weight = tap_weight(place - static_cast<double>(tap), cubic, a);
      const std::int64_t source = std::clamp<std::int64_t>(tap, 0, from - 1);
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t i = 0; i < run; ++i) {
          result[(row * to + index) * run + i] += weight * numbers[(row * from + source) * run + i];
        }
      }
    }
  }
  return result;
}

/// Linear or cubic, without antialiasing. Nearest is left out: runtimes break its ties differently.
inline Result resize(Node node) {
  using namespace pattern;
  using mapping = one_of<default_attribute<"coordinate_transformation_mode", "half_pixel">,
                         attribute<"coordinate_transformation_mode", "pytorch_half_pixel">,
                         attribute<"coordinate_transformation_mode", "align_corners">,
                         attribute<"coordinate_transformation_mode", "asymmetric">>;
  using plain =
      all_of<op<"Resize", element<ElementType::float32>, more_inputs,
                default_attribute<"antialias", 0>, default_attribute<"exclude_outside", 0>,
                default_attribute<"keep_aspect_ratio_policy", "stretch">>,
             one_of<attribute<"mode", "linear">, attribute<"mode", "cubic">>, mapping,
             none_of<has_attribute<"axes">>>;
  const Value given = node.input(node.input(3) ? 3 : 2);
  Shape shape = operand(node).shape();
  if (node.opset() < 11 || !match<plain>(node) || !given || operand(node).size() == 0 ||
      given.constant()->size() != shape.size()) {
    return std::nullopt;
  }
  std::vector<double> all = operand(node).to_vector<double>();
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const auto from = static_cast<double>(shape[axis]);
    const auto number = given.constant()->at<double>(axis);
    const double scale = node.input(3) ? number / from : number;
    const double extent = node.input(3) ? number : std::floor(from * scale);
    if (scale == 1) {
      continue;
    }
    // Runtimes differ on an extent of 1, on one that a scale does not change, and on one that
    // depends on the precision of the product.
    if (!(extent > 1 && extent < 0x1p24) || extent == from ||
        (!node.input(3) && extent != std::floor(static_cast<float>(from * scale)))) {
      return std::nullopt;
    }
    Shape next = shape;
    next[axis] = static_cast<std::int64_t>(extent);
    if (!affordable(node, next)) {
      return std::nullopt;
    }
    all = resample_axis(node, all, shape, axis, next[axis], scale);
    shape = std::move(next);
  }
  return narrowed(ElementType::float32, shape, std::move(all));
}

} // namespace qfuse::detail::evaluate
