#include "qfuse/autotune/race.hpp"

#include <doctest/doctest.h>

#include <random>

namespace qfuse::testing::race_test {

using namespace detail::tuning;

constexpr RaceRules usual{1.005, 50};

/// A machine that slows down all the time, jitters by 2%, and now and then stalls.
struct Machine {
  std::mt19937 random;
  std::size_t turns = 0;

  AnyStopwatch running(double ms) {
    return [this, ms] {
      const double drift = 1 + 0.005 * static_cast<double>(++turns);
      const double jitter = 0.98 + 0.04 * static_cast<double>(random() % 1000) / 1000;
      return ms * drift * jitter * (random() % 16 == 0 ? 3 : 1);
    };
  }
};

AnyStopwatch reading(std::vector<double> times) {
  return [times = std::move(times), next = std::size_t{0}]() mutable { return times.at(next++); };
}

TEST_CASE("short turns see through drift and stalls") {
  int real_wins = 0;
  int lucky_wins = 0;
  std::size_t losing_turns = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    Machine machine{std::mt19937(seed)};
    CHECK_FALSE(race_in_short_turns(machine.running(12), machine.running(10), usual).faster);
    losing_turns += machine.turns;
    real_wins +=
        race_in_short_turns(machine.running(9.5), machine.running(10), usual).faster ? 1 : 0;
    lucky_wins +=
        race_in_short_turns(machine.running(10), machine.running(10), usual).faster ? 1 : 0;
  }
  CHECK(real_wins >= 95);
  CHECK(lucky_wins <= 10);
  CHECK(losing_turns < 1000);
}

TEST_CASE("a gain below the threshold does not count") {
  CHECK_FALSE(race_in_short_turns([] { return 9.99; }, [] { return 10.0; }, usual).faster);
  CHECK_FALSE(race_in_long_turns(reading({9.99}), reading({}), 10, usual).faster);
}

TEST_CASE("a long turn's gain must repeat, and exceed the noise") {
  CHECK(race_in_long_turns(reading({9, 9.1}), reading({10.1}), 10, usual).faster);
  CHECK_FALSE(race_in_long_turns(reading({9, 10.2}), reading({10}), 10, usual).faster);
  CHECK_FALSE(race_in_long_turns(reading({9, 9}), reading({8.9}), 10, usual).faster);
  CHECK_FALSE(race_in_long_turns(reading({8, 9.8}), reading({10}), 10, usual).faster);
}

TEST_CASE("a latency that is not positive and finite is a failure") {
  for (const double ms : {0.0, -1.0, std::nan(""), HUGE_VAL}) {
    const auto benchmark = [ms](const Model& /*model*/) { return ms; };
    CHECK_THROWS_AS(erase_benchmark(benchmark).open(Model())(), RunError);
  }
}

TEST_CASE("a runner's benchmark opens one session, and times turns on it") {
  struct Counting {
    int* runs;
    std::vector<Tensor> run(const Feed& /*feed*/) const { // NOLINT(*-nodiscard)
      ++*runs;
      return {};
    }
    [[nodiscard]] Counting open(const Model& /*model*/, const SessionOptions& /*options*/) const {
      return *this;
    }
  };
  int runs = 0;
  const RunnerBenchmark benchmark(Counting{&runs}, {}, {.warmup_runs = 0});
  const AnyBenchmark any = erase_benchmark(benchmark);
  CHECK(any.short_turns);
  const AnyStopwatch stopwatch = any.open(Model());
  CHECK(runs == 0);
  CHECK(stopwatch() > 0);
  CHECK(runs > 0);
  CHECK_THROWS_AS(RunnerBenchmark(Counting{&runs}, {}, {.threads = 2, .thread_time = true}),
                  OptionError);
}

} // namespace qfuse::testing::race_test
