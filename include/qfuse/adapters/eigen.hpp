// GPTQ, with Eigen's linear algebra. A weight's rows are rounded one after another, and each takes
// up the errors of those before it, as far as their inputs are correlated with its own. With
// H = E[x x^T] = L D L^T and ones on the diagonal of L, from the last row to the first:
//   q_k = round(w_k + sum over j > k of L_jk (w_j - q_j))
// That is GPTQ's result, and needs one factorization and no inverse.
#pragma once

#include "qfuse/emit/weight_grid.hpp"
#include "qfuse/pipeline/options.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <vector>

namespace qfuse {
namespace detail::eigen {

using Eigen::Index;
using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Errors are passed on within runs of at most this many input channels, so H takes 64 MiB at most.
inline constexpr Index most_channels = 4096;
/// Most of what a convolution gains lies within each kernel, so its runs can be shorter.
inline constexpr Index most_window_channels = 1152;
/// Output channels do not interact, and this many are in memory at a time.
inline constexpr Index panel_width = 512;
/// This many rows take up the earlier errors in one product.
inline constexpr Index batch_height = 32;

inline Eigen::Map<const RowMajor> mapped(const Matrix& matrix) {
  return {matrix.numbers.data(), static_cast<Index>(matrix.height()),
          static_cast<Index>(matrix.width)};
}

/// L, for these channels in this order. If H cannot be factored it is the identity, which rounds to
/// nearest.
inline Eigen::MatrixXf feedback(const RoundingJob& job, const std::vector<Index>& channels) {
  const auto inputs = mapped(*job.inputs);
  const Index size = std::ssize(channels);
  Eigen::MatrixXf factor = Eigen::MatrixXf::Zero(size, size);
  for (Index first = 0; first < inputs.rows(); first += panel_width) {
    const Index count = std::min(panel_width, inputs.rows() - first);
    const Eigen::MatrixXf part = inputs(Eigen::seqN(first, count), channels).transpose();
    factor.selfadjointView<Eigen::Lower>().rankUpdate(part, 1 / static_cast<float>(inputs.rows()));
  }
  const Index width = std::ssize(job.kernel_sums);
  for (Index k = 0; k < size; ++k) {
    factor(k, k) += job.damping[channels[k]];
    for (Index j = k; width != 0 && j < size; ++j) {
      const bool is_own = channels[j] % width == channels[k] % width;
      factor(j, k) += is_own ? job.kernel_sums[channels[k] % width] : 0;
    }
  }
  if (const Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>> in_place(factor);
      in_place.info() != Eigen::Success || !factor.allFinite()) {
    return Eigen::MatrixXf::Identity(size, size);
  }
  for (Index k = 0; k < size; ++k) {
    factor.col(k) /= float{factor(k, k)};
  }
  return factor;
}

inline void round_panel(const RoundingJob& job, const std::vector<Index>& channels,
                        const Eigen::MatrixXf& factor, Index column, Index width) {
  const Index size = std::ssize(channels);
  // A row holds its weights until it is rounded, and then their errors.
  RowMajor rows = mapped(*job.weights)(channels, Eigen::seqN(column, width));
  for (Index end = size; end > 0; end -= batch_height) {
    const Index first = std::max<Index>(end - batch_height, 0);
    RowMajor wanted = rows.middleRows(first, end - first);
    wanted.noalias() +=
        factor.block(end, first, size - end, end - first).transpose() * rows.bottomRows(size - end);
    for (Index k = end; k-- > first;) {
      auto row = wanted.row(k - first);
      for (Index j = k + 1; j < end; ++j) {
        row += factor(j, k) * rows.row(j);
      }
      job.grid->round(static_cast<std::size_t>(channels[k]), static_cast<std::size_t>(column),
                      {row.data(), static_cast<std::size_t>(width)});
      rows.row(k) -= row;
    }
  }
}

inline void compensate(const RoundingJob& job) {
  const auto weights = mapped(*job.weights);
  const Eigen::RowVectorXf power = mapped(*job.inputs).colwise().squaredNorm();
  const Index width = job.kernel_sums.empty() ? weights.rows() : std::ssize(job.kernel_sums);
  const Index longest = job.kernel_sums.empty() ? most_channels : most_window_channels;
  const Index runs = std::min((weights.rows() + longest - 1) / longest, width);
  for (Index run = 0; run < runs; ++run) {
    std::vector<Index> channels;
    for (Index channel = run * width / runs; channel < (run + 1) * width / runs; ++channel) {
      for (Index row = channel; row < weights.rows(); row += width) {
        channels.push_back(row);
      }
    }
    // The channels with the most power are rounded first, while many others can still take up their
    // errors.
    std::stable_sort(channels.begin(), channels.end(),
                     [&](Index a, Index b) { return power[a] < power[b]; });
    const Eigen::MatrixXf factor = feedback(job, channels);
    for (Index column = 0; column < weights.cols(); column += panel_width) {
      round_panel(job, channels, factor, column, std::min(panel_width, weights.cols() - column));
    }
  }
}

} // namespace detail::eigen

/// For `QuantizeOptions::rounding`: GPTQ's error compensation.
inline Rounding gptq() { return {&detail::eigen::compensate}; }

} // namespace qfuse
