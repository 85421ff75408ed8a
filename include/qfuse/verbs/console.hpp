// What a verb says while it works. Results go to standard output, all else to standard error.
#pragma once

#include "qfuse/qfuse.hpp"
#include "qfuse/verbs/caller.hpp"
#include "qfuse/verbs/option.hpp"

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

/// Set by SIGINT and SIGTERM.
inline std::atomic<bool> interrupted = false;

/// Counts the calls into the runtime that are under way.
class InRuntime {
public:
  static inline std::atomic<int> calls = 0;

  InRuntime() { ++calls; }
  InRuntime(const InRuntime&) = delete;
  InRuntime& operator=(const InRuntime&) = delete;
  ~InRuntime() { --calls; }
};

/// A number with this many decimals, in any locale.
inline std::string fixed(double number, int decimals) {
  std::array<char, 400> text{};
  char* const first = text.data();
  return {
      first,
      std::to_chars(first, first + text.size(), number, std::chars_format::fixed, decimals).ptr};
}

/// As in "Wrote m.onnx for dla: ". The path is empty if nothing was written.
inline std::string made_for(const std::string& target, const std::filesystem::path& path) {
  return (path.empty() ? "For " : "Wrote " + printable(path.string()) + " for ") + target + ": ";
}

/// As in "Checked on 4 drawn feeds: ".
inline std::string checked_on(std::size_t feeds, const char* kind) {
  return "Checked on " + std::to_string(feeds) + kind + (feeds == 1 ? " feed: " : " feeds: ");
}

inline std::string only_loaded(const std::string& obstacle) {
  return "The result was only loaded, since " + obstacle + "; with " +
         Spelling::of("calibration-data") + " it is run";
}

inline std::string not_run(bool on_request) {
  return std::string("The result has not been run") +
         (on_request ? "" : ", since there is no ONNX Runtime here");
}

class Console {
public:
  bool quiet = false;

  /// The caller must outlive it.
  Console(std::string program, const Caller& caller)
      : program_(std::move(program)), caller_(&caller) {}

  /// A line of the summary.
  void say(const std::string& line) {
    if (caller_->print) {
      caller_->print(Line::summary, line + '\n');
    } else if (!quiet) {
      clear();
      std::cerr << line << '\n';
    }
  }

  void show_result(const std::string& text) {
    if (caller_->print) {
      caller_->print(Line::result, text);
    } else {
      clear();
      std::cout << text;
    }
  }

  /// A line under the program's name, which is shown even when quiet.
  void complain(const std::string& line) {
    clear();
    std::cerr << program_ << ": " << line << '\n';
  }

  void warn(const std::string& line) {
    if (caller_->print) {
      caller_->print(Line::warning, line);
    } else {
      complain("warning: " + line);
    }
  }

  /// Shows progress, and stops the work after an interrupt.
  [[nodiscard]] Progress progress() {
    if (caller_->progress) {
      return caller_->progress;
    }
    return [this](std::string_view task, std::size_t done, std::size_t total) {
      if (!quiet) {
        show_progress(task, done, total);
      }
      return !interrupted;
    };
  }

  /// The same for work that has no steps to show.
  [[nodiscard]] Progress stopper() const {
    return caller_->progress ? caller_->progress : [](std::string_view, std::size_t, std::size_t) {
      return !interrupted;
    };
  }

  /// Call before writing a result, so that an interrupted run leaves none.
  void stop_if_interrupted() const {
    if (interrupted || (caller_->progress && !caller_->progress("finishing", 0, 0))) {
      throw Interrupted("interrupted");
    }
  }

private:
  using Clock = std::chrono::steady_clock;
  static constexpr int standard_error = 2;

  /// A terminal has one line that is overwritten. A pipe gets a new one after ten seconds, and
  /// then whenever the time has doubled.
  void show_progress(std::string_view task, std::size_t done, std::size_t total) {
    using namespace std::chrono_literals;
    const Clock::time_point now = Clock::now();
    if (total != 0 && (task != task_ || done == 0)) {
      task_ = task;
      task_began_ = now;
    }
    std::string line = printable(task) + " " + std::to_string(done);
    if (total != 0) {
      line += "/" + std::to_string(total);
    }
    if (const std::chrono::duration<double> spent = now - task_began_; done < total && spent > 1s) {
      const auto rest = static_cast<double>(total - done) / static_cast<double>(done);
      line += ", " + fixed(spent.count() * rest, 0) + " s left";
    }
    if (::isatty(standard_error) != 0) {
      std::cerr << "\r\033[K" + line;
      showing_progress_ = true;
    } else if (now - began_ > next_line_ && total != 0) {
      std::cerr << line + '\n';
      next_line_ = 2 * (now - began_);
    }
  }

  /// Takes the progress line away.
  void clear() {
    if (showing_progress_) {
      std::cerr << "\r\033[K";
      showing_progress_ = false;
    }
  }

  std::string program_;
  const Caller* caller_;
  bool showing_progress_ = false;
  std::string task_;
  Clock::time_point task_began_;
  Clock::time_point began_ = Clock::now();
  Clock::duration next_line_ = std::chrono::seconds(10);
};

} // namespace qfuse::command::detail
