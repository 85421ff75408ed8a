// The regions of a graph, for people to read.
#pragma once

#include "qfuse/autotune/partition.hpp"
#include "qfuse/support/text.hpp"

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

namespace qfuse::detail {

/// A line for each region, with its pattern and its first and last node; then one for each pattern.
inline std::string describe_regions(const Graph& graph) {
  using namespace tuning;
  const auto counted = [](std::size_t count, const std::string& noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
  };
  const RegionTree tree = find_regions(graph);
  const std::vector<RegionPattern> patterns = find_patterns(tree);
  std::unordered_map<RegionId, std::size_t> pattern_of;
  std::string legend;
  for (std::size_t number = 1; const RegionPattern& pattern : patterns) {
    for (const RegionId id : pattern.regions) {
      pattern_of[id] = number;
    }
    const Region& first = tree[pattern.regions.front()];
    std::string parts;
    for (const RegionId child : tree.ranked_children(pattern.regions.front())) {
      append_item(parts, std::to_string(pattern_of.at(child)), " + ");
    }
    legend += "pattern " + std::to_string(number++) + ", " +
              counted(pattern.regions.size(), "region") + ": " +
              (first.children.empty() ? pattern.signature : "patterns " + parts) + "\n";
  }
  std::string text = "ROOT: " + counted(tree.order().size(), "node") + ", " +
                     counted(patterns.size(), "pattern") + "\n";
  for (const RegionId top : tree[RegionTree::root].children) {
    for (const RegionId id : tree.family(top)) {
      const std::vector<std::size_t> nodes = tree.all_nodes(id);
      text += std::string(id == top ? 2 : 4, ' ') +
              (tree[id].type == Region::Type::leaf ? "LEAF" : "COMPOSITE") + " of pattern " +
              std::to_string(pattern_of.at(id)) + ": " + counted(nodes.size(), "node") + ", " +
              in_quotes(label(tree.order()[nodes.front()])) +
              (nodes.size() == 1 ? "" : " to " + in_quotes(label(tree.order()[nodes.back()]))) +
              "\n";
    }
  }
  return text + legend;
}

} // namespace qfuse::detail
