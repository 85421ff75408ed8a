// Regions: a hierarchy of groups of nodes, each of which is tuned as a whole.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/support/error.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace qfuse::detail::tuning {

/// The nodes of a graph, numbered in topological order. Regions hold these numbers.
class NodeOrder {
public:
  explicit NodeOrder(const Graph& graph) : nodes_(graph.nodes()), indices_(graph.id_limit()) {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      indices_[static_cast<std::size_t>(nodes_[index].id())] = index;
    }
  }

  [[nodiscard]] std::size_t size() const { return nodes_.size(); }
  [[nodiscard]] Node operator[](std::size_t index) const { return nodes_[index]; }
  [[nodiscard]] std::size_t index(Node node) const {
    return indices_[static_cast<std::size_t>(node.id())];
  }

  /// Whether a node is one of those with these ascending numbers.
  [[nodiscard]] bool among(Node node, const std::vector<std::size_t>& numbers) const {
    return node && std::binary_search(numbers.begin(), numbers.end(), index(node));
  }

private:
  std::vector<Node> nodes_;
  std::vector<std::size_t> indices_;
};

using RegionId = std::size_t;

struct Region {
  enum class Type : std::uint8_t { leaf, composite, root };

  Type type = Type::leaf;
  /// 0 for a leaf, and above that of each child.
  std::size_t level = 0;
  /// Its own nodes, without those of its children, ascending.
  std::vector<std::size_t> nodes{};
  std::vector<RegionId> children{};
  std::optional<RegionId> parent{};
};

/// The values that cross a region's border. They are listed in the order of the nodes, so that an
/// index means the same in all regions of one structure.
struct Boundary {
  /// Read inside and made outside, constants apart.
  std::vector<Value> inputs;
  /// Produced inside, and either read outside, unused, or a graph output.
  std::vector<Value> outputs;
};

/// Owns the regions of one graph, which must outlive it.
class RegionTree {
public:
  static constexpr RegionId root = 0;

  explicit RegionTree(const Graph& graph) : order_(graph), regions_{{Region::Type::root}} {}

  [[nodiscard]] const NodeOrder& order() const { return order_; }
  [[nodiscard]] const Region& operator[](RegionId id) const { return regions_.at(id); }

  /// A new region with no parent.
  RegionId add(Region::Type type, std::vector<std::size_t> nodes = {}) {
    std::sort(nodes.begin(), nodes.end());
    regions_.push_back({type, 0, std::move(nodes)});
    return regions_.size() - 1;
  }

  /// Makes a region the last child of `parent`, and takes it from the parent that it had.
  void adopt(RegionId parent, RegionId child) {
    refuse_cycle(parent, child);
    detach(child);
    regions_[child].parent = parent;
    regions_[parent].children.push_back(child);
    for (RegionId below = child; regions_[below].parent; below = *regions_[below].parent) {
      std::size_t& level = regions_[*regions_[below].parent].level;
      level = std::max(level, regions_[below].level + 1);
    }
  }

  /// Moves all that `source` holds into `target`, and leaves it empty and without a parent.
  void merge(RegionId target, RegionId source) {
    refuse_cycle(target, source);
    detach(source);
    std::vector<std::size_t>& nodes = regions_[target].nodes;
    const std::vector<std::size_t> moved = std::exchange(regions_[source].nodes, {});
    const auto middle = nodes.insert(nodes.end(), moved.begin(), moved.end());
    std::inplace_merge(nodes.begin(), middle, nodes.end());
    for (const RegionId child : std::exchange(regions_[source].children, {})) {
      regions_[child].parent.reset();
      adopt(target, child);
    }
  }

  /// A region and all below it, parents first.
  [[nodiscard]] std::vector<RegionId> family(RegionId id) const {
    std::vector<RegionId> found{id};
    for (std::size_t next = 0; next < found.size(); ++next) {
      const std::vector<RegionId>& children = (*this)[found[next]].children;
      found.insert(found.end(), children.begin(), children.end());
    }
    return found;
  }

  /// The nodes of a region and of all below it, ascending.
  [[nodiscard]] std::vector<std::size_t> all_nodes(RegionId id) const {
    std::vector<std::size_t> nodes;
    for (const RegionId member : family(id)) {
      nodes.insert(nodes.end(), regions_[member].nodes.begin(), regions_[member].nodes.end());
    }
    std::sort(nodes.begin(), nodes.end());
    return nodes;
  }

  /// The children as signatures and insertion points number them: highest, then smallest first.
  [[nodiscard]] std::vector<RegionId> ranked_children(RegionId id) const {
    std::vector<std::pair<RegionId, std::size_t>> sized;
    for (const RegionId child : (*this)[id].children) {
      sized.emplace_back(child, all_nodes(child).size());
    }
    std::stable_sort(sized.begin(), sized.end(), [this](const auto& a, const auto& b) {
      return std::pair(regions_[b.first].level, a.second) <
             std::pair(regions_[a.first].level, b.second);
    });
    std::vector<RegionId> children(sized.size());
    std::transform(sized.begin(), sized.end(), children.begin(), [](auto s) { return s.first; });
    return children;
  }

  [[nodiscard]] Boundary boundary(RegionId id) const {
    const std::vector<std::size_t> inside = all_nodes(id);
    Boundary boundary;
    std::unordered_set<ValueId> seen;
    for (const std::size_t index : inside) {
      for (const Value input : order_[index].inputs()) {
        if (input && input.constant() == nullptr && !order_.among(input.producer(), inside) &&
            seen.insert(input.id()).second) {
          boundary.inputs.push_back(input);
        }
      }
      for (const Value output : order_[index].outputs()) {
        bool leaves = output && output.use_count() == 0;
        for (std::size_t use = 0; !leaves && use < output.use_count(); ++use) {
          leaves = !order_.among(output.use(use).node, inside);
        }
        if (leaves) {
          boundary.outputs.push_back(output);
        }
      }
    }
    return boundary;
  }

private:
  void refuse_cycle(RegionId outer, RegionId inner) const {
    for (std::optional<RegionId> above = outer; above; above = (*this)[*above].parent) {
      if (*above == inner) {
        throw RewriteError("region " + std::to_string(inner) + " cannot become part of region " +
                           std::to_string(outer) + ", which it contains");
      }
    }
  }

  void detach(RegionId id) {
    if (const auto parent = std::exchange(regions_.at(id).parent, std::nullopt)) {
      std::erase(regions_[*parent].children, id);
    }
  }

  NodeOrder order_;
  std::vector<Region> regions_;
};

} // namespace qfuse::detail::tuning
