// The forms of the products that can be rescaled, with the noise that each has on sampled rows.
#pragma once

#include "qfuse/steps/product_noise.hpp"
#include "qfuse/steps/rescaling.hpp"
#include "qfuse/steps/sites.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// What it is given must outlive it.
class ProductForms {
public:
  ProductForms(const Draft& draft, const Plan& plan, const Target& target,
               const std::set<NodeAt>& rescalable, Site& site)
      : draft_(&draft), plan_(&plan), target_(&target), rescalable_(&rescalable), site_(&site),
        layers_(weights_of(draft.scopes()[site.first().path].graph, site.places.front())),
        ladder_(&target.ladders[NodeKind::product]) {}

  /// The sample has rows and extremes.
  void add(const RowSample& sample) {
    // One infinity would take the scale of a whole feed.
    const bool is_finite = std::ranges::none_of(sample, &FeedRows::has_strays);
    split_ = is_finite ? huge_channels(sample) : Ints();
    const RowSample rest = without_channels(sample, split_);
    const ProductNoise noise(layers_, rest);
    if (site_->signal = noise.signal(); !(site_->signal > 0 && std::isfinite(site_->signal))) {
      return;
    }
    measure_work(sample);
    const NodePlan& own = plan_->of(site_->first());
    const Rung& current = rung_in(own, *ladder_);
    Form& now = site_->forms.emplace_back(plain(current));
    now.is_current = true;
    now.noise = !is_finite && current.mode == Mode::dynamic
                    ? 1e6 * site_->signal
                    : ProductNoise(layers_, sample).plain(granularity_of(current));

    if (is_finite || current.mode != Mode::dynamic) {
      add_rescaled(noise, current, granularity_of(current));
    }
    if (is_finite && current.mode == Mode::dynamic) {
      add_rescaled(noise, current, Granularity::row);
    } else if (const Rung* fixed = find_rung(*ladder_, Mode::int8); is_finite && fixed != nullptr) {
      add_rescaled(noise, *fixed, Granularity::row_alone);
    }
    for (const Rung* rung : rungs_above(layers_.front().layer(), own, *target_)) {
      if (rung->mode == Mode::floating) {
        site_->forms.push_back(plain(*rung));
      } else {
        add_rescaled(noise, *rung, granularity_of(*rung));
      }
    }
  }

private:
  static Granularity granularity_of(const Rung& rung) {
    return rung.mode == Mode::dynamic                       ? Granularity::feed
           : is_weight_only(rung.mode) && !rung.stored_only ? Granularity::block
                                                            : Granularity::none;
  }

  void measure_work(const RowSample& sample) {
    double rows = 0;
    for (const FeedRows& feed : sample) {
      rows += static_cast<double>(feed.height) / static_cast<double>(sample.size());
    }
    inputs_ = rows * static_cast<double>(layers_.front().input().count);
    for (const WeightMatrix& layer : layers_) {
      const auto weights = static_cast<double>(layer.weight().size());
      work_.push_back(
          {rows * weights, weights, inputs_, rows * static_cast<double>(layer.outputs())});
    }
  }

  [[nodiscard]] Form plain(const Rung& rung) const {
    Form form{precision_of(rung)};
    for (const NodeWork& work : work_) {
      form.time += work.time(rung.time);
      form.bytes += work.weights * rung.bytes;
    }
    return form;
  }

  /// The time of so many float passes over the input, and over each result.
  [[nodiscard]] double passes(double over_input, double over_results) const {
    const Rates& rates = target_->ladders[NodeKind::arithmetic].back().time;
    double time = over_input * time_of_pass(rates, inputs_);
    for (const NodeWork& work : work_) {
      time += over_results * time_of_pass(rates, work.outputs);
    }
    return time;
  }

  [[nodiscard]] bool scales_are_free() const {
    return std::ranges::all_of(site_->places, [&](const NodeGroup& readers) {
      const BodyPath& path = readers.front().path;
      const Graph& graph = draft_->scopes()[path].graph;
      return free_space(graph, weights_of(graph, readers),
                        [&](Node source) { return rescalable_->contains({path, source.id()}); })
          .has_value();
    });
  }

  /// With the split if there is one, and then with channel scales too.
  void add_rescaled(const ProductNoise& noise, const Rung& rung, Granularity granularity) {
    Form form = plain(rung);
    form.by_rows = granularity == Granularity::row || granularity == Granularity::row_alone;
    form.split = split_;
    form.noise = noise.plain(granularity);
    form.time += (form.by_rows ? passes(3, 1) : 0) + (split_.empty() ? 0 : passes(1, 2));
    site_->forms.push_back(form);
    if (auto best = site_->owns_weights ? noise.best_scales(granularity) : ProductNoise::Scales();
        !best.factors.empty()) {
      // Scales fold into the mask of a split.
      form.time += !split_.empty() || scales_are_free() ? 0 : passes(1, 0);
      form.noise = best.noise;
      form.scales = std::move(best.factors);
      site_->forms.push_back(std::move(form));
    }
  }

  const Draft* draft_;
  const Plan* plan_;
  const Target* target_;
  const std::set<NodeAt>* rescalable_;
  Site* site_;
  std::vector<WeightMatrix> layers_;
  const Ladder* ladder_;
  Ints split_;
  double inputs_ = 0;
  std::vector<NodeWork> work_;
};

inline void add_product_forms(const Draft& draft, Context& context, const Plan& plan,
                              const std::set<NodeAt>& rescalable, const std::vector<Site*>& sites) {
  constexpr std::size_t most_feeds = 64;
  constexpr std::size_t rows = 256;
  std::vector<RowRequest> requests;
  for (const Site* site : sites) {
    requests.emplace_back(rows_of_site(draft, *site, rows)).extremes = true;
  }
  sample_rows(draft, context, requests, most_feeds, [&](std::size_t i, const RowSample& sample) {
    if (!sample.empty()) {
      ProductForms(draft, plan, context.target(), rescalable, *sites[i]).add(sample);
    }
  });
}

} // namespace qfuse::detail
