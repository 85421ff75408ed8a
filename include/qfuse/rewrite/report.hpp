// The options and the result of a rewrite.
#pragma once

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
  /// The rules that had an edit undone as unsafe, or declined with a reason; each with the last
  /// one.
  std::map<std::string, std::string, std::less<>> refused{};

  [[nodiscard]] std::size_t count(std::string_view rule) const;

  [[nodiscard]] std::size_t total() const;

  RewriteReport& operator+=(const RewriteReport& other);
};

} // namespace qfuse
