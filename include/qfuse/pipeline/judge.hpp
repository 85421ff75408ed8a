// Which feeds a call fits to and which it judges by, and what its drafts make of those.
#pragma once

#include "qfuse/emit/api.hpp"
#include "qfuse/measure/costs.hpp"
#include "qfuse/measure/fidelity.hpp"
#include "qfuse/measure/held_out.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/runtime/baseline.hpp"
#include "qfuse/support/spelling.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// In a form that the runner computes as the target would.
inline Model runnable(Model built, const Target& target) {
  const ElementType type = target.format().high_precision;
  return type == ElementType::float32 ? std::move(built) : as_rounded(std::move(built), type);
}

/// Fills in the figures of a check from the verdict on its judging feeds.
inline void note_figures(const Verdict& verdict, const Judged& judged, CheckResult& found) {
  found.feeds = verdict.feeds;
  for (std::size_t i = 0; i < judged.size(); ++i) {
    const Energy& energy = verdict.outputs.at(i);
    if (judged[i].counts && energy.measured()) {
      found.worst = std::min(found.worst.value_or(exact_db), energy.judged_db());
    }
    if (!judged[i].is_output || !judged[i].is_shown) {
      continue;
    }
    CheckResult::Output& output = found.outputs.emplace_back(CheckResult::Output{judged[i].name});
    if (!energy.measured()) {
      output.remark = "cannot be measured: " + why_unmeasured(energy);
      continue;
    }
    output.sqnr = energy.db();
    output.distribution = distribution_figures(energy);
    output.top1 = energy.is_centred() || energy.has_distribution() ? verdict.top1[i] : std::nullopt;
    if (energy.sizes_differ()) {
      output.remark = "differs in size from float's in some feeds, which its SQNR leaves out";
    } else if (energy.ruined()) {
      output.remark = "holds NaN or infinity where float's has a number";
    }
  }
}

/// Feeds that are long enough to show a model's outlier channels, and what its layers cost.
inline constexpr auto extents_to_search_at = std::to_array<DrawnExtents>({
    {1, {64, 64, 64, 64}, 0},
    {1, {224, 224, 224, 224}},
    {1, {512, 512, 512, 512}},
    {1, {4096, 4096, 4096, 4096}},
    {1, {1, 1, 1, 1}, 0},
    {2, {3, 4, 5, 6}},
});

/// What it is given must outlive it.
class Judge {
public:
  /// Whether the runner may optimize a candidate.
  bool optimized;

  Judge(const Model& source, const Harness& all, const QuantizeOptions& options, Judged judged)
      : optimized(options.target->format().run_optimized), source_(&source), all_(&all),
        options_(&options), comparator_(source, std::move(judged), allowance_for(source.graph)) {}

  /// Null if there are no samples, and the model takes no feed that can be drawn.
  const FeedSets* sets() {
    if (!has_split_) {
      if (!all_->has_samples()) {
        draw();
      } else if (options_->validation) {
        sets_ = with_validation(*all_, harness_for(options_->validation));
      } else {
        sets_ = split_samples(*all_);
      }
      has_split_ = true;
      if (sets_ && !more_.empty()) {
        sets_->more_fitting = more_.size();
        sets_->fitting.add_first(std::exchange(more_, {}));
      }
      limit_threads();
    }
    return sets_ ? &*sets_ : nullptr;
  }

  /// Feeds that only serve to fit to. Call it before `sets`.
  void add_fitting(std::vector<Feed> feeds) { more_ = std::move(feeds); }

  Comparator& comparator() { return comparator_; }

  /// For the check: the first judging feeds, or without samples some of several sizes.
  Baseline baseline() {
    if (!all_->has_samples()) {
      return {*all_, *source_};
    }
    const Harness& judging = sets()->judging;
    if (const StateForm form(*source_); form.is_decoder()) {
      if (const Feed first = all_->samples().first(); form.is_prompt(first, single_tokens)) {
        try {
          return {judging, *source_, form, first};
        } catch (const RunError&) { // NOLINT(bugprone-empty-catch): it may not take its own cache.
        }
      }
    }
    Baseline made(judging, *source_, [&](std::size_t index, const Feed& feed) {
      std::vector<Tensor> answer = comparator_.reference(judging, index, feed);
      answer.resize(source_->graph.outputs().size());
      return answer;
    });
    comparator_.release();
    return made;
  }

  /// By its outputs alone, since that is all a compiled model shows. An emulator is slow, so it
  /// gets a few feeds.
  std::optional<CheckResult::OnDevice> on_device(const Model& result) try {
    constexpr std::size_t most_feeds = 8;
    std::optional<Compiled> compiled = all_->runner().compile(result);
    if (!compiled) {
      return std::nullopt;
    }
    CheckResult::OnDevice found{std::move(compiled->device), std::move(compiled->on_cpu)};
    if (all_->has_samples()) {
      const Judged outputs =
          with_named(all_outputs(source_->graph, options_->logits), options_->judged_outputs);
      CheckResult figures;
      note_figures(Comparator(*source_, outputs).judge(sets()->judging, compiled->run, most_feeds),
                   outputs, figures);
      found.feeds = figures.feeds;
      found.worst = figures.worst;
    }
    return found;
  } catch (const RunError& error) {
    throw RunError(std::string("the target's compiler refuses the result: ") + error.what() +
                   "; to write it all the same, turn the check off (" + Spelling::of("no-check") +
                   ")");
  }

private:
  /// Long feeds run fewer at a time, so that memory does not grow with the processors.
  void limit_threads() {
    if (sets_ && all_->threads() > 1) {
      const Scopes scopes(*source_);
      const double each = Sizes(scopes, sets_->usual_shapes).probed_bytes(scopes) + 1;
      const double room = std::max(static_cast<double>(weight_bytes(source_->graph)), 0x1p29);
      sets_->fitting.limit_threads(static_cast<std::size_t>(room / each));
      sets_->judging.limit_threads(static_cast<std::size_t>(room / each));
    }
  }

  [[nodiscard]] Harness harness_for(const AnySource& samples) const {
    return {*source_, all_->runner(), samples, all_->shapes(), all_->threads(), all_->progress()};
  }

  void draw() {
    try {
      drawn_ = Baseline(*all_, *source_, extents_to_search_at, SampleCensus::least_feeds).feeds();
      if (!drawn_.empty()) {
        sets_ = split_samples(harness_for(drawn_));
      }
    } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): the check reports it.
    } catch (const DataError&) { // NOLINT(bugprone-empty-catch): then there are no feeds.
    }
  }

  const Model* source_;
  const Harness* all_;
  const QuantizeOptions* options_;
  Comparator comparator_;
  std::vector<Feed> drawn_;
  std::vector<Feed> more_;
  std::optional<FeedSets> sets_;
  bool has_split_ = false;
};

} // namespace qfuse::detail
