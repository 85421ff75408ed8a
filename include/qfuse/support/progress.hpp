// Progress reports from long work, and cancellation.
#pragma once

#include "qfuse/support/compiler.hpp"
#include "qfuse/support/error.hpp"
#include "qfuse/support/scoped.hpp"

#include <chrono>
#include <cstddef>
#include <functional>
#include <string_view>
#include <utility>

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

/// While it lives, work on this thread that has no steps to count, such as rewriting and rounding
/// weights, calls `progress` about ten times a second, and so can be stopped.
class Interruptible {
public:
  explicit Interruptible(Progress progress) : progress_(std::move(progress)) {}

  /// Throws `Interrupted` if the callback says so. Without a scope it does nothing.
  static void poll() {
    if (Interruptible* innermost = detail::Scoped<Interruptible>::current()) {
      innermost->report_if_due();
    }
  }

private:
  using Clock = std::chrono::steady_clock;

  QFUSE_NOINLINE void report_if_due() {
    if (const Clock::time_point now = Clock::now(); now - last_ > std::chrono::milliseconds(100)) {
      last_ = now;
      detail::report(progress_, "working", 0, 0);
    }
  }

  Progress progress_;
  Clock::time_point last_ = Clock::now();
  detail::Scoped<Interruptible> scope_{this};
};

} // namespace qfuse
