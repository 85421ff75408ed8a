// How the command ends on a signal.
#pragma once

#include "qfuse/verbs/console.hpp"

#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string>
#include <thread>
#include <utility>

namespace qfuse::command::detail {

enum Exit : std::uint8_t { success = 0, failure = 1, misuse = 2, interrupt = 130 };

/// The first signal lets the work stop at a safe point. A second one ends the process at once.
inline void on_interrupt(int /*number*/) {
  if (interrupted.exchange(true)) {
    std::_Exit(interrupt);
  }
}

inline void on_crash(int number) {
  if (InRuntime::calls != 0) {
    static_cast<void>(
        std::fputs("error: ONNX Runtime crashed on this model, and nothing was written; "
                   "if that was in the check, give samples or --no-check\n",
                   stderr));
    std::_Exit(failure);
  }
  static_cast<void>(std::signal(number, SIG_DFL));
  static_cast<void>(std::raise(number));
}

/// Takes over the signals. A call into onnx or the runtime has no safe point, so while this lives,
/// work that has not stopped half a second after an interrupt is cut short.
class SignalWatch {
public:
  explicit SignalWatch(std::string program) {
    static_cast<void>(std::signal(SIGINT, on_interrupt));
    static_cast<void>(std::signal(SIGTERM, on_interrupt));
    static_cast<void>(std::signal(SIGSEGV, on_crash));
    static_cast<void>(std::signal(SIGFPE, on_crash));
#ifdef SIGXFSZ
    // A file size limit then fails the write, which removes the draft.
    static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
#endif
    watcher_ = std::thread([name = std::move(program), done = done_.get_future()] {
      const auto ends_within = [&](int milliseconds) {
        return done.wait_for(std::chrono::milliseconds(milliseconds)) == std::future_status::ready;
      };
      while (!interrupted && !ends_within(50)) {
      }
      if (!ends_within(500)) {
        static_cast<void>(std::fputs((name + ": interrupted\n").c_str(), stderr));
        exit_cleanly(interrupt);
      }
    });
  }
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch() {
    done_.set_value();
    watcher_.join();
  }

private:
  std::promise<void> done_;
  std::thread watcher_;
};

} // namespace qfuse::command::detail
