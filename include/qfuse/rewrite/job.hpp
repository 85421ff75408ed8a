// The type-erased interface between a rule set and the driver.
#pragma once

#include "qfuse/rewrite/editor.hpp"
#include "qfuse/rewrite/report.hpp"

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

class Driver;

/// A rule set. Only `sweep` is called indirectly; the matching inside it is compiled in.
struct Job {
  const void* rules;
  /// Tries the rules at each node that `next_node` gives.
  void (*sweep)(const void* rules, const Storage& graph, Driver& driver);
  std::span<const std::string_view> names;
  /// The highest priority of a rule.
  unsigned top_priority = 0;
};

RewriteReport drive(Graph& graph, const Job& job, const RewriteOptions& options);

/// The next node to try the rules at, or `nothing`. Its bodies have been rewritten.
Id next_node(Driver& driver);

/// The priority of the rules that this sweep is for.
unsigned priority_of(const Driver& driver);

Editor& editor_at(Driver& driver, Id node);

/// Commits or undoes what a rule did, and returns whether it fired.
bool conclude(Driver& driver, bool accepted, std::size_t rule);

/// Undoes what a rule did, and returns why it would not have fired, or nothing if it would.
std::string rehearse(Driver& driver, bool accepted);

} // namespace qfuse::detail
