// The definitions for verify.hpp.
#pragma once

#include "qfuse/model/functions/functions.hpp"
#include "qfuse/runtime/agreement.hpp"
#include "qfuse/runtime/verify.hpp"
#include "qfuse/support/linkage.hpp"

#include <cstddef>
#include <string>

namespace qfuse::detail {

QFUSE_INLINE Verification verify_job(const Job& job, const Model& model, const AnyRunner& runner,
                                     const VerifyOptions& options) {
  const Harness harness(model, runner, {}, options.shapes);
  const Baseline baseline(harness, model, options.feeds);
  baseline.require_feeds();
  const Tolerance tolerance{options.min_sqnr, options.optimize};
  const auto rewritten = [&](Firings& firings) {
    const Scoped scope(&firings);
    Verification result{model};
    result.report = change_with_functions(
        result.model, [&](Graph& graph) { return drive(graph, job, options.rewrite); });
    return result;
  };
  const auto first = [&](std::size_t count) {
    Firings some{.most = count};
    return rewritten(some).model;
  };

  Firings all;
  Verification result = rewritten(all);
  Agreement verdict = judge(baseline, result.model, tolerance);
  result.sqnr = verdict.sqnr;
  if (verdict.fault.empty() || all.made.empty()) {
    result.message = all.made.empty() ? "no rule fired" : "";
    return result;
  }
  if (const std::string fault = judge(baseline, model, tolerance).fault; !fault.empty()) {
    result.message = "the runtime's optimizations change the model before any rule: " + fault +
                     "; set optimize to false";
    return result;
  }
  const std::size_t index = find_culprit(all.made.size(), verdict, [&](std::size_t count) {
    return judge(baseline, first(count), tolerance);
  });
  const auto& [rule, node] = all.made[index];
  const bool right_as_written =
      options.optimize &&
      judge(baseline, first(index + 1), {options.min_sqnr, false}).fault.empty();
  result.culprit = {rule, node, index};
  result.message = "rule " + in_quotes(rule) + " at " + node + " (firing " +
                   std::to_string(index + 1) + " of " + std::to_string(all.made.size()) + ") " +
                   (right_as_written ? "is right as written, and only the runtime's optimizer"
                                       " then breaks the model: "
                                     : "breaks the model: ") +
                   verdict.fault;
  return result;
}

} // namespace qfuse::detail
