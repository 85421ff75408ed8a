// The order in which a pattern's schemes are tried.
#pragma once

#include "qfuse/autotune/scheme.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <set>
#include <utility>
#include <vector>

namespace qfuse::detail::tuning {

/// First come the given seeds, then all points and none. Then each point is flipped once in the
/// best scheme so far, and then schemes among the fastest are mutated at random. None comes twice.
class Proposals {
public:
  static constexpr std::size_t least_parents = 10;
  static constexpr std::size_t most_mutations = 3;
  static constexpr std::size_t most_attempts = 100;

  Proposals(std::vector<InsertionPoint> points, const std::vector<Points>& seeds,
            std::uint64_t seed)
      : points_(std::move(points)), planned_(seeds.begin(), seeds.end()), random_(seed) {
    planned_.emplace_back(points_.begin(), points_.end());
    planned_.emplace_back();
  }

  /// Gives nothing when new schemes have become hard to find.
  std::optional<Points> next(const Points& best, const std::vector<Scheme>& tried) {
    for (std::size_t attempts = 0; attempts < most_attempts;) {
      Points scheme = best;
      if (!planned_.empty()) {
        scheme = std::move(planned_.front());
        planned_.pop_front();
      } else if (flipped_ < points_.size()) {
        flip(scheme, points_[flipped_++]);
      } else {
        scheme = mutated(parent(tried).value_or(best));
        ++attempts;
      }
      if (seen_.insert(scheme).second) {
        return scheme;
      }
    }
    return std::nullopt;
  }

private:
  static void flip(Points& scheme, const InsertionPoint& point) {
    if (!scheme.insert(point).second) {
      scheme.erase(point);
    }
  }

  /// A random index. The standard's distributions differ between libraries, and a seed must give
  /// the same search everywhere.
  std::size_t below(std::size_t limit) { return static_cast<std::size_t>(random_() % limit); }

  std::optional<Points> parent(std::vector<Scheme> tried) {
    std::erase_if(tried, [](const Scheme& scheme) { return scheme.error; });
    if (tried.empty()) {
      return std::nullopt;
    }
    std::stable_sort(tried.begin(), tried.end(),
                     [](const Scheme& a, const Scheme& b) { return a.latency_ms < b.latency_ms; });
    const std::size_t fastest = std::max(tried.size() / 10, least_parents);
    return tried[below(std::min(fastest, tried.size()))].points;
  }

  Points mutated(Points scheme) {
    for (std::size_t left = 1 + below(most_mutations); left > 0 && !points_.empty(); --left) {
      flip(scheme, points_[below(points_.size())]);
    }
    return scheme;
  }

  std::vector<InsertionPoint> points_;
  std::deque<Points> planned_;
  std::size_t flipped_ = 0;
  std::set<Points> seen_;
  std::mt19937_64 random_;
};

} // namespace qfuse::detail::tuning
