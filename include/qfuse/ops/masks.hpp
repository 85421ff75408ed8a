// What counts as a mask: a number that stands for infinity, and is no data.
#pragma once

#include <cmath>

namespace qfuse::detail {

/// Models fill masked places with numbers of this size or more. One scale cannot serve both those
/// and data.
inline constexpr float least_fill = 1e4F;

inline bool is_fill(float number) { return !(std::fabs(number) < least_fill); }

/// From this size on a number is as good as infinite, as the type's lowest is. Data may be as large
/// as a fill, but not as this, so it is never measured.
inline constexpr float mask_size = 0x1p100F;

/// False for those, and for NaN.
inline bool is_ordinary(double number) { return std::fabs(number) < mask_size; }

} // namespace qfuse::detail
