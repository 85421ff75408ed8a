// What each channel of an activation holds.
#pragma once
#include "qfuse/measure/energy.hpp"
#include "qfuse/ops/weight_matrix.hpp"
#include "qfuse/runtime/collector.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;
  double peak = 0;
  double feeds = 0;
  /// The sum of each feed's own peak.
  double peaks = 0;

  Moments& operator+=(const Moments& other) {
    *this = {count + other.count,        sum + other.sum,     squares + other.squares,
             std::max(peak, other.peak), feeds + other.feeds, peaks + other.peaks};
    return *this;
  }

  [[nodiscard]] double usual_peak() const { return feeds > 0 ? peaks / feeds : 0; }
  [[nodiscard]] double mean() const { return count > 0 ? sum / count : 0; }
  [[nodiscard]] double variance() const {
    return count > 0 ? std::max(squares / count - mean() * mean(), 0.0) : 0;
  }
};

using ChannelMoments = std::map<Channels, std::vector<Moments>>;

/// How many elements of one channel lie side by side, or 0 if the tensor has no such channels.
inline std::size_t channel_run(const Tensor& tensor, const Channels& channels) {
  const Shape& shape = tensor.shape();
  if (shape.size() < 2 || tensor.size() == 0 || tensor.element_type() != ElementType::float32 ||
      std::cmp_not_equal(channels.last ? shape.back() : shape[1], channels.count)) {
    return 0;
  }
  return channels.last ? 1 : tensor.size() / static_cast<std::size_t>(shape[0]) / channels.count;
}

/// Of one feed. `moments` starts empty.
inline void add_moments(const Tensor& tensor, const Channels& channels, Moments* moments) {
  const std::size_t run = channel_run(tensor, channels);
  if (run == 0) {
    return;
  }
  const float* next = tensor.view<float>().data();
  for (const float* const end = next + tensor.size(); next != end;) {
    for (std::size_t channel = 0; channel < channels.count; ++channel) {
      Moments seen{static_cast<double>(run)};
      for (const float* const stop = next + run; next != stop; ++next) {
        const double number = *next;
        if (!is_ordinary(number)) {
          --seen.count;
          continue;
        }
        seen.sum += number;
        seen.squares += number * number;
        seen.peak = std::max(seen.peak, std::fabs(number));
      }
      moments[channel] += seen;
    }
  }
  for (Moments& channel : std::span(moments, channels.count)) {
    channel.feeds = channel.count > 0 ? 1 : 0;
    channel.peaks = channel.peak;
  }
}

/// Sums the moments of the tensors that it is handed, which are those of `wanted` in order.
class ChannelCollector {
public:
  explicit ChannelCollector(std::vector<Channels> wanted) : wanted_(std::move(wanted)) {}

  [[nodiscard]] std::vector<ValueAt> values() const {
    std::vector<ValueAt> values;
    values.reserve(wanted_.size());
    for (const Channels& channels : wanted_) {
      values.push_back({{}, channels.value});
    }
    return values;
  }

  void operator()(const Collected& found) {
    std::vector<Moments> seen;
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      seen.resize(seen.size() + wanted_[i].count);
      add_moments(found.tensors[i], wanted_[i], &seen[seen.size() - wanted_[i].count]);
    }
    total_.add(found.index, std::move(seen));
  }

  [[nodiscard]] ChannelMoments moments() const {
    ChannelMoments moments;
    for (std::span rest(total_.sums()); const Channels& channels : wanted_) {
      moments[channels].assign(rest.begin(), rest.first(channels.count).end());
      rest = rest.subspan(channels.count);
    }
    return moments;
  }

private:
  std::vector<Channels> wanted_;
  OrderedSum<Moments> total_;
};

/// A layer's result or error, once its bias has taken a shift back.
inline Tensor less_shift(const Tensor& error, Node layer, const std::vector<double>& shift) {
  const std::size_t run = channel_run(error, {{}, layer.is("MatMul"), shift.size()});
  if (run == 0) {
    return error;
  }
  std::vector<float> numbers = error.to_vector<float>();
  for (auto next = numbers.begin(); next != numbers.end();) {
    for (const double mean : shift) {
      for (const auto end = next + static_cast<std::ptrdiff_t>(run); next != end; ++next) {
        *next -= static_cast<float>(mean);
      }
    }
  }
  return {error.shape(), std::move(numbers)};
}

inline double median(std::vector<double> numbers) {
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  std::nth_element(numbers.begin(), middle, numbers.end());
  return numbers.empty() ? 0 : *middle;
}

} // namespace qfuse::detail
