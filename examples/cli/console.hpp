// What the command says while it works. Results go to standard output, all else to standard error.
#pragma once

#include "qfuse/support/progress.hpp"
#include "qfuse/support/text.hpp"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <iostream>
#include <string>
#include <string_view>

namespace qfuse::cli {

/// Set by SIGINT and SIGTERM.
inline volatile std::sig_atomic_t interrupted = 0;

using detail::fixed;

/// As in "44.6 MB".
inline std::string file_size(std::size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) {
    return fixed(size / 1e9, 2) + " GB";
  }
  return size >= 1e6 ? fixed(size / 1e6, 1) + " MB" : fixed(size / 1e3, 1) + " kB";
}

class Console {
public:
  bool quiet = false;

  /// A line of the summary.
  void say(const std::string& line) {
    if (!quiet) {
      clear();
      std::cerr << line << '\n';
    }
  }

  /// Shown even when quiet.
  void warn(const std::string& line) {
    clear();
    std::cerr << "qfuse: warning: " << line << '\n';
  }

  /// Shows progress on a terminal, and stops the work after an interrupt.
  [[nodiscard]] Progress progress() {
    return [this](std::string_view task, std::size_t done, std::size_t total) {
      if (!quiet && ::isatty(STDERR_FILENO) != 0) {
        std::cerr << "\r\033[K" + detail::printable(task) + " " + std::to_string(done) +
                         (total == 0 ? "" : "/" + std::to_string(total));
        showing_progress_ = true;
      }
      return interrupted == 0;
    };
  }

  /// Call before writing a result, so that an interrupted run leaves none.
  static void stop_if_interrupted() {
    if (interrupted != 0) {
      throw Interrupted("interrupted");
    }
  }

  /// Takes the progress line away.
  void clear() {
    if (showing_progress_) {
      std::cerr << "\r\033[K";
      showing_progress_ = false;
    }
  }

private:
  bool showing_progress_ = false;
};

} // namespace qfuse::cli
