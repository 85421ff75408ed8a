// The definitions for command.hpp: parsing and exit codes.
#pragma once

#include "qfuse/command/command.hpp"
#include "qfuse/command/parser.hpp"
#include "qfuse/command/signals.hpp"
#include "qfuse/command/spellings.hpp"
#include "qfuse/verbs/verbs.hpp"

#include <algorithm>
#include <exception>
#include <functional>
#include <iostream>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#if defined(QFUSE_COMMAND_IMPLEMENTATION) || defined(QFUSE_IMPLEMENTATION)
#define QFUSE_COMMAND_INLINE
#else
#define QFUSE_COMMAND_INLINE inline
#endif

namespace qfuse {
namespace command::detail {

/// CLI11 takes "[a,b]" for a list and "{}" for an empty one. This mark, which no word of a command
/// line can hold, hides the last bracket from it.
inline constexpr char literal_mark = '\0';

inline void take_brackets_as_typed(CLI::App& app, std::vector<std::string>& words) {
  for (std::string& word : words) {
    if (word.ends_with(']') || word.ends_with('}')) {
      word += literal_mark;
    }
  }
  for (CLI::App* verb : app.get_subcommands([](CLI::App* /*verb*/) { return true; })) {
    for (CLI::Option* option : verb->get_options()) {
      option->transform([](std::string value) {
        std::erase(value, literal_mark);
        return value;
      });
    }
  }
}

inline void refuse_unknown_words(const CLI::App& app, const std::vector<std::string>& given) {
  const std::vector<std::string> unknown = app.remaining(true);
  const auto option = std::find_if(unknown.begin(), unknown.end(), [](const std::string& word) {
    return word.starts_with('-') && word != "--";
  });
  if (option != unknown.end()) {
    throw UsageError(printable(as_given(*option, given)) + ": " + app.get_name() +
                     " has no such option here");
  }
}

/// `samples` serve unless the words name others.
inline void dispatch(const Words& given, Program& program,
                     const std::optional<Samples>& samples = {}) {
  CLI::App app("Quantizes and rewrites ONNX models.", program.name);
  const std::string library = "qfuse " + std::string(version);
  app.set_version_flag("--version",
                       program.name == "qfuse" ? library : program.name + ", on " + library);
  app.require_subcommand(1);
  const std::vector<Verb> all = verbs(program);
  for (const Verb& verb : all) {
    add_verb(app, verb).add_flag("-q,--quiet", program.console.quiet,
                                 "Print only results, warnings and errors");
    if (samples) {
      std::ranges::find(verb.options, "calibration-data", &Option::name)
          ->set(SampleInput{{}, samples});
    }
  }
  Words words = translate(given, program);
  take_brackets_as_typed(app, words);
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    refuse_unknown_words(app, given);
    throw UsageError(printable(error.what()));
  } catch (const UsageError&) {
    refuse_unknown_words(app, given);
    throw;
  }
  if (!std::cout.flush()) {
    throw FileError("cannot write to standard output");
  }
}

inline Exit run(const std::vector<std::string>& given, Program program) {
  const SignalWatch watch(program.name);
  const auto fail = [&program](Exit code, const std::string& message) {
    program.console.complain(message);
    return code;
  };
  try {
    dispatch(given, program);
    return success;
  } catch (const UsageError& error) {
    return fail(misuse, error.what() + std::string("; see ") + program.name + " --help");
  } catch (const std::bad_alloc&) {
    return fail(failure, "error: out of memory");
  } catch (const std::exception& error) {
    return interrupted ? fail(interrupt, "interrupted")
                       : fail(failure, std::string("error: ") + error.what());
  }
}

QFUSE_COMMAND_INLINE Outcome call(std::string_view verb, Caller caller,
                                  const std::function<void(const Verb&)>& fill) {
  Program program{.name = "qfuse", .caller = std::move(caller)};
  for (const Verb& known : verbs(program)) {
    if (known.name == verb) {
      fill(known);
      return known.run();
    }
  }
  throw UsageError("there is no verb " + in_quotes(verb));
}

QFUSE_COMMAND_INLINE void call_as_modelopt(const Words& words, Caller caller,
                                           const std::optional<Samples>& samples) {
  Program program{.name = "qfuse", .caller = std::move(caller)};
  dispatch(words, program, samples);
}

QFUSE_COMMAND_INLINE int call_as_main(const std::vector<std::string>& words, Caller caller) {
  return run(words, {.name = "qfuse", .caller = std::move(caller)});
}

} // namespace command::detail

QFUSE_COMMAND_INLINE Command::Command(std::string name) : name_(std::move(name)) {}

QFUSE_COMMAND_INLINE Command& Command::add_target(Target target) {
  targets_.push_back(std::move(target));
  return *this;
}

QFUSE_COMMAND_INLINE Command& Command::add_pass(const std::string& name,
                                                std::function<RewriteReport(Model&)> pass) {
  passes_[name] = std::move(pass);
  return *this;
}

QFUSE_COMMAND_INLINE int Command::run(int argc, const char* const* argv) const {
  return command::detail::run({argv + std::min(argc, 1), argv + argc}, {name_, targets_, passes_});
}

} // namespace qfuse

#undef QFUSE_COMMAND_INLINE
