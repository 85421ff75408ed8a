// The steps "climb" and "rescale-products": the search takes the moves that remove a larger share
// of the noise than they add of the cost, as far as a budget goes.
#pragma once

#include "qfuse/steps/api.hpp"
#include "qfuse/steps/search.hpp"
#include "qfuse/support/linkage.hpp"

#include <cstddef>
#include <limits>
#include <vector>

namespace qfuse {
namespace detail {

inline bool is_plain_layer(const Draft& draft, const Site& site) {
  return !site.is_product && is_weighted_layer(draft.scopes()[site.first()]);
}

/// A layer that cannot be rescaled must make twice the noise of a usual one. Otherwise small layers
/// would fall back by the dozen, for next to nothing.
inline std::vector<bool> worth_a_move(const Draft& draft, const std::vector<Site>& sites) {
  std::vector<double> noises;
  for (const Site& site : sites) {
    if (is_weighted_layer(draft.scopes()[site.first()])) {
      noises.push_back(site.forms.front().noise * site.sensitivity);
    }
  }
  std::ranges::sort(noises);
  std::vector<bool> worth;
  worth.reserve(sites.size());
  for (const Site& site : sites) {
    worth.push_back(!is_plain_layer(draft, site) ||
                    site.forms.front().noise > 2 * noises[(noises.size() - 1) / 2]);
  }
  return worth;
}

/// How far a climb goes. The first two are shares of what its nodes began with.
struct ClimbLimits {
  double time = std::numeric_limits<double>::infinity();
  double bytes = std::numeric_limits<double>::infinity();
  /// Of the layers that cannot be rescaled, the share that may move. One always may.
  double layers = 1;
  /// Below this, only moves that cost nothing are made.
  double least_noise = 0;
};

inline Draft climbed(const Draft& draft, Context& context, const LadderSearch::Terms& terms,
                     ClimbLimits left) {
  const LadderSearch search(draft, context, terms);
  const std::vector<bool> worth = worth_a_move(draft, search.sites());
  std::vector<std::size_t> taken = search.after(0);
  const auto is_plain = [&](const Site& site) { return is_plain_layer(draft, site); };
  left.layers = std::max(
      left.layers * static_cast<double>(std::ranges::count_if(search.sites(), is_plain)), 1.0);

  double passed_over = 0;
  for (std::size_t i = 0; const Move& move : search.moves()) {
    const double noise = passed_over + search.left()[i++];
    const double time = search.added(move, Resource::time);
    const double bytes = search.added(move, Resource::bytes);
    const double layers = move.from == 0 && is_plain(search.sites()[move.layer]) ? 1 : 0;
    const bool pays = layers <= left.layers && worth[move.layer] && noise > left.least_noise &&
                      move.rate > noise && time <= left.time && bytes <= left.bytes;
    if (taken[move.layer] == move.from && (pays || search.is_free(move))) {
      taken[move.layer] = move.to;
      left.time -= time;
      left.bytes -= bytes;
      left.layers -= layers;
    } else {
      passed_over += move.removed;
    }
  }
  return search.draft(taken);
}

} // namespace detail

QFUSE_INLINE Step steps::climb(ClimbBudget budget) {
  const auto wanted = [budget](const NodePlan& own) {
    return budget.resource == Resource::bytes
               ? own.mode() == Mode::int4
               : !detail::has_users_mode(own) && !detail::is_weight_only(own.mode());
  };
  return {"climb", Needs::samples, [=](Draft& draft, Context& context) {
            detail::ClimbLimits limits;
            if (budget.resource == Resource::time) {
              // Small layers are cheap by any table, but each one that leaves breaks up the
              // runtime's kernels.
              limits.time = limits.layers = budget.share;
            } else {
              limits.bytes = budget.share;
            }
            draft = detail::climbed(draft, context, {wanted, budget.resource, false, true}, limits);
          }};
}

QFUSE_INLINE Step steps::rescale_products() {
  const auto run = [](Draft& draft, Context& context) {
    const bool descends = context.offers() != Needs::samples;
    const auto wanted = [&](const NodePlan& own) {
      return !detail::has_users_mode(own) &&
             (descends ? own.mode() == Mode::int8_weights && !own.precision->choice.stored_only
                       : !detail::is_weight_only(own.mode()));
    };
    // It stops at 40 dB. Drawn feeds may not show all that is needed, so they get more time.
    draft = detail::climbed(draft, context, {wanted, Resource::time, descends},
                            {.time = descends ? 0.4 : 0.2, .bytes = 0.1, .least_noise = 1e-4});
  };
  return {"rescale-products", Needs::samples, run};
}

} // namespace qfuse
