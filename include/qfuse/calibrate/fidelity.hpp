// How close a version of a model comes to the original.
#pragma once

#include "qfuse/calibrate/workbench.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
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

inline std::vector<Energy> energies_of(const std::vector<Tensor>& want,
                                       const std::vector<Tensor>& got) {
  std::vector<Energy> energies(want.size());
  for (std::size_t i = 0; i < want.size(); ++i) {
    energies[i] = energy_of(want[i], i < got.size() ? got[i] : Tensor());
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

/// Compares versions of a model with the original. It keeps the original's outputs for as many
/// feeds as fit a fixed allowance, and computes the others again.
class Referee {
public:
  Referee(const Workbench& bench, const Model& original)
      : bench_(&bench), original_(bench.open(original)) {}

  /// For each output, over the first `limit` feeds.
  std::vector<Energy> energies(const AnySession& candidate, std::size_t limit = all_feeds) {
    OrderedSum<Energy> total;
    const auto work = [&](std::size_t, std::size_t index, const Feed& feed) {
      total.add(index, energies_of(reference(index, feed), candidate(feed)));
    };
    bench_->pass("comparing", work, limit);
    return total.sums();
  }

  /// The worst output's signal-to-noise ratio in dB. `optimize` is how the target runs the model.
  double sqnr(const Model& candidate, bool optimize, std::size_t limit = all_feeds) {
    return worst_db(energies(bench_->open(candidate, optimize), limit));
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
