// The numbers that a plan brings along for a weight, checked against that weight's spec.
#pragma once

#include "qfuse/emit/weights.hpp"
#include "qfuse/plan/plan.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Whether two readers of a weight can share its numbers. Null stands for rounding to nearest.
inline bool are_same(const Decided<Integers>* a, const Decided<Integers>* b) {
  return a == b ||
         (a != nullptr && b != nullptr && a->choice.scales == b->choice.scales &&
          a->choice.zero_points == b->choice.zero_points && a->choice.numbers == b->choice.numbers);
}

inline std::vector<float> zero_points_of(const Decided<Integers>& given, const Spec& spec) {
  const Levels levels = levels_of(spec.type);
  return given.choice.zero_points.empty() && spec.symmetric
             ? std::vector(given.choice.scales.size(),
                           static_cast<float>(levels.highest - levels.half()))
             : given.choice.zero_points;
}

inline QuantizedWeight as_given(const Decided<Integers>& given, Value weight, const Spec& spec,
                                const WeightLayout& layout) {
  const auto require = [&](bool holds, const char* otherwise) {
    if (!holds) {
      throw OptionError("the numbers that " + in_quotes(given.reason.text) + " gives for weight " +
                        in_quotes(weight.name()) + " " + otherwise);
    }
  };
  const Shape shape = scales_shape(weight.constant()->shape(), spec);
  const std::vector<float> zeros = zero_points_of(given, spec);
  require(given.choice.numbers.shape() == weight.constant()->shape() &&
              std::cmp_equal(given.choice.scales.size(), element_count(shape).value()) &&
              zeros.size() == given.choice.scales.size(),
          "do not fit its shape and its spec");
  const std::vector<float> numbers = given.choice.numbers.to_vector<float>();
  const auto fits = [levels = levels_of(spec.type)](float number) {
    return number >= levels.lowest && number <= levels.highest;
  };
  require(std::ranges::all_of(numbers, fits) && std::ranges::all_of(zeros, fits),
          "do not fit the type of its spec");
  const auto is_scale = [&](float scale) {
    return std::isfinite(scale) && (spec.signed_scales ? scale != 0 : scale > 0);
  };
  require(std::ranges::all_of(given.choice.scales, is_scale),
          "have a scale that is not positive and finite");
  if (spec.type == ElementType::int8 && spec.block_size == 0) {
    require(std::ranges::all_of(channel_maxima(numbers, layout), [](float n) { return n <= 128; }),
            "would saturate without VNNI: two neighbours along the summed axis exceed 128");
  }
  return {stored_as(spec.type, given.choice.numbers.shape(), numbers), given.choice.scales,
          stored_as(spec.type, shape, zeros)};
}

/// The floats that Q takes to those numbers. They have passed `as_given`.
inline Tensor restored(const Decided<Integers>& given, Value weight, const Spec& spec,
                       const WeightLayout& layout) {
  std::vector<float> numbers = given.choice.numbers.to_vector<float>();
  const std::vector<float> zeros = zero_points_of(given, spec);
  for_each_weight(layout, spec, [&](std::size_t i, std::size_t group) {
    numbers[i] = (numbers[i] - zeros[group]) * given.choice.scales[group];
  });
  return Tensor(given.choice.numbers.shape(), std::move(numbers)).cast(weight.element_type());
}

} // namespace qfuse::detail
