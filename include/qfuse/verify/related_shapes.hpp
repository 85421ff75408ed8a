// Draws shapes that fit a given one.
#pragma once

#include "qfuse/graph/type.hpp"
#include "qfuse/verify/choices.hpp"

#include <algorithm>
#include <cstddef>

namespace qfuse::detail::drawing {

/// A shape with as many elements as `from`.
inline Shape regrouped(Shape from, const Dice& dice) {
  const auto place = [&](std::size_t count) {
    return from.begin() + (dice / "place").below(count);
  };
  switch ((dice / "way").below(6)) {
  case 1: return {element_count(from).value_or(1)};
  case 2:
    if (from.size() > 1) {
      const auto first = place(from.size() - 1);
      first[1] *= first[0];
      from.erase(first);
    }
    break;
  case 3:
    if (const auto axis = place(from.size()); !from.empty() && *axis % 2 == 0) {
      *axis /= 2;
      from.insert(axis, 2);
    }
    break;
  case 4: from.insert(place(from.size() + 1), 1); break;
  case 5: std::ranges::reverse(from); break;
  default: break;
  }
  return from;
}

/// A shape that broadcasts with `other`. Usually it is the same, or with `is_small` a scalar.
inline Shape broadcasting(Shape other, const Dice& dice, bool is_small) {
  const int way = (dice / "way").rarely_below(9);
  if (way < 2) {
    return (way == 0) == is_small ? Shape{} : other;
  }
  const std::size_t skipped = way == 2   ? std::max<std::size_t>(other.size(), 1) - 1
                              : way == 3 ? std::min<std::size_t>(other.size(), 1)
                                         : 0;
  for (std::size_t axis = 0; axis < other.size(); ++axis) {
    // 3 has a number for each channel of an image, 4 and 5 have but one, and 6 and 7 widen `other`.
    const bool is_one =
        way == 3 ? axis != 1 : way == 4 || way == 5 || (way > 5 && (dice / axis).coin());
    other[axis] = way == 2                      ? other[axis]
                  : is_one                      ? 1
                  : way > 5 && other[axis] == 1 ? 3
                                                : other[axis];
  }
  other.erase(other.begin(), other.begin() + static_cast<std::ptrdiff_t>(skipped));
  if (way == 5 || way == 6) {
    other.insert(other.begin(), way == 5 ? 1 : 2);
  }
  return other;
}

} // namespace qfuse::detail::drawing
