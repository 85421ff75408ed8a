// The step "size": every weight starts in its smallest form, and the bytes that are left go where
// each removes most noise from the outputs.
#pragma once

#include "qfuse/measure/budget.hpp"
#include "qfuse/model/files/output.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/search.hpp"
#include "qfuse/steps/size_forms.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// The context must outlive it.
class SizeSearch {
public:
  /// The index of a form for each weight.
  using Taken = std::vector<std::size_t>;

  SizeSearch(Draft draft, Context& context, std::size_t most)
      : context_(&context), most_(static_cast<double>(most)), draft_(std::move(draft)),
        before_(draft_.precisions()), weights_(SizeForms::of(draft_, context)),
        noises_(weights_.size(), 1) {}

  /// `bytes` is what the draft takes.
  Draft run(double bytes) && {
    for (const SizedWeight& weight : weights_) {
      bytes -= weight.forms.back().bytes;
    }
    // The estimate decides only whether the least size is worth measuring.
    const Taken least(weights_.size());
    take(least);
    Draft smallest = draft_;
    if (bytes + estimate(least) > 0.98 * most_) {
      require_within_reach(smallest);
    }
    const Taken base = finest_blocks();
    take(base);
    if (context_->offers() == Needs::samples && context_->can_run()) {
      context_->run(steps::scale_channels(), draft_);
    }
    if (context_->can_run()) {
      survey(base);
    }
    for (double room = most_ - measured(draft_) + estimate(base);;) {
      const Taken taken = filled(room);
      take(taken);
      fit();
      const double excess = measured(draft_) - most_;
      if (excess <= 0) {
        draft_.set_trade(trade_among(candidates(), taken, true));
        return std::move(draft_);
      }
      // Channel scales take a few bytes too.
      if (taken == least) {
        require_within_reach(smallest);
        return smallest;
      }
      room = estimate(taken) - excess;
    }
  }

private:
  /// Noise beside that of 4 bits in blocks of 32. A block's range grows slowly with its size.
  static double noise_of(const Form& form) {
    const auto block = static_cast<double>(form.precision.block_size);
    return form.is_current        ? 0
           : !has_four_bits(form) ? 1.0 / 100
           : block == 0           ? 1
                                  : std::max(1 + 0.3 * std::log2(block / 32), 0.2);
  }

  [[nodiscard]] double measured(const Draft& draft) const {
    return static_cast<double>(saved_size(context_->build(draft)));
  }

  void require_within_reach(const Draft& smallest) const {
    if (const double bytes = measured(smallest); bytes > most_) {
      throw OptionError("a size of " + fixed(most_, 0) + " bytes is out of reach: the least is " +
                        fixed(bytes, 0) + " (" + fixed(std::ceil(bytes / 1e5) / 10, 1) + " MB)");
    }
  }

  [[nodiscard]] double estimate(const Taken& taken) const {
    double bytes = 0;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      bytes += weights_[i].forms[taken[i]].bytes;
    }
    return bytes;
  }

  /// The form in which each weight is measured.
  [[nodiscard]] Taken finest_blocks() const {
    Taken taken;
    for (const SizedWeight& weight : weights_) {
      taken.push_back(static_cast<std::size_t>(
          std::max<std::ptrdiff_t>(std::ranges::count_if(weight.forms, has_four_bits) - 1, 0)));
    }
    return taken;
  }

  void take(const Taken& taken) {
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const Form& form = weights_[i].forms[taken[i]];
      const std::int64_t block = form.precision.block_size;
      for (const NodeAt& reader : weights_[i].readers) {
        if (!form.is_current) {
          draft_.set_precision(
              reader, form.precision,
              {Cause::step,
               "for the size" + (block == 0 ? "" : ", in blocks of " + std::to_string(block))});
        } else if (const auto had = before_.find(reader); had != before_.end()) {
          draft_.set_precision(reader, had->second.choice, had->second.reason);
        } else {
          draft_.reset_precision(reader);
        }
      }
    }
  }

  void fit() {
    if (context_->offers() == Needs::samples && context_->can_run()) {
      context_->run(steps::fit_weights(context_->options().rounding, {Mode::int4}), draft_);
      if (context_->target().ladders.four_bit_channels) {
        context_->run(steps::fit_static_weights(context_->options().rounding), draft_);
        context_->run(steps::correct_bias(), draft_);
      }
    }
  }

  void survey(const Taken& taken) {
    std::vector<NodeGroup> groups;
    std::ranges::transform(weights_, std::back_inserter(groups), &SizedWeight::readers);
    const std::vector<Sensitivity> found =
        context_->sensitivity(draft_, groups, {.runs = groups.size() * 3 / 2 + 16});
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      noises_[i] = std::max(found[i].noise, 1e-12) / noise_of(weights_[i].forms[taken[i]]);
    }
  }

  [[nodiscard]] std::vector<std::vector<Candidate>> candidates() const {
    std::vector<std::vector<Candidate>> all(weights_.size());
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      for (const Form& form : weights_[i].forms) {
        all[i].push_back({form.bytes, noises_[i] * noise_of(form)});
      }
    }
    return all;
  }

  [[nodiscard]] Taken filled(double room) const {
    const std::vector<std::vector<Candidate>> candidates = this->candidates();
    Taken taken(weights_.size());
    room -= estimate(taken);
    for (const Move& move : best_first(candidates)) {
      const double added =
          candidates[move.layer][move.to].cost - candidates[move.layer][move.from].cost;
      if (taken[move.layer] == move.from && added <= room) {
        taken[move.layer] = move.to;
        room -= added;
      }
    }
    return taken;
  }

  Context* context_;
  double most_;
  Draft draft_;
  std::map<NodeAt, Decided<Precision>> before_;
  std::vector<SizedWeight> weights_;
  /// What each weight costs the outputs in 4 bits and blocks of 32. With no feeds, all count alike.
  std::vector<double> noises_;
};

} // namespace detail

QFUSE_INLINE Step steps::size(std::size_t most) {
  const auto run = [most](Draft& draft, Context& context) {
    if (const std::size_t bytes = saved_size(context.build(draft)); bytes > most) {
      draft = detail::SizeSearch(draft, context, most).run(static_cast<double>(bytes));
    }
  };
  return {"size", Needs::nothing, run};
}

} // namespace qfuse
