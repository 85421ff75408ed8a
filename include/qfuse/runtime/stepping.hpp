// Running a model with state from one feed to the next.
#pragma once

#include "qfuse/runtime/probe.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/runtime/state_form.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// So many of a prompt's last tokens are fed one at a time.
inline constexpr std::int64_t single_tokens = 4;

/// A prompt without its last tokens, and then each of those. All are still to be completed.
inline std::vector<Feed> steps_of(const StateForm& form, const Feed& prompt) {
  const std::int64_t length = form.length_of(prompt);
  std::vector<Feed> steps = {form.part(prompt, 0, length - single_tokens)};
  for (std::int64_t next = length - single_tokens; next < length; ++next) {
    steps.push_back(form.part(prompt, next, next + 1));
  }
  return steps;
}

/// What a decoder gives for a prompt when it is run as in generating: the last tokens come one by
/// one, on its own cache. Their rows are joined again.
inline std::vector<Tensor> run_in_steps(const AnySession& session, const StateForm& form,
                                        const Feed& prompt) {
  Feed state;
  std::vector<std::vector<Tensor>> parts;
  for (const Feed& step : steps_of(form, prompt)) {
    const Feed feed = form.completed(step, state);
    const std::vector<Tensor> outputs = session(feed);
    state = form.state_after(feed, outputs);
    parts.resize(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Shape& shape = outputs[i].shape();
      if (form.is_state(i) || shape.size() < 2 || shape[1] != form.length_of(feed)) {
        parts[i].clear();
      }
      parts[i].push_back(outputs[i]);
    }
  }
  std::vector<Tensor> whole;
  for (const std::vector<Tensor>& own : parts) {
    whole.push_back(own.size() == single_tokens + 1 ? joined_columns(own) : own.back());
  }
  for (const StateForm::Link& link : form.links()) {
    whole[link.output] = state.at(link.input);
  }
  return whole;
}

/// Completes samples that lack a model's state. Those of a decoder are prompts, each by itself.
/// Those of any other model follow each other, and the float model carries its state through them.
class StateFeeder {
public:
  /// The opener's runner must outlive it.
  StateFeeder(const Model& model, const SessionOpener& opener)
      : form_(model), model_(model), opener_(opener),
        // A single token has the numbers that it has in a prompt, unless it takes another branch.
        has_branches_(std::ranges::any_of(model.graph.nodes(), has_body)) {}

  [[nodiscard]] const StateForm& form() const { return form_; }

  [[nodiscard]] std::size_t feeds_per_sample() const {
    return form_.is_decoder() && has_branches_ ? single_tokens + 1 : 1;
  }

  /// For one reading of the samples, from their start. `taker` must outlive it.
  [[nodiscard]] FeedSink feeding(const FeedSink& taker) {
    return [this, &taker, count = std::size_t{0}, last = Feed()](const Feed& sample) mutable {
      const bool has_steps =
          feeds_per_sample() > 1 && form_.is_prompt(form_.completed(sample), single_tokens);
      bool goes_on = !form_.is_decoder() && count != 0;
      for (const Feed& step : has_steps ? steps_of(form_, sample) : std::vector{sample}) {
        last = form_.completed(step, goes_on ? state_after(count, last) : Feed());
        ++count;
        goes_on = true;
        if (!taker(last)) {
          return false;
        }
      }
      return true;
    };
  }

private:
  /// Remembers as many as fit the allowance, since the samples are read often.
  Feed state_after(std::size_t count, const Feed& feed) {
    const std::lock_guard lock(mutex_);
    if (const auto known = states_.find(count); known != states_.end()) {
      return known->second;
    }
    if (!session_) {
      session_ = opener_.open_as_reference(model_);
    }
    Feed state = form_.state_after(feed, session_(feed));
    std::size_t bytes = 0;
    for (const auto& [name, tensor] : state) {
      bytes += tensor.bytes().data() == feed.at(name).bytes().data() ? 0 : tensor.bytes().size();
    }
    if (bytes <= allowance_) {
      allowance_ -= bytes;
      states_[count] = state;
    }
    return state;
  }

  StateForm form_;
  Model model_;
  SessionOpener opener_;
  bool has_branches_;
  std::mutex mutex_;
  AnySession session_;
  std::map<std::size_t, Feed> states_;
  std::size_t allowance_ = std::size_t{512} << 20U;
};

} // namespace qfuse::detail
