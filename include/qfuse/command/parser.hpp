// Fills a verb's request from the words of a command line.
#pragma once

#include "qfuse/verbs/option.hpp"
#include <CLI/CLI.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <variant>

namespace qfuse::command::detail {

/// Reads "NODES=MODE". A name may hold equals signs.
inline NodeModes parse_node_modes(const Words& entries) {
  NodeModes modes;
  for (const std::string& text : entries) {
    const std::size_t sign = text.rfind('=');
    if (sign == std::string::npos || sign == 0) {
      throw UsageError("node-mode",
                       in_quotes(text) + " is not NODES=MODE, as in /head/MatMul=float");
    }
    modes.emplace_back(text.substr(0, sign), text.substr(sign + 1));
  }
  return modes;
}

/// The option must outlive the parse.
inline void add_option(CLI::App& app, const Option& option) {
  const std::string names = (option.alias.empty() ? "--" : option.alias + ",--") + option.name;
  const auto add = [&]<std::movable Word>(Word /*type*/, const auto& convert) {
    return app.add_option_function<Word>(
        names, [&option, convert](const Word& word) { option.set(convert(word)); }, option.help);
  };
  const auto takes = [&]<std::movable T>(const T& /*type*/) {
    return std::holds_alternative<Setter<T>>(option.setter);
  };
  if (takes(bool())) {
    app.add_flag_callback(names, [&option] { option.set(true); }, option.help);
  } else if (takes(std::uint64_t())) {
    add(std::uint64_t(), std::identity());
  } else if (takes(double())) {
    add(double(), std::identity());
  } else if (takes(std::string())) {
    add(std::string(), std::identity())
        ->type_name(option.choices.empty() ? "TEXT" : "{" + joined(option.choices, ",") + "}");
  } else if (takes(Words())) {
    // The passes may stand in front of the model.
    add(Words(), std::identity())
        ->delimiter(option.commas ? ',' : '\0')
        ->allow_extra_args(option.name != "passes");
  } else if (takes(InputShapes())) {
    add(std::string(),
        [&option](const std::string& text) { return parse_shapes(option.name, text); });
  } else if (takes(NodeModes())) {
    add(Words(), parse_node_modes);
  } else if (takes(SampleInput())) {
    add(std::string(), [](const std::string& path) { return SampleInput{path}; });
  }
}

/// The verb must outlive the parse, which runs it.
inline CLI::App& add_verb(CLI::App& app, const Verb& verb) {
  CLI::App& own = *app.add_subcommand(verb.name, verb.help);
  for (const Operand& operand : verb.operands) {
    own.add_option(operand.name, operand.model->path, operand.help)->required();
  }
  for (const Option& option : verb.options) {
    add_option(own, option);
  }
  own.callback([&verb] { verb.run(); });
  return own;
}

} // namespace qfuse::command::detail
