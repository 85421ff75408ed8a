#include "qfuse/autotune/cache.hpp"
#include "qfuse/autotune/proposals.hpp"
#include "qfuse/autotune/state.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::scheme_test {

using namespace detail::tuning;
using Kind = InsertionPoint::Kind;

Points inputs(std::size_t from, std::size_t to) {
  Points points;
  for (; from < to; ++from) {
    points.insert({Kind::node_input, from, 0});
  }
  return points;
}

std::vector<Points> proposed(std::size_t count, const std::vector<Points>& seeds,
                             std::uint64_t seed) {
  const Points all = inputs(0, count);
  Proposals proposals({all.begin(), all.end()}, seeds, seed);
  std::vector<Scheme> tried;
  std::vector<Points> order;
  while (const auto next = proposals.next({}, tried)) {
    tried.push_back({*next, 1});
    order.push_back(*next);
  }
  return order;
}

TEST_CASE("distance is the size of the symmetric difference") {
  CHECK(scheme_distance(inputs(0, 3), inputs(2, 4)) == 3);
  CHECK(scheme_distance(inputs(0, 1), {{Kind::child_input, 0, 0}}) == 2);
}

TEST_CASE("a cache keeps the fastest schemes that work and differ enough") {
  PatternCache cache;
  const PatternSchemes found{"Conv",
                             1,
                             {{inputs(0, 4), 3},
                              {inputs(0, 3), 2},
                              {{}, 1},
                              {inputs(8, 20), 0.5, true},
                              {inputs(10, 20)}}};
  remember(cache, found);
  remember(cache, found);
  remember(cache, {"Relu", 1, {{{}, 1, true}}});
  REQUIRE(cache.patterns.size() == 1);
  CHECK(cache.patterns[0].schemes ==
        std::vector<Scheme>{{{}, 1}, {inputs(0, 4), 3}, {inputs(10, 20)}});

  PatternCache small{.minimum_distance = 0, .max_entries_per_pattern = 2};
  remember(small, found);
  remember(small, found);
  CHECK(small.patterns[0].schemes == std::vector<Scheme>{{{}, 1}, {inputs(0, 3), 2}});
}

TEST_CASE("proposals start with the seeds, all and none, and exhaust a small pattern") {
  const std::vector<Points> order = proposed(3, {inputs(1, 3)}, 0);
  REQUIRE(order.size() == 8);
  CHECK(std::vector(order.begin(), order.begin() + 4) ==
        std::vector<Points>{inputs(1, 3), inputs(0, 3), {}, inputs(0, 1)});
  CHECK(proposed(0, {}, 0) == std::vector<Points>{{}});
}

TEST_CASE("proposals follow from the seed") {
  CHECK(proposed(5, {}, 1) == proposed(5, {}, 1));
  CHECK(proposed(5, {}, 1) != proposed(5, {}, 2));
}

} // namespace qfuse::testing::scheme_test
