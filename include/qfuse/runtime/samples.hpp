// How samples become checked feeds of one size.
#pragma once

#include "qfuse/runtime/inputs.hpp"
#include "qfuse/runtime/pieces.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/sample_layout.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/runtime/stepping.hpp"
#include "qfuse/support/file.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Turns feeds of any batch size and type into feeds of one sample, or of the model's fixed batch,
/// so that no result depends on how the samples were batched. A feed whose first axis is not a
/// batch stays whole.
class Recutter {
public:
  Recutter(const ModelInputs& inputs, const IsBatch& is_batch, const FeedSink& taker)
      : inputs_(&inputs), is_batch_(&is_batch), taker_(&taker),
        batch_(batch_extent(inputs.types()).value_or(1)) {}

  bool take(const Feed& feed) {
    const Layout layout = layout_of(feed);
    std::map<std::string, Pieces> arrays;
    for (const auto& [name, shape] : layout.pieces) {
      inputs_->require_kind(name, feed.at(name));
      arrays.try_emplace(name, feed.at(name), shape);
    }
    for (std::size_t index = 0; index < layout.count && open_; ++index) {
      Feed piece;
      for (const auto& [name, pieces] : arrays) {
        piece[name] = inputs_->checked(name, pieces[index], samples_);
      }
      // A stacked feed may itself be a batch.
      if (layout_of(piece).count != 1) {
        take(piece);
      } else {
        gather(piece);
      }
    }
    return open_;
  }

  void finish() const {
    if (samples_ == 0) {
      throw DataError("there are no samples; calibration needs at least one");
    }
    if (open_ && rows_ != 0) {
      throw DataError(std::to_string(samples_) + " samples do not fill whole batches of " +
                      std::to_string(batch_) + ", which the model takes; give a multiple of that");
    }
  }

private:
  [[nodiscard]] Layout layout_of(const Feed& feed) const {
    return lay_out(shapes_of(feed), inputs_->types(), true,
                   [&] { return (*is_batch_)([&] { return feed; }); });
  }

  void gather(const Feed& piece) {
    const auto has_rows = [](const auto& entry) { return !entry.second.shape().empty(); };
    const auto with_rows = std::find_if(piece.begin(), piece.end(), has_rows);
    if (batch_ <= 1 || with_rows == piece.end()) {
      ++samples_;
      open_ = (*taker_)(piece);
      return;
    }
    if (rows_ != 0 && quoted_keys(piece) != quoted_keys(pending_)) {
      throw DataError("sample " + std::to_string(samples_) + " has the inputs " +
                      quoted_keys(piece) + ", and the rest of its batch " + quoted_keys(pending_) +
                      "; give an optional input for a whole batch or not at all");
    }
    const std::int64_t rows = with_rows->second.shape().front();
    for (std::int64_t row = 0; row < rows && open_; ++row) {
      for (const auto& [name, tensor] : piece) {
        append_row(name, tensor, row, rows);
      }
      ++samples_;
      if (++rows_ == batch_) {
        Feed full;
        for (auto& [name, part] : std::exchange(pending_, {})) {
          full[name] = owning(piece.at(name).element_type(), part.shape, std::move(part.bytes));
        }
        rows_ = 0;
        open_ = (*taker_)(full);
      }
    }
  }

  void append_row(const std::string& name, const Tensor& tensor, std::int64_t row,
                  std::int64_t rows) {
    Pending& part = pending_[name];
    Shape shape = tensor.shape();
    if (shape.empty()) {
      part.bytes = as_text(tensor.bytes());
      return;
    }
    if ((std::exchange(shape.front(), batch_) != rows && tensor.size() != 0) ||
        (rows_ != 0 && shape != part.shape)) {
      throw DataError("sample " + std::to_string(samples_) + " of input " + in_quotes(name) +
                      " has shape " + to_string(tensor.shape()) + ", unlike the rest of its batch");
    }
    part.bytes += as_text(Pieces::rows_of(tensor)[static_cast<std::size_t>(row)].bytes());
    part.shape = std::move(shape);
  }

  struct Pending {
    Shape shape;
    std::string bytes;
  };

  const ModelInputs* inputs_;
  const IsBatch* is_batch_;
  const FeedSink* taker_;
  std::int64_t batch_;
  std::map<std::string, Pending> pending_;
  std::int64_t rows_ = 0;
  std::size_t samples_ = 0;
  bool open_ = true;
};

/// Any source of samples, fitted to a model. The source must outlive it.
class Samples {
public:
  /// `test` runs at most once, when a feed would first be cut. Without it a first axis is a batch.
  /// With a `feeder`, the samples may lack what that makes.
  Samples(const AnySource& source, const Model& model, const InputShapes& shapes = {},
          BatchTest test = {}, std::shared_ptr<StateFeeder> feeder = {})
      : inputs_(model, shapes), source_(source) {
    if (feeder && lacks_state(feeder->form())) {
      feeder_ = std::move(feeder);
      inputs_.make_optional([&](const std::string& name) { return feeder_->form().makes(name); });
    } else {
      verdict_->test = std::move(test);
    }
    count_ = source.count(inputs_.types(), batch_question()) *
             (feeder_ ? feeder_->feeds_per_sample() : 1);
  }

  /// These complete feeds, and then its own.
  [[nodiscard]] Samples after(std::vector<Feed> feeds) const {
    Samples all = *this;
    all.count_ += count_ != 0 ? feeds.size() : 0;
    all.first_ = std::move(feeds);
    return all;
  }

  /// The feeds at these ascending places of the source, of which there is at least one.
  [[nodiscard]] Samples only(std::vector<std::size_t> places) const {
    Samples part = *this;
    part.count_ = places.size();
    part.places_ = std::move(places);
    return part;
  }

  void read(const FeedSink& taker) const {
    if (!std::ranges::all_of(first_, taker)) {
      return;
    }
    auto wanted = places_.begin();
    const FeedSink some = [&, place = std::size_t{0}](const Feed& feed) mutable {
      return place++ != *wanted || (taker(feed) && ++wanted != places_.end());
    };
    const IsBatch is_batch = batch_question();
    const FeedSink& chosen = places_.empty() ? taker : some;
    const FeedSink completing = feeder_ ? feeder_->feeding(chosen) : FeedSink();
    Recutter recutter(inputs_, is_batch, feeder_ ? completing : chosen);
    source_.read(inputs_.types(), [&](const Feed& feed) { return recutter.take(feed); }, is_batch);
    recutter.finish();
  }

  [[nodiscard]] Feed first() const {
    Feed found;
    read([&](const Feed& feed) {
      found = feed;
      return false;
    });
    return found;
  }

  /// About how many feeds `read` gives, or 0 if the source does not say.
  [[nodiscard]] std::size_t expected() const { return count_; }

private:
  struct Verdict {
    std::mutex mutex;
    /// Released after its one run, which frees its copy of the model.
    BatchTest test;
    bool is_batch = true;
  };

  /// Empty if the source cannot be cut for these inputs.
  [[nodiscard]] std::optional<Feed> peek(const ModelInputs& inputs, bool is_batch) const try {
    std::optional<Feed> found;
    const auto take = [&](const Feed& feed) {
      found = feed;
      return false;
    };
    source_.read(inputs.types(), take,
                 [is_batch](const std::function<Feed()>&) { return is_batch; });
    return found;
  } catch (const DataError&) {
    return std::nullopt;
  }

  [[nodiscard]] bool lacks_state(const StateForm& form) const {
    ModelInputs fewer = inputs_;
    fewer.make_optional([&](const std::string& name) { return form.makes(name); });
    const std::optional<Feed> first = peek(fewer, true);
    return !first ? !peek(inputs_, false)
                  : std::ranges::any_of(inputs_.types(), [&](const auto& input) {
                      return form.makes(input.first) && !is_optional(input.second) &&
                             !first->contains(input.first);
                    });
  }

  [[nodiscard]] IsBatch batch_question() const {
    return [this](const std::function<Feed()>& first_rows) {
      const std::lock_guard lock(verdict_->mutex);
      if (verdict_->test) {
        Feed feed;
        for (const auto& [name, tensor] : first_rows()) {
          if (find_named(inputs_.types(), name) != nullptr) {
            feed[name] = inputs_.converted(name, tensor);
          }
        }
        verdict_->is_batch = verdict_->test(feed, inputs_.types());
        verdict_->test = nullptr;
      }
      return verdict_->is_batch;
    };
  }

  ModelInputs inputs_;
  AnySource source_;
  std::shared_ptr<StateFeeder> feeder_;
  std::vector<Feed> first_;
  std::size_t count_ = 0;
  /// Empty for all.
  std::vector<std::size_t> places_;
  std::shared_ptr<Verdict> verdict_ = std::make_shared<Verdict>();
};

/// For a runtime that takes no others.
inline InputShapes common_shapes(const Samples& samples) {
  InputShapes shapes;
  samples.read([&](const Feed& feed) {
    for (const auto& [name, tensor] : feed) {
      if (const Shape& first = shapes.try_emplace(name, tensor.shape()).first->second;
          first != tensor.shape()) {
        throw DataError("the target needs static shapes, and the samples of input " +
                        in_quotes(name) + " have both " + to_string(first) + " and " +
                        to_string(tensor.shape()) + "; pad them all to the shape that will be run");
      }
    }
    return true;
  });
  return shapes;
}

} // namespace qfuse::detail
