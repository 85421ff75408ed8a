// The Benchmark concept, and a benchmark made from a Runner. A turn is one short measurement.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/timing.hpp"
#include "qfuse/support/clock.hpp"
#include "qfuse/support/error.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

namespace qfuse {
namespace detail::tuning {

template <class T>
concept Milliseconds = std::is_arithmetic_v<T>;

/// Times one short turn of a model that is ready to run.
template <class T>
concept Stopwatch = std::move_constructible<T> && requires(T& stopwatch) {
  { stopwatch() } -> Milliseconds;
};

template <class T>
concept Measurement = Milliseconds<T> || Stopwatch<T>;

} // namespace detail::tuning

/// A function of a model. It returns either the latency in milliseconds, or a function that times
/// one short turn, so that two models can alternate often. It throws `RunError` if the model fails.
/// If it has a `name()`, a state that was measured under another name is refused.
template <class B>
concept Benchmark = requires(B& benchmark, const Model& model) {
  { benchmark(model) } -> detail::tuning::Measurement;
};

struct TimingOptions {
  /// Threads within one run.
  std::size_t threads = 1;
  /// Warm-up runs before a model is timed. They stop early once they have taken 10 ms times this
  /// number.
  std::size_t warmup_runs = 10;
  /// Count the calling thread's processor time, which other programs disturb less than the wall
  /// clock. Right only for a runtime that does all its work on that thread.
  bool thread_time = false;
};

/// Times a model in this process, on one feed.
template <Runner R> class RunnerBenchmark {
public:
  RunnerBenchmark(R runner, Feed feed, const TimingOptions& options = {})
      : runner_(std::move(runner)), feed_(std::move(feed)), options_(options) {
    if (options.threads == 0 || (options.thread_time && options.threads != 1)) {
      throw OptionError("timing needs at least one thread, and exactly one for thread_time");
    }
  }

  /// A turn gives the fastest of the runs that fit in `turn_ms`, or its only run.
  [[nodiscard]] auto operator()(const Model& model) const {
    auto run = [session = runner_.open(model, {.threads = options_.threads}), feed = feed_,
                clock = options_.thread_time ? detail::os::thread_milliseconds
                                             : detail::os::wall_milliseconds]() mutable {
      return detail::milliseconds_of([&] { session.run(feed); }, clock);
    };
    double left = turn_ms * static_cast<double>(options_.warmup_runs);
    for (std::size_t done = 0; done < options_.warmup_runs && left > 0; ++done) {
      left -= run();
    }
    return [once = std::move(run)]() mutable {
      double fastest = once();
      double spent = fastest;
      for (std::size_t runs = 1; spent < turn_ms && runs < most_runs_in_turn; ++runs) {
        const double ms = once();
        fastest = std::min(fastest, ms);
        spent += ms;
      }
      return fastest;
    };
  }

  [[nodiscard]] std::string name() const {
    std::string text = "in process, threads " + std::to_string(options_.threads);
    for (const auto& entry : feed_) {
      text += ", " + to_string(entry.second.shape());
    }
    return text;
  }

private:
  static constexpr double turn_ms = 10;
  static constexpr std::size_t most_runs_in_turn = 100;

  R runner_;
  Feed feed_;
  TimingOptions options_;
};

namespace detail::tuning {

using AnyStopwatch = std::function<double()>;

/// Any benchmark, by reference. One that returns a latency takes that whole measurement as a turn.
struct AnyBenchmark {
  std::function<AnyStopwatch(const Model&)> open;
  bool short_turns = false;
  std::string name{};
};

inline double checked_latency(double ms) {
  if (!std::isfinite(ms) || ms <= 0) {
    throw RunError("the benchmark gave a latency of " + std::to_string(ms) + " ms");
  }
  return ms;
}

template <Benchmark B> AnyBenchmark erase_benchmark(B& benchmark) {
  using Result = std::invoke_result_t<B&, const Model&>;
  AnyBenchmark any{[&benchmark](const Model& model) -> AnyStopwatch {
                     if constexpr (Stopwatch<Result>) {
                       return [stopwatch = std::make_shared<Result>(benchmark(model))] {
                         return checked_latency(static_cast<double>((*stopwatch)()));
                       };
                     } else {
                       return [&benchmark, model] {
                         return checked_latency(static_cast<double>(benchmark(model)));
                       };
                     }
                   },
                   Stopwatch<Result>};
  if constexpr (requires { std::string(benchmark.name()); }) {
    any.name = benchmark.name();
  }
  return any;
}

} // namespace detail::tuning
} // namespace qfuse
