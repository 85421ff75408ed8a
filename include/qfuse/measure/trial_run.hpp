// Opens a quantized model as its users will, and tells whether the runtime does what it says.
#pragma once

#include "qfuse/measure/fidelity.hpp"
#include "qfuse/runtime/baseline.hpp"

#include <concepts>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// One output of `got` against that of `want`, over all feeds.
inline Energy energy_over_feeds(const Answers& want, const Answers& got, std::size_t output) {
  Energy sum;
  for (std::size_t feed = 0; feed < want.size(); ++feed) {
    sum += energy_of(want[feed].at(output), got[feed].at(output));
  }
  return sum;
}

/// Integer kernels round a few numbers the other way, and a deep model amplifies that until the two
/// runs differ about as much as either does from float. So the optimized run is wrong only if it is
/// much further from float than the run as written: over all feeds, and on most of them singly.
/// `written` may lack the last feeds, which then count against the optimized run.
inline bool strays(const Answers& reference, const Answers& written, const Answers& optimized,
                   std::size_t output) {
  // The error of an output with few numbers varies more by chance.
  const double margin = reference.front().at(output).size() < 16 ? 25 : 4;
  constexpr double negligible = 1e-4;
  const auto is_worse = [margin](const Energy& as_written, const Energy& as_run) {
    return as_run.resized > as_written.resized ||
           (as_written.measured() && as_run.ratio() > margin * as_written.ratio() + negligible);
  };
  std::size_t worse = reference.size() - written.size();
  for (std::size_t feed = 0; feed < written.size(); ++feed) {
    const Tensor& want = reference[feed][output];
    worse += is_worse(energy_of(want, written[feed].at(output)),
                      energy_of(want, optimized[feed].at(output)))
                 ? 1U
                 : 0U;
  }
  return 2 * worse > reference.size() &&
         (written.size() < reference.size() ||
          is_worse(energy_over_feeds(reference, written, output),
                   energy_over_feeds(reference, optimized, output)));
}

struct TrialRun {
  /// What went wrong, or nothing.
  std::string fault;
  bool runs_as_written = false;
  /// As the target runs the model.
  Answers answers;
};

/// Runs quantized versions of a baseline's source, which must outlive it.
class TrialJudge {
public:
  /// The target's users let the runner optimize the model.
  bool optimized;
  /// NaN or infinity in place of a number is a fault. It is not where the scales were made for
  /// other inputs than the feeds.
  bool must_be_finite;

  TrialJudge(const Baseline& baseline, bool optimize, bool finite)
      : optimized(optimize), must_be_finite(finite), baseline_(&baseline) {}

  [[nodiscard]] TrialRun run(const Model& candidate) const {
    TrialRun trial = run_both_ways(candidate);
    if (trial.fault.empty() && must_be_finite) {
      trial.fault = first_output("the result gives NaN or infinity in", [&](std::size_t output) {
        return is_ruined(trial.answers, output);
      });
    }
    return trial;
  }

private:
  [[nodiscard]] TrialRun run_both_ways(const Model& candidate) const {
    const Harness& harness = baseline_->harness();
    const std::size_t feeds = baseline_->feeds().size();
    TrialRun trial;
    AnySession as_written;
    try {
      as_written = harness.open(as_defined(candidate), false);
      // The run as written is the slowest, and half of the feeds mostly clear the optimized one.
      trial.answers = baseline_->answers_of(as_written, optimized ? (feeds + 1) / 2 : feeds);
      trial.runs_as_written = true;
    } catch (const RunError& error) {
      trial.fault = error.what();
    }
    if (!optimized || (!trial.runs_as_written && source_runs_as_written())) {
      return trial;
    }
    try {
      const Answers half =
          std::exchange(trial.answers, baseline_->answers_of(harness.open(candidate), feeds));
      trial.fault = trial.runs_as_written && !changed_output(half, trial.answers).empty()
                        ? changed_output(baseline_->answers_of(as_written, feeds), trial.answers)
                        : "";
    } catch (const RunError& error) {
      trial.fault = error.what();
    }
    return trial;
  }

  /// Some models run only once they are optimized, and no more can be asked of their results.
  [[nodiscard]] bool source_runs_as_written() const {
    try {
      static_cast<void>(baseline_->harness().open(baseline_->source(), false));
      return true;
    } catch (const RunError&) {
      return false;
    }
  }

  /// Where the source gives NaN too, the feed is outside its domain and proves nothing.
  [[nodiscard]] bool is_ruined(const Answers& answers, std::size_t output) const {
    for (std::size_t feed = 0; feed < answers.size(); ++feed) {
      const Tensor& want = baseline_->answers()[feed][output];
      const Tensor& got = answers[feed][output];
      if (energy_of(want, got).ruined() &&
          energy_of(got, got).elements < energy_of(want, want).elements && !holds_nan(want)) {
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] std::string changed_output(const Answers& written, const Answers& as_run) const {
    return first_output(
        "the runtime's optimizations change the numbers of",
        [&](std::size_t output) { return strays(baseline_->answers(), written, as_run, output); });
  }

  /// Names the first output for which a test holds, or gives nothing.
  template <std::predicate<std::size_t> Fails>
  [[nodiscard]] std::string first_output(const std::string& fault, const Fails& fails) const {
    const std::vector<Value> outputs = baseline_->source().graph.outputs();
    for (std::size_t output = 0; !baseline_->feeds().empty() && output < outputs.size(); ++output) {
      if (fails(output)) {
        return fault + " output " + in_quotes(outputs[output].name());
      }
    }
    return {};
  }

  const Baseline* baseline_;
};

} // namespace qfuse::detail
