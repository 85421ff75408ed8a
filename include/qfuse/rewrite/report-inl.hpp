// The definitions for report.hpp.
#pragma once

#include "qfuse/rewrite/report.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE std::size_t RewriteReport::count(std::string_view rule) const {
  const auto found = fired.find(rule);
  return found == fired.end() ? 0 : found->second;
}

QFUSE_INLINE std::size_t RewriteReport::total() const {
  std::size_t sum = 0;
  for (const auto& entry : fired) {
    sum += entry.second;
  }
  return sum;
}

QFUSE_INLINE RewriteReport& RewriteReport::operator+=(const RewriteReport& other) {
  for (const auto& [rule, times] : other.fired) {
    fired[rule] += times;
  }
  for (const auto& [rule, reason] : other.refused) {
    refused[rule] = reason;
  }
  return *this;
}

} // namespace qfuse
