// The qfuse command: a thin program over the library.
#include "console.hpp"
#include "spellings.hpp"
#include "verbs.hpp"

#include <algorithm>
#include <csignal>
#include <exception>
#include <iostream>
#include <new>
#include <string>
#include <vector>

namespace qfuse::cli {
namespace {

enum Exit : std::uint8_t { success = 0, failure = 1, misuse = 2, interrupt = 130 };

/// The first signal lets the work stop at a safe point. A second one ends the process at once.
void on_signal(int /*number*/) {
  if (interrupted != 0) {
    ::_exit(interrupt);
  }
  interrupted = 1;
}

void refuse_unknown_words(const CLI::App& app, const std::vector<std::string>& given) {
  const std::vector<std::string> unknown = app.remaining(true);
  const auto option = std::find_if(unknown.begin(), unknown.end(), [](const std::string& word) {
    return word.starts_with('-') && word != "--";
  });
  if (option != unknown.end()) {
    throw CLI::ValidationError(as_given(*option, given), "qfuse has no such option here");
  }
}

void run(const std::vector<std::string>& given, Console& console) {
  CLI::App app("Quantizes and rewrites ONNX models.", "qfuse");
  app.set_version_flag("--version", "qfuse " + std::string(version));
  app.require_subcommand(1);
  for (const auto add : {add_quantize, add_explain, add_calibrate, add_compare, add_simplify,
                         add_lower, add_autotune}) {
    add(app, console);
  }
  for (CLI::App* verb : app.get_subcommands([](CLI::App* /*verb*/) { return true; })) {
    verb->add_flag("-q,--quiet", console.quiet, "Print only results, warnings and errors");
  }
  std::vector<std::string> words = translate(given);
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError&) {
    refuse_unknown_words(app, given);
    throw;
  }
  if (!std::cout.flush()) {
    throw FileError("cannot write to standard output");
  }
}

int report(Console& console, Exit code, const std::string& message) {
  console.clear();
  std::cerr << "qfuse: " << message << '\n';
  return code;
}

} // namespace
} // namespace qfuse::cli

int main(int argc, char** argv) {
  using namespace qfuse::cli;
  static_cast<void>(std::signal(SIGINT, on_signal));
  static_cast<void>(std::signal(SIGTERM, on_signal));
  // A file size limit then fails the write, which removes the draft.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  Console console;
  try {
    run({argv + 1, argv + argc}, console);
    return success;
  } catch (const CLI::Error& error) {
    return report(console, misuse, qfuse::detail::printable(error.what()) + "; see qfuse --help");
  } catch (const std::bad_alloc&) {
    return report(console, failure, "error: out of memory");
  } catch (const std::exception& error) {
    return interrupted != 0 ? report(console, interrupt, "interrupted")
                            : report(console, failure, std::string("error: ") + error.what());
  }
}
