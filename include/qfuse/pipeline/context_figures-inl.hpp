// The definitions for context.hpp that judge a draft: its accuracy, its cost and its check.
#pragma once

#include "qfuse/measure/sensitivity.hpp"
#include "qfuse/pipeline/context_state.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse {

QFUSE_INLINE double Context::sqnr(const Draft& draft, SampleSplit on) {
  const std::vector<detail::Energy>& all = state_->verdict(draft, on, *this).outputs;
  for (std::size_t i = 0; state_->has_own_floor() && !options().metric && i < all.size(); ++i) {
    const detail::JudgedTensor& tensor = state_->judge->comparator().judged()[i];
    if (tensor.counts && !all[i].measured() && !all[i].sizes_differ()) {
      throw OptionError("a floor needs the SQNR of every output, and " +
                        detail::in_quotes(tensor.name) +
                        " cannot be measured: " + why_unmeasured(all[i]) +
                        "; name the others with " + Spelling::of("judged-outputs"));
    }
  }
  const double db = detail::worst_db(state_->counted(draft, on, *this));
  state_->first_sqnr = state_->first_sqnr.value_or(db);
  return db;
}

QFUSE_INLINE double Context::first_sqnr(const Draft& draft) {
  return state_->first_sqnr ? *state_->first_sqnr : sqnr(draft);
}

QFUSE_INLINE double Context::score(const Draft& draft) {
  if (!options().metric) {
    return sqnr(draft);
  }
  std::optional<double>& known = detail::DraftAccess::derived(draft).metric;
  return known ? *known : known.emplace(options().metric(detail::runnable(build(draft), target())));
}

QFUSE_INLINE double Context::score(const Draft& draft, double floor) {
  constexpr std::size_t enough_feeds = 8;
  const double held_out = score(draft);
  if (options().metric) {
    return held_out;
  }
  // A draft that a search has chosen by these feeds has to be far better to be believed.
  const bool is_fair = !state_->was_near_floor && state_->judging_worth() >= enough_feeds;
  if (held_out >= floor + (is_fair ? detail::floor_margin_db : 10)) {
    return held_out;
  }
  state_->was_near_floor = true;
  return held_out < floor ? held_out : std::min(held_out, sqnr(draft, SampleSplit::fitting));
}

QFUSE_INLINE double Context::gain(const Draft& from, const Draft& to, SampleSplit on) {
  const std::vector<detail::Energy> before = state_->counted(from, on, *this);
  return detail::gain_db(before, state_->counted(to, on, *this));
}

QFUSE_INLINE std::vector<Sensitivity> Context::sensitivity(const Draft& draft,
                                                           const std::vector<NodeGroup>& groups,
                                                           const SurveyOptions& how) {
  if (groups.empty()) {
    return {};
  }
  return detail::Survey(state_->fitting(), state_->judge->comparator(), draft.scopes(),
                        state_->planning->plan(draft), target(), how)
      .run(groups, {feeds(), how.runs, how.finalists});
}

QFUSE_INLINE NodeWork Context::work(const Draft& draft, const NodeAt& node) {
  return state_->sizes(draft).work(node.path, draft.scopes()[node]);
}

QFUSE_INLINE double Context::cost(const Draft& draft) {
  const auto estimate = [&](const Plan& made) {
    return detail::estimate_time(draft.scopes(), made, target(), state_->sizes(draft));
  };
  if (!state_->float_time) {
    state_->float_time = target().cost ? target().cost(draft.model()) : estimate({});
  }
  return (target().cost ? target().cost(build(draft)) : estimate(placed(draft))) /
         std::max(*state_->float_time, 1e-30);
}

QFUSE_INLINE void Context::mend(Draft& draft) {
  if (state_->judge && !std::exchange(state_->has_mended, true)) {
    detail::Checker checker = state_->checker(*this);
    state_->check(draft, checker);
  }
}

QFUSE_INLINE std::optional<CheckResult> Context::check(Draft& draft) {
  State& state = *state_;
  if (!state.judge || !options().check) {
    return std::nullopt;
  }
  detail::Checker checker = state.checker(*this);
  CheckResult found = state.check(draft, checker);
  if (found.loaded && state.harness->has_samples()) {
    const detail::Judged& judged = state.judge->comparator().judged();
    const bool fitting_is_worse = state.fitting_is_worse(draft, *this);
    const detail::Verdict& verdict = state.verdict(
        draft, fitting_is_worse ? SampleSplit::fitting : SampleSplit::held_out, *this);
    detail::note_figures(verdict, judged, found);
    found.samples = fitting_is_worse ? state.sets().fitting_places : state.sets().judging_places;
    found.own_text = state.judges_own_text && !options().validation;
    found.samples.resize(found.own_text ? 0 : verdict.feeds);
    found.held_out = state.sets().are_apart && !fitting_is_worse;
    found.too_few_samples = !state.sets().are_apart && offers() == Needs::samples;
    if (state.judge->optimized) {
      checker.note_speed(draft, found);
    }
  }
  if (found.loaded) {
    found.on_device = state.judge->on_device(build(draft));
  }
  found.at_fault =
      detail::nodes_excluded_for(Cause::runtime_fault, draft.scopes(), state.planning->plan(draft));
  return found;
}

} // namespace qfuse
