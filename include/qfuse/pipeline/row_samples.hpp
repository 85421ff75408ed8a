// Rows of the tensors that products read, sampled from the feeds within a bound on memory.
#pragma once

#include "qfuse/measure/channels.hpp"
#include "qfuse/measure/patches.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/runtime/checkpoint.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <iterator>
#include <map>
#include <mutex>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// What one feed gave of one tensor.
struct FeedRows {
  /// Some of its rows. None holds NaN or a mask.
  Matrix rows;
  /// How many it had.
  std::size_t height = 0;
  /// If asked for, the extremes of each channel over all of them.
  std::vector<float> lows{};
  std::vector<float> highs{};
  /// Whether NaN or a mask was seen.
  bool has_strays = false;
};

/// In the order of the feeds, without those that never computed the tensor.
using RowSample = std::vector<FeedRows>;

struct RowRequest {
  /// Their rows are pooled.
  std::vector<ValueAt> values;
  std::size_t width = 0;
  /// About how many to keep.
  std::size_t rows = 0;
  bool extremes = false;
  /// If set, the rows are what this Conv's window covers.
  Node conv{};
};

inline constexpr std::size_t most_fitting_feeds = 1024;

/// Eight rows for each of the weight's own.
inline RowRequest rows_for_fitting(const Layer& layer) {
  const Node node = layer.node();
  const std::size_t depth = layer.weights.depth();
  const std::size_t groups = layer.weights.groups();
  return {.values = {{layer.at.path, node.input(0).id()}},
          .width = depth * groups,
          .rows = node.is("Conv")
                      ? std::clamp<std::size_t>(8 * depth, groups > 1 ? 512 : 2048, 4096)
                      : std::clamp<std::size_t>(8 * depth, 2048, 8192),
          .conv = node.is("Conv") ? node : Node{}};
}

inline void note_extremes(std::span<const float> numbers, FeedRows& seen) {
  const std::size_t width = seen.rows.width;
  seen.lows.resize(width);
  seen.highs.resize(width);
  for (; !numbers.empty(); numbers = numbers.subspan(width)) {
    for (std::size_t k = 0; k < width; ++k) {
      const float number = is_ordinary(numbers[k]) ? numbers[k] : 0;
      seen.has_strays = seen.has_strays || !is_ordinary(numbers[k]);
      seen.lows[k] = std::min(seen.lows[k], number);
      seen.highs[k] = std::max(seen.highs[k], number);
    }
  }
}

inline float largest_size(std::span<const float> numbers) {
  float most = 0;
  for (const float number : numbers) {
    most = std::max(most, std::fabs(number));
  }
  return most;
}

/// One row from each of `quota` equal stretches. A row that is many times as large as that one is
/// never passed over.
inline FeedRows rows_of(const Tensor& tensor, const RowRequest& request, std::size_t quota,
                        std::size_t feed) {
  FeedRows seen{{request.width}};
  if (request.conv) {
    if (Matrix rows = patches_of(request.conv, tensor, quota, feed);
        rows.height() != 0 && std::ranges::all_of(rows.numbers, is_ordinary)) {
      seen.height = rows.height();
      seen.rows = std::move(rows);
    }
    return seen;
  }
  if (tensor.element_type() != ElementType::float32 || tensor.size() % request.width != 0) {
    return seen;
  }
  const std::span numbers = tensor.view<float>();
  seen.height = numbers.size() / request.width;
  const std::size_t count = std::min(quota, seen.height);
  seen.rows.numbers.reserve(count * request.width);
  const auto row_at = [&](std::size_t t) {
    return numbers.subspan(t * request.width, request.width);
  };
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t first = i * seen.height / count;
    const std::size_t end = (i + 1) * seen.height / count;
    std::span row = row_at(stratified(i, count, seen.height, feed));
    float bar = 30 * largest_size(row);
    for (std::size_t other = first; bar > 0 && other < end; ++other) {
      if (const float size = largest_size(row_at(other)); size > bar) {
        bar = size;
        row = row_at(other);
      }
    }
    if (std::ranges::all_of(row, is_ordinary)) {
      seen.rows.numbers.insert(seen.rows.numbers.end(), row.begin(), row.end());
    }
  }
  if (request.extremes) {
    note_extremes(numbers, seen);
  }
  return seen;
}

/// One pass for as many of the requests, from the first on, as fit `allowance` bytes. It starts
/// with all, and gives up the last whenever there is too much. The first is always kept.
inline std::vector<RowSample> sample_some_rows(const Draft& draft, Context& context,
                                               std::span<const RowRequest> requests,
                                               std::size_t feeds, std::size_t allowance,
                                               Checkpoint* checkpoint) {
  std::vector<ValueAt> values;
  for (const RowRequest& request : requests) {
    values.insert(values.end(), request.values.begin(), request.values.end());
  }
  std::mutex mutex;
  std::vector<std::map<std::pair<std::size_t, std::size_t>, FeedRows>> held(requests.size());
  std::vector<std::size_t> sizes(requests.size());
  std::size_t total = 0;
  const auto take = [&](const Collected& found) {
    auto tensor = found.tensors.begin();
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const RowRequest& request = requests[i];
      const std::size_t parts = feeds * request.values.size();
      for (std::size_t part = 0; part < request.values.size(); ++part) {
        FeedRows seen =
            rows_of(*tensor++, request, (request.rows + parts - 1) / parts, found.index);
        const std::size_t size = sizeof(float) * (seen.rows.numbers.size() + 2 * seen.lows.size());
        const std::lock_guard lock(mutex);
        if (i >= held.size()) {
          return;
        }
        sizes[i] += size;
        total += size;
        held[i].emplace(std::pair(found.index, part), std::move(seen));
        for (; total > allowance && held.size() > 1; held.pop_back()) {
          total -= sizes[held.size() - 1];
        }
      }
    }
  };
  context.collect(draft, values, take, {"sampling rows", feeds, 1, checkpoint});
  std::vector<RowSample> samples(held.size());
  for (std::size_t i = 0; i < held.size(); ++i) {
    for (auto& entry : held[i]) {
      if (entry.second.height != 0) {
        samples[i].push_back(std::move(entry.second));
      }
    }
  }
  return samples;
}

inline double bytes_asked(const RowRequest& request) {
  return static_cast<double>(sizeof(float) * request.rows * request.width);
}

inline double bytes_held(const RowSample& sample) {
  double bytes = 0;
  for (const FeedRows& feed : sample) {
    bytes += static_cast<double>(sizeof(float) * feed.rows.numbers.size());
  }
  return bytes;
}

/// The places of the requests, in the order in which their values are computed.
inline std::vector<std::size_t> front_to_back(const Draft& draft,
                                              std::span<const RowRequest> requests) {
  std::map<NodeId, std::size_t> ranks;
  for (const Node node : draft.model().graph.nodes()) {
    ranks.emplace(node.id(), ranks.size() + 1);
  }
  std::vector<std::size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) {
    const ValueAt& first = requests[i].values.front();
    return ranks[first.path.empty() ? draft.model().graph[first.id].producer().id()
                                    : first.path.front().first];
  });
  return order;
}

/// Calls `use(index of a request, its sample)` for each, perhaps from several threads. It reads the
/// first `most_feeds`, a few layers at a time, so as to hold no more than `allowance` bytes of
/// rows. By default those go by the model's size.
inline void sample_rows(const Draft& draft, Context& context, std::span<const RowRequest> requests,
                        std::size_t most_feeds,
                        const std::function<void(std::size_t, RowSample)>& use,
                        std::size_t allowance = 0) {
  allowance = allowance != 0 ? allowance : allowance_for(draft.model().graph);
  const std::size_t feeds = requests.empty() ? 0 : std::min(context.feeds(), most_feeds);
  const std::vector<std::size_t> order = front_to_back(draft, requests);
  Checkpoint checkpoint(allowance);
  // The samples may have fewer rows than are asked for.
  double room = 0.9 * static_cast<double>(allowance);
  for (std::size_t done = 0; done < order.size();) {
    std::vector<RowRequest> some;
    double asked = 0;
    for (const std::size_t i : std::span(order).subspan(done)) {
      if (asked + bytes_asked(requests[i]) > room && !some.empty()) {
        break;
      }
      asked += bytes_asked(some.emplace_back(requests[i]));
    }
    std::vector<RowSample> samples = sample_some_rows(
        draft, context, some, feeds, allowance, some.size() < order.size() ? &checkpoint : nullptr);
    const double held =
        std::transform_reduce(samples.begin(), samples.end(), 1.0, std::plus(), bytes_held);
    room = samples.size() == some.size() ? 0.9 * static_cast<double>(allowance) * asked / held
                                         : room / 2;
    context.spread("fitting layers", samples.size(),
                   [&](std::size_t i) { use(order[done + i], std::move(samples[i])); });
    done += samples.size();
  }
}

inline Matrix joined_rows(const RowSample& sample) {
  Matrix all{sample.empty() ? 0 : sample.front().rows.width};
  for (const FeedRows& feed : sample) {
    all.numbers.insert(all.numbers.end(), feed.rows.numbers.begin(), feed.rows.numbers.end());
  }
  return all;
}

/// One token of a transformer can be thousands of times as large as the rest. It would decide every
/// sum of squares, though the next normalization takes its size away. Nor can it be ignored, since
/// all other tokens attend to it. So no row counts for more than the usual rows of a feed together.
/// Returns each row's factor.
inline std::vector<float> damp_outlier_rows(Matrix& rows, std::size_t feeds) {
  std::vector<double> lengths;
  for (std::size_t t = 0; t < rows.height(); ++t) {
    double squares = 0;
    for (const double number : rows.row(t)) {
      squares += number * number;
    }
    lengths.push_back(std::sqrt(squares));
  }
  std::vector<double> audible = lengths;
  std::erase(audible, 0.0);
  const std::size_t per_feed = rows.height() / std::max<std::size_t>(feeds, 1);
  const double most =
      std::sqrt(std::max(static_cast<double>(per_feed), 4.0)) * median(std::move(audible));
  std::vector<float> factors;
  for (std::size_t t = 0; t < rows.height(); ++t) {
    factors.push_back(lengths[t] > most ? static_cast<float>(most / lengths[t]) : 1);
    for (float& number : rows.row(t)) {
      number *= factors.back();
    }
  }
  return factors;
}

/// Only the count, the sum and the squares are set.
inline std::vector<Moments> column_moments(const Matrix& rows) {
  std::vector<Moments> moments(rows.width, {static_cast<double>(rows.height())});
  for (std::size_t t = 0; t < rows.height(); ++t) {
    const std::span row = rows.row(t);
    for (std::size_t k = 0; k < row.size(); ++k) {
      moments[k].sum += row[k];
      moments[k].squares += double{row[k]} * row[k];
    }
  }
  return moments;
}

} // namespace qfuse::detail
