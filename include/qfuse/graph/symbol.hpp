// Interned text: equal strings share one address, so comparing them is exact and takes one step.
#pragma once

#include "qfuse/support/compiler.hpp"
#include "qfuse/support/fixed_string.hpp"

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

namespace qfuse::detail {

using Symbol = const std::string*;

// Visible, so that shared libraries in one process agree on their symbols.
QFUSE_VISIBLE Symbol intern(std::string_view text);

/// Interns a literal once.
template <FixedString Text> Symbol symbol() {
  static const Symbol interned = intern(Text.view());
  return interned;
}

} // namespace qfuse::detail
