// Interned text: equal strings share one address, so comparing them is exact and takes one step.
#pragma once

#include "qfuse/support/fixed_string.hpp"
#include "qfuse/support/linkage.hpp"

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

namespace qfuse::detail {

using Symbol = const std::string*;

// Visible, so that shared libraries in one process agree on their symbols.
[[gnu::visibility("default")]] Symbol intern(std::string_view text);

#if QFUSE_DEFINITIONS
[[gnu::noinline]] QFUSE_INLINE Symbol intern(std::string_view text) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> table;
  const std::lock_guard lock(mutex);
  const auto found = table.find(text);
  return &*(found != table.end() ? found : table.emplace(text).first);
}
#endif

/// Interns a literal once.
template <FixedString Text> Symbol symbol() {
  static const Symbol interned = intern(Text.view());
  return interned;
}

} // namespace qfuse::detail
