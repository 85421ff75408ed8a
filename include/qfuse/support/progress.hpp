// Progress reports from long work, and cancellation.
#pragma once

#include "qfuse/support/error.hpp"

#include <cstddef>
#include <functional>
#include <string_view>

namespace qfuse {

/// Told that `done` of `total` steps of a task are over (`total` is 0 if unknown).
/// Returning false stops the work, which then throws `Interrupted`.
using Progress = std::function<bool(std::string_view task, std::size_t done, std::size_t total)>;

namespace detail {

inline void report(const Progress& progress, std::string_view task, std::size_t done,
                   std::size_t total) {
  if (progress && !progress(task, done, total)) {
    throw Interrupted("interrupted");
  }
}

} // namespace detail
} // namespace qfuse
