// Passes over the samples on several threads.
#pragma once

#include "qfuse/runtime/batch_axis.hpp"
#include "qfuse/runtime/collector.hpp"
#include "qfuse/runtime/probe.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/samples.hpp"
#include "qfuse/support/progress.hpp"

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Handles the feed at `index`. No two threads have the same `worker` number.
using FeedWork = std::function<void(std::size_t worker, std::size_t index, const Feed& feed)>;

/// Worker threads behind a queue of one feed, so that reading stays at most one feed ahead.
class WorkerPool {
public:
  WorkerPool(std::size_t size, const FeedWork& work) : size_(size), work_(&work) {}
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool() { join(); }

  /// Returns false once a worker has failed.
  bool submit(std::size_t index, const Feed& feed) {
    if (threads_.size() < size_) {
      threads_.emplace_back([this, worker = threads_.size()] { run_worker(worker); });
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !waiting_ || failure_; });
    waiting_.emplace(index, feed);
    changed_.notify_all();
    return !failure_;
  }

  void finish() {
    join();
    if (failure_) {
      std::rethrow_exception(failure_);
    }
  }

private:
  void run_worker(std::size_t worker) {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [this] { return waiting_ || closed_; });
      if (!waiting_ || failure_) {
        return;
      }
      const auto [index, feed] = *std::exchange(waiting_, std::nullopt);
      changed_.notify_all();
      lock.unlock();
      std::exception_ptr failure;
      try {
        (*work_)(worker, index, feed);
      } catch (...) {
        failure = std::current_exception();
      }
      lock.lock();
      failure_ = failure_ ? failure_ : failure;
      changed_.notify_all();
    }
  }

  void join() {
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : std::exchange(threads_, {})) {
      thread.join();
    }
  }

  std::size_t size_;
  const FeedWork* work_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<std::pair<std::size_t, Feed>> waiting_;
  std::exception_ptr failure_;
  bool closed_ = false;
  std::vector<std::thread> threads_;
};

/// Runs versions of one model on the samples. The runner and the source must outlive it.
class Harness : public SessionOpener {
public:
  /// 0 `threads` means one for each processor. Without a source there is nothing to pass over.
  Harness(const Model& model, const AnyRunner& runner, const AnySource& source,
          const InputShapes& shapes = {}, std::size_t threads = 1, Progress progress = {})
      : SessionOpener(runner), shapes_(shapes),
        threads_(threads != 0 ? threads : std::max(std::thread::hardware_concurrency(), 1U)),
        progress_(std::move(progress)) {
    if (source) {
      samples_.emplace(source, model, shapes, batch_axis::test_for(*this, model),
                       state_links(model).empty() ? nullptr
                                                  : std::make_shared<StateFeeder>(model, *this));
    }
  }

  /// The same with only the feeds at these ascending places.
  [[nodiscard]] Harness only(std::vector<std::size_t> places) const {
    Harness part = *this;
    part.samples_ = samples().only(std::move(places));
    return part;
  }

  /// Lets these complete feeds come before its own.
  void add_first(std::vector<Feed> feeds) { samples_ = samples().after(std::move(feeds)); }

  void limit_threads(std::size_t most) { threads_ = std::clamp<std::size_t>(most, 1, threads_); }

  [[nodiscard]] bool has_samples() const { return samples_.has_value(); }
  [[nodiscard]] const Samples& samples() const { return samples_.value(); }
  [[nodiscard]] const InputShapes& shapes() const { return shapes_; }
  [[nodiscard]] std::size_t threads() const { return threads_; }
  [[nodiscard]] const Progress& progress() const { return progress_; }

  /// Does `work` on the first `limit` feeds, and returns how many there were.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::size_t pass(std::string_view task, const FeedWork& work,
                   std::size_t limit = all_feeds) const {
    const std::size_t total = std::min(samples().expected(), limit);
    std::size_t count = 0;
    WorkerPool pool(threads_, work);
    samples().read([&](const Feed& feed) {
      report(progress_, task, count, count < total ? total : 0);
      if (threads_ == 1) {
        work(0, count, feed);
      } else if (!pool.submit(count, feed)) {
        return false;
      }
      return ++count < limit;
    });
    pool.finish();
    return count;
  }

  /// Hands a collector some values of a model, feed by feed. Returns how many feeds were read.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::size_t collect(const Model& model, const std::vector<ValueAt>& values,
                      const Collector& collector, const CollectOptions& options,
                      bool optimize = true) const {
    const Probe probe(*this, model, values, optimize);
    const auto work = [&](std::size_t worker, std::size_t index, const Feed& feed) {
      if (index % options.stride == 0) {
        collector({index / options.stride, worker, feed, probe(feed)});
      }
    };
    return pass(options.task, work, options.feeds);
  }

  /// Where some jobs stand in a longer task.
  struct Part {
    std::size_t done;
    std::size_t total;
  };

  /// Does `count` independent jobs.
  void spread(std::string_view task, std::size_t count, const std::function<void(std::size_t)>& job,
              Part part = {}) const {
    const FeedWork work = [&](std::size_t, std::size_t index, const Feed&) { job(index); };
    WorkerPool pool(threads_, work);
    for (std::size_t index = 0; index < count; ++index) {
      report(progress_, task, part.done + index, std::max(part.total, count));
      if (!pool.submit(index, {})) {
        break;
      }
    }
    pool.finish();
  }

private:
  std::optional<Samples> samples_;
  InputShapes shapes_;
  std::size_t threads_;
  Progress progress_;
};

} // namespace qfuse::detail
