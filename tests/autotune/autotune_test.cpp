#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/model/files/save.hpp"
#include "qfuse/plan/pruning.hpp"
#include "support/judge.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::autotune_test {

using Cost = std::function<double(const Model&)>;

/// Each block has two like Convs, a first that feeds a Relu and a second that feeds an Add.
Model blocks(int count, unsigned seed = 1) {
  Net net(17, seed);
  Value x = net.input({1, 16, 4, 4});
  for (; count > 0; --count) {
    x = net.relu(net.op("Add", {net.conv(net.relu(net.conv(x))), x}));
  }
  return net.finish({x});
}

/// A quantized first Conv saves 1 ms of 20, and every other quantized activation costs 1 ms.
double first_conv_gains(const Model& model) {
  double ms = 20;
  for (const Node node : model.graph.nodes()) {
    for (std::size_t port = 0; port < (node.is("Add") ? 2U : 1U); ++port) {
      if (node.input(port).producer().is("DequantizeLinear")) {
        ms += node.is("Conv") && node.output().use(0).node.is("Relu") ? -1 : 1;
      }
    }
  }
  return ms;
}

Ranges ranges_for(const Model& model) {
  Ranges ranges;
  for (const Value value : detail::activations(model.graph)) {
    ranges[value.name()] = {-8, 8};
  }
  return ranges;
}

Tuned tuned(const Model& model, const SearchOptions& search = {},
            const Cost& cost = first_conv_gains, Progress progress = {}) {
  return autotune(model, ranges_for(model), cost,
                  {.target = tensorrt(), .progress = std::move(progress)}, search);
}

SearchOptions quick() { return {.schemes_per_pattern = 24}; }

SearchOptions saving_to(TuningState& state) {
  SearchOptions search = quick();
  search.state = state;
  search.checkpoint = [&state](const TuningState& now) { state = now; };
  return search;
}

Model by_rules(const Model& model) { return quantize(model, ranges_for(model), tensorrt()).model; }

TEST_CASE(
    "the search finds a placement that neither start has, and its cache warms another model") {
  const Tuned small = tuned(blocks(2), quick());
  CHECK(first_conv_gains(small.model) == 18);
  CHECK(small.latency_ms == doctest::Approx(18));
  CHECK(small.float_ms == 20);
  CHECK(small.rules_ms == doctest::Approx(first_conv_gains(by_rules(blocks(2)))));
  CHECK(small.quantized_layers == 2);
  check_same(blocks(2), small.model, 20);

  SearchOptions warm = quick();
  warm.cache = small.cache;
  const Tuned large = tuned(blocks(4), warm);
  CHECK(first_conv_gains(large.model) == 16);
  CHECK(2 * large.measurements <= small.measurements);
}

TEST_CASE("an interrupted search resumes, measures nothing twice, and ends in the same bytes") {
  const Model model = blocks(1);
  const Tuned whole = tuned(model, quick());
  TuningState state;
  const auto until_half = [&](auto...) { return 2 * state.trials.size() < whole.measurements; };
  CHECK_THROWS_AS(tuned(model, saving_to(state), first_conv_gains, until_half), Interrupted);
  const std::size_t done = state.trials.size();
  const Tuned resumed = tuned(model, saving_to(state));
  CHECK(done + resumed.measurements == whole.measurements);
  CHECK(serialize(resumed.model) == serialize(whole.model));
  CHECK(state.patterns.size() == 1);
  CHECK(tuned(model, saving_to(state)).measurements == 0);

  CHECK_THROWS_WITH_AS(tuned(blocks(1, 2), saving_to(state)), doctest::Contains("another model"),
                       DataError);
  const Cost cost = first_conv_gains;
  CHECK_THROWS_WITH_AS(
      autotune(model, ranges_for(model), cost, {.target = dla()}, saving_to(state)),
      doctest::Contains("another target"), DataError);

  SUBCASE("a state of a release that prepared the model otherwise keeps its schemes") {
    const std::string rest = state.fingerprint.substr(16);
    // Version 0.2 did not name the source model.
    for (const std::string& end : {rest, rest.substr(0, 17)}) {
      TuningState older = state;
      older.fingerprint = std::string(16, '0') + end;
      const Tuned migrated = tuned(model, saving_to(older));
      CHECK(migrated.measurements < whole.measurements);
      CHECK(older.inherited == state.patterns);
      CHECK(serialize(migrated.model) == serialize(whole.model));
      CHECK(tuned(model, saving_to(older)).measurements == 0);
    }
  }

  SUBCASE("a state without a fingerprint, as ModelOpt's, serves as a cache if its patterns occur") {
    state = {.patterns = state.patterns};
    CHECK(tuned(model, saving_to(state)).measurements < whole.measurements);
    CHECK(tuned(model, saving_to(state)).measurements == 0);
    state = {.patterns = {{"Relu->Einsum[equation=ab->ba]"}}};
    CHECK_THROWS_AS(tuned(model, saving_to(state)), DataError);
  }
}

TEST_CASE("if nothing beats float, the model comes back as it was") {
  const Model model = blocks(1);
  const Tuned result =
      tuned(model, {.schemes_per_pattern = 3}, [](const Model& /*trial*/) { return 1.0; });
  CHECK(serialize(result.model) == serialize(model));
  CHECK(result.warning.find("faster than float") != std::string::npos);
}

TEST_CASE("with no time to search, the result is the faster start") {
  const Model model = blocks(1);
  const Tuned result =
      tuned(model, {.time_budget = std::chrono::seconds(0)}, [](const Model& trial) {
        return 20.0 - static_cast<double>(count(trial, "DequantizeLinear"));
      });
  CHECK(result.measurements == 2);
  CHECK(serialize(result.model) == serialize(by_rules(model)));
}

TEST_CASE("a winner that is not confirmed gives way to the start") {
  const Model model = blocks(1);
  bool confirming = false;
  const Tuned result = tuned(
      model, quick(), [&](const Model& trial) { return confirming ? 20 : first_conv_gains(trial); },
      [&](std::string_view task, auto...) {
        confirming = task.starts_with("confirming");
        return true;
      });
  CHECK(confirming);
  CHECK_FALSE(detail::quantizes_anything(result.plan));
  CHECK(result.cache.patterns.at(0).schemes.at(0).points.empty());
}

TEST_CASE("one lucky session does not confirm a winner") {
  const Model model = blocks(1);
  int sessions = 0;
  bool confirming = false;
  const auto benchmark = [&](const Model& trial) {
    sessions += confirming ? 1 : 0;
    return [ms = sessions > 2 ? 20 : first_conv_gains(trial)] { return ms; };
  };
  const auto progress = [&](std::string_view task, auto...) {
    confirming = task.starts_with("confirming");
    return true;
  };
  const Tuned result = autotune(model, ranges_for(model), benchmark,
                                {.target = tensorrt(), .progress = progress}, quick());
  CHECK(sessions == 4);
  CHECK_FALSE(detail::quantizes_anything(result.plan));
}

TEST_CASE("a failing trial is marked and passed over, and a failing baseline ends the search") {
  TuningState state;
  const Tuned result = tuned(blocks(1), saving_to(state), [](const Model& trial) {
    if (first_conv_gains(trial) > 20) {
      throw RunError("no tactic");
    }
    return first_conv_gains(trial);
  });
  CHECK(first_conv_gains(result.model) == 19);
  CHECK(std::isinf(result.rules_ms));
  CHECK(result.warning.find("no tactic") != std::string::npos);
  CHECK(tuned(blocks(1), saving_to(state)).warning.find("records it as failed") !=
        std::string::npos);
  const auto& schemes = state.patterns.at(0).schemes;
  CHECK(
      std::any_of(schemes.begin(), schemes.end(), [](const auto& scheme) { return scheme.error; }));
  CHECK_THROWS_WITH_AS(
      tuned(blocks(1), {}, [](const Model& /*trial*/) -> double { throw RunError("no device"); }),
      "cannot time the float model: no device", RunError);
}

TEST_CASE("a Q/DQ baseline is tried as a whole") {
  const Model model = blocks(1);
  const SearchOptions search{
      .schemes_per_pattern = 0, .node_filter = {"*"}, .qdq_baseline = tuned(model, quick()).model};
  const Tuned result = tuned(model, search);
  CHECK(first_conv_gains(result.model) == 19);
  CHECK(result.measurements <= 5);
}

TEST_CASE("a node filter confines the search to some patterns") {
  SearchOptions search = quick();
  search.node_filter = {"Conv[6]"};
  CHECK(first_conv_gains(tuned(blocks(2), search).model) == 19);
  search.node_filter = {"Gemm*"};
  CHECK_THROWS_AS(tuned(blocks(2), search), OptionError);
}

TEST_CASE("options and ranges that cannot work are refused before any measurement") {
  const Model model = blocks(1);
  const Cost never = [](const Model& /*trial*/) -> double { throw std::logic_error("measured"); };
  CHECK_THROWS_AS(tuned(model, {.performance_threshold = 0.5}, never), OptionError);
  CHECK_THROWS_AS(tuned(model, {.time_budget = std::chrono::duration<double>(NAN)}, never),
                  OptionError);
  CHECK_THROWS_AS(autotune(model, Ranges(), never), DataError);
  CHECK_THROWS_AS(autotune(model, ranges_for(model), never, {.min_sqnr = 20}), OptionError);
  CHECK_THROWS_AS(autotune(model, ranges_for(model), never, {.effort = Effort::best}), OptionError);
}

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("the result is calibrated, and keeps to the accuracy floor") {
  const Model model = blocks(2);
  const std::vector<Feed> feeds = random_feeds(model);
  const Cost fewer_floats = [](const Model& trial) {
    return 40.0 - static_cast<double>(count(trial, "DequantizeLinear"));
  };
  const SearchOptions search{.schemes_per_pattern = 4};
  const Tuned free = autotune(model, OnnxRuntime(), feeds, fewer_floats, {.threads = 1}, search);
  const double db = sqnr_db(model, free.model, feeds, true);
  CHECK(db > 20);
  const Tuned held = autotune(model, OnnxRuntime(), feeds, fewer_floats,
                              {.min_sqnr = db + 3, .threads = 1}, search);
  CHECK(sqnr_db(model, held.model, feeds, true) >= db + 3);
  CHECK(held.quantized_layers > 0);
}

TEST_CASE("by default no placement that ruins the model wins, nor one that a state records") {
  // The first row is so large that one scale rounds the others away.
  Net net;
  Floats sizes(8, 1);
  sizes[0] = 1e4F;
  const Value scales = net.constant({{8, 1}, sizes});
  const Value rows = net.op("Mul", {net.linear(net.input({8, 32})), scales});
  const Model model = net.finish({net.linear(net.relu(net.op("Div", {net.linear(rows), scales})))});
  const std::vector<Feed> feeds = random_feeds(model, 12);
  const Cost fewer_floats = [](const Model& trial) {
    return 40.0 - static_cast<double>(count(trial, "DequantizeLinear"));
  };
  TuningState state;
  SearchOptions search{.schemes_per_pattern = 4};
  search.checkpoint = [&](const TuningState& now) { state = now; };
  const auto db_with = [&](const QuantizeOptions& options) {
    const Tuned result = autotune(model, OnnxRuntime(), feeds, fewer_floats, options, search);
    CHECK(result.quantized_layers > 0);
    return sqnr_db(model, result.model, feeds, true);
  };
  CHECK(db_with({}) > 10);
  CHECK(db_with({.min_sqnr = no_floor}) < 10);
  search.state = state;
  CHECK(db_with({}) > 10);
}

TEST_CASE("by default the runner is the benchmark") {
  const Model model = blocks(1);
  const Tuned result = autotune(model, OnnxRuntime(), random_feeds(model), {},
                                {.timing_runs = 4, .time_budget = std::chrono::seconds(0)});
  CHECK(result.measurements == 2);
  check_same(model, result.model, 20, true);
}
#endif

} // namespace qfuse::testing::autotune_test
