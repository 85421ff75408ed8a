// The one way to round a weight by samples of its layer's input.
#pragma once

#include "qfuse/pipeline/row_samples.hpp"
#include "qfuse/support/file.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// What a layer's weight is fitted to.
class InputRows {
public:
  /// `taps` is the size of a convolution's kernel, and 0 for a product.
  InputRows(Matrix rows, std::size_t feeds, std::size_t taps = 0) : rows_(std::move(rows)) {
    damp_outlier_rows(rows_, feeds);
    const std::vector<Moments> moments = column_moments(rows_);
    const auto depth = static_cast<double>(rows_.width);
    double usual = 0;
    for (const Moments& channel : moments) {
      usual += channel.variance() / depth;
    }
    // With fewer rows than channels, most of the correlations that they show are chance, and the
    // rows of one feed are too alike to count in full. Means are left out of the damping, since
    // they are known well, and a large one must not be damped away.
    const std::size_t evidence = std::min(rows_.height(), (taps == 0 ? 32 : 256) * feeds);
    const double doubt = 0.15 * depth / static_cast<double>(std::max<std::size_t>(evidence, 1));
    for (const Moments& channel : moments) {
      damping_.push_back(static_cast<float>(doubt * (channel.variance() + usual) + 0.01 * usual +
                                            1e-4 * channel.mean() * channel.mean()));
      power_.push_back(static_cast<float>(channel.variance()) + damping_.back());
    }
    // What is the same under all taps also survives the pools and kernels that follow, while the
    // rest of a layer's noise averages out.
    kernel_sums_.resize(taps > 1 ? rows_.width / taps : 0);
    for (std::size_t k = 0; taps > 1 && k < rows_.width; ++k) {
      kernel_sums_[k % kernel_sums_.size()] += 2 * power_[k] / static_cast<float>(taps);
    }
    varies_ = usual > 1e-20 && usual < 1e20;
  }

  /// False if there is nothing to learn from the rows.
  [[nodiscard]] bool varies() const { return varies_; }

  /// By which the errors of a weight's rows count.
  [[nodiscard]] std::span<const float> power() const { return power_; }

  /// Rounds all of `weights`, which has a row for each column of the rows.
  [[nodiscard]] WeightGrid round(const Matrix& weights, WeightGrid grid, Rounding rounding) const {
    if (rounding.compensate != nullptr && varies_) {
      rounding.compensate({&rows_, damping_, &weights, &grid, kernel_sums_});
      return grid;
    }
    std::vector<float> row;
    for (std::size_t k = 0; k < weights.height(); ++k) {
      row.assign(weights.row(k).begin(), weights.row(k).end());
      grid.round(k, 0, row);
    }
    return grid;
  }

private:
  Matrix rows_;
  std::vector<float> damping_;
  std::vector<float> power_;
  std::vector<float> kernel_sums_;
  bool varies_ = false;
};

/// Serves the layers that read one tensor in the same way.
class Rounder {
public:
  Rounder(const WeightMatrix& layer, RowSample sample) {
    const std::size_t feeds = sample.size();
    const std::size_t taps = layer.layer().is("Conv") ? layer.taps() : 0;
    Matrix all = joined_rows(std::exchange(sample, {}));
    if (layer.groups() == 1) {
      groups_.emplace_back(std::move(all), feeds, taps);
      return;
    }
    for (std::size_t group = 0; group < layer.groups(); ++group) {
      Matrix own{layer.depth()};
      for (std::size_t t = 0; t < all.height(); ++t) {
        std::ranges::copy(all.row(t).subspan(group * own.width, own.width),
                          std::back_inserter(own.numbers));
      }
      groups_.emplace_back(std::move(own), feeds, taps);
    }
  }

  /// Empty if the rows show nothing, or if the weight is not finite, which the inserter refuses.
  [[nodiscard]] std::optional<Integers> round(const Layer& layer, Rounding rounding) const {
    if (std::ranges::none_of(groups_, &InputRows::varies) ||
        !std::ranges::all_of(layer.weights.weight().view<float>(), is_ordinary)) {
      return std::nullopt;
    }
    std::vector<WeightGrid> grids;
    for (const InputRows& rows : groups_) {
      const Matrix weights = layer.weights.matrix(grids.size());
      grids.push_back(
          rows.round(weights, layer.grid(weights, grids.size(), rows.power()), rounding));
    }
    return layer.integers(grids);
  }

private:
  std::vector<InputRows> groups_;
};

/// Gives equal weights one address. Two branches that were rescaled alike have a copy each.
class EqualWeights {
public:
  const Tensor* first_like(const Tensor& weight) {
    std::vector<const Tensor*>& alike =
        seen_[as_text(weight.bytes().first(std::min<std::size_t>(weight.bytes().size(), 64)))];
    const auto same =
        std::ranges::find_if(alike, [&](const Tensor* other) { return *other == weight; });
    return same != alike.end() ? *same : alike.emplace_back(&weight);
  }

private:
  std::map<std::string_view, std::vector<const Tensor*>> seen_;
};

} // namespace qfuse::detail
