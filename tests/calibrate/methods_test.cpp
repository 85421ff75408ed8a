#include "qfuse/calibrate/methods.hpp"

#include "support/net.hpp"

#include <doctest/doctest.h>

#include <limits>

namespace qfuse::testing::methods_test {

constexpr float infinity = std::numeric_limits<float>::infinity();

Distribution of(const Floats& numbers) {
  Distribution seen;
  seen.add(Tensor::list(numbers), true);
  return seen;
}

/// Mostly small, with long tails of unequal length.
Floats skewed(std::size_t count) {
  std::mt19937 random(3);
  Floats numbers = noise(random, {static_cast<std::int64_t>(count)}).to_vector<float>();
  for (float& number : numbers) {
    number *= number * number * (number < 0 ? 0.01F : 0.04F);
  }
  numbers[17] = 1.9F;
  return numbers;
}

TEST_CASE("the scans agree with a plain loop at every length, and with each other") {
  const Floats all = skewed(100);
  for (std::size_t size = 0; size <= all.size(); ++size) {
    const Floats numbers(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(size));
    const Distribution seen = of(numbers);
    Distribution plain{{}, std::vector<std::uint64_t>(detail::zero_slots + 1)};
    for (const float x : numbers) {
      plain.range = {std::min(plain.range.min, x), std::max(plain.range.max, x)};
      ++plain.counts.at(static_cast<std::size_t>(std::fabs(x) / seen.bin_width()) +
                        (x < 0 ? 2048 : 0));
    }
    CHECK(seen == plain);
  }
  std::vector<std::uint64_t> dispatched(detail::slots);
  std::vector<std::uint64_t> portable(detail::slots);
  detail::scan_counts(std::span(all).first(96), 100, 1024, dispatched.data());
  detail::Scan<1>::tally(std::span(all).first(96), 100, 1024, portable.data());
  CHECK(std::equal(portable.begin(), portable.begin() + detail::zero_slots, dispatched.begin()));
  // These are AVX-512's lanes, on whatever this processor has.
  std::vector<std::uint64_t> wide(detail::slots);
  detail::Scan<16>::tally(std::span(all).first(96), 100, 1024, wide.data());
  CHECK(std::equal(portable.begin(), portable.begin() + detail::zero_slots, wide.begin()));
  Range range;
  detail::Scan<16>::extremes(std::span(all).first(96), 100, range);
  CHECK(range == of({all.begin(), all.begin() + 96}).range);
}

TEST_CASE("the range of a few numbers has room for larger ones, and that of many has not") {
  const auto room = [](std::size_t count) {
    Floats exponential(count);
    for (std::size_t i = 0; i < count; ++i) {
      exponential[i] = std::log(static_cast<float>(count) / static_cast<float>(i + 1));
    }
    const Distribution seen = of(exponential);
    return detail::least_squares_range(seen, {}).max / seen.range.max;
  };
  CHECK(room(500) > 1.1);
  CHECK(room(500) < 1.21);
  CHECK(room(200000) <= 1);
}

TEST_CASE("masks and NaN reach neither the range nor the histogram") {
  const float lowest = std::numeric_limits<float>::lowest();
  CHECK(of({-infinity, 3, NAN, lowest, -2, 0, infinity}) == of({3, -2, 0}));
  Distribution half;
  half.add(Tensor::list<float>({-65504, -2, 3}).cast(ElementType::float16), false);
  CHECK(half.range == Range{-2, 3});
}

TEST_CASE("a histogram is the same for any order and any sharding") {
  Floats numbers = skewed(3000);
  numbers.insert(numbers.end(), {0, -0.0F, 1e-42F, 1e-20F});
  const Distribution whole = of(numbers);
  std::sort(numbers.begin(), numbers.end(),
            [](float a, float b) { return std::fabs(a) < std::fabs(b); });
  Distribution rising;
  Distribution merged;
  for (auto at = numbers.begin(); at != numbers.end(); at += 4) {
    rising.add(Tensor::list(Floats(at, at + 4)), true);
  }
  for (auto at = numbers.end(); at != numbers.begin(); at -= 751) {
    merged.merge(of(Floats(at - 751, at)));
  }
  CHECK(rising == whole);
  CHECK(merged == whole);
}

TEST_CASE("percentile cuts at the bin of the element that sorting finds") {
  Floats numbers = skewed(200'000);
  const Distribution seen = of(numbers);
  for (float& number : numbers) {
    number = std::fabs(number);
  }
  std::nth_element(numbers.begin(), numbers.end() - 3, numbers.end());
  const Range range = detail::range_of(seen, Method::percentile, {.symmetric = true});
  CHECK(range.max == std::floor(numbers.end()[-3] * 1024) / 1024);
  CHECK(range.min == seen.range.min);
}

/// The divergence for one cut, bin by bin.
double divergence(const std::vector<double>& counts, std::size_t cut) {
  std::vector<double> p(counts.begin(), counts.begin() + static_cast<std::ptrdiff_t>(cut));
  std::vector<double> mass(128);
  std::vector<double> filled(128);
  for (std::size_t bin = 0; bin < cut; ++bin) {
    mass[bin * 128 / cut] += p[bin];
    filled[bin * 128 / cut] += p[bin] > 0 ? 1 : 0;
  }
  const double kept = std::accumulate(p.begin(), p.end(), 0.0);
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  p.back() += total - kept;
  double sum = 0;
  for (std::size_t bin = 0; bin < cut; ++bin) {
    const double q = counts[bin] > 0 ? mass[bin * 128 / cut] / filled[bin * 128 / cut] / kept : 0;
    sum += p[bin] > 0 ? p[bin] / total * std::log(p[bin] / total / q) : 0;
  }
  return sum;
}

TEST_CASE("entropy cuts where the divergence, worked out bin by bin, is least") {
  const Floats numbers = skewed(50'000);
  std::vector<double> counts(static_cast<std::size_t>(1.9 * 1024) + 1);
  for (const float number : numbers) {
    ++counts.at(static_cast<std::size_t>(std::fabs(number) * 1024));
  }
  counts[0] = counts[1];
  std::size_t best = 128;
  double least = infinity;
  for (std::size_t cut = 128; cut <= counts.size(); ++cut) {
    if (const double found = divergence(counts, cut); found <= least) {
      least = found;
      best = cut;
    }
  }
  CHECK(best < counts.size());
  CHECK(detail::range_of(of(numbers), Method::entropy, {.symmetric = true}).max ==
        static_cast<float>(best) / 1024);
}

TEST_CASE("mse is within 5% of the least error that really rounding and clipping gives") {
  const Floats numbers = skewed(50'000);
  for (const bool symmetric : {true, false}) {
    const auto error = [&](Range range) {
      const double step = symmetric ? range.max / 127 : (range.max - range.min) / 255;
      double sum = 0;
      for (const float x : numbers) {
        const double beyond = x - std::clamp(x, range.min, range.max);
        sum += beyond != 0 ? 2 * beyond * beyond : std::pow(x - std::round(x / step) * step, 2);
      }
      return sum;
    };
    const Distribution seen = of(numbers);
    const double found = error(detail::range_of(seen, Method::mse, {.symmetric = symmetric}));
    for (int tenths = 5; tenths <= 19; ++tenths) {
      CHECK(found <= 1.05 * error({seen.range.min, static_cast<float>(tenths) / 10}));
    }
  }
  Floats one_outlier(1'000'000);
  for (std::size_t i = 0; i < one_outlier.size(); ++i) {
    one_outlier[i] = static_cast<float>(i) * 1e-7F;
  }
  one_outlier[0] = 1;
  CHECK(detail::range_of(of(one_outlier), Method::mse, {.symmetric = true}).max ==
        doctest::Approx(2 / (2 + 1e6 / 12 / 127 / 127)).epsilon(0.001));
}

TEST_CASE("mse puts the level of a plain background on an integer") {
  for (const float level : {0.111F, 0.207F, -0.093F}) {
    Floats numbers = skewed(50'000);
    const Range without = detail::range_of(of(numbers), Method::mse, {.symmetric = true});
    numbers.resize(100'000, level);
    const Range range = detail::range_of(of(numbers), Method::mse, {.symmetric = true});
    const float steps = level / (range.max / 127);
    CHECK(std::fabs(steps - std::round(steps)) < 0.12F);
    CHECK(range.max <= 1.2F * without.max);
  }
}

TEST_CASE("mse keeps whole numbers exact") {
  Floats pixels;
  for (int i = 0; i < 25'600; ++i) {
    pixels.push_back(static_cast<float>(i % 256));
  }
  CHECK(detail::range_of(of(pixels), Method::mse, {.symmetric = false}) == Range{0, 255});
}

TEST_CASE("every method takes a dead tensor, a constant one and one that is nearly all zeros") {
  Floats sparse(200'000);
  sparse[0] = 5;
  for (const Method method : {Method::max, Method::entropy, Method::percentile, Method::mse}) {
    CHECK(detail::range_of(of(Floats(10)), method, {.symmetric = false}) == Range{});
    CHECK(detail::range_of(of(Floats(10, 3)), method, {.symmetric = false}) == Range{0, 3});
    CHECK(detail::range_of(of(sparse), method, {.symmetric = false}) == Range{0, 5});
  }
}

} // namespace qfuse::testing::methods_test
