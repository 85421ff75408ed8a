// The autotuner's state and pattern cache as files, in ModelOpt's layout. Opt-in: link qfuse::yaml.
#pragma once

#include "qfuse/adapters/yaml_fields.hpp"
#include "qfuse/adapters/yaml_scheme_hash.hpp"
#include "qfuse/autotune/partition.hpp"
#include "qfuse/autotune/proposals.hpp"
#include "qfuse/autotune/state.hpp"
#include "qfuse/support/file.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail::yaml {

using namespace tuning;
using Kind = InsertionPoint::Kind;

inline constexpr std::size_t state_version = 1;
inline constexpr std::array<std::string_view, 4> verdicts = {"not_faster", "faster", "failed",
                                                             "inaccurate"};

inline Scheme read_scheme(const Fields& fields) {
  Scheme scheme{
      {}, fields.amount("latency_ms"), fields.flag("error"), fields.text("profile_timestamp")};
  for (const char* key : {"nodes_insertion_points", "node_inputs"}) {
    for (const Fields& point : fields.list(key)) {
      scheme.points.insert(
          {Kind::node_input, point.count("node_index"), point.count("input_index")});
    }
  }
  for (const Fields& point : fields.list("child_region_inputs")) {
    scheme.points.insert(
        {Kind::child_input, point.count("region_index"), point.count("input_index")});
  }
  for (const Fields& point : fields.list("region_outputs")) {
    const bool of_child = point.has("region_index");
    scheme.points.insert({of_child ? Kind::child_output : Kind::node_output,
                          point.count(of_child ? "region_index" : "node_index"),
                          point.count("output_index")});
  }
  return scheme;
}

inline std::vector<PatternSchemes> read_patterns(const Fields& parent, const char* key) {
  parent.expect(parent.has(key), key, "given");
  std::vector<PatternSchemes> patterns;
  for (const Fields& fields : parent.list(key)) {
    fields.expect(fields.has("pattern_signature"), "pattern_signature", "given");
    patterns.push_back({fields.text("pattern_signature"), fields.count("pattern_size", 0)});
    for (const Fields& scheme : fields.list("schemes")) {
      patterns.back().schemes.push_back(read_scheme(scheme));
    }
  }
  return patterns;
}

inline Trial read_trial(const Fields& fields) {
  const auto* verdict = std::find(verdicts.begin(), verdicts.end(), fields.text("verdict"));
  fields.expect(verdict != verdicts.end(), "verdict", "not_faster, faster, failed or inaccurate");
  Trial trial{fields.text("key"), static_cast<Trial::Verdict>(verdict - verdicts.begin()),
              fields.amount("latency_ms"), fields.amount("rival_ms"), fields.text("timestamp")};
  const auto usable = [&trial](double ms) {
    return trial.verdict >= Trial::Verdict::failed || (std::isfinite(ms) && ms > 0);
  };
  fields.expect(usable(trial.latency_ms), "latency_ms", "above 0 and finite");
  fields.expect(usable(trial.rival_ms), "rival_ms", "above 0 and finite");
  return trial;
}

/// Always in quotes, which take JSON's escapes, so that no text reads as a number or as syntax.
inline std::string in_double_quotes(const std::string& text) {
  return '"' + escaped(text, "\"\\") + '"';
}

inline std::string scalar(const std::string& text) {
  return text.empty() ? "null" : in_double_quotes(text);
}

/// Exact, and with a point and no exponent, or PyYAML would read it as text.
inline std::string scalar(double number) {
  std::array<char, 400> digits{};
  char* end = digits.data() + digits.size();
  const std::string text(digits.data(),
                         std::to_chars(digits.data(), end, number, std::chars_format::fixed).ptr);
  return !std::isfinite(number) ? ".inf" : text + (text.find('.') == std::string::npos ? ".0" : "");
}

/// What follows a key whose value is a list of these lines.
inline std::string block(const std::string& lines) {
  return lines.empty() ? " []\n" : "\n" + lines;
}

/// Moves all lines but the first to the right.
inline std::string indented(std::string_view lines) {
  std::string text;
  for (const char next : lines) {
    text += text.ends_with('\n') ? "  " : "";
    text += next;
  }
  return text;
}

inline std::string write_scheme(const Scheme& scheme) {
  std::array<std::string, 3> lists;
  for (const InsertionPoint& point : scheme.points) {
    const std::string index = std::to_string(point.index);
    const std::string port = std::to_string(point.port) + "}\n";
    if (point.kind == Kind::node_input) {
      lists[0] += "    - {node_index: " + index + ", input_index: " + port;
    } else if (point.kind == Kind::child_input) {
      lists[1] += "    - {region_index: " + index + ", input_index: " + port;
    } else {
      lists[2] += "    - {region_index: " +
                  (point.kind == Kind::child_output ? index + ", node_index: null"
                                                    : "null, node_index: " + index) +
                  ", output_index: " + port;
    }
  }
  std::string text = "  - latency_ms: " + scalar(scheme.latency_ms) + "\n";
  text += scheme.error ? "    error: true\n" : "    error: false\n";
  text += "    profile_timestamp: " + scalar(scheme.timestamp) + "\n";
  text += "    nodes_insertion_points:" + block(lists[0]);
  text += "    child_region_inputs:" + block(lists[1]);
  text += "    region_outputs:" + block(lists[2]);
  return text + "    hash: " + scalar(scheme_hash(scheme.points)) + "\n";
}

inline std::string write_patterns(const std::vector<PatternSchemes>& patterns) {
  std::string text;
  for (const PatternSchemes& pattern : patterns) {
    std::string schemes;
    for (const Scheme& scheme : pattern.schemes) {
      schemes += write_scheme(scheme);
    }
    text += "- pattern_signature: " + in_double_quotes(pattern.signature) + "\n";
    text += "  pattern_size: " + std::to_string(pattern.size) + "\n";
    text += "  schemes:" + block(schemes);
  }
  return block(text);
}

/// For ModelOpt, which reads its settings from a state. qfuse takes them from its caller.
inline std::string write_config(double performance_threshold) {
  const PatternCache cache;
  std::string text = "config:\n  verbose: false\n";
  text += "  performance_threshold: " + scalar(performance_threshold) + "\n";
  text += "  default_q_scale: 0.1\n  default_q_zero_point: 0\n  default_quant_type: int8\n"
          "  default_dq_dtype: float32\n  top_percent_to_mutate: 0.1\n";
  for (const auto& [key, count] :
       {std::pair{"maximum_sequence_region_size", large_region},
        {"minimum_topdown_search_size", large_region},
        {"minimum_schemes_to_mutate", Proposals::least_parents},
        {"maximum_mutations", Proposals::most_mutations},
        {"maximum_generation_attempts", Proposals::most_attempts},
        {"pattern_cache_minimum_distance", cache.minimum_distance},
        {"pattern_cache_max_entries_per_pattern", cache.max_entries_per_pattern}}) {
    text += "  " + std::string(key) + ": " + std::to_string(count) + "\n";
  }
  return text;
}

template <std::invocable<std::string_view> Parse>
auto read_file(const std::filesystem::path& path, const std::string& what, Parse parse) {
  try {
    return parse(MappedFile(path).text());
  } catch (const DataError& error) {
    throw DataError("cannot read " + in_quotes(path.string()) + " as " + what + ": " +
                    error.what() + "; repair it, or name another file");
  }
}

} // namespace detail::yaml

inline PatternCache parse_pattern_cache(std::string_view text) {
  const detail::yaml::Fields fields = detail::yaml::document(text);
  const PatternCache usual;
  return {fields.count("minimum_distance", usual.minimum_distance),
          fields.count("max_entries_per_pattern", usual.max_entries_per_pattern),
          detail::yaml::read_patterns(fields, "pattern_schemes")};
}

inline TuningState parse_tuning_state(std::string_view text) {
  const detail::yaml::Fields fields = detail::yaml::document(text);
  TuningState state;
  state.patterns = detail::yaml::read_patterns(fields, "patterns");
  state.baseline_ms = fields.amount("baseline_latency_ms");
  state.current_pattern = fields.text("current_profile_pattern_schemes_signature");
  if (fields.has("config") && fields.fields("config").has("performance_threshold")) {
    state.performance_threshold = fields.fields("config").amount("performance_threshold");
  }
  if (fields.has("qfuse")) {
    const detail::yaml::Fields own = fields.fields("qfuse");
    own.expect(own.count("version") == detail::yaml::state_version, "version",
               "1, and another needs a newer qfuse");
    state.fingerprint = own.text("fingerprint");
    if (own.has("inherited")) {
      state.inherited = detail::yaml::read_patterns(own, "inherited");
    }
    for (const detail::yaml::Fields& trial : own.list("trials")) {
      state.trials.push_back(detail::yaml::read_trial(trial));
    }
  }
  return state;
}

inline std::string to_yaml(const PatternCache& cache) {
  return "minimum_distance: " + std::to_string(cache.minimum_distance) +
         "\nmax_entries_per_pattern: " + std::to_string(cache.max_entries_per_pattern) +
         "\npattern_schemes:" + detail::yaml::write_patterns(cache.patterns);
}

inline std::string to_yaml(const TuningState& state) {
  namespace yaml = detail::yaml;
  std::string trials;
  for (const detail::tuning::Trial& trial : state.trials) {
    trials += "  - {key: " + yaml::scalar(trial.key) + ", verdict: " +
              std::string(yaml::verdicts.at(static_cast<std::size_t>(trial.verdict))) +
              ", latency_ms: " + yaml::scalar(trial.latency_ms) +
              ", rival_ms: " + yaml::scalar(trial.rival_ms) +
              ", timestamp: " + yaml::scalar(trial.timestamp) + "}\n";
  }
  std::string text = "baseline_latency_ms: " + yaml::scalar(state.baseline_ms) + "\n";
  text +=
      "current_profile_pattern_schemes_signature: " + yaml::scalar(state.current_pattern) + "\n";
  text += yaml::write_config(state.performance_threshold);
  text += "patterns:" + yaml::write_patterns(state.patterns);
  text += "qfuse:\n  version: " + std::to_string(yaml::state_version) + "\n";
  text += "  fingerprint: " + yaml::scalar(state.fingerprint) + "\n";
  if (!state.inherited.empty()) {
    text += "  inherited:" + yaml::indented(yaml::write_patterns(state.inherited));
  }
  return text + "  trials:" + yaml::block(trials);
}

inline PatternCache load_pattern_cache(const std::filesystem::path& path) {
  return detail::yaml::read_file(path, "a pattern cache", parse_pattern_cache);
}

inline TuningState load_tuning_state(const std::filesystem::path& path) {
  return detail::yaml::read_file(path, "an autotuning state", parse_tuning_state);
}

/// Writes whole or not at all.
inline void save(const PatternCache& cache, const std::filesystem::path& path) {
  detail::write_file(path, to_yaml(cache));
}

inline void save(const TuningState& state, const std::filesystem::path& path) {
  detail::write_file(path, to_yaml(state));
}

} // namespace qfuse
