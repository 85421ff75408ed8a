// The search: from the faster of two starts, through sweeps over the whole model and then pattern
// by pattern, to a winner that has to beat both starts once more.
#pragma once

#include "qfuse/autotune/api.hpp"
#include "qfuse/autotune/cache.hpp"
#include "qfuse/autotune/points.hpp"
#include "qfuse/autotune/proposals.hpp"
#include "qfuse/autotune/resume.hpp"
#include "qfuse/autotune/sweeps.hpp"
#include "qfuse/autotune/trial_runner.hpp"

#include "qfuse/autotune/glob.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace qfuse::detail::tuning {

struct SearchResult {
  Plan plan;
  double float_ms;
  double rules_ms;
  double latency_ms;
  std::size_t measurements;
  std::string first_failure;
  PatternCache cache;
};

class Search {
public:
  /// The space and the options must outlive it. It refuses options and a state that do not fit.
  Search(const SearchSpace& space, const Graph& source, const SearchOptions& options,
         const std::string& benchmark_name)
      : space_(&space), options_(&options), tree_(find_regions(space.graph())) {
    if (!(options.performance_threshold >= 1) || !std::isfinite(options.performance_threshold)) {
      throw OptionError("the performance threshold is a factor, and must be at least 1");
    }
    if (options.time_budget && !(options.time_budget->count() >= 0)) {
      throw OptionError("the time budget must be a number of seconds, 0 or more");
    }
    const std::vector<RegionPattern> patterns = find_patterns(tree_);
    state_ = resumed(options.state,
                     search_fingerprint(tree_.order(), source, space.target(), benchmark_name),
                     patterns, source);
    state_.performance_threshold = options.performance_threshold;
    choose(patterns);
    read_caches();
    if (options.qdq_baseline) {
      imported_ = imported_setting(space, options.qdq_baseline->graph);
    }
  }

  SearchResult run(const Contest& contest) && {
    trial_runner_.emplace(contest, *options_, state_);
    trial_runner_->announce("timing the starts", 0, 0);
    Candidate plain(Setting(space_->switches().size()), {});
    plain.latency_ms = state_.baseline_ms = trial_runner_->baseline(plain);
    outcomes_[plain.digest].latency_ms = plain.latency_ms;
    Candidate best = plain;
    Candidate rules(space_->rule_setting(), space_->rule_plan());
    challenge(best, rules);
    rules.latency_ms = outcomes_.at(rules.digest).latency_ms;
    const Candidate start = best;

    started_ = std::chrono::steady_clock::now();
    const bool warm = try_known_placements(best);
    if (!warm && options_->node_filter.empty()) {
      sweep_from_starts(best, rules);
    }
    for (std::size_t i = 0; i < patterns_.size() && in_time(); ++i) {
      trial_runner_->announce("tuning pattern", i + 1, patterns_.size());
      tune(best, patterns_[i]);
    }
    state_.current_pattern.clear();

    trial_runner_->announce("confirming the winner", 0, 0);
    // Short turns share one session, so its luck does not show in their spread.
    confirm(best, start, start.digest == plain.digest ? rules : plain,
            contest.benchmark.short_turns ? 3 : 1);
    if (options_->checkpoint) {
      options_->checkpoint(state_);
    }
    return {best.plan,
            plain.latency_ms,
            rules.latency_ms,
            best.latency_ms,
            trial_runner_->measurements(),
            trial_runner_->first_failure(),
            learned(best)};
  }

private:
  enum class Outcome : std::uint8_t { won, lost, known };

  [[nodiscard]] bool passes_filter(const RegionPattern& pattern) const {
    for (const RegionId region : pattern.regions) {
      for (const std::size_t index : tree_.all_nodes(region)) {
        for (const std::string& glob : options_->node_filter) {
          if (matches_glob(glob, label(tree_.order()[index]))) {
            return true;
          }
        }
      }
    }
    return false;
  }

  void choose(std::vector<RegionPattern> patterns) {
    if (!options_->node_filter.empty()) {
      std::erase_if(patterns, [this](const auto& pattern) { return !passes_filter(pattern); });
      if (patterns.empty()) {
        throw OptionError(
            "no node's name matches the node filter; 'qfuse explain' lists the names");
      }
    }
    for (const RegionPattern& pattern : patterns) {
      if (PatternPoints points(*space_, tree_, pattern); !points.offered().empty()) {
        patterns_.push_back(std::move(points));
      }
    }
  }

  /// ModelOpt's state serves as a cache, since its latencies come from another benchmark.
  void read_caches() {
    std::unordered_set<std::string_view> wanted;
    for (const PatternPoints& pattern : patterns_) {
      wanted.insert(pattern.signature());
    }
    PatternCache all{options_->cache.minimum_distance, options_->cache.max_entries_per_pattern};
    for (const auto* source : {&options_->cache.patterns, &std::as_const(state_.inherited)}) {
      for (const PatternSchemes& pattern : *source) {
        if (wanted.contains(pattern.signature)) {
          remember(all, pattern);
        }
      }
    }
    for (PatternSchemes& pattern : all.patterns) {
      cached_[pattern.signature] = std::move(pattern.schemes);
    }
  }

  [[nodiscard]] bool is_warm(const PatternPoints& pattern) const {
    const auto found = cached_.find(pattern.signature());
    return found != cached_.end() && found->second.front().profiled();
  }

  [[nodiscard]] bool in_time() const {
    return !options_->time_budget ||
           std::chrono::steady_clock::now() - started_ < *options_->time_budget;
  }

  [[nodiscard]] Candidate candidate(const Setting& setting) const {
    return {setting, space_->plan(setting)};
  }

  /// Replaces `best` if the challenger is faster. One that is known to be no faster is not
  /// measured.
  Outcome challenge(Candidate& best, Candidate challenger) {
    const auto [entry, is_new] = outcomes_.try_emplace(challenger.digest);
    Scheme& outcome = entry->second;
    if (!is_new && outcome.latency_ms * options_->performance_threshold >= best.latency_ms) {
      return Outcome::known;
    }
    const Trial trial = trial_runner_->meet("search", challenger, best);
    outcome.timestamp = trial.timestamp;
    outcome.error = trial.verdict >= Trial::Verdict::failed;
    outcome.latency_ms =
        outcome.error ? unmeasured : best.latency_ms * trial.latency_ms / trial.rival_ms;
    if (trial.verdict != Trial::Verdict::faster) {
      return Outcome::lost;
    }
    challenger.latency_ms = outcome.latency_ms;
    best = std::move(challenger);
    return Outcome::won;
  }

  /// Tries the Q/DQ baseline, and the best cached schemes all at once. Returns whether the cache
  /// has measured most of the patterns.
  bool try_known_placements(Candidate& best) {
    trial_runner_->announce("timing known placements", 0, 0);
    if (imported_ && in_time()) {
      challenge(best, candidate(*imported_));
    }
    Setting setting = best.setting;
    std::size_t warm = 0;
    for (const PatternPoints& pattern : patterns_) {
      const auto found = cached_.find(pattern.signature());
      if (found != cached_.end() && !pattern.is_composite()) {
        setting = pattern.apply(found->second.front().points, std::move(setting));
      }
      warm += is_warm(pattern) ? 1U : 0U;
    }
    if (in_time()) {
      challenge(best, candidate(setting));
    }
    return 4 * warm >= 3 * patterns_.size();
  }

  /// Switching on follows the rules, unless they leave the whole group off.
  [[nodiscard]] Setting switched(Setting setting, const SwitchGroup& group, bool on) const {
    const Setting& rules = space_->rule_setting();
    const bool ruled = std::any_of(group.begin(), group.end(), [&](auto i) { return rules[i]; });
    for (const std::size_t i : group) {
      setting[i] = on && (setting[i] || rules[i] || !ruled);
    }
    return setting;
  }

  void sweep(Candidate& best, bool on) {
    const std::vector<SwitchGroup> kinds = switches_by_kind(*space_);
    for (std::size_t i = 0; i < kinds.size() && in_time(); ++i) {
      trial_runner_->announce("trying kind of node", i + 1, kinds.size());
      const bool some_on = std::any_of(kinds[i].begin(), kinds[i].end(),
                                       [&](std::size_t member) { return best.setting[member]; });
      challenge(best, candidate(switched(best.setting, kinds[i], !some_on)));
    }
    // From each end of the model inwards, until two steps in a row bring nothing.
    std::vector<SwitchGroup> stretches = switches_by_depth(*space_, tree_.order());
    for (int end = 0; end < 2; ++end) {
      Setting setting = best.setting;
      for (std::size_t i = 0, losses = 0; i < stretches.size() && losses < 2 && in_time(); ++i) {
        trial_runner_->announce("trying stretch", i + 1, stretches.size());
        setting = switched(std::move(setting), stretches[i], on);
        losses = challenge(best, candidate(setting)) == Outcome::won ? 0 : losses + 1;
      }
      std::reverse(stretches.begin(), stretches.end());
    }
  }

  /// Conversions make a half-quantized model slow, so small steps do not lead from one start to the
  /// other. If the rules lost, their plan is improved on its own and gets a second chance.
  void sweep_from_starts(Candidate& best, Candidate rules) {
    const bool from_float = !quantizes_anything(best.plan);
    sweep(best, from_float);
    if (from_float && quantizes_anything(rules.plan) && std::isfinite(rules.latency_ms)) {
      sweep(rules, false);
      challenge(best, rules);
    }
  }

  void tune(Candidate& best, const PatternPoints& pattern) {
    const Setting base = best.setting;
    Points winner = pattern.scheme_of(base);
    std::vector<Points> seeds{winner};
    if (imported_) {
      seeds.push_back(pattern.scheme_of(*imported_));
    }
    for (const Scheme& scheme : cached_schemes(pattern)) {
      seeds.push_back(scheme.points);
    }
    Digest seed;
    seed.add(options_->seed);
    seed.add(pattern.signature());
    Proposals proposals(pattern.offered(), seeds, seed.value());
    state_.current_pattern = pattern.signature();
    state_.patterns.push_back({pattern.signature(), pattern.size()});
    std::vector<Scheme>& tried = state_.patterns.back().schemes;

    const std::size_t limit = options_->schemes_per_pattern;
    const std::size_t share = is_warm(pattern) || pattern.is_composite() ? 15 : 3;
    const std::size_t patience = std::max<std::size_t>(limit / share, 2);
    std::size_t losses = 0;
    std::size_t repeats = 0;
    for (std::size_t trials = 0;
         trials < limit && losses < patience && repeats < Proposals::most_attempts && in_time();) {
      const std::optional<Points> scheme = proposals.next(winner, tried);
      if (!scheme) {
        break;
      }
      Candidate challenger = candidate(pattern.apply(*scheme, base));
      const std::uint64_t digest = challenger.digest;
      const Outcome outcome = challenge(best, std::move(challenger));
      tried.push_back(outcomes_.at(digest));
      tried.back().points = *scheme;
      winner = outcome == Outcome::won ? *scheme : winner;
      repeats = outcome == Outcome::known ? repeats + 1 : 0;
      trials += outcome == Outcome::known ? 0 : 1;
      losses = outcome == Outcome::won ? 0 : losses + (outcome == Outcome::lost ? 1 : 0);
    }
  }

  [[nodiscard]] std::vector<Scheme> cached_schemes(const PatternPoints& pattern) const {
    const auto found = cached_.find(pattern.signature());
    return found == cached_.end() ? std::vector<Scheme>() : found->second;
  }

  /// Many small wins may have been luck. The winner must beat the start in each of `heats` pairs of
  /// new sessions, and not lose to the other start.
  void confirm(Candidate& best, const Candidate& start, const Candidate& other, std::size_t heats) {
    std::string purpose = "confirmation";
    std::vector<double> ratios;
    for (; ratios.size() < heats && best.digest != start.digest; purpose += " again") {
      trial_runner_->close_sessions();
      const Trial trial = trial_runner_->meet(purpose, best, start);
      if (trial.verdict == Trial::Verdict::faster) {
        ratios.push_back(trial.latency_ms / trial.rival_ms);
        best.latency_ms = start.latency_ms * median_of(ratios);
      } else {
        best = start;
      }
    }
    if (best.digest != start.digest && best.digest != other.digest &&
        std::isfinite(other.latency_ms)) {
      trial_runner_->close_sessions();
      const Trial trial = trial_runner_->meet("confirmation", best, other);
      best = trial.latency_ms > trial.rival_ms ? other : best;
    }
  }

  /// The given cache, in which this search replaces what was known of the patterns that it tuned.
  [[nodiscard]] PatternCache learned(const Candidate& best) const {
    PatternCache cache = options_->cache;
    for (std::size_t i = 0; i < state_.patterns.size(); ++i) {
      PatternSchemes found = state_.patterns[i];
      std::erase_if(cache.patterns,
                    [&](const auto& old) { return old.signature == found.signature; });
      // A scheme that seemed faster than the winner, and was not confirmed, must not come first.
      std::erase_if(found.schemes,
                    [&](const Scheme& scheme) { return scheme.latency_ms <= best.latency_ms; });
      found.schemes.push_back({patterns_[i].scheme_of(best.setting), best.latency_ms, false,
                               state_.trials.back().timestamp});
      remember(cache, found);
    }
    return cache;
  }

  const SearchSpace* space_;
  const SearchOptions* options_;
  RegionTree tree_;
  std::vector<PatternPoints> patterns_;
  std::unordered_map<std::string, std::vector<Scheme>> cached_;
  std::optional<Setting> imported_;
  TuningState state_;
  std::optional<TrialRunner> trial_runner_;
  /// What each plan measured, by its digest.
  std::unordered_map<std::uint64_t, Scheme> outcomes_;
  std::chrono::steady_clock::time_point started_;
};

} // namespace qfuse::detail::tuning
