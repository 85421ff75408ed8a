// The clocks by which models are timed.
#pragma once

#include <chrono>
#include <ctime>

namespace qfuse::detail::os {

inline double wall_milliseconds() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::milli>(now).count();
}

/// The processor time of the calling thread. Windows counts that in ticks of 16 ms, which is too
/// coarse for one run of a model, so there it is the wall clock.
inline double thread_milliseconds() {
#ifdef _WIN32
  return wall_milliseconds();
#else
  std::timespec now{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) * 1e-6;
#endif
}

} // namespace qfuse::detail::os
