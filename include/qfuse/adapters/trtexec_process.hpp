// Runs a program to its end, without a shell, and collects what it prints.
#pragma once

#include "qfuse/support/error.hpp"
#include "qfuse/support/file.hpp"
#include "qfuse/support/text.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <string>
#include <system_error>
#include <vector>

extern char** environ; // NOLINT(readability-redundant-declaration)

namespace qfuse::detail {

/// A program in a process group of its own, so that whatever it starts ends with it.
class ChildProcess {
public:
  /// `words` starts with the program, which is looked up in PATH unless it has a slash.
  explicit ChildProcess(std::vector<std::string> words) {
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0) {
      fail(words.front(), errno);
    }
    reading_ = Descriptor(ends[0]);
    const Descriptor writing(ends[1]);
    for (const int end : ends) {
      ::fcntl(end, F_SETFD, FD_CLOEXEC);
    }
    ::fcntl(reading_.get(), F_SETFL, O_NONBLOCK);
    std::vector<char*> arguments(words.size() + 1);
    for (std::size_t i = 0; i < words.size(); ++i) {
      arguments[i] = words[i].data();
    }
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, writing.get(), STDERR_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int code =
        ::posix_spawnp(&id_, arguments[0], &actions, &attributes, arguments.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    if (code != 0) {
      fail(words.front(), code);
    }
  }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() {
    if (running_) {
      ::kill(-id_, SIGKILL);
      while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
      }
    }
  }

  /// Waits a moment for output, and returns whether the program still runs.
  bool advance() {
    pollfd readable{reading_.get(), POLLIN, 0};
    ::poll(&readable, 1, reading_.get() < 0 ? 1 : 50);
    running_ = ::waitpid(id_, &status_, WNOHANG) == 0;
    // The limit exceeds a pipe's capacity, so the last call reads all that the program left.
    for (std::size_t taken = 0; taken < kept_bytes && reading_.get() >= 0;) {
      std::array<char, 4096> buffer{};
      const ssize_t count = ::read(reading_.get(), buffer.data(), buffer.size());
      if (count == 0) {
        reading_ = Descriptor();
      }
      if (count <= 0) {
        break;
      }
      output_.append(buffer.data(), static_cast<std::size_t>(count));
      taken += static_cast<std::size_t>(count);
    }
    if (output_.size() > 2 * kept_bytes) {
      output_.erase(0, output_.size() - kept_bytes);
    }
    return running_;
  }

  /// The end of what it has printed, on either stream.
  [[nodiscard]] const std::string& output() const { return output_; }

  /// As in "exited with status 1". Empty if it succeeded.
  [[nodiscard]] std::string failure() const {
    if (WIFSIGNALED(status_)) {
      return "was ended by signal " + std::to_string(WTERMSIG(status_));
    }
    const int code = WEXITSTATUS(status_);
    return code == 0 ? "" : "exited with status " + std::to_string(code);
  }

private:
  static constexpr std::size_t kept_bytes = std::size_t{1} << 22U;

  [[noreturn]] static void fail(const std::string& program, int code) {
    throw RunError("cannot start " + in_quotes(program) + ": " +
                   std::generic_category().message(code) + "; check its path");
  }

  pid_t id_ = 0;
  bool running_ = true;
  int status_ = 0;
  Descriptor reading_;
  std::string output_;
};

} // namespace qfuse::detail
