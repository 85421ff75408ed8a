// How close a version of a model comes to the original.
#pragma once

#include "qfuse/measure/energy.hpp"
#include "qfuse/runtime/collector.hpp"
#include "qfuse/runtime/harness.hpp"
#include "qfuse/targets/onnxruntime/workarounds/as_defined.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Whether a tensor is a classifier's result: a few rows, each a set of probabilities.
inline bool is_distribution(const Tensor& tensor) {
  if (tensor.element_type() != ElementType::float32 || tensor.shape().empty() ||
      tensor.shape().back() < 2) {
    return false;
  }
  const auto width = static_cast<std::size_t>(tensor.shape().back());
  if (tensor.size() > 64 * width) {
    return false;
  }
  for (std::span rest = tensor.view<float>(); !rest.empty(); rest = rest.subspan(width)) {
    double sum = 0;
    for (const float share : rest.first(width)) {
      sum += share < 0 ? 2 : share;
    }
    if (!(std::fabs(sum - 1) < 1e-3)) {
      return false;
    }
  }
  return true;
}

inline Tensor logarithms(const Tensor& shares) {
  std::vector<float> numbers = shares.to_vector<float>();
  for (float& number : numbers) {
    number = std::log(std::max(number, 0.0F) + 1e-12F);
  }
  return {shares.shape(), std::move(numbers)};
}

/// Logits less the mean of their row, which Softmax ignores.
inline Tensor centred(const Tensor& logits) {
  std::vector<float> numbers = logits.to_vector<float>();
  const auto classes = static_cast<std::size_t>(logits.shape().back());
  for (std::span rest(numbers); !rest.empty(); rest = rest.subspan(classes)) {
    double sum = 0;
    for (const float number : rest.first(classes)) {
      sum += is_ordinary(number) ? number : 0;
    }
    for (float& number : rest.first(classes)) {
      number -= static_cast<float>(sum / static_cast<double>(classes));
    }
  }
  return {logits.shape(), std::move(numbers)};
}

/// Behind a Softmax, one undecided sample makes nearly all the noise, and a choice that rests on it
/// is luck. Every sample has a say if probabilities are compared by their logarithms.
enum class Probabilities : std::uint8_t { as_they_are, as_logits };

inline Energy energy_of_output(const Tensor& want, const Tensor& got, Probabilities view,
                               bool holds_logits) {
  if (view == Probabilities::as_logits && got.element_type() == ElementType::float32) {
    if (is_distribution(want)) {
      return energy_of(logarithms(want), logarithms(got));
    }
    // A sequence has a row for each token, and those are many enough.
    if (holds_logits && has_classes(want) && has_classes(got) && want.shape().size() <= 2) {
      return energy_of(centred(want), centred(got));
    }
  }
  return holds_logits ? energy_of_logits(want, got) : energy_of(want, got);
}

inline std::vector<Energy> energies_of(const std::vector<Tensor>& want,
                                       const std::vector<Tensor>& got,
                                       Probabilities view = Probabilities::as_they_are,
                                       const Logits& logits = {}) {
  if (want.size() != got.size()) {
    throw RunError("the runner gave " + std::to_string(got.size()) + " outputs for a model with " +
                   std::to_string(want.size()));
  }
  std::vector<Energy> energies(want.size());
  for (std::size_t i = 0; i < want.size(); ++i) {
    energies[i] = energy_of_output(want[i], got[i], view, i < logits.size() && logits[i]);
  }
  return energies;
}

/// An output whose size differed in any feed counts as all noise, since no SQNR vouches for it.
/// Any other that was not measured has no say, so ask `Energy::measured` too. Logits count by
/// their own SQNR or by that of their distribution, whichever is lower.
inline double worst_db(const std::vector<Energy>& outputs) {
  double worst = exact_db;
  for (const Energy& output : outputs) {
    worst = std::min({worst, output.sizes_differ() ? -exact_db : output.db(), output.judged_db()});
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
      worst_before = std::min(worst_before, before[i].judged_db());
      worst_after = std::min(worst_after, after[i].judged_db());
      comparable = true;
    }
    all_before += before[i];
    all_after += after[i];
  }
  return comparable ? worst_after - worst_before
                    : 10 * std::log10(noise_ratio(all_before.size_noise, all_before.size_signal) /
                                      noise_ratio(all_after.size_noise, all_after.size_signal));
}

struct Verdict {
  std::vector<Energy> outputs;
  /// The SQNR of each feed's worst output.
  std::vector<double> feeds;
};

/// Compares versions of a model with the original. It keeps the original's outputs for as many
/// feeds as fit a fixed allowance, and computes the others again.
class Comparator {
public:
  /// Sees the outputs of the original and of the candidate for a feed, one feed at a time.
  using Observer = std::function<void(const std::vector<Tensor>&, const std::vector<Tensor>&)>;

  Comparator(const Harness& harness, const Model& original,
             const std::optional<std::vector<std::string>>& logits = {})
      : harness_(&harness), logits_(find_logits(original.graph, logits)),
        original_(harness.open_as_reference(original)) {
    for (const Value output : original.graph.outputs()) {
      names_.push_back(output.name());
    }
  }

  /// Over the first `limit` feeds. `optimize` is how the target runs the model.
  Verdict judge(const Model& candidate, bool optimize, std::size_t limit = all_feeds,
                Probabilities view = Probabilities::as_they_are, const Observer& observer = {}) {
    const AnySession session =
        optimize ? harness_->open(candidate) : harness_->open(as_defined(candidate), false);
    OrderedSum<Energy> total;
    Verdict verdict;
    const auto work = [&](std::size_t, std::size_t index, const Feed& feed) {
      const std::vector<Tensor> want = reference(index, feed);
      const std::vector<Tensor> got = session(feed);
      const std::vector<Energy> outputs = energies_of(want, got, view, logits_);
      total.add(index, outputs);
      const std::lock_guard lock(mutex_);
      verdict.feeds.resize(std::max(verdict.feeds.size(), index + 1));
      verdict.feeds[index] = worst_db(outputs);
      if (observer) {
        observer(want, got);
      }
    };
    harness_->pass("comparing", work, limit);
    verdict.outputs = total.sums();
    return verdict;
  }

  /// The worst output's signal-to-noise ratio in dB, to hold against a floor. Throws if that would
  /// leave an output out.
  double sqnr(const Model& candidate, bool optimize, std::size_t limit = all_feeds) {
    const std::vector<Energy> outputs = judge(candidate, optimize, limit).outputs;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].measured() && !outputs[i].sizes_differ()) {
        throw OptionError("a floor needs the SQNR of every output, and " + in_quotes(names_.at(i)) +
                          " cannot be measured: " + why_unmeasured(outputs[i]) +
                          "; leave the floor out, or give a metric of your own in C++");
      }
    }
    return worst_db(outputs);
  }

  [[nodiscard]] const Logits& logits() const { return logits_; }

  std::vector<Tensor> reference(std::size_t index, const Feed& feed) {
    std::unique_lock lock(mutex_);
    if (const auto known = kept_.find(index); known != kept_.end()) {
      return known->second;
    }
    lock.unlock();
    std::vector<Tensor> outputs = original_(feed);
    std::size_t size = 0;
    for (const Tensor& output : outputs) {
      size += output.bytes().size() + 256;
    }
    lock.lock();
    if (size <= allowance_) {
      allowance_ -= size;
      kept_[index] = outputs;
    }
    return outputs;
  }

private:
  const Harness* harness_;
  Logits logits_;
  AnySession original_;
  std::vector<std::string> names_;
  std::mutex mutex_;
  std::map<std::size_t, std::vector<Tensor>> kept_;
  std::size_t allowance_ = std::size_t{32} << 20U;
};

} // namespace qfuse::detail
