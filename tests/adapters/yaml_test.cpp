#include "qfuse/adapters/yaml.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::yaml_test {

using namespace detail::tuning;
using Kind = InsertionPoint::Kind;

std::filesystem::path sample(const std::string& name) {
  return std::filesystem::path(QFUSE_TEST_DATA) / name;
}

std::string text_of(const std::string& name) {
  return std::string(detail::MappedFile(sample(name)).text());
}

std::string cache_with(const std::string& scheme) {
  return "pattern_schemes:\n- pattern_signature: Conv\n  schemes:\n  - " + scheme + "\n";
}

TEST_CASE("ModelOpt's own files load, and its hashes are ours") {
  const TuningState state = load_tuning_state(sample("modelopt_state.yaml"));
  CHECK(state.fingerprint.empty());
  CHECK(state.baseline_ms == 2);
  CHECK(state.performance_threshold == 1.02);
  REQUIRE(state.patterns.size() == 2);
  CHECK(state.patterns[0].schemes.at(0) ==
        Scheme{{{Kind::node_input, 3, 0}, {Kind::node_output, 3, 0}},
               1.7,
               false,
               "2026-12-25T13:07:17.563179+00:00"});
  for (const Scheme& scheme : state.patterns[1].schemes) {
    CHECK(text_of("modelopt_state.yaml").find("hash: " + scheme_hash(scheme.points)) !=
          std::string::npos);
  }
  CHECK(load_pattern_cache(sample("modelopt_pattern_cache.yaml")).patterns.at(0).schemes.at(0) ==
        state.patterns[0].schemes[0]);
}

TEST_CASE("the stored formats have not changed") {
  CHECK(to_yaml(load_tuning_state(sample("tuning_state_v1.yaml"))) ==
        text_of("tuning_state_v1.yaml"));
  CHECK(to_yaml(load_pattern_cache(sample("pattern_cache.yaml"))) == text_of("pattern_cache.yaml"));
}

TEST_CASE("Windows line ends and a byte-order mark change nothing") {
  for (const char* name : {"tuning_state_v1.yaml", "modelopt_state.yaml"}) {
    std::string text = "\xef\xbb\xbf";
    for (const char next : text_of(name)) {
      text += next == '\n' ? "\r\n" : std::string(1, next);
    }
    CHECK(parse_tuning_state(text) == load_tuning_state(sample(name)));
  }
}

TEST_CASE("hostile signatures and every kind of point survive a file") {
  const Points points = {{Kind::node_input, 0, 1},
                         {Kind::child_input, 2, 3},
                         {Kind::node_output, 4, 5},
                         {Kind::child_output, 6, 7}};
  PatternCache cache{1, 2};
  for (const char* name : {"null", "", "1e3", "*a: [b, {c}] # 'd' \"e\" \\",
                           "- x\n\x1b[2J\xff\xc2\x85", " \xe5\x90\x8d\xef\xbb\xbf\xef\xbf\xbe "}) {
    cache.patterns.push_back(
        {detail::printable(name), 3, {{points, 1e-7, false, "now"}, {{}, unmeasured, true}}});
  }
  const TuningState state{.fingerprint = "12-34",
                          .trials = {{"0123", Trial::Verdict::faster, 0.1, 1e22, "now"},
                                     {"1e10", Trial::Verdict::failed}},
                          .inherited = cache.patterns,
                          .current_pattern = cache.patterns[3].signature,
                          .patterns = cache.patterns};
  const detail::TemporaryFolder folder;
  save(cache, folder.path() / "cache.yaml");
  save(state, folder.path() / "state.yaml");
  CHECK(load_pattern_cache(folder.path() / "cache.yaml") == cache);
  CHECK(load_tuning_state(folder.path() / "state.yaml") == state);
  CHECK(parse_tuning_state(to_yaml(TuningState())) == TuningState());
  CHECK_THROWS_WITH_AS(load_tuning_state(folder.path() / "cache.yaml"),
                       doctest::Contains("cache.yaml"), DataError);
}

TEST_CASE("node inputs are read under either key, and the hash is ignored") {
  const PatternCache cache =
      parse_pattern_cache(cache_with("{node_inputs: [{node_index: 1, input_index: 0}], hash: 7}"));
  CHECK(cache.patterns.at(0).schemes == std::vector<Scheme>{{{{Kind::node_input, 1, 0}}}});
}

TEST_CASE("a damaged file is refused with its line") {
  for (const char* scheme :
       {"latency_ms: .nan", "latency_ms: nan", "latency_ms: -1", "latency_ms: [1]",
        "error: perhaps", "7", "node_inputs: 3", "node_inputs: [{node_index: -1, input_index: 0}]",
        "node_inputs: [{node_index: 99999999999999999999, input_index: 0}]",
        "node_inputs: [{node_index: [], input_index: 0}]",
        "region_outputs: [{region_index: null, output_index: 0}]", "{a: &a [], node_inputs: *a}"}) {
    CAPTURE(scheme);
    CHECK_THROWS_WITH_AS(parse_pattern_cache(cache_with(scheme)), doctest::Contains("line 4"),
                         DataError);
  }
  for (const std::string& text :
       {std::string(), std::string("[1]"), std::string("a: ["), std::string(5000, '[')}) {
    CHECK_THROWS_AS(parse_pattern_cache(text), DataError);
  }
  CHECK_THROWS_WITH_AS(parse_tuning_state("patterns: []\nqfuse: {version: 2}"),
                       doctest::Contains("newer"), DataError);
  CHECK_THROWS_AS(
      parse_tuning_state("patterns: []\nqfuse: {version: 1, trials: [{verdict: faster}]}"),
      DataError);
}

} // namespace qfuse::testing::yaml_test
