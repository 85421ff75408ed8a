#include "qfuse/calibrate/workbench.hpp"

#include "support/net.hpp"

#include <doctest/doctest.h>

#include <numeric>

namespace qfuse::testing::samples_test {

using doctest::Contains;

Tensor counting(const Shape& shape, float first = 0) {
  Floats numbers(static_cast<std::size_t>(detail::element_count(shape).value()));
  std::iota(numbers.begin(), numbers.end(), first);
  return {shape, numbers};
}

Model taking(const InputShapes& inputs, ElementType type = ElementType::float32) {
  Net net;
  std::vector<Value> outputs;
  for (const auto& [name, shape] : inputs) {
    outputs.push_back(net.op("Identity", {net.input(shape, name, type)}));
  }
  return net.finish(outputs);
}

std::vector<Feed> recut(const Model& model, const std::vector<Feed>& feeds,
                        const InputShapes& shapes = {}) {
  std::vector<Feed> result;
  detail::Samples(feeds, model, shapes).read([&](const Feed& feed) {
    result.push_back(feed);
    return true;
  });
  return result;
}

std::vector<Feed> of_x(const std::vector<Tensor>& tensors) {
  std::vector<Feed> feeds;
  for (const Tensor& tensor : tensors) {
    feeds.push_back({{"x", tensor}});
  }
  return feeds;
}

TEST_CASE("joined, stacked and bare samples all become feeds of one sample") {
  const auto single = of_x({counting({1, 3}), counting({1, 3}, 3)});
  for (const Model& model : {taking({{"x", {dynamic, 3}}}), taking({{"x", {1, 3}}})}) {
    CHECK(recut(model, of_x({counting({2, 3})})) == single);
    CHECK(recut(model, of_x({counting({2, 1, 3})})) == single);
    CHECK(recut(model, of_x({counting({1, 2, 3}).cast(ElementType::uint8)})) == single);
    CHECK(recut(model, of_x({counting({3}), counting({0, 3}), counting({3}, 3)})) == single);
  }
}

TEST_CASE("a fixed batch, the model's or a given shape's, is filled across feeds") {
  const auto ragged = of_x({counting({1, 3}), counting({3, 3}, 3)});
  const auto pairs = of_x({counting({2, 3}), counting({2, 3}, 6)});
  CHECK(recut(taking({{"x", {2, 3}}}), ragged) == pairs);
  CHECK(recut(taking({{"x", {dynamic, dynamic}}}), ragged, {{"x", {2, 3}}}) == pairs);
  CHECK_THROWS_WITH(recut(taking({{"x", {3, 3}}}), ragged), Contains("whole batches of 3"));
}

TEST_CASE("a state with its batch further in, and a lone vector, are not cut; a scalar repeats") {
  const Model recurrent = taking({{"x", {dynamic, 3}}, {"state", {2, dynamic, 2}}, {"rate", {}}});
  const Feed whole = {
      {"x", counting({4, 3})}, {"state", counting({2, 4, 2})}, {"rate", counting({})}};
  CHECK(recut(recurrent, {whole}) == std::vector{whole});
  const Feed stacked = {
      {"x", counting({4, 1, 3})}, {"state", counting({4, 2, 1, 2})}, {"rate", counting({}, 8)}};
  CHECK(recut(recurrent, {stacked}).at(3) == Feed{{"x", counting({1, 3}, 9)},
                                                  {"state", counting({2, 1, 2}, 12)},
                                                  {"rate", counting({}, 8)}});
  CHECK(recut(taking({{"x", {dynamic}}}), of_x({counting({5})})) == of_x({counting({5})}));
}

TEST_CASE("bad samples are refused with their cause") {
  const Model image = taking({{"x", {1, 3, 4, 4}}});
  const Model row = taking({{"x", {1, 1}}});
  const auto two = [](double second) { return of_x({Tensor({2, 1}, std::vector{1.0, second})}); };
  CHECK_THROWS_WITH_AS(recut(image, of_x({counting({2, 4, 4, 3})})), Contains("channels-last"),
                       DataError);
  CHECK_THROWS_WITH(recut(image, {{{"y", counting({1})}}}), Contains("no samples for input 'x'"));
  CHECK_THROWS_WITH(recut(image, {}), Contains("no samples"));
  CHECK_THROWS_WITH(recut(row, two(NAN)), Contains("sample 1 of input 'x' holds NaN"));
  CHECK_THROWS_WITH(recut(row, two(1e300)), Contains("float32 cannot hold"));
  CHECK_THROWS_WITH(recut(taking({{"x", {1, 1}}}, ElementType::int64), two(0.5)),
                    Contains("int64 cannot hold"));
  CHECK_THROWS_WITH(recut(taking({{"x", {1, 1}}, {"y", {1, 1}}}),
                          {{{"x", counting({2, 1})}, {"y", counting({3, 1})}}}),
                    Contains("2 for 'x', 3 for 'y'"));
}

struct NoRunner {
  struct Session {
    static std::vector<Tensor> run(const Feed& /*feed*/) { return {}; }
  };
  static Session open(const Model& /*model*/, const SessionOptions& /*options*/) { return {}; }
};

TEST_CASE("threads see each feed once, and pass on a failure or an interrupt") {
  const Model model = taking({{"x", {1, 1}}});
  const auto feeds = of_x({counting({50, 1})});
  const NoRunner runner;
  const detail::Workbench bench(model, runner, feeds, {}, 3);
  Floats seen(50, -1);
  CHECK(bench.pass("", [&](std::size_t, std::size_t index, const Feed& feed) {
    seen[index] += 1 + feed.at("x").at<float>(0);
  }) == 50);
  CHECK(seen == counting({50}).to_vector<float>());
  const auto fail = [](std::size_t, std::size_t index, const Feed&) {
    if (index == 20) {
      throw RunError("failed");
    }
  };
  CHECK_THROWS_AS(bench.pass("", fail), RunError);
  const detail::Workbench stopped(
      model, runner, feeds, {}, 3,
      [](std::string_view, std::size_t done, std::size_t) { return done < 9; });
  CHECK_THROWS_AS(stopped.pass("", fail), Interrupted);
}

} // namespace qfuse::testing::samples_test
