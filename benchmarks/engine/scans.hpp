// Scans of a graph's nodes, each by a pattern and by a hand-written matcher that finds the same.
// The two kinds are in units of their own, so that neither's inlining suffers from the other.
#pragma once

#include "qfuse/graph/handles.hpp"

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace qfuse::benchmarks {

/// The last two are for a graph of attention layers.
inline constexpr std::array<std::string_view, 13> scan_names = {
    "one operator",   "one of two, with a constant",
    "alternatives",   "negation",
    "forward",        "a predicate",
    "Conv and Relu",  "backbone with wildcard",
    "SiLU diamond",   "GELU",
    "residual block", "attention",
    "sibling MatMuls"};

using Scans = std::array<std::uint64_t (*)(const std::vector<Node>&), scan_names.size()>;

Scans scans_by_pattern();
Scans scans_by_hand();

template <std::derived_from<detail::Handle> H> std::uint32_t id_of(H handle) {
  return static_cast<std::uint32_t>(handle.id());
}

inline bool is_shared(Value value) { return value.use_count() > 1; }

inline std::uint32_t id_of(const std::vector<Value>& values) {
  std::uint32_t sum = 0;
  for (const Value value : values) {
    sum += id_of(value);
  }
  return sum;
}

} // namespace qfuse::benchmarks
