// The definitions for checked_rewrite.hpp.
#pragma once

#include "qfuse/model/functions/function_table.hpp"
#include "qfuse/runtime/agreement.hpp"
#include "qfuse/runtime/checked_rewrite.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/spelling.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// How far an exact rewrite may move a model's numbers, by the coarsest arithmetic in it.
inline Tolerance tolerance_for(const Model& model) {
  constexpr double in_float32 = 60;
  constexpr double in_16_bits = 30;
  constexpr double in_8_bits = 10;
  Tolerance tolerance{.min_sqnr = in_float32, .allows_flips = true};
  each_nested_node(model.graph, [&](Node node) {
    const std::string_view type = node.op().type();
    const ElementType result = node.output().element_type();
    if ((type.starts_with('Q') && type != "QuickGelu") || type.starts_with("DynamicQuantize") ||
        type == "MatMulNBits") {
      tolerance.min_sqnr = in_8_bits;
      tolerance.floats_only = true;
    } else if (is_floating(result) && bit_width(result) == 16) {
      tolerance.min_sqnr = std::min(tolerance.min_sqnr, in_16_bits);
    }
  });
  return tolerance;
}

/// Finds the rewrites that a change is sound without.
class RewriteChecker {
public:
  RewriteChecker(const Baseline& baseline, const std::function<void(Model&)>& change)
      : baseline_(&baseline), change_(&change), tolerance_(tolerance_for(baseline.source())) {}

  Model run(RewriteCheck& check) {
    constexpr std::size_t most_searches = 16;
    for (std::size_t searches = 0;; ++searches) {
      Firings all{barred(check)};
      Model result = changed(all);
      Agreement verdict = judge(*baseline_, result, tolerance_);
      if (!verdict.fault.empty() && searches == 0 && allow_for_source(check)) {
        verdict = judge(*baseline_, result, tolerance_);
      }
      if (verdict.fault.empty()) {
        check.sqnr = verdict.sqnr;
        return result;
      }
      const auto judge_first = [&](std::size_t count) {
        Firings some{all.barred, count};
        return judge(*baseline_, changed(some), tolerance_);
      };
      if (searches == most_searches || all.made.empty() || !judge_first(0).fault.empty()) {
        throw RunError("the result fails its check, and leaving rewrites out does not mend it: " +
                       verdict.fault + "; to write it all the same, turn the check off (" +
                       Spelling::of("no-check") + ")");
      }
      const std::size_t culprit = find_culprit(all.made.size(), verdict, judge_first);
      leave_out({all.made[culprit].rule, all.made[culprit].node, verdict.fault}, check.left_out);
    }
  }

private:
  [[nodiscard]] Model changed(Firings& firings) const {
    const Scoped scope(&firings);
    Model model = baseline_->source();
    (*change_)(model);
    return model;
  }

  static std::vector<Firings::Entry> barred(const RewriteCheck& check) {
    std::vector<Firings::Entry> entries;
    for (const RewriteCheck::LeftOut& each : check.left_out) {
      entries.push_back({each.rule, each.node});
    }
    return entries;
  }

  /// A rule that fails a third time is likely to fail in every layer.
  static void leave_out(RewriteCheck::LeftOut culprit, std::vector<RewriteCheck::LeftOut>& list) {
    const auto has_same_rule = [&](const auto& other) { return other.rule == culprit.rule; };
    if (std::ranges::count_if(list, has_same_rule) == 2) {
      std::erase_if(list, has_same_rule);
      culprit.node.clear();
    }
    list.push_back(std::move(culprit));
  }

  /// No more is asked of a result than the source gives once the runtime has optimized it. If that
  /// is more than rounding, results are judged as written. Says whether the tolerance changed.
  bool allow_for_source(RewriteCheck& check) {
    constexpr double margin = 15;
    const Agreement own = judge(*baseline_, baseline_->source(), tolerance_);
    if (own.sqnr - margin >= tolerance_.min_sqnr) {
      return false;
    }
    if (own.runs && (tolerance_.floats_only || own.sqnr + margin >= tolerance_.min_sqnr)) {
      tolerance_.min_sqnr = own.sqnr - margin;
    } else {
      tolerance_.optimize = false;
      check.optimizer_fault = own.fault;
    }
    return true;
  }

  const Baseline* baseline_;
  const std::function<void(Model&)>* change_;
  Tolerance tolerance_;
};

QFUSE_INLINE RewriteCheck rewrite_checked(Model& model, const std::function<void(Model&)>& change,
                                          const AnyRunner& runner, const AnySource& samples,
                                          const CheckOptions& options) {
  const Harness harness(model, runner, samples, options.shapes, options.threads, options.progress);
  std::optional<Baseline> baseline;
  try {
    baseline.emplace(harness, model);
  } catch (const RunError& error) {
    change(model);
    return {.obstacle = std::string("the source does not run here: ") + error.what()};
  }
  RewriteCheck check{baseline->feeds().size(), baseline->is_drawn(), true,
                     baseline->why_no_feeds()};
  model = RewriteChecker(*baseline, change).run(check);
  return check;
}

} // namespace qfuse::detail
