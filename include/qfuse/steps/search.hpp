// The one search. It measures what each form of each site costs and how noisy it is, and puts the
// moves up the ladders in order. The steps "climb" and "floor" differ only in where they stop.
#pragma once

#include "qfuse/measure/budget.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/site_noise.hpp"
#include "qfuse/steps/taking_forms.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The curve of the moves among some candidates, whose costs are bytes or else shares.
inline Trade trade_among(const std::vector<std::vector<Candidate>>& candidates,
                         const std::vector<std::size_t>& taken, bool in_bytes) {
  const std::vector<Move> moves = best_first(candidates);
  const std::vector<double> left = noise_left(candidates, moves);
  double cost = total_of(candidates, std::vector<std::size_t>(candidates.size())).cost;
  const double unit = in_bytes ? 1 : std::max(cost, 1e-30);
  const Candidate chosen = total_of(candidates, taken);
  Trade trade{{{cost / unit, left.front()}}, {chosen.cost / unit, chosen.noise}, in_bytes};
  for (const Move& move : moves) {
    cost += candidates[move.layer][move.to].cost - candidates[move.layer][move.from].cost;
    trade.points.push_back({cost / unit, left[trade.points.size()]});
  }
  std::ranges::stable_sort(trade.points, {}, &Trade::Point::cost);
  return trade;
}

/// The context must outlive it.
class LadderSearch {
public:
  struct Terms {
    /// Which quantized nodes it decides on.
    std::function<bool(const NodePlan&)> wanted;
    /// What a move is paid in. In bytes, no node becomes float.
    Resource resource = Resource::time;
    /// Products begin in their cheapest form, which may be below the draft's.
    bool descends = false;
    /// Shares of time are of the whole model's, and not of the sites' alone.
    bool of_whole_model = false;
  };

  LadderSearch(const Draft& draft, Context& context, const Terms& terms)
      : start_(draft), plan_(context.plan(draft)),
        sites_(find_sites(draft.scopes(), plan_, context.target(), terms.wanted,
                          terms.descends ? Mode::int8_weights : Mode::dynamic)) {
    measure_sites(draft, context, plan_, sites_);
    std::erase_if(sites_, [&](const Site& site) {
      for (const NodeAt& node : site.forms.empty() ? site.nodes() : NodeGroup()) {
        start_.set_precision(node, precision_of(safe_rung(draft.scopes()[node], context.target())),
                             {Cause::step, "the samples show nothing of it"});
      }
      return site.forms.empty();
    });
    whole_.time += terms.of_whole_model ? time_of_others(draft, context) : 0;
    for (Site& site : sites_) {
      arrange(site, terms);
      whole_.time += site.forms.front().time;
      whole_.bytes += site.forms.front().bytes;
    }
    for (const Site& site : sites_) {
      std::vector<Candidate>& own = candidates_.emplace_back();
      for (const Form& form : site.forms) {
        // The least noise keeps a move for a site whose noise never showed.
        own.push_back(
            {cost_of(form, terms.resource),
             form.noise * site.sensitivity + (form.precision.mode == Mode::floating ? 0 : 1e-30)});
      }
    }
    moves_ = best_first(candidates_);
    left_ = noise_left(candidates_, moves_);
  }

  [[nodiscard]] const std::vector<Site>& sites() const { return sites_; }
  [[nodiscard]] const std::vector<Move>& moves() const { return moves_; }
  /// The estimated noise at the outputs after each number of moves.
  [[nodiscard]] const std::vector<double>& left() const { return left_; }

  /// What a move adds, as a share of all that the sites began with.
  [[nodiscard]] double added(const Move& move, Resource resource) const {
    const auto part = resource == Resource::time ? &Form::time : &Form::bytes;
    const std::vector<Form>& forms = sites_[move.layer].forms;
    return (forms[move.to].*part - forms[move.from].*part) / whole_.*part;
  }

  [[nodiscard]] double cost(const Move& move) const {
    return candidates_[move.layer][move.to].cost - candidates_[move.layer][move.from].cost;
  }

  [[nodiscard]] bool is_free(const Move& move) const { return cost(move) <= 0; }

  /// The index of each site's form after the first `count` moves.
  [[nodiscard]] std::vector<std::size_t> after(std::size_t count) const {
    std::vector<std::size_t> taken(sites_.size());
    for (const Move& move : std::span(moves_).first(count)) {
      taken[move.layer] = move.to;
    }
    return taken;
  }

  [[nodiscard]] Draft draft(const std::vector<std::size_t>& taken) const {
    Draft made = with_forms(start_, plan_, sites_, taken);
    if (!moves_.empty()) {
      made.set_trade(trade_among(candidates_, taken, false));
    }
    return made;
  }

private:
  [[nodiscard]] double time_of_others(const Draft& draft, Context& context) const {
    std::set<NodeAt> in_sites;
    for (const Site& site : sites_) {
      std::ranges::copy(site.nodes(), std::inserter(in_sites, in_sites.end()));
    }
    double time = 0;
    for (const Node node : draft.model().graph.nodes()) {
      if (const NodeAt at{{}, node.id()};
          !in_sites.contains(at) && is_floating(node.output().element_type())) {
        time += context.work(draft, at).time(
            rung_in(plan_.of(at), ladder_of(node, context.target())).time);
      }
    }
    return time;
  }

  /// A higher rung is never free, so that a node stays where it is unless its noise matters.
  static void arrange(Site& site, const Terms& terms) {
    std::vector<Form>& forms = site.forms;
    std::erase_if(forms, [&](const Form& form) {
      return terms.resource == Resource::bytes && form.precision.mode == Mode::floating;
    });
    if (terms.descends && site.is_product) {
      std::iter_swap(forms.begin(), std::ranges::min_element(forms, {}, &Form::time));
    }
    for (Form& form : forms) {
      if (form.precision != forms.front().precision) {
        form.time = std::max(form.time, 1.05 * forms.front().time);
      }
    }
  }

  /// Beside time, a share of the bytes counts as half of that share of the time.
  [[nodiscard]] double cost_of(const Form& form, Resource resource) const {
    const double bytes = form.bytes / whole_.bytes;
    return resource == Resource::bytes ? bytes : form.time / whole_.time + bytes / 2;
  }

  Draft start_;
  Plan plan_;
  std::vector<Site> sites_;
  Form whole_{.precision = {}, .time = 1e-30, .bytes = 1};
  std::vector<std::vector<Candidate>> candidates_;
  std::vector<Move> moves_;
  std::vector<double> left_;
};

} // namespace qfuse::detail
