// From a draft to its plan: the rules, then the ranges, then what is taken out or added.
#pragma once

#include "qfuse/calibrate/outliers.hpp"
#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/emit/api.hpp"
#include "qfuse/emit/unfit_ranges.hpp"
#include "qfuse/emit/weights.hpp"
#include "qfuse/pipeline/context.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace qfuse::detail {

struct DraftAccess {
  static Draft::Derived& derived(const Draft& draft) { return *draft.derived_; }
  static std::optional<Plan>& by_rules(const Draft& draft) { return *draft.by_rules_; }
  static Statistics& statistics(const Draft& draft) { return *draft.statistics_; }
  static const auto& withdrawn(const Draft& draft) { return draft.withdrawn_; }
  static const auto& fitted(const Draft& draft) { return draft.fitted_; }
  static std::shared_ptr<const void> owner(const Draft& draft) { return draft.opened_; }

  /// The same draft with a plan that a search has made in place of the rules'.
  static Draft with_plan(Draft draft, Plan plan) {
    draft.by_rules_ = std::make_shared<std::optional<Plan>>(std::move(plan));
    draft.forget_derived();
    return draft;
  }

  /// Moves the model out, unless a copy of the draft needs it too.
  static Model take_model(Draft& draft) {
    const auto opened = std::move(draft.opened_);
    if (opened.use_count() > 1) {
      return opened->model;
    }
    opened->scopes.reset();
    draft.fitted_.clear();
    return std::move(opened->model);
  }
};

/// The values whose ranges a plan needs.
inline std::vector<ValueAt> measured_values(const Scopes& scopes, const Plan& plan) {
  std::vector<ValueAt> values;
  for (const Scope& scope : scopes) {
    for (const Value value : measured_values(scope.graph, plan.within(scope.path))) {
      values.push_back({scope.path, value.id()});
    }
  }
  return values;
}

/// The same, and those that may need a range of their own once their neighbours stay float.
inline std::vector<ValueAt> reachable_values(const Scopes& scopes, const Plan& plan) {
  const std::vector<ValueAt> measured = measured_values(scopes, plan);
  std::set<ValueAt> values(measured.begin(), measured.end());
  for (const Scope& scope : scopes) {
    const auto add = [&](Value value) {
      if (is_activation(value)) {
        values.insert({scope.path, value.id()});
      }
    };
    for (const auto& [id, own] : plan.within(scope.path).nodes) {
      for (const auto& input : own.inputs) {
        add(is_calibrated(own.mode()) ? scope.graph[id].input(input.first) : Value{});
      }
    }
    for (const auto& [id, own] : plan.within(scope.path).values) {
      add(own.output ? scope.graph[id] : Value{});
    }
  }
  return {values.begin(), values.end()};
}

/// A cache has only the tensors that were quantized when it was written. The nodes between layers
/// can do without theirs, by staying float.
inline void allow_gaps_between_layers(const Graph& graph, Plan& plan) {
  const std::vector<bool> read = values_that_layers_read(graph, plan);
  for (const Value value : measured_values(graph, plan)) {
    const Node source = value.producer();
    const auto& head = plan.of(source.id()).fused_into;
    if (!read[Access::id(value)] && !is_weighted_layer(head ? graph[head->choice] : source) &&
        find_range(value, plan.ranges) == nullptr) {
      plan.ranges[range_name(value)] = {};
    }
  }
}

/// What it is given must outlive it. The harness is null unless ranges come from its samples. The
/// first pass reads them all, as `calibrate` does. Later ones measure what steps have made, and so
/// read only those that `fitting` gives.
class Planning {
public:
  Planning(const Given& given, const QuantizeOptions& options, const Harness* harness,
           std::function<const Harness&()> fitting)
      : given_(&given), options_(&options), target_(&*options.target), harness_(harness),
        fitting_(std::move(fitting)) {}

  /// Set for a target with 16-bit floats.
  Ranges peaks;

  [[nodiscard]] const Plan& by_rules(const Draft& draft) const {
    std::optional<Plan>& plan = DraftAccess::by_rules(draft);
    if (!plan) {
      plan = make_plan(draft.model(), *target_, options_->plan, draft.precisions());
    }
    return *plan;
  }

  const Plan& plan(const Draft& draft) {
    std::optional<Plan>& known = DraftAccess::derived(draft).plan;
    if (!known) {
      Plan plan = by_rules(draft);
      plan.peaks = peaks;
      complete_ranges(draft, plan);
      prune(draft, plan);
      attach_numbers(draft, plan);
      known = std::move(plan);
    }
    return *known;
  }

  /// They hold at least these values, if there are samples. A pass that a later step makes
  /// necessary records all that the next ones are likely to ask for.
  const Statistics& statistics(const Draft& draft, std::vector<ValueAt> values, bool histograms) {
    if (given_->statistics != nullptr) {
      return *given_->statistics;
    }
    Statistics& statistics = DraftAccess::statistics(draft);
    const auto is_known = [&](const ValueAt& value) {
      const auto seen = Recorded::in(statistics).find(range_name(draft.scopes()[value]));
      return seen != Recorded::in(statistics).end() && !(histograms && seen->second.counts.empty());
    };
    if (harness_ == nullptr || (has_read_ && std::ranges::all_of(values, is_known))) {
      return statistics;
    }
    std::set<ValueAt> wanted(values.begin(), values.end());
    if (has_read_) {
      std::ranges::copy(reachable_values(draft.scopes(), by_rules(draft)),
                        std::inserter(wanted, wanted.end()));
    }
    values.clear();
    std::ranges::remove_copy_if(wanted, std::back_inserter(values), is_known);
    observe(has_read_ ? fitting_() : *harness_, draft.scopes(), values, histograms, statistics);
    has_read_ = true;
    return statistics;
  }

  Ranges ranges(const Draft& draft, const std::vector<ValueAt>& values) {
    if (given_->ranges != nullptr) {
      return *given_->ranges;
    }
    return ranges_of(statistics(draft, values, options_->method != Method::max), draft.scopes(),
                     by_rules(draft), values, options_->method, target_->format());
  }

private:
  [[nodiscard]] std::vector<ValueAt> wide_values(const Scopes& scopes, const Plan& plan) const {
    std::vector<ValueAt> values;
    for (const Scope& scope : scopes) {
      const ScaleGroups groups(scope.graph, plan.within(scope.path),
                               activation_spec(target_->format()));
      for (const Value value : groups.measured()) {
        if (bit_width(groups.finest(value).type) == 16) {
          values.push_back({scope.path, value.id()});
        }
      }
    }
    return values;
  }

  void complete_ranges(const Draft& draft, Plan& plan) {
    plan.ranges = draft.ranges();
    std::vector<ValueAt> missing = measured_values(draft.scopes(), plan);
    std::erase_if(missing, [&](const ValueAt& value) {
      return find_range(draft.scopes()[value], plan.ranges) != nullptr;
    });
    if (harness_ != nullptr || given_->statistics != nullptr || given_->ranges != nullptr) {
      plan.ranges.merge(ranges(draft, missing));
    }
    // A range that was clipped to suit 8 bits would waste 16.
    if (given_->ranges == nullptr && target_->ladders.has(Mode::int16) &&
        (harness_ != nullptr || given_->statistics != nullptr)) {
      for (const auto& [name, range] : ranges(draft, wide_values(draft.scopes(), plan))) {
        Range& own = plan.ranges[name];
        own = {std::min(own.min, range.min), std::max(own.max, range.max)};
      }
    }
    if (given_->ranges != nullptr && target_->format().whole_groups) {
      allow_gaps_between_layers(draft.model().graph, plan);
    }
  }

  void prune(const Draft& draft, Plan& plan) {
    const Scopes& scopes = draft.scopes();
    const Format& format = target_->format();
    const auto has_layers = [&] { return quantizes_layers(scopes, plan, target_->operators()); };
    const bool had_layers = format.needs_layers && has_layers();
    // With `max` the samples give no histograms, and stored statistics must give the same model.
    const bool sees_outliers = given_->ranges == nullptr && options_->method != Method::max &&
                               !lists_nodes(options_->plan);
    for (const Scope& scope : scopes) {
      GraphPlan& own = plan.within(scope.path);
      drop_unfit_ranges(scope.graph, own, format, plan.ranges);
      if (sees_outliers && !plan.ranges.empty()) {
        drop_outliers(scope.graph, own, format, statistics(draft, {}, true), plan.ranges);
      }
    }
    std::map<std::tuple<BodyPath, Cause, std::string>, std::set<NodeId>> withdrawn;
    for (const auto& [node, reason] : DraftAccess::withdrawn(draft)) {
      if (plan.of(node).is_quantized()) {
        withdrawn[{node.path, reason.cause, reason.text}].insert(node.id);
      }
    }
    for (const auto& [key, nodes] : withdrawn) {
      const auto& [path, cause, text] = key;
      keep_float(scopes[path].graph, plan.within(path), nodes, {cause, text});
    }
    if (had_layers && !has_layers()) {
      keep_all_float(scopes, plan);
    }
  }

  void attach_numbers(const Draft& draft, Plan& plan) const {
    for (const auto& [at, fitted] : DraftAccess::fitted(draft)) {
      if (!plan.of(at).inputs.contains(1)) {
        continue;
      }
      NodePlan& own = plan.within(at.path).nodes[at.id];
      const Node node = draft.scopes()[at];
      if (node.input(1).constant() != nullptr &&
          fitted.fits(*node.input(1).constant(), own.mode(),
                      weight_spec(node, 1, own, target_->format(), target_->operators()))) {
        // A shift also makes up for rounding the input, which is another error in another width.
        own.bias_shift = fitted.mode == own.mode() ? fitted.bias_shift : std::nullopt;
        if (fitted.integers) {
          own.integers[1] = *fitted.integers;
        }
      }
    }
  }

  const Given* given_;
  const QuantizeOptions* options_;
  const Target* target_;
  const Harness* harness_;
  std::function<const Harness&()> fitting_;
  bool has_read_ = false;
};

} // namespace qfuse::detail
