// Disjoint sets of the numbers below a limit.
#pragma once

#include <boost/pending/disjoint_sets.hpp>
#include <boost/property_map/property_map.hpp>

#include <cstddef>
#include <numeric>
#include <vector>

namespace qfuse::detail {

/// Boost's `disjoint_sets_with_storage` does not compile in a unit that has included
/// compressed_sparse_row_graph.hpp first, whose `get` hides that of pointers. This one's is found.
class DisjointSets {
public:
  explicit DisjointSets(std::size_t limit) : ranks_(limit), parents_(limit) {
    std::iota(parents_.begin(), parents_.end(), std::size_t{0});
  }

  void union_set(std::size_t a, std::size_t b) { sets().union_set(a, b); }
  std::size_t find_set(std::size_t member) { return sets().find_set(member); }

private:
  using Map = boost::iterator_property_map<std::size_t*, boost::identity_property_map>;
  boost::disjoint_sets<Map, Map> sets() { return {Map(ranks_.data()), Map(parents_.data())}; }

  std::vector<std::size_t> ranks_;
  std::vector<std::size_t> parents_;
};

} // namespace qfuse::detail
