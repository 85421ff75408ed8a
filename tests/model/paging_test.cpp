#include "qfuse/model/paging.hpp"
#include "support/net.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::paging_test {

TEST_CASE("weights that are paged out keep their numbers, and what they share") {
  Net n;
  const Tensor numbers = noise(n.random, {512, 256});
  const Value weight = n.constant(numbers);
  const Value view = n.constant(numbers.reshaped({256, 512}));
  const Value small = n.weight({512});
  Model model = n.finish(
      {n.op("Add", {n.op("MatMul", {n.op("MatMul", {n.input({1, 512}), weight}), view}), small})});
  const std::string before = serialize(model);
  const auto stored = [&](Value value) { return *model.graph[value.id()].constant(); };

  detail::page_out(model.graph);
  CHECK(detail::WeightFiles::hold(stored(weight)));
  CHECK_FALSE(detail::WeightFiles::hold(stored(small)));
  CHECK_FALSE(detail::WeightFiles::hold(numbers));
  const Tensor first = stored(weight);
  CHECK(stored(view).bytes().data() == first.bytes().data());
  CHECK(serialize(model) == before);

  detail::page_out(model.graph);
  CHECK(stored(weight).bytes().data() == first.bytes().data());
}

} // namespace qfuse::testing::paging_test
