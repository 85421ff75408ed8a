// Where samples come from.
#pragma once

#include "qfuse/graph/type.hpp"
#include "qfuse/runtime/runner.hpp"

#include <concepts>
#include <cstddef>
#include <functional>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

/// The names and types of a model's inputs, in order. One that is optional or has a default value
/// has the element type `unknown`, and a feed may leave it out.
using InputTypes = std::vector<std::pair<std::string, Type>>;

/// Takes one feed. Returning false asks for no more.
using FeedSink = std::function<bool(const Feed&)>;

namespace detail {

/// Says whether the first axis of the inputs is a batch. Its argument gives the first rows of a
/// feed, and is called only while that is not known yet.
using IsBatch = std::function<bool(const std::function<Feed()>&)>;

/// The default, for when the model cannot be run.
inline bool assume_batch(const std::function<Feed()>& /*first_rows*/) { return true; }

template <class S>
concept FeedRange = requires(const S& feeds) {
  { *std::begin(feeds) } -> std::convertible_to<const Feed&>;
  std::end(feeds);
};

template <class S>
concept FeedStream = requires(const S& source, const InputTypes& inputs, const FeedSink& taker) {
  source.read(inputs, taker);
};

} // namespace detail

/// A range of feeds, such as `std::vector<Feed>`, or anything whose `read(inputs, sink)` hands
/// feeds to the sink one by one. It may be read several times, and gives the same feeds each time.
/// A feed may hold any number of samples. An optional `count(inputs)` lets progress show a total.
template <class S>
concept SampleSource = detail::FeedRange<S> || detail::FeedStream<S>;

namespace detail {

/// Any source of samples, by reference, or none.
class AnySource {
public:
  AnySource() = default;

  template <SampleSource S>
  AnySource(const S& source) : source_(&source), read_(read_from<S>), count_(count_in<S>) {}

  explicit operator bool() const { return source_ != nullptr; }

  /// A source that cuts arrays into feeds itself takes `is_batch` too.
  void read(const InputTypes& inputs, const FeedSink& taker, const IsBatch& is_batch) const {
    read_(source_, inputs, taker, is_batch);
  }

  /// 0 if the source does not say.
  [[nodiscard]] std::size_t count(const InputTypes& inputs, const IsBatch& is_batch) const {
    return count_(source_, inputs, is_batch);
  }

private:
  template <SampleSource S>
  static void read_from(const void* erased, const InputTypes& inputs, const FeedSink& taker,
                        const IsBatch& is_batch) {
    const S& source = *static_cast<const S*>(erased);
    if constexpr (requires { source.read(inputs, taker, is_batch); }) {
      source.read(inputs, taker, is_batch);
    } else if constexpr (FeedStream<S>) {
      source.read(inputs, taker);
    } else {
      for (const Feed& feed : source) {
        if (!taker(feed)) {
          break;
        }
      }
    }
  }

  template <SampleSource S>
  static std::size_t count_in(const void* erased, const InputTypes& inputs,
                              const IsBatch& is_batch) {
    const S& source = *static_cast<const S*>(erased);
    if constexpr (requires { source.count(inputs, is_batch); }) {
      return source.count(inputs, is_batch);
    } else if constexpr (requires { source.count(inputs); }) {
      return source.count(inputs);
    } else {
      return 0;
    }
  }

  const void* source_ = nullptr;
  void (*read_)(const void*, const InputTypes&, const FeedSink&, const IsBatch&) = nullptr;
  std::size_t (*count_)(const void*, const InputTypes&, const IsBatch&) = nullptr;
};

/// The first sample, fitted to a model, or the first feed if its first axis is no batch.
Feed first_feed(const AnyRunner& runner, const AnySource& source, const Model& model,
                const InputShapes& shapes);

} // namespace detail

} // namespace qfuse
