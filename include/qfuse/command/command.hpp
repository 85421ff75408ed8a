// The qfuse command as a library. Opt-in: link qfuse::command.
//
// Under QFUSE_SEPARATE_COMPILATION it is compiled in the one unit that includes this header with
// QFUSE_COMMAND_IMPLEMENTATION or QFUSE_IMPLEMENTATION defined. The first leaves the rest of qfuse
// to another unit.
#pragma once

#include "qfuse/qfuse.hpp"

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace qfuse {

/// All verbs of the command, with a program's own targets and passes beside the built-in ones.
class Command {
public:
  /// `name` is the program's, in help and messages.
  explicit Command(std::string name = "qfuse");

  /// `--target` chooses it by its name, and the first one added is the default. It replaces any
  /// target of that name.
  Command& add_target(Target target);

  /// `simplify --passes` runs it, once each time it is named. It replaces any pass of that name.
  Command& add_pass(const std::string& name, std::function<RewriteReport(Model&)> pass);

  /// Does what the words say, and returns the exit code. It takes over SIGINT, SIGTERM, SIGXFSZ,
  /// SIGSEGV and SIGFPE.
  int run(int argc, const char* const* argv) const; // NOLINT(modernize-use-nodiscard)

private:
  std::string name_;
  std::vector<Target> targets_;
  std::map<std::string, std::function<RewriteReport(Model&)>> passes_;
};

} // namespace qfuse

#if defined(QFUSE_COMMAND_IMPLEMENTATION) || defined(QFUSE_IMPLEMENTATION) ||                      \
    !defined(QFUSE_SEPARATE_COMPILATION)
#include "qfuse/command/command-inl.hpp"
#endif
