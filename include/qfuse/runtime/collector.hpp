// The one way to look at a model's tensors over the samples.
#pragma once

#include "qfuse/plan/address.hpp"
#include "qfuse/runtime/runner.hpp"

#include <concepts>
#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

namespace detail {
class Checkpoint;
} // namespace detail

inline constexpr std::size_t all_feeds = std::numeric_limits<std::size_t>::max();

/// What one feed gave.
struct Collected {
  /// Counts the feeds that are collected.
  std::size_t index;
  /// No two calls that run at once have the same.
  std::size_t worker;
  const Feed& feed;
  /// In the order in which they were asked for.
  std::vector<Tensor> tensors;
};

/// It may be called from several threads at once, and in any order.
using Collector = std::function<void(const Collected&)>;

struct CollectOptions {
  /// Its name in reports of progress.
  std::string_view task = "measuring";
  /// How many feeds to read, from the first on.
  std::size_t feeds = all_feeds;
  /// Of those, one in this many is run.
  std::size_t stride = 1;
  /// Where the last pass ended, for passes over every feed that go from the front to the back.
  detail::Checkpoint* checkpoint = nullptr;
};

namespace detail {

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

} // namespace detail
} // namespace qfuse
