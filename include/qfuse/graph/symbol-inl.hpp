// The definitions for symbol.hpp.
#pragma once

#include "qfuse/graph/symbol.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse::detail {

QFUSE_NOINLINE QFUSE_INLINE Symbol intern(std::string_view text) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> table;
  const std::lock_guard lock(mutex);
  const auto found = table.find(text);
  return &*(found != table.end() ? found : table.emplace(text).first);
}

} // namespace qfuse::detail
