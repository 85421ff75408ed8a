// Gives a draft the forms that the search has chosen.
#pragma once

#include "qfuse/model/paging.hpp"
#include "qfuse/steps/rescaling.hpp"
#include "qfuse/steps/sites.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The figures are the SQNR that the outputs would have if this site alone were quantized.
inline std::string reason_for(const Site& site, const Form& form) {
  const auto figure = [&](const Form& each) {
    const double db = -10 * std::log10(std::max(each.noise * site.sensitivity, 1e-10));
    return (db < 99 ? fixed(db, 0) : "over 99") + " dB as " + to_string(each.precision.mode);
  };
  std::string means;
  if (!form.split.empty()) {
    append_item(means, std::to_string(form.split.size()) + " of its channels in float");
  }
  if (!form.scales.empty()) {
    append_item(means, "channel scales", form.by_rows ? ", " : " and ");
  }
  if (form.by_rows) {
    append_item(means, "row scales", " and ");
  }
  return figure(*std::ranges::find(site.forms, true, &Form::is_current)) +
         (form.precision.mode == Mode::floating ? "" : ", " + figure(form)) +
         (means.empty() ? "" : " with " + means);
}

/// The products of one graph that are rewritten, each with its form.
using Rescalings = std::vector<std::pair<const NodeGroup*, const Form*>>;

/// Returns the products that must stay float. Channel scales fold into the mask of a split, but not
/// across the nodes that scale rows. Hence the order.
inline std::vector<NodeId> rescale(Graph& graph, const Rescalings& changes,
                                   const std::function<bool(Node)>& may_change) {
  std::vector<NodeId> sides;
  for (const auto& [readers, form] : changes) {
    if (!form->split.empty()) {
      std::ranges::copy(split_channels(graph, weights_of(graph, *readers), form->split),
                        std::back_inserter(sides));
    }
  }
  const TiedTables tables(graph);
  for (const auto& [readers, form] : changes) {
    if (const std::vector<WeightMatrix> layers = weights_of(graph, *readers);
        !form->scales.empty()) {
      const auto space = free_space(graph, layers, may_change);
      space ? equalize::fold_into(graph, tables, *space, form->scales)
            : equalize::multiply_before(graph, tables, layers, form->scales);
      page_out_if_large(graph);
    }
  }
  for (const auto& [readers, form] : changes) {
    if (form->by_rows) {
      scale_rows(graph, weights_of(graph, *readers));
    }
  }
  return sides;
}

/// Rewrites the products whose forms ask for that.
inline void take_rescalings(Draft& draft, const std::map<BodyPath, Rescalings>& changes,
                            const std::set<NodeAt>& rescalable) {
  std::vector<NodeAt> sides;
  const auto change_all = [&](Model& model) {
    for (const auto& change : changes) {
      const BodyPath& path = change.first;
      const auto may_change = [&](Node source) { return rescalable.contains({path, source.id()}); };
      edit_at(model.graph, path, [&](Graph& graph) {
        for (const NodeId side : rescale(graph, change.second, may_change)) {
          sides.push_back({path, side});
        }
      });
    }
  };
  if (!changes.empty()) {
    draft.rewrite(change_all, Numbers::stay);
  }
  for (const NodeAt& side : sides) {
    draft.set_precision(side, {Mode::floating},
                        {Cause::step, "its few channels are outliers, too large for 8 bits"});
  }
  Ranges of_rows;
  for (const auto& change : changes) {
    for (const auto& [readers, form] : change.second) {
      if (form->by_rows && is_calibrated(form->precision.mode)) {
        of_rows[range_name(draft.scopes()[readers->front()].input(0))] = {-1, 1};
      }
    }
  }
  if (!of_rows.empty()) {
    draft.set_ranges(std::move(of_rows));
  }
}

/// `taken` has the index of a form for each site, and `plan` is the draft's. What that fuses into a
/// node which falls back stays float with it, or the rules would quantize it by itself.
inline Draft with_forms(Draft draft, const Plan& plan, const std::vector<Site>& sites,
                        const std::vector<std::size_t>& taken) {
  std::map<BodyPath, Rescalings> changes;
  std::set<NodeAt> fallen;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    const Form& form = sites[i].forms[taken[i]];
    if (form.is_current) {
      continue;
    }
    const Mode mode = form.precision.mode;
    const bool falls_back =
        mode == Mode::floating ||
        (is_weight_only(mode) && !is_weight_only(plan.of(sites[i].first()).mode()));
    for (const NodeGroup& readers : sites[i].places) {
      for (const NodeAt& node : readers) {
        draft.set_precision(
            node, form.precision,
            {falls_back ? Cause::accuracy : Cause::step, reason_for(sites[i], form)});
      }
      fallen.insert(readers.begin(), falls_back ? readers.end() : readers.begin());
      if (form.rewrites()) {
        changes[readers.front().path].emplace_back(&readers, &form);
      }
    }
  }
  for (const Scope& scope : draft.scopes()) {
    for (const auto& [id, own] : plan.within(scope.path).nodes) {
      if (own.fused_into && fallen.contains({scope.path, own.fused_into->choice}) &&
          !fallen.contains({scope.path, id})) {
        draft.set_precision({scope.path, id}, {Mode::floating}, {Cause::step, "kept-float"});
      }
    }
  }
  take_rescalings(draft, changes, rescalable_layers(sites));
  return draft;
}

} // namespace qfuse::detail
