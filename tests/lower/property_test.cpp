#include "qfuse/simplify/simplify.hpp"
#include "qfuse/targets/onnxruntime/lower/lower.hpp"

#include "lower/random_graph.hpp"
#include "support/judge.hpp"

#include <doctest/doctest.h>

// Define a larger number for a longer search.
#ifndef QFUSE_RANDOM_GRAPHS
#define QFUSE_RANDOM_GRAPHS 40
#endif

namespace qfuse::testing::property_test {

constexpr unsigned graphs = QFUSE_RANDOM_GRAPHS;

TEST_CASE("Each pass keeps the results of random graphs, and finds nothing the second time") {
  const std::vector<Pass> all{Pass::fold_constants, Pass::fold_batch_norm, Pass::pool_to_reduce,
                              Pass::drop_no_ops, Pass::cancel_transposes};
  std::vector<std::size_t> fired(all.size());
  for (unsigned seed = 1; seed <= graphs; ++seed) {
    CAPTURE(seed);
    Model model = RandomGraph(seed, false).build();
    for (std::size_t pass = 0; pass < all.size(); ++pass) {
      CAPTURE(pass);
      const Model before = model;
      if (const std::size_t total = simplify(model, {{all[pass]}}).total(); total != 0) {
        fired[pass] += total;
        CHECK(simplify(model, {{all[pass]}}).total() == 0);
        CHECK(count(model, "Transpose") <= count(before, "Transpose"));
        check_same(before, model, 90);
      }
    }
  }
  CHECK(*std::min_element(fired.begin(), fired.end()) > 0);
}

TEST_CASE("Lowering keeps the results of random Q/DQ graphs, and so does channels-last") {
  RewriteReport fired;
  for (unsigned seed = 1; seed <= graphs; ++seed) {
    CAPTURE(seed);
    const Model before = RandomGraph(seed, true).build();
    LowerOptions options{.standard_only = seed % 4 == 0, .unsigned_weights = seed % 5 == 0};
    Model integer = before;
    fired += lower(integer, options).rewrites;
    CHECK(lower(integer, options).rewrites.total() == 0);
    // A kernel may be one step off, and an output may be only a few steps large.
    check_same(before, integer, 20);
    if (options.channels_last = !options.standard_only; options.channels_last) {
      Model last = integer;
      fired += lower(last, options).rewrites;
      CHECK(lower(last, options).rewrites.total() == 0);
      check_same(integer, last, 60);
    }
  }
  for (const char* rule : {"lower-conv", "lower-movement", "lower-clamp", "cancel-transposes"}) {
    CHECK(fired.count(rule) > 0);
  }
}

} // namespace qfuse::testing::property_test
