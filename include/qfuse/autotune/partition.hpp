// Divides a graph into regions: bottom-up into chains and fork-join groups, then top-down where
// those are large. Every node ends in exactly one leaf.
#pragma once

#include "qfuse/autotune/region.hpp"
#include "qfuse/autotune/signature.hpp"
#include "qfuse/ops/op_classes.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse::detail::tuning {

/// A leaf of this many nodes is refined, and a piece of this many grows no further.
inline constexpr std::size_t large_region = 10;

class Partitioner {
public:
  explicit Partitioner(const Graph& graph)
      : tree_(graph), readers_(order().size()), forks_(order().size()),
        group_(order().size(), unassigned), piece_(order().size()) {
    for (std::size_t index = 0; index < order().size(); ++index) {
      Nodes& readers = readers_[index];
      for (const Value output : order()[index].outputs()) {
        const std::vector<Use> uses = output.readers();
        forks_[index] = forks_[index] || uses.size() > 1;
        for (const Use& use : uses) {
          readers.push_back(order().index(use.node));
        }
      }
      std::sort(readers.begin(), readers.end());
      readers.erase(std::unique(readers.begin(), readers.end()), readers.end());
    }
  }

  RegionTree run() && {
    for (std::size_t index = 0; index < order().size(); ++index) {
      if (group_[index] == unassigned) {
        Nodes nodes = grow(index);
        tree_.adopt(RegionTree::root, nodes.size() < large_region
                                          ? tree_.add(Region::Type::leaf, std::move(nodes))
                                          : refine(nodes));
      }
    }
    return std::move(tree_);
  }

private:
  using Nodes = std::vector<std::size_t>;
  using heavy_op = pattern::one_of<pattern::linear_op, pattern::pool_op, pattern::op<"Resize">>;

  static constexpr std::size_t unassigned = 0;
  static constexpr std::size_t most_steps_to_join = 10;
  static constexpr std::size_t most_nodes_from_join = 3;
  static constexpr std::size_t most_heavy_nodes = 3;
  /// These two bound the work for one fork. A fork beyond them forms no fork-join group.
  static constexpr std::size_t most_branches = 63;
  static constexpr std::size_t most_nodes_to_join = 256;

  struct Diamond {
    /// The fork, and the nodes on the ways from it to the join.
    Nodes branches;
    std::size_t join;
  };

  [[nodiscard]] const NodeOrder& order() const { return tree_.order(); }

  /// The first node that every branch of a fork reaches.
  [[nodiscard]] std::optional<Diamond> diamond(std::size_t fork) const {
    struct Reach {
      std::uint64_t branches = 0;
      std::size_t steps = most_steps_to_join;
    };
    const Nodes& starts = readers_[fork];
    if (starts.size() < 2 || starts.size() > most_branches) {
      return std::nullopt;
    }
    std::map<std::size_t, Reach> reached;
    for (std::size_t branch = 0; branch < starts.size(); ++branch) {
      reached[starts[branch]] = {std::uint64_t{1} << branch, 1};
    }
    // Readers come later in the order, so all paths into a node are counted before it is visited.
    Nodes passed{fork};
    for (const auto& [index, reach] : reached) {
      if (reach.branches + 1 == std::uint64_t{1} << starts.size()) {
        return Diamond{leading_to(index, passed), index};
      }
      if (reached.size() + readers_[index].size() > most_nodes_to_join) {
        break;
      }
      passed.push_back(index);
      for (std::size_t i = 0; reach.steps < most_steps_to_join && i < readers_[index].size(); ++i) {
        Reach& next = reached[readers_[index][i]];
        next = {next.branches | reach.branches, std::min(next.steps, reach.steps + 1)};
      }
    }
    return std::nullopt;
  }

  /// Those of `nodes`, which are ascending, from which a path leads to `join`.
  [[nodiscard]] Nodes leading_to(std::size_t join, const Nodes& nodes) const {
    Nodes found{join};
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      const Nodes& readers = readers_[*node];
      if (std::find_first_of(readers.begin(), readers.end(), found.begin(), found.end()) !=
          readers.end()) {
        found.push_back(*node);
      }
    }
    return {found.rbegin(), found.rend() - 1};
  }

  /// Moves a node to the newest group, if it is in the group `from`.
  void claim(std::size_t index, std::size_t from, Nodes& nodes) {
    if (group_[index] == from) {
      group_[index] = groups_;
      nodes.push_back(index);
    }
  }

  /// Claims up to `limit` nodes from `start` on, and goes no further than a fork.
  void follow(std::size_t start, std::size_t limit, Nodes& nodes) {
    const std::size_t first = nodes.size();
    claim(start, unassigned, nodes);
    for (std::size_t next = first; next < nodes.size(); ++next) {
      const std::size_t index = nodes[next];
      for (const std::size_t reader : readers_[index]) {
        if (!forks_[index] && nodes.size() - first < limit) {
          claim(reader, unassigned, nodes);
        }
      }
    }
  }

  Nodes grow(std::size_t start) {
    ++groups_;
    Nodes nodes;
    if (const auto found = forks_[start] ? diamond(start) : std::nullopt) {
      for (const std::size_t index : found->branches) {
        claim(index, unassigned, nodes);
      }
      follow(found->join, most_nodes_from_join, nodes);
    } else {
      follow(start, order().size(), nodes);
    }
    std::sort(nodes.begin(), nodes.end());
    return nodes;
  }

  /// Gives each fork that rejoins within the newest group a group of its own.
  void separate_diamonds(const Nodes& nodes) {
    const std::size_t whole = groups_;
    for (const std::size_t fork : nodes) {
      const auto found = forks_[fork] && group_[fork] == whole ? diamond(fork) : std::nullopt;
      if (found && group_[found->join] == whole) {
        ++groups_;
        Nodes claimed;
        for (const std::size_t index : found->branches) {
          claim(index, whole, claimed);
        }
      }
    }
  }

  [[nodiscard]] bool may_merge(RegionId a, RegionId b) const {
    std::size_t heavy = 0;
    for (const RegionId piece : {a, b}) {
      if (tree_[piece].nodes.size() >= large_region) {
        return false;
      }
      for (const std::size_t index : tree_[piece].nodes) {
        heavy += match<heavy_op>(order()[index]) ? 1U : 0U;
      }
    }
    return heavy <= most_heavy_nodes;
  }

  /// Starts from single nodes, and merges each piece into its only reader.
  RegionId refine(const Nodes& nodes) {
    separate_diamonds(nodes);
    for (const std::size_t index : nodes) {
      piece_[index] = tree_.add(Region::Type::leaf, {index});
    }
    std::vector<std::pair<std::string, RegionId>> pieces;
    for (const std::size_t index : nodes) {
      const Nodes& readers = readers_[index];
      if (readers.size() == 1 && group_[readers[0]] == group_[index] &&
          may_merge(piece_[readers[0]], piece_[index])) {
        tree_.merge(piece_[readers[0]], piece_[index]);
      } else {
        pieces.emplace_back(signature(tree_, piece_[index]), piece_[index]);
      }
    }
    if (pieces.size() == 1) {
      return pieces.front().second;
    }
    std::sort(pieces.begin(), pieces.end());
    const RegionId composite = tree_.add(Region::Type::composite);
    for (const auto& piece : pieces) {
      tree_.adopt(composite, piece.second);
    }
    return composite;
  }

  RegionTree tree_;
  std::vector<Nodes> readers_;
  std::vector<bool> forks_;
  Nodes group_;
  std::vector<RegionId> piece_;
  std::size_t groups_ = unassigned;
};

inline RegionTree find_regions(const Graph& graph) { return Partitioner(graph).run(); }

/// The regions that have one signature, and so share a scheme.
struct RegionPattern {
  std::string signature;
  std::vector<RegionId> regions;
};

/// Leaves come before composites, and otherwise the order is that of the graph.
inline std::vector<RegionPattern> find_patterns(const RegionTree& tree) {
  std::vector<RegionId> regions = tree.family(RegionTree::root);
  regions.erase(regions.begin());
  const auto place = [&tree](RegionId id) {
    return std::pair(tree[id].level, tree[id].nodes.empty() ? 0 : tree[id].nodes.front());
  };
  std::stable_sort(regions.begin(), regions.end(),
                   [&](RegionId a, RegionId b) { return place(a) < place(b); });
  std::vector<RegionPattern> patterns;
  std::unordered_map<std::string, std::size_t> numbers;
  for (const RegionId id : regions) {
    const auto [entry, is_new] = numbers.emplace(signature(tree, id), patterns.size());
    if (is_new) {
      patterns.push_back({entry->first, {}});
    }
    patterns[entry->second].regions.push_back(id);
  }
  return patterns;
}

} // namespace qfuse::detail::tuning
