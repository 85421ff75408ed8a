// Finds the fastest placement of Q/DQ by measuring, where rules can only guess.
#pragma once

#include "qfuse/accuracy/fidelity.hpp"
#include "qfuse/accuracy/quantize.hpp"
#include "qfuse/autotune/api.hpp"
#include "qfuse/autotune/search.hpp"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::tuning {

/// Gives ranges for some values of the prepared model.
using RangeSource =
    std::function<Ranges(const Model&, const std::vector<Value>&, const ScaleGroups&)>;

inline std::uint64_t accuracy_terms(double floor, const Ranges& ranges) {
  Digest digest;
  digest.add(std::bit_cast<std::uint64_t>(floor));
  for (const auto& entry : ranges) {
    digest.add(std::bit_cast<std::uint64_t>(entry.second));
  }
  return digest.value();
}

inline void check_tuning(const Target& target, const QuantizeOptions& options) {
  if (options.effort != Effort::fast) {
    throw OptionError("autotuning keeps the weights as they are, so it has no effort but 'fast'");
  }
  const auto require_static = [](Mode mode) {
    if (mode != Mode::int8 && mode != Mode::fp8 && mode != Mode::floating) {
      throw OptionError("autotuning places the Q/DQ of int8 or fp8, and has no mode " +
                        in_quotes(to_string(mode)));
    }
  };
  require_static(options.plan.mode);
  for (const PlanOptions::NodeMode& entry : options.plan.node_modes) {
    require_static(entry.mode);
  }
  static_cast<void>(is_narrow(target));
}

/// `harness` serves an accuracy floor and the check, and `peaks` for a high precision of 16 bits.
/// In that precision every trial is timed, the one without Q/DQ too.
template <IsModel M>
Tuned tune(const M& model, Target target, const RangeSource& range_source, Ranges peaks,
           const Harness* harness, AnyBenchmark benchmark, const QuantizeOptions& options,
           const SearchOptions& search_options) {
  check_tuning(target, options);
  Narrowing::defer(target);
  SearchSpace space(model, target, options.plan);
  Search<M> search(space, model.graph, search_options, benchmark.name);
  Ranges ranges;
  if (options.min_sqnr) {
    QuantizeOptions unchecked = options;
    unchecked.check = false;
    Calibrated held = refine(*harness, model, target, unchecked);
    space.start_from(std::move(held.plan));
    ranges = std::move(held.ranges);
  }
  const ScaleGroups groups(space.prepared().graph, space.rule_plan(),
                           activation_spec(target.format()));
  ranges.merge(range_source(space.prepared(), space.measured(), groups));
  // Other plans may fail for want of a range, but ranges that miss the rules' are the wrong ones.
  static_cast<void>(groups.pooled(ranges));

  peaks.insert(ranges.begin(), ranges.end());
  const auto build = [&](Plan plan) {
    spare_unfit_ranges(space.prepared().graph, plan, target.format(), ranges);
    if (plan.inputs.empty() && !is_narrow(target)) {
      return M(model);
    }
    M trial = apply_plan<M>(space.prepared(), plan, target, ranges);
    if (is_narrow(target)) {
      narrow(trial, target.format(), peaks);
    }
    return trial;
  };
  Contest contest{.build = build, .benchmark = std::move(benchmark), .progress = options.progress};
  std::optional<Comparator> comparator;
  if (options.min_sqnr) {
    comparator.emplace(*harness, model, options.logits);
    contest.is_accurate = [&](const Model& timed) {
      const Model trial =
          is_narrow(target) ? as_rounded(timed, target.format().high_precision) : timed;
      return (options.metric
                  ? options.metric(trial)
                  : comparator->sqnr(trial, target.format().run_optimized)) >= *options.min_sqnr;
    };
    contest.accuracy_terms = accuracy_terms(*options.min_sqnr, ranges);
  }
  SearchResult found = std::move(search).run(contest);

  spare_unfit_ranges(space.prepared().graph, found.plan, target.format(), ranges);
  std::optional<CheckResult> check;
  if (harness != nullptr && options.check && !found.plan.inputs.empty()) {
    Calibrated checked =
        conclude({.prepared = space.prepared(), .plan = found.plan, .ranges = ranges}, target,
                 options, harness, &model);
    found.plan = std::move(checked.plan);
    check = std::move(checked.check);
  }
  Tuned tuned{summarized(contest.build(found.plan), found.plan),
              found.latency_ms,
              found.float_ms,
              found.rules_ms,
              found.measurements,
              std::move(found.cache),
              std::move(check)};
  if (found.plan.inputs.empty() && !space.switches().empty()) {
    tuned.warning = std::string("no layer is quantized: no placement that was tried ") +
                    (options.min_sqnr ? "meets the accuracy floor and " : "") +
                    "is faster than float";
  }
  if (!found.first_failure.empty()) {
    append_item(tuned.warning, "some trials failed, the first because " + found.first_failure,
                "; ");
  }
  return tuned;
}

template <IsModel M>
Tuned tune_on_samples(const M& model, const AnyRunner& runner, const AnySource& samples,
                      AnyBenchmark benchmark, const QuantizeOptions& options,
                      const SearchOptions& search) {
  const Harness harness(model, runner, samples, options.plan.shapes, options.threads,
                        options.progress);
  const Target target = target_of<M>(options);
  const auto measure = [&](const Model& prepared, const std::vector<Value>& values,
                           const ScaleGroups& groups) {
    return measure_ranges(harness, prepared, values, options.method, groups);
  };
  return tune(model, target, measure,
              is_narrow(target) ? measure_peaks(model, runner, samples, options) : Ranges(),
              &harness, std::move(benchmark), options, search);
}

template <IsModel M>
Tuned tune_on_stored(const M& model, StoredRanges stored, const AnyRunner* runner,
                     const AnySource& samples, AnyBenchmark benchmark,
                     const QuantizeOptions& options, const SearchOptions& search) {
  if (options.min_sqnr) {
    throw OptionError("an accuracy floor needs samples to measure on, and no stored ranges");
  }
  const auto* statistics = std::get_if<const Statistics*>(&stored);
  if (statistics != nullptr) {
    require_same_model(**statistics, model);
  }
  const auto read = [&](const Model& /*prepared*/, const std::vector<Value>& values,
                        const ScaleGroups& groups) {
    return statistics != nullptr ? ranges_of(**statistics, values, options.method, groups)
                                 : *std::get<const Ranges*>(stored);
  };
  std::optional<Harness> harness;
  if (runner != nullptr) {
    harness.emplace(model, *runner, samples, options.plan.shapes, options.threads,
                    options.progress);
  }
  return tune(model, target_of<M>(options), read,
              statistics != nullptr ? peaks_in(**statistics) : Ranges(),
              harness ? &*harness : nullptr, std::move(benchmark), options, search);
}

} // namespace qfuse::detail::tuning
