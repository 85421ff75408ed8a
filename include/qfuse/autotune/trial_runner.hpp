// Times placements against each other, and records the trials so that none is measured twice.
#pragma once

#include "qfuse/autotune/api.hpp"
#include "qfuse/autotune/benchmark.hpp"
#include "qfuse/autotune/race.hpp"
#include "qfuse/autotune/space.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/support/hash.hpp"
#include "qfuse/support/progress.hpp"

#include <boost/date_time/c_time.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse::detail::tuning {

/// The present time in ISO 8601.
inline std::string utc_timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  boost::date_time::c_time::gmtime(&now, &parts);
  std::array<char, 40> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S+00:00", &parts)};
}

inline std::uint64_t digest_of(const Spec& spec) {
  Digest digest;
  digest.add(to_text(spec));
  digest.add(std::bit_cast<std::uint64_t>(spec.range));
  return digest.value();
}

struct Candidate {
  Setting setting;
  Plan plan;
  /// Equal for plans that quantize the same edges and values in the same way.
  std::uint64_t digest = 0;
  /// Rescaled to the first measurement, so that drift in the machine's speed cancels.
  double latency_ms = unmeasured;

  Candidate(Setting switches, Plan decisions)
      : setting(std::move(switches)), plan(std::move(decisions)) {
    const auto term = [](auto id, std::size_t port) {
      Digest one;
      one.add(static_cast<std::uint64_t>(id));
      one.add(port);
      return one.value();
    };
    for (const auto& [node, own] : plan.nodes) {
      for (const auto& input : own.inputs) {
        digest += term(node, input.first);
      }
      for (const auto& [port, spec] : own.specs) {
        digest += term(node, port) * digest_of(spec.choice);
      }
    }
    for (const auto& [value, own] : plan.values) {
      digest += own.output ? term(value, 0) : 0;
      digest += own.spec ? term(value, 0) * digest_of(own.spec->choice) : 0;
    }
  }
};

/// What a search needs from its surroundings, with the types erased.
struct Contest {
  std::function<Model(const Plan&)> build;
  AnyBenchmark benchmark;
  /// Whether a plan's model meets the accuracy floor. Empty if there is none.
  std::function<bool(const Plan&)> is_accurate{};
  /// A digest of all that `is_accurate` depends on, which is then asked before a plan is timed, and
  /// recorded. With 0, for a floor that few plans miss, only a winner is asked, and anew each time.
  std::uint64_t accuracy_terms = 0;
  Progress progress{};
};

class TrialRunner {
public:
  /// Starts from the trials in `state`, and adds to them. All three must outlive it.
  TrialRunner(const Contest& contest, const SearchOptions& options, TuningState& state)
      : contest_(&contest), options_(&options), state_(&state) {
    for (const Trial& trial : state.trials) {
      record_.emplace(trial.key, trial);
    }
  }

  /// The number of trials that were measured, and not found in the state.
  [[nodiscard]] std::size_t measurements() const { return measurements_; }
  /// Why the first trial that failed did so.
  [[nodiscard]] const std::string& first_failure() const { return first_failure_; }

  /// Names the present step in reports of progress.
  void announce(std::string_view task, std::size_t done, std::size_t total) {
    report_ = [this, task, done, total] { report(contest_->progress, task, done, total); };
    report_();
  }

  /// Times the float model, without which nothing can be judged.
  double baseline(const Candidate& plain) {
    const auto measure = [&] {
      try {
        std::vector<double> times(contest_->benchmark.short_turns ? 7 : 1);
        std::generate(times.begin(), times.end(), rival_stopwatch(plain));
        return Trial{{}, Trial::Verdict::not_faster, median_of(times), median_of(times)};
      } catch (const RunError& error) {
        throw RunError(std::string("cannot time the float model: ") + error.what());
      }
    };
    return recorded("baseline", plain, plain, measure).latency_ms;
  }

  /// Times two placements against each other, unless that trial is recorded under this `purpose`.
  Trial meet(std::string_view purpose, const Candidate& challenger, const Candidate& rival) {
    Trial timed = recorded(purpose, challenger, rival,
                           [&] { return or_failed([&] { return hold(challenger, rival); }); });
    if (contest_->accuracy_terms != 0 || timed.verdict != Trial::Verdict::faster) {
      return timed;
    }
    return or_failed(
        [&] { return misses_floor(challenger) ? Trial{{}, Trial::Verdict::inaccurate} : timed; });
  }

  /// Makes the next trial reopen its rival, since a session's speed depends on where its memory
  /// happens to lie.
  void close_sessions() { rival_ = nullptr; }

private:
  Trial recorded(std::string_view purpose, const Candidate& challenger, const Candidate& rival,
                 const std::function<Trial()>& measure) {
    report_();
    Digest digest;
    digest.add(purpose);
    for (const std::uint64_t word : {challenger.digest, rival.digest, contest_->accuracy_terms}) {
      digest.add(word);
    }
    const std::string key = hex(digest.value(), 16);
    if (const auto found = record_.find(key); found != record_.end()) {
      if (found->second.verdict == Trial::Verdict::failed && first_failure_.empty()) {
        first_failure_ = "the state records it as failed; start a new state to try it again";
      }
      return found->second;
    }
    Trial trial = measure();
    trial.key = key;
    trial.timestamp = utc_timestamp();
    ++measurements_;
    record_.emplace(key, trial);
    state_->trials.push_back(trial);
    if (options_->checkpoint) {
      options_->checkpoint(*state_);
    }
    return trial;
  }

  [[nodiscard]] bool misses_floor(const Candidate& candidate) const {
    return contest_->is_accurate && quantizes_anything(candidate.plan) &&
           !contest_->is_accurate(candidate.plan);
  }

  Trial or_failed(const std::function<Trial()>& attempt) {
    try {
      return attempt();
    } catch (const RunError& error) {
      return failed(error);
    } catch (const DataError& error) {
      return failed(error);
    } catch (const ModelError& error) {
      return failed(error);
    }
  }

  Trial hold(const Candidate& challenger, const Candidate& rival) {
    if (contest_->accuracy_terms != 0 && misses_floor(challenger)) {
      return {{}, Trial::Verdict::inaccurate};
    }
    const Model model = contest_->build(challenger.plan);
    const AnyStopwatch other = rival_stopwatch(rival);
    const AnyStopwatch own = open(model);
    const RaceRules rules{options_->performance_threshold, options_->timing_runs};
    const RaceResult result = contest_->benchmark.short_turns
                                  ? race_in_short_turns(own, other, rules)
                                  : race_in_long_turns(own, other, rival.latency_ms, rules);
    if (result.faster) {
      rival_ = own;
      rival_digest_ = challenger.digest;
    }
    return {{},
            result.faster ? Trial::Verdict::faster : Trial::Verdict::not_faster,
            result.challenger_ms,
            result.rival_ms};
  }

  Trial failed(const Error& error) {
    // An interrupt may have killed the benchmark too, and that must not be recorded as a failure of
    // the placement.
    report_();
    first_failure_ = first_failure_.empty() ? error.what() : first_failure_;
    return {{}, Trial::Verdict::failed};
  }

  AnyStopwatch open(const Model& model) {
    return [this, stopwatch = contest_->benchmark.open(model)] {
      report_();
      return stopwatch();
    };
  }

  const AnyStopwatch& rival_stopwatch(const Candidate& rival) {
    if (!rival_ || rival_digest_ != rival.digest) {
      close_sessions();
      rival_ = open(contest_->build(rival.plan));
      rival_digest_ = rival.digest;
    }
    return rival_;
  }

  const Contest* contest_;
  const SearchOptions* options_;
  TuningState* state_;
  std::unordered_map<std::string, Trial> record_;
  std::function<void()> report_ = [] {};
  AnyStopwatch rival_;
  std::uint64_t rival_digest_ = 0;
  std::size_t measurements_ = 0;
  std::string first_failure_;
};

} // namespace qfuse::detail::tuning
