// The numbers that a layer's integers can stand for, with a clipping range that is searched.
#pragma once
#include "qfuse/ops/weight_matrix.hpp"
#include "qfuse/plan/parameters.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace qfuse {

/// The integers that a weight may take.
struct GridForm {
  float lowest = -127;
  float highest = 127;
  /// Whether every zero point is 0.
  bool symmetric = true;
  /// How many rows share a scale; 0 for all.
  std::size_t block = 0;
  /// Two neighbours in a column must sum to 128 at most, or x86 without VNNI would saturate.
  bool bounds_pairs = false;
  /// These two are as in `Spec`.
  bool half_scales = false;
  bool signed_scales = false;
};

/// For a weight with a row for each input channel and a column for each output channel.
class WeightGrid {
public:
  /// Takes for each block of each column the range with the least squared error, in which a row
  /// counts by the `power` of its input. With none, all count alike. The weights must be finite.
  WeightGrid(const Matrix& weights, const GridForm& form, std::span<const float> power = {})
      : form_(form), width_(weights.width), height_(weights.height()),
        block_(form.block == 0 ? height_ : form.block), integers_(weights.numbers.size()) {
    for (std::size_t first = 0; first < height_; first += block_) {
      fit_block(weights, first, std::min(first + block_, height_), power);
    }
  }

  /// For a grid without blocks, before any row is rounded.
  void raise_scales(std::span<const float> least) {
    for (std::size_t i = 0; i < least.size(); ++i) {
      scales_[i] = std::max(scales_[i], least[i]);
    }
  }

  /// Stores the integers nearest to `numbers`, which belong to one row from column `first` on, and
  /// replaces each number by what its integer stands for. Rows may come in any order.
  void round(std::size_t row, std::size_t first, std::span<float> numbers) {
    const std::size_t start = row / block_ * width_ + first;
    std::int8_t* const own = &integers_[row * width_ + first];
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const float above = row > 0 ? (own - width_)[i] : 0.0F;
      const float below = row + 1 < height_ ? (own + width_)[i] : 0.0F;
      const float zero = zeros_[start + i];
      const float integer = nearest(numbers[i] / scales_[start + i] + zero, above, below);
      own[i] = static_cast<std::int8_t>(integer);
      numbers[i] = (integer - zero) * scales_[start + i];
    }
  }

  /// Shaped like the weight.
  [[nodiscard]] const std::vector<std::int8_t>& integers() const { return integers_; }
  /// A row for each block.
  [[nodiscard]] const std::vector<float>& scales() const { return scales_; }
  [[nodiscard]] const std::vector<float>& zero_points() const { return zeros_; }

private:
  /// The extremes of each column in a block, and 0.
  struct Extremes {
    float low = 0;
    float high = 0;
  };

  struct Step {
    float scale = 1;
    float zero = 0;
  };

  /// A neighbour that is not rounded yet is 0, and bounds nothing.
  [[nodiscard]] float nearest(float exact, float above, float below) const {
    float low = form_.lowest;
    float high = form_.highest;
    if (form_.bounds_pairs) {
      low = std::max(low, -128 - std::min(above, below));
      high = std::min(high, 128 - std::max(above, below));
    }
    // NaN becomes `low`.
    return static_cast<float>(detail::nearest_integer(std::min(std::max(low, exact), high)));
  }

  [[nodiscard]] Step step_for(Extremes range, float share) const {
    const auto [low, high] = range;
    if (!(high - low > 1e-30F)) {
      return {form_.half_scales ? 0x1p-24F : 1e-30F, 0};
    }
    const auto stored = [&](float scale) {
      return form_.half_scales ? detail::half_if_close(scale) : scale;
    };
    if (!form_.symmetric) {
      const float scale = stored(share * (high - low) / (form_.highest - form_.lowest));
      const float zero = (form_.highest + form_.lowest - share * (high + low) / scale) / 2;
      return {scale, nearest(zero, 0, 0)};
    }
    if (form_.signed_scales) {
      const float size = stored(share * std::max(-low, high) / -form_.lowest);
      return {high > -low ? -size : size, 0};
    }
    return {stored(share * std::max(high / form_.highest, low / form_.lowest)), 0};
  }

  [[nodiscard]] std::vector<Extremes> extremes(const Matrix& weights, std::size_t first,
                                               std::size_t end) const {
    std::vector<Extremes> ranges(width_);
    for (std::size_t row = first; row < end; ++row) {
      const float* own = weights.row(row).data();
      const float* other = form_.bounds_pairs && row > first ? own - width_ : nullptr;
      for (std::size_t i = 0; i < width_; ++i) {
        const float pair = other != nullptr ? own[i] + other[i] : 0;
        ranges[i] = {std::min({ranges[i].low, own[i], pair}),
                     std::max({ranges[i].high, own[i], pair})};
      }
    }
    return ranges;
  }

  void fit_block(const Matrix& weights, std::size_t first, std::size_t end,
                 std::span<const float> power) {
    // With more levels, a clipped weight costs as much as more roundings do.
    const int trials = form_.highest - form_.lowest < 16 ? 8 : 3;
    // A signed scale clips the other end, which has one level less, unless the range is wider.
    const float widest = form_.signed_scales ? -form_.lowest / form_.highest : 1;
    const std::vector<Extremes> ranges = extremes(weights, first, end);
    const std::size_t start = scales_.size();
    scales_.resize(start + width_);
    zeros_.resize(start + width_);
    std::vector<float> least(width_);
    std::vector<Step> steps(width_);
    for (int trial = 0; trial < trials; ++trial) {
      for (std::size_t i = 0; i < width_; ++i) {
        steps[i] = step_for(ranges[i], widest - 0.04F * static_cast<float>(trial));
      }
      std::vector<float> errors(width_);
      std::vector<float> previous(width_);
      for (std::size_t row = first; row < end; ++row) {
        const float* own = weights.row(row).data();
        for (std::size_t i = 0; i < width_; ++i) {
          const auto [scale, zero] = steps[i];
          previous[i] = nearest(own[i] / scale + zero, previous[i], 0);
          const float error = (previous[i] - zero) * scale - own[i];
          errors[i] += (power.empty() ? 1 : power[row]) * error * error;
        }
      }
      for (std::size_t i = 0; i < width_; ++i) {
        if (trial == 0 || errors[i] < least[i]) {
          least[i] = errors[i];
          scales_[start + i] = steps[i].scale;
          zeros_[start + i] = steps[i].zero;
        }
      }
    }
  }

  GridForm form_;
  std::size_t width_;
  std::size_t height_;
  std::size_t block_;
  std::vector<float> scales_;
  std::vector<float> zeros_;
  std::vector<std::int8_t> integers_;
};

namespace detail {

/// One weight to round, with what its layer reads.
struct RoundingJob {
  /// A row for each token or pixel, with a column for each row of the weight.
  const Matrix* inputs;
  /// What to add to the diagonal of the mean of x x^T over those rows. All of it is positive.
  std::span<const float> damping;
  const Matrix* weights;
  /// Every row of the weight must go through its `round`.
  WeightGrid* grid;
  /// For a convolution, whose rows are the input channels once for each tap: for each channel, how
  /// much the sum of its taps' errors counts on top of what the inputs show.
  std::span<const float> kernel_sums{};
};

} // namespace detail
} // namespace qfuse
