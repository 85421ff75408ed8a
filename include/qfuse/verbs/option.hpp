// An option of a verb, declared once. The command and Python each fill it in their own way.
#pragma once

#include "qfuse/qfuse.hpp"
#include "qfuse/verbs/caller.hpp"

#include <algorithm>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace qfuse::command::detail {

inline std::string in_quotes(std::string_view name) { return "'" + printable(name) + "'"; }

/// As in "a, b".
inline std::string joined(const std::vector<std::string>& names, const char* between = ", ") {
  std::string list;
  for (const std::string& name : names) {
    list += (list.empty() ? "" : between) + name;
  }
  return list;
}

/// Options are missing, out of range, or contradict each other.
struct UsageError : OptionError {
  using OptionError::OptionError;
  UsageError(std::string_view option, const std::string& why)
      : OptionError(Spelling::of(option) + ": " + why) {}
};

/// A file, or a model that the caller holds.
struct ModelInput {
  std::string path;
  std::optional<Model> held{};

  [[nodiscard]] Model take() { return held ? *std::exchange(held, std::nullopt) : load(path); }
};

/// Files, or samples that the caller holds.
struct SampleInput {
  std::string path;
  std::optional<Samples> held{};

  explicit operator bool() const { return held || !path.empty(); }
};

/// A figure of the caller's own, and the least that it accepts.
struct MetricFloor {
  Metric metric;
  double least = 0;
};

using Words = std::vector<std::string>;
/// Nodes, each with the name of a mode.
using NodeModes = std::vector<std::pair<std::string, std::string>>;
using FormatChange = std::function<void(Format&)>;

template <std::movable T> using Setter = std::function<void(T)>;

struct Option {
  /// As in the command, without the dashes.
  std::string name;
  /// The command has no words for the last two kinds.
  std::variant<Setter<bool>, Setter<std::uint64_t>, Setter<double>, Setter<std::string>,
               Setter<Words>, Setter<InputShapes>, Setter<NodeModes>, Setter<SampleInput>,
               Setter<MetricFloor>, Setter<FormatChange>>
      setter;
  std::string help;
  /// The command's other word for it, as in "-o".
  std::string alias{};
  /// What a text may be, if not anything.
  Words choices{};
  /// The command splits a list at commas too.
  bool commas = false;

  /// An error names the option.
  template <std::movable T> void set(T value) const {
    try {
      std::get<Setter<T>>(setter)(std::move(value));
    } catch (const OptionError& error) {
      throw UsageError(name, error.what());
    }
  }

  [[nodiscard]] Option also(std::string word) && {
    alias = std::move(word);
    return std::move(*this);
  }

  [[nodiscard]] Option with_commas() && {
    commas = true;
    return std::move(*this);
  }
};

using Options = std::vector<Option>;

inline Options operator+(Options options, const Options& more) {
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

/// The field must outlive the option, here and below.
template <std::movable T> Option option(std::string name, T& field, std::string help) {
  return {std::move(name), Setter<T>([&field](T value) { field = std::move(value); }),
          std::move(help)};
}

/// The field is a number, or an optional one. The type of the bounds says whether it is whole.
template <std::semiregular Field, std::regular Bound>
Option number(std::string name, Field& field, Bound least, Bound most, std::string help) {
  using Given = std::conditional_t<std::integral<Bound>, std::uint64_t, double>;
  const auto set = [&field, least, most](Given value) {
    if (!(value >= static_cast<Given>(least) && value <= static_cast<Given>(most))) {
      throw OptionError(
          (std::ostringstream() << value << " is not between " << least << " and " << most).str());
    }
    field = static_cast<Bound>(value);
  };
  return {std::move(name), Setter<Given>(set), std::move(help)};
}

template <std::semiregular T>
Option choice(std::string name, T& field, const std::vector<std::pair<std::string, T>>& meanings,
              std::string help) {
  Words choices;
  for (const auto& entry : meanings) {
    choices.push_back(entry.first);
  }
  const auto set = [&field, meanings, choices](const std::string& word) {
    const auto found = std::ranges::find(choices, word);
    if (found == choices.end()) {
      throw OptionError(printable(word) + " not in {" + joined(choices, ",") + "}");
    }
    field = meanings[found - choices.begin()].second;
  };
  return {std::move(name), Setter<std::string>(set), std::move(help), {}, choices};
}

inline Option choice_of(std::string name, std::string& field, const Words& choices,
                        std::string help) {
  std::vector<std::pair<std::string, std::string>> meanings;
  for (const std::string& word : choices) {
    meanings.emplace_back(word, word);
  }
  return choice(std::move(name), field, meanings, std::move(help));
}

/// Reads "x:1x3x224x224,mask:1x128". A name may hold colons.
inline InputShapes parse_shapes(std::string_view option, const std::string& text) {
  InputShapes shapes;
  std::istringstream entries(text);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const std::size_t colon = entry.rfind(':');
    const auto wrong = [&] {
      return UsageError(option, in_quotes(entry) +
                                    " is not a new NAME:EXTENTxEXTENT..., as in x:1x3x224x224");
    };
    if (colon == std::string::npos || shapes.contains(entry.substr(0, colon))) {
      throw wrong();
    }
    Shape& shape = shapes[entry.substr(0, colon)];
    const char* const end = entry.data() + entry.size();
    for (const char* next = entry.data() + colon; next != end && colon + 1 < entry.size();) {
      const auto read = std::from_chars(next + 1, end, shape.emplace_back());
      next = read.ptr;
      if (read.ec != std::errc() || (next != end && *next != 'x')) {
        throw wrong();
      }
    }
  }
  return shapes;
}

inline Option shapes_option(std::string name, InputShapes& field, std::string help) {
  const auto set = [&field](InputShapes shapes) {
    for (const auto& [input, shape] : shapes) {
      if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
        throw OptionError(in_quotes(input) + " has a negative extent");
      }
    }
    field = std::move(shapes);
  };
  return {std::move(name), Setter<InputShapes>(set), std::move(help)};
}

struct Operand {
  std::string name;
  ModelInput* model;
  std::string help;
};

/// A request that is still to be filled, through its operands and its options.
struct Verb {
  std::string name;
  std::string help;
  std::vector<Operand> operands;
  Options options;
  /// Checks the request, and does the work.
  std::function<Outcome()> run;
};

/// Runs the verb of this name, once `fill` has set its operands and its options.
Outcome call(std::string_view verb, Caller caller, const std::function<void(const Verb&)>& fill);

/// Runs a command line of ModelOpt's, on the caller's samples if it has any, and throws its errors.
void call_as_modelopt(const Words& words, Caller caller, const std::optional<Samples>& samples);

/// Runs the whole command, with its signals and messages, and returns the exit code.
int call_as_main(const Words& words, Caller caller);

} // namespace qfuse::command::detail
