// Tensors of the kinds of number that break rules.
#pragma once

#include "qfuse/graph/tensor.hpp"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace qfuse::detail::drawing {

enum class Numbers : std::uint8_t {
  /// Multiples of 1/4 other than 0, which read well in an example.
  quarters,
  normal,
  /// Multiples of 1/2 near 0, among which are ties and zeros.
  halves,
  negative,
  positive,
  zeros,
  ones,
  large,
  tiny,
  /// Large and tiny ones side by side.
  mixed,
};

/// Whether they can overflow or underflow on their way through a model.
constexpr bool are_extreme(Numbers numbers) { return numbers >= Numbers::large; }

inline Tensor drawn_tensor(Numbers kind, ElementType type, const Shape& shape, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  // In decimal digits. float16 ends at 65,504.
  const double range = type == ElementType::float16 ? 1.5 : 4;
  const bool is_signed = is_floating(type) || Tensor::scalar(-1.0).cast(type).at<double>(0) < 0;
  std::vector<double> numbers(static_cast<std::size_t>(element_count(shape).value_or(0)));
  for (double& number : numbers) {
    number = normal(random);
    switch (kind) {
    case Numbers::quarters:
      number = std::copysign(std::ceil(4 * std::fabs(number)) / 4, number);
      break;
    case Numbers::normal: break;
    case Numbers::halves: number = std::round(2 * number) / 2; break;
    case Numbers::negative: number = -std::fabs(number); break;
    case Numbers::positive: number = std::fabs(number); break;
    case Numbers::zeros: number = 0; break;
    case Numbers::ones: number = is_floating(type) ? 1 : 0.25; break;
    case Numbers::large: number *= std::pow(10, range); break;
    case Numbers::tiny: number *= std::pow(10, -1.5 * range); break;
    case Numbers::mixed:
      number *= std::pow(10, range * (2 * std::generate_canonical<double, 32>(random) - 1));
      break;
    }
    number = type == ElementType::boolean ? (number > 0 ? 1 : 0)
             : is_floating(type)          ? number
                                          : 4 * (is_signed ? number : std::fabs(number));
  }
  return Tensor(shape, std::move(numbers)).cast(type);
}

} // namespace qfuse::detail::drawing
