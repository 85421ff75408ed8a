// The step "floor": the search takes its moves, whatever they cost, until the score is reached.
#pragma once

#include "qfuse/steps/api.hpp"
#include "qfuse/steps/search.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/spelling.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// The context must outlive it.
class FloorSearch {
public:
  FloorSearch(const Draft& draft, Context& context, double least)
      : context_(&context), least_(least), in_db_(!context.options().metric),
        aim_(least + (in_db_ ? margin_db : 0)),
        search_(draft, context, {[](const NodePlan&) { return true; }}),
        reached_(context.score(draft, least)) {}

  Draft run(double spare) && {
    const std::size_t all = search_.moves().size();
    std::size_t too_few = 0;
    std::size_t enough = all + 1;
    for (std::size_t count = 0; enough - too_few > (best_ ? 1 + enough / 16 : 1);) {
      count = std::clamp(guess(count).value_or((too_few + enough) / 2), too_few + 1, enough - 1);
      (suffices(search_.after(count)) ? enough : too_few) = count;
      if (in_db_ && reached_ >= aim_ && reached_ < aim_ + margin_db) {
        break;
      }
    }
    if (!best_) {
      return reached_ >= least_ ? search_.draft(search_.after(all)) : all_float();
    }
    if (const std::vector<std::size_t> taken =
            spare > 0 ? search_.after(with_spare(enough, spare)) : without_needless(enough);
        taken != search_.after(enough)) {
      suffices(taken);
    }
    return *best_;
  }

private:
  static constexpr double margin_db = floor_margin_db;
  static constexpr std::size_t most_guesses = 4;

  /// Keeps the draft with these forms, if it reaches the aim.
  bool suffices(const std::vector<std::size_t>& taken) {
    report(context_->options().progress, "reaching the floor", trials_++, 0);
    Draft trial = search_.draft(taken);
    if (reached_ = context_->score(trial, aim_); !(reached_ >= aim_)) {
      return false;
    }
    best_ = std::move(trial);
    spare_db_ = reached_ - aim_;
    return true;
  }

  /// How many moves the estimates call for, given what the last trial reached with `count`.
  [[nodiscard]] std::optional<std::size_t> guess(std::size_t count) const {
    if (!in_db_ || trials_ >= most_guesses || reached_ <= -exact_db) {
      return std::nullopt;
    }
    const std::vector<double>& left = search_.left();
    const double allowed = left[count] * std::pow(10, (reached_ - aim_ - margin_db / 2) / 10);
    return std::ranges::lower_bound(left, allowed, std::greater()) - left.begin();
  }

  /// A few rare inputs can make most of a model's noise, and the samples may have none of them. So
  /// the moves that cost next to nothing are worth making, up to 10 dB above the floor.
  [[nodiscard]] std::size_t with_spare(std::size_t count, double spare) const {
    const std::vector<double>& left = search_.left();
    const double least_noise = left[count] * std::pow(10, (spare_db_ - 10) / 10);
    for (; count < search_.moves().size() && left[count] > least_noise; ++count) {
      if (spare -= search_.cost(search_.moves()[count]); spare < 0) {
        break;
      }
    }
    return count;
  }

  /// The last move may have been more than was needed, and so have made room for undoing others.
  [[nodiscard]] std::vector<std::size_t> without_needless(std::size_t count) const {
    std::vector<std::size_t> taken = search_.after(count);
    const std::vector<double>& left = search_.left();
    double room = in_db_ ? left[count] * (std::pow(10, (spare_db_ - margin_db) / 10) - 1)
                         : (left[count - 1] - left[count]) / 2;
    while (count-- > 0) {
      const Move& move = search_.moves()[count];
      if (taken[move.layer] == move.to && move.removed < room && !search_.is_free(move)) {
        taken[move.layer] = move.from;
        room -= move.removed;
      }
    }
    return taken;
  }

  /// With the nodes that the search does not decide on, too.
  Draft all_float() {
    Draft draft = search_.draft(search_.after(search_.moves().size()));
    for (const NodeAt& node : quantized_nodes(draft.scopes(), context_->plan(draft))) {
      draft.withdraw(node, {Cause::accuracy, "kept-float"});
    }
    if (reached_ = context_->score(draft, least_); reached_ >= least_) {
      return draft;
    }
    const ElementType rest = context_->target().format().high_precision;
    const std::string less = "ask for less" + (in_db_ ? " with " + Spelling::of("min-sqnr") : "");
    const std::string scores = "the model scores " + fixed(reached_, in_db_ ? 1 : 4) + "; " + less;
    throw OptionError(
        "the floor of " + fixed(least_, in_db_ ? 1 : 4) + " is out of reach: " +
        (rest != ElementType::float32
             ? "in " + to_string(rest) + " " + scores + ", or keep the rest float32"
         : !in_db_ || reached_ > -exact_db
             ? "with every layer float " + scores
             : "with every layer float an output still differs in its size, or in where it holds "
               "NaN; give " +
                   Spelling::of("min-sqnr", "none")));
  }

  Context* context_;
  double least_;
  bool in_db_;
  double aim_;
  LadderSearch search_;
  /// By the last trial.
  double reached_;
  std::optional<Draft> best_;
  double spare_db_ = 0;
  std::size_t trials_ = 0;
};

} // namespace detail

QFUSE_INLINE Step steps::floor(double least, double spare) {
  const auto run = [least, spare](Draft& draft, Context& context) {
    const auto falls_short = [&] {
      return context.can_run() && !(context.score(draft, least) >= least);
    };
    // What the runtime gets wrong is no noise, and is named as a fault.
    if (falls_short()) {
      context.mend(draft);
    }
    if (falls_short()) {
      draft = detail::FloorSearch(draft, context, least).run(spare);
    }
  };
  return {"floor", Needs::samples, run};
}

} // namespace qfuse
