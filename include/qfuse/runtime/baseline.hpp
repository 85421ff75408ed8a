// A few feeds, and what a source model makes of them. Every check compares a result with this.
#pragma once

#include "qfuse/runtime/drawn_feeds.hpp"
#include "qfuse/runtime/harness.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iterator>
#include <limits>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The outputs of a model, feed by feed.
using Answers = std::vector<std::vector<Tensor>>;

inline bool holds_nan(const Tensor& tensor) {
  return is_floating(tensor.element_type()) &&
         std::ranges::any_of(tensor.to_vector<float>(), [](float x) { return std::isnan(x); });
}

class Baseline {
public:
  static constexpr std::size_t most_feeds = 4;

  /// Takes the `given` feeds, or else the first samples, or else draws some. Throws `RunError` if
  /// the source does not load, or refuses a feed that was not drawn. The harness and the source
  /// must outlive it.
  Baseline(const Harness& harness, const Model& source, std::vector<Feed> given = {})
      : harness_(&harness), source_(&source), feeds_(std::move(given)),
        is_drawn_(feeds_.empty() && !harness.has_samples()) {
    const AnySession session = harness.open_as_reference(source);
    if (is_drawn_) {
      draw(session, extents_to_try, 2, most_feeds);
      return;
    }
    if (feeds_.empty()) {
      feeds_ = first_feeds(harness);
    }
    answers_ = answers_of(session, feeds_.size());
  }

  /// Draws `count` feeds at the first of these extents that the source takes.
  Baseline(const Harness& harness, const Model& source, std::span<const DrawnExtents> choices,
           std::size_t count)
      : harness_(&harness), source_(&source), is_drawn_(true) {
    draw(harness.open_as_reference(source), choices, count, count);
  }

  /// The first samples, with a function that knows the source's answer to each.
  Baseline(const Harness& harness, const Model& source,
           const std::function<std::vector<Tensor>(std::size_t, const Feed&)>& answer)
      : harness_(&harness), source_(&source), feeds_(first_feeds(harness)), is_drawn_(false),
        answers_(feeds_.size()) {
    harness.spread("checking", feeds_.size(),
                   [&](std::size_t feed) { answers_[feed] = answer(feed, feeds_[feed]); });
  }

  /// For a decoder: the start of a prompt, and the next token on its cache.
  Baseline(const Harness& harness, const Model& source, const StateForm& form, const Feed& prompt)
      : harness_(&harness), source_(&source), is_drawn_(false), ends_with_token_(true) {
    constexpr std::int64_t most_tokens = 64;
    const AnySession session = harness.open_as_reference(source);
    const std::int64_t last = std::min(form.length_of(prompt) - 1, most_tokens);
    Feed state;
    for (const Feed& step : {form.part(prompt, 0, last), form.part(prompt, last, last + 1)}) {
      feeds_.push_back(form.completed(step, state));
      std::ranges::transform(run(session, feeds_.back()),
                             std::back_inserter(answers_.emplace_back()), copy_of);
      state = form.state_after(feeds_.back(), answers_.back());
    }
  }

  [[nodiscard]] bool ends_with_token() const { return ends_with_token_; }
  [[nodiscard]] const Harness& harness() const { return *harness_; }
  [[nodiscard]] const Model& source() const { return *source_; }
  [[nodiscard]] const std::vector<Feed>& feeds() const { return feeds_; }
  [[nodiscard]] const Answers& answers() const { return answers_; }
  [[nodiscard]] bool is_drawn() const { return is_drawn_; }

  /// They may hold a session's memory.
  void forget_answers() { answers_.clear(); }

  /// Throws the reason if there is no feed.
  void require_feeds() const {
    if (feeds_.empty()) {
      std::rethrow_exception(refusal_);
    }
  }

  /// Empty if there are feeds.
  [[nodiscard]] std::string why_no_feeds() const {
    try {
      require_feeds();
      return {};
    } catch (const RunError& error) {
      return "the source refuses drawn feeds: " + without_advice(error.what());
    } catch (const Error& error) {
      return without_advice(error.what());
    }
  }

  /// For the first `count` feeds.
  [[nodiscard]] Answers answers_of(const AnySession& session, std::size_t count) const {
    Answers answers(count);
    harness_->spread("checking", count,
                     [&](std::size_t feed) { answers[feed] = run(session, feeds_[feed]); });
    return answers;
  }

  /// What follows the semicolon in a runtime's error is advice for the owner of a model.
  static std::string without_advice(const std::string& message) {
    return message.substr(0, message.rfind("; "));
  }

private:
  static std::vector<Feed> first_feeds(const Harness& harness) {
    std::vector<Feed> feeds;
    harness.samples().read([&](const Feed& feed) {
      feeds.push_back(feed);
      return feeds.size() < most_feeds;
    });
    return feeds;
  }

  [[nodiscard]] std::vector<Tensor> run(const AnySession& session, const Feed& feed) const {
    return checked_outputs(session(feed), source_->graph.outputs().size());
  }

  /// So many feeds at `each` of the first sets of extents that the source takes.
  void draw(const AnySession& session, std::span<const DrawnExtents> choices, std::size_t each,
            std::size_t most) {
    constexpr std::int64_t most_elements = std::int64_t{1} << 20;
    FeedDrawer drawer(*source_);
    std::vector<InputShapes> tried;
    std::int64_t longest = std::numeric_limits<std::int64_t>::max();
    for (const DrawnExtents& choice : choices) {
      if (choice.lengths.front() > longest) {
        continue;
      }
      try {
        const bool is_first = feeds_.empty();
        const InputShapes shapes = drawn_shapes(*source_, harness_->shapes(), choice);
        const auto is_too_large = [&](const auto& input) {
          const auto count = element_count(input.second);
          return !count || (!tried.empty() && *count > most_elements &&
                            input.second != tried.front().at(input.first));
        };
        if (feeds_.size() < most && std::ranges::count(tried, shapes) == 0 &&
            std::ranges::none_of(shapes, is_too_large)) {
          tried.push_back(shapes);
          for (std::size_t i = 0; i < each && feeds_.size() < most; ++i) {
            add_drawn(session, drawer, shapes);
          }
        }
        // A second set is not worth far longer runs than the first.
        longest = is_first && !feeds_.empty() ? 16 * choice.lengths.back() : longest;
      } catch (const OptionError&) {
        refusal_ = std::current_exception();
        return;
      }
    }
  }

  void add_drawn(const AnySession& session, FeedDrawer& drawer, const InputShapes& shapes) {
    report(harness_->progress(), "checking", feeds_.size(), 0);
    try {
      Feed feed = drawer.draw(shapes);
      std::vector<Tensor> outputs = run(session, feed);
      // The input of a logarithm or a root is positive.
      if (std::ranges::any_of(outputs, holds_nan)) {
        feed = drawer.draw(shapes, true);
        outputs = run(session, feed);
      }
      feeds_.push_back(std::move(feed));
      answers_.push_back(std::move(outputs));
    } catch (const RunError&) {
      refusal_ = std::current_exception();
    }
  }

  const Harness* harness_;
  const Model* source_;
  std::vector<Feed> feeds_;
  bool is_drawn_;
  bool ends_with_token_ = false;
  Answers answers_;
  std::exception_ptr refusal_ =
      std::make_exception_ptr(OptionError("its inputs are too large to draw; give feeds"));
};

} // namespace qfuse::detail
