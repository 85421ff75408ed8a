#include "qfuse/measure/energy.hpp"
#include "qfuse/model/paging.hpp"
#include "qfuse/runtime/lean.hpp"
#include "support/net.hpp"

#include <doctest/doctest.h>

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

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

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("a lean session gives the same numbers, with a tied table read where it lies") {
  Net n;
  const Value head = n.weight({256, 512});
  const Value rows =
      n.op("Gather", {n.op("Transpose", {head}), n.input({2, 3}, "ids", ElementType::int64)});
  const Model model = n.finish({n.op("MatMul", {rows, head})});
  const Model turned = detail::with_tables_in_place(model);
  CHECK(turned.graph[head.id()].use(0).node.is("Transpose") == false);
  const OnnxRuntime runner;
  const Feed feed = {{"ids", Tensor({2, 3}, Ints{5, 0, 511, -1, 7, 7})}};
  const Tensor want = runner.open(model, {.optimize = false}).run(feed).at(0);
  const Tensor got =
      detail::open_session(runner, turned, {.optimize = false, .lean = true})(feed).at(0);
  CHECK(detail::energy_of(want, got).db() > 100);
}
TEST_CASE("a lean session keeps the scales of packed weights constant") {
  Net n;
  const Model model = n.finish({n.op("MatMul", {n.input({1, 1024}), n.weight({1024, 2048})})});
  const Model packed =
      quantize(model, onnxruntime_cpu(), {.mode = Mode::int4, .block_size = 32}).model;
  const OnnxRuntime runner;
  const Feed feed = random_feeds(model, 1).front();
  CHECK(detail::open_session(runner, packed, {.lean = true})(feed).at(0) ==
        runner.open(packed, {}).run(feed).at(0));
}
#endif

} // namespace qfuse::testing::paging_test
