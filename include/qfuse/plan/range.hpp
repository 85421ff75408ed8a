// The span of values that a tensor's integers must cover.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace qfuse {

struct Range {
  float min = 0;
  float max = 0;

  friend bool operator==(const Range&, const Range&) = default;
};

/// Ranges by tensor name.
using Ranges = std::map<std::string, Range, std::less<>>;

} // namespace qfuse
