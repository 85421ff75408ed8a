// Applying rules until none fires.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/rewrite/editor.hpp"
#include "qfuse/rewrite/job.hpp"
#include "qfuse/rewrite/near_misses.hpp"
#include "qfuse/rewrite/report.hpp"
#include "qfuse/rewrite/rule.hpp"
#include "qfuse/support/progress.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

namespace qfuse {
namespace detail {

template <Rule... Rules> void sweep(const void* rules, const Storage& graph, Driver& driver) {
  const auto& set = *static_cast<const RuleSet<Rules...>*>(rules);
  const unsigned priority = ((Rules::priority != 0) || ...) ? priority_of(driver) : 0;
  std::vector<Id> matched;
  for (Id node = next_node(driver); node != nothing; node = next_node(driver)) {
    Dispatch<Rules...>::first(set, graph.at(node).op, [&](const auto& rule, std::size_t index) {
      return rule.priority == priority &&
             conclude(driver, rule.apply(graph, node, editor_at(driver, node), matched), index);
    });
  }
}

template <Rule... Rules> Job job_of(const RuleSet<Rules...>& set) {
  static constexpr std::array<std::string_view, sizeof...(Rules)> names = {Rules::name...};
  return {&set, sweep<Rules...>, names, std::max({0U, Rules::priority...})};
}

} // namespace detail

/// Applies rules to a graph and to the bodies in it, producers first, until none fires. The result
/// depends on nothing but the graph and the rules. If a rule throws, its own changes are taken
/// back.
template <Rule... Rules>
RewriteReport rewrite(Graph& graph, const RuleSet<Rules...>& set,
                      const RewriteOptions& options = {}) {
  return detail::drive(graph, detail::job_of(set), options);
}

template <Rule R>
RewriteReport rewrite(Graph& graph, const R& one, const RewriteOptions& options = {}) {
  return rewrite(graph, rules(one), options);
}

} // namespace qfuse

#if defined(QFUSE_IMPLEMENTATION) || !defined(QFUSE_SEPARATE_COMPILATION)
#include "qfuse/units/engine.hpp"
#undef QFUSE_INLINE
#endif

#include "qfuse/support/compiler_end.hpp"
