// The noise that 8 bits add to the products that read one tensor, for each granularity of scaling
// that tensor. It is found by rounding sampled rows, and needs no matrix product: the error of
// channel k reaches the result in proportion to the weights that read k.
#pragma once

#include "qfuse/measure/channels.hpp"
#include "qfuse/pipeline/row_samples.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Which numbers of an activation share a scale.
enum class Granularity : std::uint8_t {
  none, ///< It stays float.
  feed,
  row,       ///< Each row is divided by its peak, and then the feed decides the range.
  row_alone, ///< The same with the range [-1, 1], so that no row depends on another.
  block,
};

/// The few channels that are, in some token, twenty times as large as a usual row's peak. Later
/// layers cancel such numbers, but not their rounding errors, so not even their weights may be
/// rounded. Where they are many, whole rows are outliers, and there are none.
inline Ints huge_channels(const RowSample& sample) {
  constexpr std::size_t most = 16;
  std::vector<double> peaks;
  for (const FeedRows& feed : sample) {
    for (std::size_t t = 0; t < feed.rows.height(); ++t) {
      peaks.push_back(largest_size(feed.rows.row(t)));
    }
  }
  std::erase(peaks, 0.0);
  const double bar = 20 * median(std::move(peaks));
  const std::size_t depth = sample.front().rows.width;
  Ints channels;
  for (std::size_t k = 0; k < depth; ++k) {
    if (std::ranges::any_of(sample, [&](const FeedRows& feed) {
          return std::max(feed.highs[k], -feed.lows[k]) > bar;
        })) {
      channels.push_back(static_cast<std::int64_t>(k));
    }
  }
  return channels.size() <= std::min(most, depth / 16) ? channels : Ints();
}

inline RowSample without_channels(RowSample sample, const Ints& channels) {
  for (FeedRows& feed : sample) {
    for (const std::int64_t channel : channels) {
      const auto k = static_cast<std::size_t>(channel);
      feed.lows[k] = feed.highs[k] = 0;
      for (std::size_t t = 0; t < feed.rows.height(); ++t) {
        feed.rows.row(t)[k] = 0;
      }
    }
  }
  return sample;
}

/// A noise is the mean over the rows of the squared error, summed over the outputs.
class ProductNoise {
public:
  struct Scales {
    /// One for each channel, or none.
    std::vector<double> factors;
    double noise = 0;
  };

  /// The sample must have rows and extremes, and outlive this.
  ProductNoise(const std::vector<WeightMatrix>& layers, const RowSample& sample)
      : sample_(&sample), depth_(layers.front().input().count), weight_power_(depth_),
        peaks_(depth_) {
    for (const WeightMatrix& layer : layers) {
      add_weights(layer);
    }
    Matrix rows = joined_rows(sample);
    shares_ = damp_outlier_rows(rows, sample.size());
    moments_ = column_moments(rows);
    for (const FeedRows& feed : sample) {
      for (std::size_t k = 0; k < depth_; ++k) {
        peaks_[k] = std::max<double>({peaks_[k], feed.highs[k], -feed.lows[k]});
      }
    }
  }

  /// The size of the results, in the same terms.
  [[nodiscard]] double signal() const {
    double sum = 0;
    for (std::size_t k = 0; k < depth_; ++k) {
      sum += weight_power_[k] * (moments_[k].variance() + moments_[k].mean() * moments_[k].mean());
    }
    return sum;
  }

  [[nodiscard]] double plain(Granularity granularity) const {
    return noise(granularity, std::vector(depth_, 1.0F));
  }

  /// The best of some scales that make a channel's size meet that of its weights part of the way,
  /// or none unless they remove a tenth of the noise.
  [[nodiscard]] Scales best_scales(Granularity granularity) const {
    Scales best{{}, plain(granularity)};
    double to_beat = 0.9 * best.noise;
    std::vector<double> spreads;
    std::vector<double> norms;
    for (std::size_t k = 0; k < depth_; ++k) {
      spreads.push_back(std::sqrt(moments_[k].squares / std::max(moments_[k].count, 1.0)));
      norms.push_back(std::sqrt(weight_power_[k]));
    }
    norms = relative(std::move(norms), 0.05);
    for (const std::vector<double>& sizes : {relative(peaks_, 0.5), relative(spreads, 0.5)}) {
      for (const double strength : {0.35, 0.5, 0.7}) {
        std::vector<float> scales(depth_);
        for (std::size_t k = 0; k < depth_; ++k) {
          scales[k] = static_cast<float>(std::pow(norms[k] / sizes[k], strength));
        }
        if (const double found = noise(granularity, scales); found < to_beat) {
          best = {{scales.begin(), scales.end()}, to_beat = found};
        }
      }
    }
    return best;
  }

private:
  static constexpr std::size_t block_size = 128;

  /// Over the median. `doubt` of it is added, since other samples may excite a channel that is
  /// small.
  static std::vector<double> relative(std::vector<double> sizes, double doubt) {
    const double usual = std::max({median(sizes), 1e-3 * std::ranges::max(sizes), 1e-30});
    for (double& size : sizes) {
      size = (size / usual + doubt) / (1 + doubt);
    }
    return sizes;
  }

  /// A few columns stand for all in the noise of the weights.
  void add_weights(const WeightMatrix& layer) {
    const std::size_t outputs = layer.outputs();
    const std::size_t kept = std::min<std::size_t>(outputs, 96);
    const std::span weights = layer.weight().view<float>();
    layer.for_each([&](std::size_t index, std::size_t in, std::size_t) {
      weight_power_[in] += double{weights[index]} * weights[index];
    });
    const bool by_rows = LinearLayer(layer.layer()).transposes_weight();
    for (std::size_t i = 0; i < kept; ++i) {
      const std::size_t out = i * outputs / kept;
      Column& column = columns_.emplace_back(Column{
          std::vector<float>(depth_), static_cast<double>(outputs) / static_cast<double>(kept)});
      for (std::size_t k = 0; k < depth_; ++k) {
        column.weights[k] = weights[by_rows ? out * depth_ + k : k * outputs + out];
      }
    }
  }

  [[nodiscard]] double noise(Granularity granularity, const std::vector<float>& scales) const {
    return (granularity == Granularity::none ? 0 : input_noise(granularity, scales)) +
           weight_noise(granularity == Granularity::block, scales);
  }

  /// Without blocks, the sums of neighbours decide the scale too.
  [[nodiscard]] double weight_noise(bool by_blocks, const std::vector<float>& scales) const {
    const std::size_t run = by_blocks ? block_size : depth_;
    double sum = 0;
    for (std::size_t first = 0; first < depth_; first += run) {
      const std::size_t end = std::min(first + run, depth_);
      double power = 0;
      for (std::size_t k = first; k < end; ++k) {
        power += moments_[k].variance() * scales[k] * scales[k];
      }
      for (const Column& column : columns_) {
        float most = 0;
        float previous = 0;
        for (std::size_t k = first; k < end; ++k) {
          const float weight = column.weights[k] / scales[k];
          most = std::max({most, std::fabs(weight), by_blocks ? 0 : std::fabs(weight + previous)});
          previous = weight;
        }
        sum += column.count * power * most * most / (127.0 * 127 * 12);
      }
    }
    return sum;
  }

  static Range widened(Range range, float low, float high) {
    return {std::min(range.min, low), std::max(range.max, high)};
  }

  static Range range_of(std::span<const float> lows, std::span<const float> highs,
                        std::span<const float> scales) {
    Range range{0, 0};
    for (std::size_t k = 0; k < lows.size(); ++k) {
      range = widened(range, lows[k] * scales[k], highs[k] * scales[k]);
    }
    return range;
  }

  static float peak_of(Range range) { return std::max({range.max, -range.min, 1e-30F}); }

  /// For `Granularity::row` it is in units of each row's peak.
  static Range feed_range(const FeedRows& feed, Granularity granularity,
                          std::span<const float> scales) {
    if (granularity != Granularity::row) {
      return range_of(feed.lows, feed.highs, scales);
    }
    Range all{0, 0};
    for (std::size_t t = 0; t < feed.rows.height(); ++t) {
      const Range own = range_of(feed.rows.row(t), feed.rows.row(t), scales);
      all = widened(all, own.min / peak_of(own), own.max / peak_of(own));
    }
    return all;
  }

  [[nodiscard]] double input_noise(Granularity granularity,
                                   const std::vector<float>& scales) const {
    const std::size_t run = granularity == Granularity::block ? block_size : depth_;
    std::vector<double> errors(depth_);
    auto share = shares_.begin();
    for (const FeedRows& feed : *sample_) {
      const Range range = granularity == Granularity::row_alone
                              ? Range{-1, 1}
                              : feed_range(feed, granularity, scales);
      for (std::size_t t = 0; t < feed.rows.height(); ++t, ++share) {
        for (std::size_t first = 0; first < depth_; first += run) {
          const std::span part = feed.rows.row(t).subspan(first, std::min(run, depth_ - first));
          const std::span factors = std::span(scales).subspan(first);
          const float peak =
              granularity >= Granularity::row ? peak_of(range_of(part, part, factors)) : 1;
          const float levels =
              granularity == Granularity::block ? 1 / 127.0F : (range.max - range.min) / 255;
          const float step = std::max(peak * levels, 1e-30F);
          for (std::size_t k = 0; k < part.size(); ++k) {
            const float exact = part[k] * factors[k];
            const double error =
                *share * (static_cast<float>(nearest_integer(exact / step)) * step - exact);
            errors[first + k] += error * error;
          }
        }
      }
    }
    double sum = 0;
    for (std::size_t k = 0; k < depth_; ++k) {
      sum += errors[k] * weight_power_[k] / (double{scales[k]} * scales[k]);
    }
    return sum / static_cast<double>(shares_.size());
  }

  struct Column {
    std::vector<float> weights;
    /// How many it stands for.
    double count;
  };

  const RowSample* sample_;
  std::size_t depth_;
  /// For each channel, the sum of the squares of the weights that read it.
  std::vector<double> weight_power_;
  std::vector<double> peaks_;
  std::vector<Column> columns_;
  /// What `damp_outlier_rows` multiplied each row by.
  std::vector<float> shares_;
  std::vector<Moments> moments_;
};

} // namespace qfuse::detail
