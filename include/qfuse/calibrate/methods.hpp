// How a range follows from a distribution.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/calibrate/distribution.hpp"
#include "qfuse/plan/parameters.hpp"
#include "qfuse/support/error.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The histogram of |x|, up to the bin of the largest.
inline std::vector<double> magnitudes(const Distribution& seen) {
  std::vector<double> counts(static_cast<std::size_t>(seen.peak() / seen.bin_width()) + 1);
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    counts[bin] =
        static_cast<double>(seen.counts[bin]) + static_cast<double>(seen.counts[bins + bin]);
  }
  counts.front() += static_cast<double>(seen.counts[zero_slots]);
  return counts;
}

/// The first bin at which the running count reaches a share of the whole.
inline std::size_t percentile_cut(std::vector<double> counts, double share = 0.99999) {
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return static_cast<std::size_t>(
      std::lower_bound(counts.begin(), counts.end(), share * counts.back()) - counts.begin());
}

/// The number of bins to keep that minimizes KL(P || Q). P is those bins with the tail added to the
/// last. Q is them without the tail, in a group for each step, each spread evenly over its
/// non-empty bins. Q is constant within a group, so running sums give each cut at a cost of one
/// term a group.
inline std::size_t entropy_cut(std::vector<double> counts, std::size_t groups = 128) {
  if (counts.size() <= groups) {
    return counts.size();
  }
  counts[0] = counts[1];
  const auto x_log_x = [](double x) { return x > 0 ? x * std::log(x) : 0; };
  struct Sums {
    double mass = 0;
    double filled = 0;
    double information = 0;
  };
  std::vector<Sums> below(1);
  for (const double count : counts) {
    const Sums last = below.back();
    below.push_back(
        {last.mass + count, last.filled + (count > 0 ? 1 : 0), last.information + x_log_x(count)});
  }
  const double total = below.back().mass;
  // The logarithm of Q for a group, by its width and start, since many cuts have that group.
  std::vector<double> levels((counts.size() / groups + 1) * counts.size(), -1);
  std::size_t best = counts.size();
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t cut = groups; cut <= counts.size(); ++cut) {
    const double tail = total - below[cut].mass;
    // The tail would land where Q is 0, and the divergence be infinite.
    if (counts[cut - 1] == 0) {
      continue;
    }
    double sum = below[cut - 1].information + x_log_x(counts[cut - 1] + tail);
    for (std::size_t group = 0; group < groups; ++group) {
      const std::size_t first = (group * cut + groups - 1) / groups;
      const std::size_t end = ((group + 1) * cut + groups - 1) / groups;
      if (const double mass = below[end].mass - below[first].mass; mass > 0) {
        double& level = levels[(end - first - 1) * counts.size() + first];
        level = level >= 0 ? level : std::log(mass / (below[end].filled - below[first].filled));
        sum -= (mass + (group + 1 == groups ? tail : 0)) * level;
      }
    }
    if (const double divergence = sum / total + std::log(below[cut].mass / total);
        divergence <= least + 1e-12) {
      least = std::min(least, divergence);
      best = cut;
    }
  }
  return best;
}

/// The squared error of clipping one side at each edge, in bin widths. A count lies mid-bin.
inline std::vector<double> clipping_errors(const Distribution& seen, std::size_t side) {
  std::vector<double> errors(bins + 1);
  double count = 0;
  double distance = 0;
  for (std::size_t edge = bins; edge-- > 0;) {
    const auto here = static_cast<double>(seen.counts[side + edge]);
    errors[edge] = errors[edge + 1] + 2 * distance + count + here / 4;
    distance += count + here / 2;
    count += here;
  }
  return errors;
}

/// Numbers that repeat, as over a plain background, in a bin that towers over its neighbours.
struct Spike {
  /// The middle of the bin, in bin widths.
  double size;
  double count;
};

/// Those within `low` bins under zero and `high` above it.
inline std::vector<Spike> spikes_of(const Distribution& seen, double total, std::size_t low,
                                    std::size_t high) {
  std::vector<Spike> spikes;
  for (const auto& [side, edge] : {std::pair(std::size_t{0}, high), std::pair(bins, low)}) {
    const auto at = [&, first = side](std::size_t bin) {
      return bin < bins ? static_cast<double>(seen.counts[first + bin]) : 0;
    };
    for (std::size_t bin = 2; bin < edge; ++bin) {
      if (const double excess = at(bin) - (at(bin - 2) + at(bin + 2));
          excess > std::max(total / 2048, 16.0)) {
        spikes.push_back({static_cast<double>(bin) + 0.5, excess});
      }
    }
  }
  return spikes;
}

/// The factor, up to 1.2, by which to widen a step so that spikes fall near integers. All numbers
/// of a spike err alike, which no sum or pool averages out, so their error counts eightfold.
inline double best_stretch(const std::vector<Spike>& spikes, double total, double step) {
  double best = 1;
  double least = std::numeric_limits<double>::infinity();
  for (int thousandths = 0; thousandths <= 200 && !spikes.empty(); ++thousandths) {
    const double stretch = 1 + thousandths / 1000.0;
    const double wider = step * stretch;
    double error = total * wider * wider / 12;
    for (const auto& [size, count] : spikes) {
      // Where in its bin a spike lies is not known, so within half a bin it may be exact.
      const double miss = std::max(std::fabs(size - std::round(size / wider) * wider) - 0.5, 0.0);
      error += 8 * count * miss * miss;
    }
    best = error < least ? stretch : best;
    least = std::min(least, error);
  }
  return best;
}

/// The size, in bin widths, of the number that is `rank` places from the largest on one side.
inline double ranked_size(const Distribution& seen, std::size_t side, std::uint64_t rank) {
  std::uint64_t count = 0;
  for (std::size_t bin = bins; bin-- > 0;) {
    if (count += seen.counts[side + bin]; count >= rank) {
      return static_cast<double>(bin);
    }
  }
  return 0;
}

/// Where a side should end for the numbers that other samples will have, or 0. A tail is taken to
/// fall off exponentially, as it does from its 4th to its 24th number. That counts only in a small
/// tensor, such as a pooled one, where `slope`, the growth of the rounding error with the range, is
/// small too.
inline double unseen_end(const Distribution& seen, std::size_t side, double slope) {
  const double near = ranked_size(seen, side, 4);
  const double far = ranked_size(seen, side, 24);
  const double length = far > 0 ? (near - far) / std::log(6.0) : 0;
  // Clipping d past the 4th number costs 2 * 4 * 2 length^2 exp(-d / length).
  return 16 * length > slope ? near + length * std::log(16 * length / slope) : 0;
}

/// Rounding costs step^2 / 12 for each number but zero, which is exact. Clipping counts twice. The
/// range is widened by `headroom`, and then to suit any spikes.
inline Range least_squares_range(const Distribution& seen, const Spec& spec, double headroom = 1) {
  const bool symmetric = spec.symmetric;
  const double steps = steps_of(spec);
  if (seen.peak() == 0) {
    return seen.range;
  }
  const std::vector<double> above = clipping_errors(seen, 0);
  const std::vector<double> under = clipping_errors(seen, bins);
  const double count = std::accumulate(seen.counts.begin(), seen.counts.end() - 1, 0.0);
  const auto error = [&](std::size_t low, std::size_t high) {
    const double step = static_cast<double>(low + high) / steps;
    return count * step * step / 12 + 2 * (under[low] + above[high]);
  };
  const auto best_edge = [](const auto& error_at) {
    std::size_t best = 0;
    for (std::size_t edge = 1; edge <= bins; ++edge) {
      best = error_at(edge) < error_at(best) ? edge : best;
    }
    return best;
  };
  std::size_t high = best_edge([&](std::size_t edge) { return error(edge, edge); });
  std::size_t low = high;
  // The error is convex, so improving each end in turn settles within a few rounds.
  for (int round = 0; round < 4 && !symmetric; ++round) {
    low = best_edge([&](std::size_t edge) { return error(edge, high); });
    high = best_edge([&](std::size_t edge) { return error(low, edge); });
  }
  const double width = seen.bin_width();
  // With more, the largest numbers are outliers, and the samples show the tail that counts.
  constexpr double few_numbers = 1 << 16;
  const double slope = count * static_cast<double>(low + high) / (6 * steps * steps);
  const auto end_at = [&](std::size_t edge, std::size_t side, double extreme) {
    const double end = std::min(extreme, static_cast<double>(edge) * width);
    const double unseen = count < few_numbers ? unseen_end(seen, side, slope) * width : 0;
    return std::clamp(unseen, end, 1.2 * end);
  };
  const double bottom = 0 - end_at(low, bins, -seen.range.min);
  const double top = end_at(high, 0, seen.range.max);
  const double step = (symmetric ? 2 * std::max(-bottom, top) : top - bottom) / steps;
  if (spec.power_of_two && step > 0) {
    // The best of those steps is one of the two around the best of all.
    const double down = std::exp2(std::floor(std::log2(step))) / step;
    const auto error_at = [&](double factor) {
      const auto edge = [&](double end) {
        return std::min(
            static_cast<std::size_t>(factor * (symmetric ? step * steps / 2 : end) / width), bins);
      };
      return count * std::pow(factor * step / width, 2) / 12 +
             2 * (under[edge(-bottom)] + above[edge(top)]);
    };
    const double factor = error_at(down) < error_at(2 * down) ? down : 1;
    return {static_cast<float>(bottom * factor), static_cast<float>(top * factor)};
  }
  const double stretch =
      headroom * best_stretch(spikes_of(seen, count, low, high), count, headroom * step / width);
  return {static_cast<float>(bottom * stretch), static_cast<float>(top * stretch)};
}

/// Other inputs pass the extremes of the samples, and the further, the fewer numbers those have
/// shown. 16 bits can spare up to one for that.
inline Range with_margin(const Distribution& seen) {
  const double count = std::reduce(seen.counts.begin(), seen.counts.end(), 1.0);
  const auto stretch = static_cast<float>(1 + std::min(256 / std::sqrt(count), 1.0));
  return {stretch * std::min(seen.range.min, 0.0F), stretch * std::max(seen.range.max, 0.0F)};
}

inline Range range_of(const Distribution& seen, Method method, const Spec& spec) {
  if (method == Method::mse && bit_width(spec.type) == 16 && !seen.counts.empty()) {
    return with_margin(seen);
  }
  // The steps of float8 grow with its numbers, and those of 16 bits are finer than the histogram's
  // bins. Clipping gains nothing in either.
  const bool never_clips = spec.type == ElementType::float8e4m3fn || steps_of(spec) > 2 * bins;
  if (method == Method::max || (never_clips && method != Method::percentile) || seen.peak() == 0) {
    return seen.range;
  }
  if (seen.counts.empty()) {
    throw DataError("these statistics have no histograms, so they serve only the max method");
  }
  if (method == Method::mse) {
    return least_squares_range(seen, spec);
  }
  const std::size_t cut =
      method == Method::entropy
          ? entropy_cut(magnitudes(seen), static_cast<std::size_t>(levels_of(spec.type).half()) + 1)
          : percentile_cut(magnitudes(seen));
  // Nearly all zeros give a cut that leaves nothing; the extremes serve better then.
  const auto edge = static_cast<float>(static_cast<double>(cut) * seen.bin_width());
  return cut == 0 ? seen.range
                  : Range{std::max(seen.range.min, -edge), std::min(seen.range.max, edge)};
}

} // namespace qfuse::detail
