#include "qfuse/adapters/eigen.hpp"
#include "qfuse/steps/rounder.hpp"

#include "support/int8.hpp"
#include "support/plans.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::rounding_test {

constexpr GridForm four_bits{.lowest = 0, .highest = 15, .symmetric = false, .block = 16};
constexpr GridForm signed_bits{.lowest = -8, .highest = 7, .block = 16, .signed_scales = true};

Matrix random_matrix(std::mt19937& random, std::int64_t height, std::int64_t width) {
  return {static_cast<std::size_t>(width), noise(random, {height, width}).to_vector<float>()};
}

/// Rows whose channels are mixtures of four sources, and a little noise.
Matrix correlated(std::mt19937& random, std::int64_t height, std::int64_t width) {
  Matrix rows = random_matrix(random, height, width);
  for (std::size_t t = 0; t < rows.height(); ++t) {
    for (std::size_t k = 4; k < rows.width; ++k) {
      rows.row(t)[k] = rows.row(t)[k % 4] + 0.1F * rows.row(t)[k];
    }
  }
  return rows;
}

double error_on(const Matrix& rows, const Matrix& weights, const WeightGrid& grid,
                std::size_t block) {
  double total = 0;
  for (std::size_t t = 0; t < rows.height(); ++t) {
    for (std::size_t n = 0; n < weights.width; ++n) {
      double sum = 0;
      for (std::size_t k = 0; k < rows.width; ++k) {
        const std::size_t group = (block == 0 ? 0 : k / block) * weights.width + n;
        const float integer = grid.integers()[k * weights.width + n];
        sum += rows.row(t)[k] *
               ((integer - grid.zero_points()[group]) * grid.scales()[group] - weights.row(k)[n]);
      }
      total += sum * sum;
    }
  }
  return total;
}

TEST_CASE("GPTQ lowers the error on other rows, and keeps neighbours from saturating") {
  std::mt19937 random(3);
  const detail::InputRows inputs(correlated(random, 200, 40), 200);
  const Matrix unseen = correlated(random, 50, 40);
  const Matrix weights = random_matrix(random, 40, 12);
  for (const GridForm form : {four_bits, signed_bits, GridForm{.bounds_pairs = true}}) {
    const WeightGrid unrounded(weights, form, inputs.power());
    const WeightGrid grid = inputs.round(weights, unrounded, gptq());
    CHECK(3 * error_on(unseen, weights, grid, form.block) <
          error_on(unseen, weights, inputs.round(weights, unrounded, {}), form.block));
    int most = 0;
    for (std::size_t i = weights.width; i < grid.integers().size(); ++i) {
      most = std::max(most, std::abs(grid.integers()[i] + grid.integers()[i - weights.width]));
    }
    CHECK(most <= 128);
  }
}

TEST_CASE("signed scales lose less than positive ones, and give a weight and its negative alike") {
  std::mt19937 random(3);
  const Matrix rows = random_matrix(random, 200, 64);
  const detail::InputRows inputs(rows, 200);
  const auto rounded = [&](const Matrix& weights, const GridForm& form) {
    return inputs.round(weights, WeightGrid(weights, form), {});
  };
  Matrix weights = random_matrix(random, 64, 32);
  const WeightGrid grid = rounded(weights, signed_bits);
  const WeightGrid positive = rounded(weights, {.lowest = -8, .highest = 7, .block = 16});
  CHECK(error_on(rows, weights, grid, 16) < error_on(rows, weights, positive, 16));
  std::ranges::transform(weights.numbers, weights.numbers.begin(), std::negate());
  CHECK(rounded(weights, signed_bits).integers() == grid.integers());
}

TEST_CASE("the range clips a large weight only if its input is quiet") {
  std::mt19937 random(3);
  Matrix weights = random_matrix(random, 16, 1);
  weights.numbers[0] = 10;
  std::vector<float> power(16, 1);
  power[0] = 100;
  const float loud = WeightGrid(weights, four_bits, power).scales().at(0);
  power[0] = 1e-4F;
  CHECK(WeightGrid(weights, four_bits, power).scales().at(0) < 0.95 * loud);
}

#ifdef QFUSE_HAS_ONNXRUNTIME

const OnnxRuntime runtime;

/// The last two layers read 48 channels that are made of four. One is a transposed Gemm.
Model with_correlated_inputs() {
  Net net;
  const Value wide = net.linear(net.input({24, 4}), 4, 48);
  return net.finish(
      {net.linear(wide, 48, 40),
       net.op("Gemm", {wide, net.weight({40, 48}), net.weight({40})}, {{"transB", 1}})});
}

TEST_CASE("samples improve the rounding of 4-bit weights, with the same bytes on any threads") {
  const Model model = with_correlated_inputs();
  QuantizeOptions options{.plan = {.nodes_to_exclude = {"MatMul1"}, .mode = Mode::int4},
                          .threads = 1,
                          .rounding = gptq()};
  const Calibrated fitted = quantize_int8(model, runtime, random_feeds(model), options);
  check_valid(fitted.model);
  REQUIRE(integers_in(fitted.plan).size() == 2);
  const std::vector<Feed> unseen = random_feeds(model, 4, 99);
  const Model nearest = quantize(model, onnxruntime_cpu(), options.plan).model;
  CHECK(sqnr_db(model, fitted.model, unseen, true) > sqnr_db(model, nearest, unseen, true) + 5);
  options.threads = 3;
  CHECK(
      integers_in(quantize_int8(model, runtime, random_feeds(model), options).plan).at(1).numbers ==
      integers_in(fitted.plan).at(1).numbers);
}

TEST_CASE("rows are the same however many passes the bound on memory takes") {
  const Model model = with_correlated_inputs();
  const std::vector<Feed> feeds = random_feeds(model);
  Context context(model, runtime, feeds);
  const Draft draft({model, {}});
  const std::vector<detail::RowRequest> requests = {
      {{{{}, node_named(model, "MatMul1").output().id()}}, 48, 32},
      {{{{}, model.graph.inputs().at(0).id()}}, 4, 1000}};
  const auto sampled = [&](std::size_t allowance) {
    std::vector<Floats> numbers(2);
    const auto keep = [&](std::size_t index, const detail::RowSample& sample) {
      numbers.at(index) = detail::joined_rows(sample).numbers;
    };
    detail::sample_rows(draft, context, requests, 100, keep, allowance);
    return numbers;
  };
  CHECK(detail::sample_some_rows(draft, context, requests, 4, 100, nullptr).size() == 1);
  const std::vector<Floats> at_once = sampled(1 << 20);
  CHECK(at_once.at(0).size() == 32 * 48);
  CHECK(at_once.at(1).size() == 4 * 24 * 4);
  CHECK(sampled(100) == at_once);
}

TEST_CASE("a patch times the weight is the convolution's result, for any window") {
  const std::vector<std::pair<Shape, Attributes>> cases = {
      {{4, 6, 3, 2}, {{"pads", Ints{1, 0, 2, 1}}, {"dilations", Ints{2, 1}}}},
      {{4, 3, 2, 3}, {{"group", 2}, {"auto_pad", "SAME_UPPER"}}},
      {{6, 1, 3}, {{"group", 6}}}};
  for (const auto& [kernel, attributes] : cases) {
    Net net;
    const Value x = net.input(kernel.size() == 4 ? Shape{1, 6, 7, 5} : Shape{1, 6, 9});
    const Value y = net.op("Conv", {x, net.weight(kernel)}, attributes);
    const Model model = net.finish({y});
    const Feed feed = random_feeds(model, 1).front();
    const Floats want = OnnxRuntime::open(model).run(feed).front().to_vector<float>();
    const WeightMatrix layer(y.producer());
    const Matrix rows = detail::patches_of(y.producer(), feed.at("x"), 1000, 0);
    REQUIRE(rows.height() * layer.outputs() == want.size());
    const std::size_t in_group = layer.input().count / layer.groups();
    Floats got(want.size());
    layer.for_each([&](std::size_t index, std::size_t in, std::size_t out) {
      const std::size_t column =
          (in / in_group * layer.taps() + index % layer.taps()) * in_group + in % in_group;
      for (std::size_t place = 0; place < rows.height(); ++place) {
        got[out * rows.height() + place] +=
            rows.row(place)[column] * layer.weight().at<float>(index);
      }
    });
    CHECK(std::ranges::equal(want, got, [](float a, float b) { return std::fabs(a - b) < 1e-4; }));
  }
}

TEST_CASE("the best effort fits the weights of convolutions, and none saturates") {
  // The channels of the input are alike, so their weights can make up for each other's errors.
  Net net;
  const Value x =
      net.op("Add", {net.input({1, 1, 8, 8}),
                     net.op("Mul", {net.input({1, 16, 8, 8}, "z"), net.scalar(0.05F)})});
  const Value grouped = net.op("Conv", {x, net.weight({8, 8, 1, 1})}, {{"group", 2}});
  const Model model = net.finish({net.conv(x), grouped});
  const std::vector<Feed> unseen = random_feeds(model, 4, 99);
  const auto figure = [&](Rounding rounding) {
    const Calibrated result =
        quantize_int8(model, OnnxRuntime(), random_feeds(model, 16),
                      {.effort = Effort::best, .rounding = rounding, .float_budget = 0});
    CHECK(result.check->at_fault.empty());
    CHECK(integers_in(result.plan).size() == (rounding.compensate != nullptr ? 2 : 0));
    return sqnr_db(model, result.model, unseen, true);
  };
  CHECK(figure(gptq()) > figure({}));
}

#endif

TEST_CASE("equal weights are rounded as one, wherever they lie") {
  const Tensor first({2, 2}, Floats{1, 2, 3, 4});
  const Tensor copy({2, 2}, Floats{1, 2, 3, 4});
  const Tensor other = first.reshaped({4, 1});
  detail::EqualWeights equal;
  CHECK(equal.first_like(first) == &first);
  CHECK(equal.first_like(copy) == &first);
  CHECK(equal.first_like(other) == &other);
}

} // namespace qfuse::testing::rounding_test
