// The orders in which the nodes of a graph are visited.
#pragma once

#include "qfuse/graph/storage.hpp"
#include "qfuse/support/compiler.hpp"

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Out of line, or each caller would hold a copy of the vector's growth.
QFUSE_NOINLINE inline void append(std::vector<Id>& ids, Id id) { ids.push_back(id); }

/// Live nodes, in the order in which they were added.
std::vector<Id> live_nodes(const Storage& graph);

/// Live nodes, producers first, and otherwise in the order in which they were added.
std::vector<Id> topological_order(const Storage& graph);

/// Gives the nodes ranks that leave room between them. Nodes that one edit has spliced in share a
/// rank, which makes later edits among them search. Returns a node on a cycle, or `nothing`.
Id spread_ranks(Storage& graph);

} // namespace qfuse::detail
