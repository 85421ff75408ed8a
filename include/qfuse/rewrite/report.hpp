// What a caller tells the driver, and what it hears back.
#pragma once

#include "qfuse/support/linkage.hpp"

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace qfuse {

struct RewriteOptions {
  /// Visit each of the present nodes once, for rules whose result would match again.
  bool once = false;
  /// Also rewrite the bodies of If, Loop and Scan.
  bool bodies = true;
  /// Rewrites in one graph after which the rules are taken not to converge.
  /// 0 means 1,000 and 32 more for each node.
  std::size_t max_rewrites = 0;
};

struct RewriteReport {
  /// How often each rule fired. Rules that never did are not listed.
  std::map<std::string, std::size_t, std::less<>> fired;
  /// The rules of which an edit was taken back as unsafe, each with the last reason.
  std::map<std::string, std::string, std::less<>> refused{};

  [[nodiscard]] std::size_t count(std::string_view rule) const;

  [[nodiscard]] std::size_t total() const;

  RewriteReport& operator+=(const RewriteReport& other);
};

#if QFUSE_DEFINITIONS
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
#endif

} // namespace qfuse
