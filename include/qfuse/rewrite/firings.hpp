// Recording rewrites and holding some back, by which a check finds those that break a model.
#pragma once

#include "qfuse/support/scoped.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Within a `Scoped<Firings>`, every rewrite asks here first.
struct Firings {
  struct Entry {
    std::string rule;
    /// As `describe` gives it. In `barred`, an empty one stands for every node.
    std::string node;
  };

  std::vector<Entry> barred{};
  std::size_t most = std::numeric_limits<std::size_t>::max();
  std::vector<Entry> made{};

  /// Records the rewrite if it may be made.
  bool admit(std::string_view rule, std::string node) {
    const auto bars = [&](const Entry& entry) {
      return entry.rule == rule && (entry.node.empty() || entry.node == node);
    };
    if (made.size() == most || std::ranges::any_of(barred, bars)) {
      return false;
    }
    made.push_back({std::string(rule), std::move(node)});
    return true;
  }
};

/// For a rewrite that is made without the driver.
inline bool may_fire(std::string_view rule, std::string node) {
  Firings* const firings = Scoped<Firings>::current();
  return firings == nullptr || firings->admit(rule, std::move(node));
}

/// The rewrites in its scope are never held back, since the model would be wrong without them.
struct Mandatory : Scoped<Firings> {
  Mandatory() : Scoped(nullptr) {}
};

} // namespace qfuse::detail
