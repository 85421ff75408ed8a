// What a pattern cache keeps of a search.
#pragma once

#include "qfuse/autotune/state.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace qfuse::detail::tuning {

/// Adds schemes to a cache, which keeps the fastest that work and differ enough.
inline void remember(PatternCache& cache, const PatternSchemes& found) {
  auto entry = std::find_if(cache.patterns.begin(), cache.patterns.end(),
                            [&](const auto& other) { return other.signature == found.signature; });
  if (entry == cache.patterns.end()) {
    entry = cache.patterns.insert(entry, {found.signature, found.size});
  }
  std::vector<Scheme> all = std::exchange(entry->schemes, {});
  all.insert(all.end(), found.schemes.begin(), found.schemes.end());
  std::stable_sort(all.begin(), all.end(),
                   [](const Scheme& a, const Scheme& b) { return a.latency_ms < b.latency_ms; });
  std::vector<Scheme>& kept = entry->schemes;
  for (Scheme& scheme : all) {
    const auto is_close = [&](const Scheme& other) {
      return scheme_distance(scheme.points, other.points) <
             std::max<std::size_t>(cache.minimum_distance, 1);
    };
    if (!scheme.error && std::none_of(kept.begin(), kept.end(), is_close)) {
      kept.push_back(std::move(scheme));
      if (kept.size() == cache.max_entries_per_pattern) {
        break;
      }
    }
  }
  if (kept.empty()) {
    cache.patterns.erase(entry);
  }
}

} // namespace qfuse::detail::tuning
