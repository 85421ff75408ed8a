// A decoder needs no data: the text that it writes itself is what it will read when it is used.
#pragma once

#include "qfuse/runtime/drawn_feeds.hpp"
#include "qfuse/runtime/stepping.hpp"
#include "qfuse/support/progress.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace qfuse::detail {

/// The model must outlive it.
class TextWriter {
public:
  explicit TextWriter(const Model& model, Progress progress = {})
      : model_(&model), form_(model), progress_(std::move(progress)) {
    for (const Value input : model.graph.inputs()) {
      tokens_ = input.name() == form_.tokens() ? input : tokens_;
    }
    const std::vector<Value> outputs = model.graph.outputs();
    while (logits_ < outputs.size() && form_.is_state(logits_)) {
      ++logits_;
    }
    const bool gives_logits =
        logits_ < outputs.size() && outputs[logits_].name().ends_with("logits");
    vocabulary_ = form_.is_decoder() && tokens_.rank() == 2 && gives_logits
                      ? std::max(outputs[logits_].extent(-1), rows_looked_up(tokens_))
                      : 0;
  }

  [[nodiscard]] const StateForm& form() const { return form_; }

  [[nodiscard]] std::int64_t vocabulary() const { return vocabulary_; }

  /// Whether the model reads token ids, and gives logits over them.
  [[nodiscard]] bool can_write() const { return vocabulary_ > 0; }

  /// Whether it also reads nothing else.
  [[nodiscard]] bool needs_no_data() const {
    return can_write() && std::ranges::all_of(model_->graph.inputs(), [&](Value input) {
             return input == tokens_ || form_.makes(input.name()) ||
                    input.default_value() != nullptr;
           });
  }

  /// At least `count` prompts, each from a first token that is drawn among the lowest ids, which
  /// tokenizers give to common words.
  std::vector<Feed> from_nothing(const AnySession& session, std::size_t count,
                                 std::int64_t length) {
    std::vector<Feed> prompts;
    const bool is_batch_open = tokens_.extent(0) == dynamic;
    while (prompts.size() < count) {
      Ints first(is_batch_open ? count : std::max<std::int64_t>(tokens_.extent(0), 1));
      for (std::int64_t& token : first) {
        token = static_cast<std::int64_t>(uniform() * static_cast<double>(vocabulary_) / 8);
      }
      const Tensor text = continued(session, {}, first, length);
      const Pieces rows = is_batch_open ? Pieces::rows_of(text) : Pieces(text, text.shape());
      for (std::size_t row = 0; row < (is_batch_open ? count : 1); ++row) {
        prompts.push_back(form_.completed({{form_.tokens(), rows[row]}}));
      }
    }
    return prompts;
  }

  /// The ids of `length` tokens for each `first` one, drawn at a temperature of 1. `given` has the
  /// other inputs. A model that runs out of positions gives fewer.
  Tensor continued(const AnySession& session, Feed given, const Ints& first, std::int64_t length) {
    std::vector<Tensor> text = {as_ids(first)};
    Feed state;
    try {
      while (std::ssize(text) < length) {
        report(progress_, "writing text", text.size(), static_cast<std::size_t>(length));
        given[form_.tokens()] = text.back();
        const Feed feed = form_.completed(given, state);
        const std::vector<Tensor> outputs = session(feed);
        state = form_.state_after(feed, outputs);
        text.push_back(drawn_from(outputs.at(logits_), first.size()));
      }
    } catch (const RunError&) {
      if (std::ssize(text) <= 2 * single_tokens) {
        throw;
      }
      text.pop_back();
    }
    return joined_columns(text);
  }

private:
  /// The same with every standard library, unlike its distributions.
  double uniform() { return static_cast<double>(random_()) / 0x1p32; }

  [[nodiscard]] Tensor as_ids(const Ints& column) const {
    return Tensor({std::ssize(column), 1}, column).cast(tokens_.element_type());
  }

  Tensor drawn_from(const Tensor& logits, std::size_t batch) {
    const Tensor floats = logits.cast(ElementType::float32);
    std::vector<double> sums(floats.size() / batch);
    if (sums.empty()) {
      throw RunError("the decoder gives no logits to draw a token from");
    }
    Ints tokens;
    for (std::size_t row = 0; row < batch; ++row) {
      const std::span own = floats.view<float>().subspan(row * sums.size(), sums.size());
      const float top = std::ranges::max(own);
      double total = 0;
      std::ranges::transform(own, sums.begin(),
                             [&](float logit) { return total += std::exp(logit - top); });
      tokens.push_back(std::upper_bound(sums.begin(), sums.end() - 1, uniform() * total) -
                       sums.begin());
    }
    return as_ids(tokens);
  }

  const Model* model_;
  StateForm form_;

  Progress progress_;
  Value tokens_;
  std::size_t logits_ = 0;
  std::int64_t vocabulary_ = 0;

  std::mt19937 random_{1};
};

} // namespace qfuse::detail
