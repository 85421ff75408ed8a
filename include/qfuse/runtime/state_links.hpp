// Which outputs of a model its next run takes as inputs: caches, and the states of streaming and
// recurrent models.
#pragma once

#include "qfuse/model/model.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

/// The lower-case words and numbers of a name.
inline std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  unsigned char last = ' ';
  for (const unsigned char letter : name) {
    const bool goes_on = std::isdigit(letter) != 0 ? std::isdigit(last) != 0
                                                   : std::isalpha(last) != 0 &&
                                                         std::isupper(letter) <= std::isupper(last);
    if (std::isalnum(letter) != 0) {
      (goes_on ? words.back() : words.emplace_back()) += static_cast<char>(std::tolower(letter));
    }
    last = letter;
  }
  return words;
}

/// What the two ends of a state have in common: "0 key" for past_key_values.0.key and
/// present.0.key, "state" for state and stateN, and "h" for h0 and hn.
inline std::vector<std::string> stem_of(std::string_view name) {
  static constexpr auto ends = std::to_array<std::string_view>(
      {"past", "present", "in", "out", "input", "output", "new", "old", "next", "prev", "previous",
       "updated", "initial", "final", "n"});
  std::vector<std::string> words = words_of(name);
  const std::array<std::string, 2> both = {"key", "values"};
  const auto pair = std::ranges::search(words, both);
  words.erase(pair.begin(), pair.end());
  std::erase_if(words, [](const std::string& word) { return std::ranges::count(ends, word) != 0; });
  for (const std::string letter : {"h", "c"}) {
    if (words == std::vector{letter + "n"} || words == std::vector<std::string>{letter, "0"}) {
      return {letter};
    }
  }
  return words;
}

/// An image that goes in and comes out is no state, and nor are a block's `hidden_states`.
inline bool is_named_as_state(const std::string& input) {
  const auto is_telling = [](const std::string& word) {
    return word == "past" || word == "h" || word == "c" || word == "hidden" ||
           word.starts_with("cache") || word.starts_with("state") || word.starts_with("mem");
  };
  return std::ranges::any_of(words_of(input), is_telling) &&
         input.find("hidden_states") == std::string::npos;
}

/// Keys and values for another model to read, as a model for prompts alone gives them.
inline bool is_named_as_cache(const std::string& output) {
  const std::vector<std::string> words = words_of(output);
  const auto is_telling = [](const std::string& word) {
    return word.starts_with("cache") || word.ends_with("cache");
  };
  return std::ranges::any_of(words, is_telling) || output.find("past_key") != std::string::npos ||
         (!words.empty() && (words.front() == "present" || words.front() == "presents"));
}

inline bool could_feed(Value output, Value input) {
  const auto agree = [](std::int64_t a, std::int64_t b) {
    return a == b || a == dynamic || b == dynamic;
  };
  return input.shape() && is_numeric(input.element_type()) && output != input &&
         output.element_type() == input.element_type() &&
         (!output.shape() || std::ranges::equal(*output.shape(), *input.shape(), agree));
}

/// For the name of each input that holds state, the place of its output. They are as the user has
/// said, or else as their names and shapes tell.
inline std::map<std::string, std::size_t> state_links(const Model& model) {
  const std::vector<Value> outputs = model.graph.outputs();
  const auto& stated = model.envelope.state;
  std::multimap<std::vector<std::string>, std::size_t> by_stem;
  std::map<std::string, std::size_t> links;
  for (std::size_t place = 0; place < outputs.size(); ++place) {
    if (stated.empty()) {
      by_stem.emplace(stem_of(outputs[place].name()), place);
    } else if (const auto input = stated.find(outputs[place].name()); input != stated.end()) {
      links[input->second] = place;
    }
  }
  for (const Value input : model.graph.inputs()) {
    const std::vector<std::string> stem = stem_of(input.name());
    if (is_named_as_state(input.name()) && by_stem.count(stem) == 1 &&
        could_feed(outputs[by_stem.find(stem)->second], input)) {
      links[input.name()] = by_stem.find(stem)->second;
    }
  }
  // With every input a state, nothing would be left for the samples to give.
  return links.size() < model.graph.inputs().size() ? links : decltype(links)();
}

} // namespace qfuse::detail
