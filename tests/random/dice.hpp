// Seeded choices that are the same with every standard library.
#pragma once

#include "qfuse/graph/attribute.hpp"

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

namespace qfuse::testing::random_graphs {

inline std::int64_t product(const Ints& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), std::int64_t{1}, std::multiplies());
}

class Dice {
public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  /// Both ends are possible.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
  }

  bool percent(int chance) { return between(0, 99) < chance; }

  float uniform(float low, float high) {
    return low + (high - low) * static_cast<float>(engine_() >> 8U) * 0x1p-24F;
  }

  template <std::copyable T> T pick(std::initializer_list<T> items) {
    return items.begin()[between(0, std::ssize(items) - 1)];
  }
  template <std::copyable T> T pick(const std::vector<T>& items) {
    return items[between(0, std::ssize(items) - 1)];
  }

  Ints list(std::int64_t count, std::int64_t low, std::int64_t high) {
    Ints numbers(count);
    for (std::int64_t& number : numbers) {
      number = between(low, high);
    }
    return numbers;
  }

  Ints permutation(std::int64_t count) {
    Ints numbers(count);
    for (std::int64_t i = 0; i < count; ++i) {
      numbers[i] = i;
      std::swap(numbers[i], numbers[between(0, i)]);
    }
    return numbers;
  }

  /// Bell-shaped, with `spread` as its standard deviation.
  Tensor noise(const Shape& shape, float spread = 1, float centre = 0) {
    Floats elements(product(shape), centre);
    for (float& element : elements) {
      for (int i = 0; i < 3; ++i) {
        element += uniform(-spread, spread);
      }
    }
    return {shape, std::move(elements)};
  }

private:
  std::mt19937 engine_;
};

} // namespace qfuse::testing::random_graphs
