// How close a version of a model comes to the original.
#pragma once

#include "qfuse/calibrate/workbench.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Sums of squares: of a reference, and of the difference from it.
struct Energy {
  double signal = 0;
  double noise = 0;

  Energy& operator+=(const Energy& other) {
    signal += other.signal;
    noise += other.noise;
    return *this;
  }

  /// Noise over signal, from 1e-30 for a perfect copy to 1e30.
  [[nodiscard]] double ratio() const {
    return noise == 0 ? 1e-30 : std::clamp(noise / std::max(signal, 1e-300), 1e-30, 1e30);
  }
  [[nodiscard]] double db() const { return -10 * std::log10(ratio()); }
};

/// Masks and NaN count only where the two differ in them; then, or for another shape, all is noise.
inline Energy energy_of(const Tensor& want, const Tensor& got) {
  constexpr double ruin = std::numeric_limits<double>::infinity();
  if (!is_numeric(want.element_type())) {
    return {};
  }
  if (want.shape() != got.shape() || !is_numeric(got.element_type())) {
    return {0, ruin};
  }
  const Tensor first = want.cast(ElementType::float32);
  const Tensor second = got.cast(ElementType::float32);
  const float* other = second.view<float>().data();
  Energy energy;
  for (const double wanted : first.view<float>()) {
    const double found = *other++;
    if (std::fabs(wanted) < 0x1p100) {
      energy.signal += wanted * wanted;
      energy.noise += (found - wanted) * (found - wanted);
    } else if (std::fabs(found) < 0x1p100) {
      energy.noise = ruin;
    }
  }
  return {energy.signal, std::isnan(energy.noise) ? ruin : energy.noise};
}

/// Adds up a result for each feed in the order of the feeds, so that threads cannot change a bit.
template <std::semiregular T> class OrderedSum {
public:
  void add(std::size_t index, std::vector<T> terms) {
    const std::lock_guard lock(mutex_);
    early_.emplace(index, std::move(terms));
    for (; !early_.empty() && early_.begin()->first == next_; ++next_) {
      const std::vector<T> ready = std::move(early_.extract(early_.begin()).mapped());
      sums_.resize(ready.size());
      for (std::size_t i = 0; i < ready.size(); ++i) {
        sums_[i] += ready[i];
      }
    }
  }

  [[nodiscard]] const std::vector<T>& sums() const { return sums_; }

private:
  std::mutex mutex_;
  std::map<std::size_t, std::vector<T>> early_;
  std::size_t next_ = 0;
  std::vector<T> sums_;
};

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

/// Behind a Softmax, one undecided sample makes nearly all the noise, and a choice that rests on it
/// is luck. Every sample has a say if probabilities are compared by their logarithms.
enum class Probabilities : std::uint8_t { as_they_are, as_logits };

inline std::vector<Energy> energies_of(const std::vector<Tensor>& want,
                                       const std::vector<Tensor>& got,
                                       Probabilities view = Probabilities::as_they_are) {
  std::vector<Energy> energies(want.size());
  for (std::size_t i = 0; i < want.size(); ++i) {
    energies[i] = view == Probabilities::as_logits && is_distribution(want[i])
                      ? energy_of(logarithms(want[i]), logarithms(got.at(i)))
                      : energy_of(want[i], got.at(i));
  }
  return energies;
}

inline double worst_db(const std::vector<Energy>& outputs) {
  double worst = Energy{}.db();
  for (const Energy& output : outputs) {
    worst = std::min(worst, output.db());
  }
  return worst;
}

struct Verdict {
  std::vector<Energy> outputs;
  /// The SQNR of each feed's worst output.
  std::vector<double> feeds;
};

/// Compares versions of a model with the original. It keeps the original's outputs for as many
/// feeds as fit a fixed allowance, and computes the others again.
class Referee {
public:
  Referee(const Workbench& bench, const Model& original)
      : bench_(&bench), original_(bench.open(original)) {}

  /// Over the first `limit` feeds. `optimize` is how the target runs the model.
  Verdict judge(const Model& candidate, bool optimize, std::size_t limit = all_feeds,
                Probabilities view = Probabilities::as_they_are) {
    const AnySession session = bench_->open(candidate, optimize);
    OrderedSum<Energy> total;
    Verdict verdict;
    const auto work = [&](std::size_t, std::size_t index, const Feed& feed) {
      const std::vector<Energy> outputs = energies_of(reference(index, feed), session(feed), view);
      total.add(index, outputs);
      const std::lock_guard lock(mutex_);
      verdict.feeds.resize(std::max(verdict.feeds.size(), index + 1));
      verdict.feeds[index] = worst_db(outputs);
    };
    bench_->pass("comparing", work, limit);
    verdict.outputs = total.sums();
    return verdict;
  }

  /// The worst output's signal-to-noise ratio in dB.
  double sqnr(const Model& candidate, bool optimize, std::size_t limit = all_feeds) {
    return worst_db(judge(candidate, optimize, limit).outputs);
  }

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
  const Workbench* bench_;
  AnySession original_;
  std::mutex mutex_;
  std::map<std::size_t, std::vector<Tensor>> kept_;
  std::size_t allowance_ = std::size_t{32} << 20U;
};

} // namespace qfuse::detail
