// The definitions for draft.hpp.
#pragma once

#include "qfuse/model/names.hpp"
#include "qfuse/model/paging.hpp"
#include "qfuse/pipeline/draft.hpp"
#include "qfuse/plan/inner_layers.hpp"
#include "qfuse/support/linkage.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

QFUSE_INLINE Draft::Draft(Placement placed)
    : opened_(std::make_shared<Opened>(Opened{std::move(placed.model)})),
      has_bodies_(!placed.plan.bodies.empty()), ranges_(std::exchange(placed.plan.ranges, {})),
      statistics_(std::make_shared<Statistics>()),
      by_rules_(std::make_shared<std::optional<Plan>>(std::move(placed.plan))),
      derived_(std::make_shared<Derived>()) {}

QFUSE_INLINE const Scopes& Draft::scopes() const {
  if (!opened_->scopes) {
    opened_->scopes = has_bodies_ ? std::make_unique<const Scopes>(model())
                                  : std::make_unique<const Scopes>(model(), Plan());
  }
  return *opened_->scopes;
}

QFUSE_INLINE void Draft::rewrite(const std::function<void(Model&)>& change, Numbers numbers) {
  Model changed = model();
  change(changed);
  detail::settle_names(changed.graph);
  if (has_bodies_) {
    detail::name_body_values(changed.graph);
  }
  detail::page_out_if_large(changed.graph);
  opened_ = std::make_shared<Opened>(Opened{std::move(changed)});
  statistics_ =
      std::make_shared<Statistics>(numbers == Numbers::stay ? *statistics_ : Statistics());
  if (numbers == Numbers::may_change) {
    ranges_.clear();
  }
  by_rules_ = std::make_shared<std::optional<Plan>>();
  forget_derived();
}

QFUSE_INLINE void Draft::set_precision(const NodeAt& node, const Precision& precision,
                                       Reason reason) {
  precisions_[node] = {precision, std::move(reason)};
  by_rules_ = std::make_shared<std::optional<Plan>>();
  forget_derived();
}

QFUSE_INLINE void Draft::reset_precision(const NodeAt& node) {
  precisions_.erase(node);
  by_rules_ = std::make_shared<std::optional<Plan>>();
  forget_derived();
}

QFUSE_INLINE void Draft::withdraw(const NodeAt& node, Reason reason) {
  withdrawn_[node] = std::move(reason);
  forget_derived();
}

QFUSE_INLINE void Draft::set_integers(const Layer& layer, Integers integers, std::string reason) {
  if (detail::is_large(model().graph)) {
    integers.numbers = detail::paged(integers.numbers);
  }
  Fitted& own = fitted_for(layer);
  own.integers = {std::move(integers), {Cause::step, std::move(reason)}};
  own.bias_shift.reset();
}

QFUSE_INLINE void Draft::shift_bias(const Layer& layer, std::vector<double> mean_errors,
                                    std::string reason) {
  fitted_for(layer).bias_shift = {std::move(mean_errors), {Cause::step, std::move(reason)}};
}

QFUSE_INLINE void Draft::set_ranges(Ranges ranges) {
  ranges.merge(ranges_);
  ranges_ = std::move(ranges);
  forget_derived();
}

QFUSE_INLINE Draft::Fitted& Draft::fitted_for(const Layer& layer) {
  forget_derived();
  Fitted& own = fitted_[layer.at];
  if (!own.fits(layer.weights.weight(), layer.precision.mode, layer.spec)) {
    own = {.weight = layer.weights.weight(), .spec = layer.spec};
  }
  own.mode = layer.precision.mode;
  return own;
}

QFUSE_INLINE void Draft::forget_derived() { derived_ = std::make_shared<Derived>(); }

} // namespace qfuse
