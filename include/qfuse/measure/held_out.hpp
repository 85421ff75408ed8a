// Which samples judge a result, and so take no part in fitting it.
#pragma once

#include "qfuse/runtime/harness.hpp"
#include "qfuse/support/hash.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// What one reading of the samples shows.
class SampleCensus {
public:
  /// With fewer different feeds than this, none can be spared.
  static constexpr std::size_t least_feeds = 8;
  static constexpr std::size_t most_held_out = 32;

  explicit SampleCensus(const Harness& harness) {
    harness.samples().read([&](const Feed& feed) {
      report(harness.progress(), "reading samples", digests_.size(), harness.samples().expected());
      Digest digest;
      std::pair<std::size_t, InputShapes> shapes;
      for (const auto& [name, tensor] : feed) {
        digest.add(tensor.bytes());
        shapes.first += tensor.size();
        shapes.second[name] = tensor.shape();
      }
      digests_.push_back(digest.value());
      ++shapes_[shapes];
      return true;
    });
  }

  [[nodiscard]] std::size_t feeds() const { return digests_.size(); }

  /// Those of the feed of median size.
  [[nodiscard]] const InputShapes& usual_shapes() const {
    auto entry = shapes_.begin();
    for (std::size_t seen = entry->second; 2 * seen < feeds();) {
      seen += (++entry)->second;
    }
    return entry->first.second;
  }

  /// The places of a quarter of the feeds, or of none. They are chosen by their bytes, so the order
  /// of the samples does not matter, and equal feeds end on one side.
  [[nodiscard]] std::vector<std::size_t> held_out() const {
    const std::set<std::uint64_t> different(digests_.begin(), digests_.end());
    std::vector<std::size_t> places;
    if (different.size() >= least_feeds) {
      const auto count = static_cast<std::ptrdiff_t>(std::min(different.size() / 4, most_held_out));
      const std::uint64_t bound = *std::next(different.begin(), count);
      for (std::size_t place = 0; place < feeds(); ++place) {
        if (digests_[place] < bound) {
          places.push_back(place);
        }
      }
    }
    return places;
  }

private:
  std::vector<std::uint64_t> digests_;
  /// How many feeds have each number of elements and these shapes.
  std::map<std::pair<std::size_t, InputShapes>, std::size_t> shapes_;
};

/// The feeds of one call, by what they are for. Their source must outlive it.
struct FeedSets {
  Harness fitting;
  Harness judging;
  /// The places of the feeds in their source.
  std::vector<std::size_t> judging_places;
  std::vector<std::size_t> fitting_places;
  /// False if the two are the same feeds.
  bool are_apart = true;
  InputShapes usual_shapes{};
  /// How many feeds `fitting` has before those of the source.
  std::size_t more_fitting = 0;
};

inline std::vector<std::size_t> first_places(std::size_t count) {
  std::vector<std::size_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

inline FeedSets split_samples(const Harness& all) {
  const SampleCensus census(all);
  const std::vector<std::size_t> every = first_places(census.feeds());
  const std::vector<std::size_t> held = census.held_out();
  if (held.empty()) {
    return {all, all, every, every, false, census.usual_shapes()};
  }
  std::vector<std::size_t> rest;
  std::ranges::set_difference(every, held, std::back_inserter(rest));
  return {all.only(rest), all.only(held), held, rest, true, census.usual_shapes()};
}

inline FeedSets with_validation(const Harness& fitting, const Harness& judging) {
  const SampleCensus census(fitting);
  return {fitting,
          judging,
          first_places(SampleCensus(judging).feeds()),
          first_places(census.feeds()),
          true,
          census.usual_shapes()};
}

} // namespace qfuse::detail
