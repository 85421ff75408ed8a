// How close a version of a model comes to the original.
#pragma once

#include "qfuse/measure/energy.hpp"
#include "qfuse/measure/judged.hpp"
#include "qfuse/measure/top1.hpp"
#include "qfuse/runtime/harness.hpp"
#include "qfuse/runtime/pieces.hpp"
#include "qfuse/targets/onnxruntime/workarounds/as_defined.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Of one feed. Without `judged` every tensor is measured, and none holds logits.
inline std::vector<Energy> energies_of(const std::vector<Tensor>& want,
                                       const std::vector<Tensor>& got, const Judged& judged = {}) {
  if (want.size() != got.size()) {
    throw RunError("the runner gave " + std::to_string(got.size()) + " outputs for a model with " +
                   std::to_string(want.size()));
  }
  std::vector<Energy> energies(want.size());
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (i >= judged.size() || judged[i].is_shown) {
      energies[i] = energy_of_output(want[i], got[i], i < judged.size() && judged[i].holds_logits);
    }
  }
  return energies;
}

inline std::vector<Energy> counted(const std::vector<Energy>& all, const Judged& judged) {
  std::vector<Energy> energies;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (judged.at(i).counts) {
      energies.push_back(all[i]);
    }
  }
  return energies;
}

/// An output whose size differed in any feed counts as all noise, since no SQNR vouches for it.
/// Any other that was not measured has no say, so ask `Energy::measured` too.
inline double worst_db(const std::vector<Energy>& outputs) {
  double worst = exact_db;
  for (const Energy& output : outputs) {
    worst = std::min(worst, output.sizes_differ() ? -exact_db : output.judged_db());
  }
  return worst;
}

/// By how many dB one version of a model is closer to the original than another, in the worst
/// output that has the original's size in most feeds. A size can turn on a single rounding, so
/// sizes decide only where there is no such output.
inline double gain_db(const std::vector<Energy>& before, const std::vector<Energy>& after) {
  const auto is_steady = [](const Energy& output) {
    return output.measured() && 2 * output.resized < output.feeds;
  };
  double worst_before = exact_db;
  double worst_after = exact_db;
  bool comparable = false;
  Energy all_before;
  Energy all_after;
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (is_steady(before[i]) && !is_steady(after[i])) {
      return -exact_db;
    }
    if (is_steady(before[i])) {
      worst_before = std::min(worst_before, before[i].steady_db());
      worst_after = std::min(worst_after, after[i].steady_db());
      comparable = true;
    }
    all_before += before[i];
    all_after += after[i];
  }
  return comparable ? worst_after - worst_before
                    : 10 * std::log10(noise_ratio(all_before.size_noise, all_before.size_signal) /
                                      noise_ratio(all_after.size_noise, all_after.size_signal));
}

/// Compares versions of a model with the original. It keeps the original's results for as many
/// feeds as fit an allowance, and computes the others again.
class Comparator {
public:
  Comparator(const Model& original, Judged judged, std::size_t allowance = 0)
      : judged_(std::move(judged)), original_(showing(judged_, original)), form_(original),
        allowance_(allowance) {}

  [[nodiscard]] const Judged& judged() const { return judged_; }

  /// Over the first `limit` feeds of a harness, which must outlive the comparator. The candidate
  /// shows the judged tensors, and `optimize` is how the target runs it.
  Verdict judge(const Harness& harness, const Model& candidate, bool optimize,
                std::size_t limit = all_feeds) {
    // Opening it takes most memory, so for a large model that comes first.
    const std::size_t last = std::min(harness.samples().expected(), limit) - 1;
    if (is_large(original_.graph) && !kept_.contains({&harness, last})) {
      session_ = harness.open_as_reference(original_);
    }
    return judge(harness,
                 optimize ? harness.open(candidate) : harness.open(as_defined(candidate), false),
                 limit);
  }

  Verdict judge(const Harness& harness, const AnySession& session, std::size_t limit) {
    const std::vector<Value> tensors = original_.graph.outputs();
    std::vector<Top1> choices(tensors.begin(), tensors.end());
    OrderedSum<Energy> total;
    const auto work = [&](std::size_t, std::size_t index, const Feed& feed) {
      const std::vector<Tensor> want = reference(harness, index, feed);
      const std::vector<Tensor> got = run(session, feed);
      total.add(index, energies_of(want, got, judged_));
      const std::lock_guard lock(mutex_);
      for (std::size_t i = 0; i < choices.size(); ++i) {
        if (judged_[i].is_shown) {
          choices[i].add(want.at(i), got.at(i));
        }
      }
    };
    Verdict verdict{.feeds = harness.pass("comparing", work, limit)};
    verdict.outputs = total.sums();
    std::ranges::transform(choices, std::back_inserter(verdict.top1), &Top1::share);
    release();
    return verdict;
  }

  /// The original's judged tensors for the feed at this place of a harness.
  std::vector<Tensor> reference(const Harness& harness, std::size_t index, const Feed& feed) {
    std::unique_lock lock(mutex_);
    if (const auto known = kept_.find({&harness, index}); known != kept_.end()) {
      return known->second;
    }
    if (!session_) {
      session_ = harness.open_as_reference(original_);
    }
    lock.unlock();
    std::vector<Tensor> outputs;
    try {
      outputs = checked_outputs(run(session_, feed), judged_.size());
    } catch (const RunError&) {
      // A model may look like a decoder, and yet not take its own cache.
      if (!form_.is_prompt(feed, single_tokens)) {
        throw;
      }
      takes_steps_ = false;
      outputs = checked_outputs(session_(feed), judged_.size());
    }
    WeightFiles::release_memory();
    lock.lock();
    if (const std::size_t size = size_of(outputs); size <= allowance_) {
      allowance_ -= size;

      std::ranges::transform(outputs, std::back_inserter(kept_[{&harness, index}]), copy_of);
    }
    return outputs;
  }

  /// Frees the original's session, which holds a copy of its weights.
  void release() { session_ = nullptr; }

  /// Frees the results that it has kept, too.
  void forget() {
    for (const auto& entry : std::exchange(kept_, {})) {
      allowance_ += size_of(entry.second);
    }
    release();
  }

private:
  static std::size_t size_of(const std::vector<Tensor>& outputs) {
    std::size_t size = 0;
    for (const Tensor& output : outputs) {
      size += output.bytes().size() + 256;
    }
    return size;
  }

  /// A decoder is judged on a prompt and on single tokens.
  [[nodiscard]] std::vector<Tensor> run(const AnySession& session, const Feed& feed) const {
    return takes_steps_ && form_.is_prompt(feed, single_tokens) ? run_in_steps(session, form_, feed)
                                                                : session(feed);
  }

  Judged judged_;
  Model original_;
  StateForm form_;
  std::atomic<bool> takes_steps_ = true;
  AnySession session_;
  std::mutex mutex_;
  std::map<std::pair<const Harness*, std::size_t>, std::vector<Tensor>> kept_;
  std::size_t allowance_;
};

} // namespace qfuse::detail
