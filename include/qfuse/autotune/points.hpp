// The insertion points of a pattern, resolved to the switches of all its regions.
#pragma once

#include "qfuse/autotune/partition.hpp"
#include "qfuse/autotune/scheme.hpp"
#include "qfuse/autotune/space.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace qfuse::detail::tuning {

class PatternPoints {
public:
  PatternPoints(const SearchSpace& space, const RegionTree& tree, const RegionPattern& pattern)
      : signature_(pattern.signature), size_(tree.all_nodes(pattern.regions.front()).size()),
        composite_(!tree[pattern.regions.front()].children.empty()) {
    for (const RegionId region : pattern.regions) {
      collect_nodes(space, tree, region);
      collect_children(space, tree, region);
    }
    std::set<std::set<std::size_t>> distinct;
    for (const auto& [point, switches] : resolved_) {
      // An output would turn on the groups that follow, which have their own patterns.
      if (!(point.is_output() && space.whole_groups()) && distinct.insert(switches).second) {
        offered_.push_back(point);
      }
    }
  }

  [[nodiscard]] const std::string& signature() const { return signature_; }
  /// The number of nodes.
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool is_composite() const { return composite_; }
  /// The valid points, without those that do the same as an earlier one.
  [[nodiscard]] const std::vector<InsertionPoint>& offered() const { return offered_; }

  /// Clears what a scheme could select inside the regions, and then turns on what this one does.
  /// A point that is not valid here, as one from a cache may be, is skipped.
  [[nodiscard]] Setting apply(const Points& scheme, Setting setting) const {
    for (const auto& [point, switches] : resolved_) {
      for (const std::size_t i : switches) {
        setting[i] = setting[i] && point.is_output();
      }
    }
    for (const InsertionPoint& point : scheme) {
      if (const auto found = resolved_.find(point); found != resolved_.end()) {
        for (const std::size_t i : found->second) {
          setting[i] = true;
        }
      }
    }
    return setting;
  }

  /// The scheme that comes closest to a setting: the inputs that are on in most regions.
  [[nodiscard]] Points scheme_of(const Setting& setting) const {
    Points scheme;
    for (const InsertionPoint& point : offered_) {
      const std::set<std::size_t>& switches = resolved_.at(point);
      const auto on = std::count_if(switches.begin(), switches.end(),
                                    [&](std::size_t i) { return setting[i]; });
      if (!point.is_output() && 2 * on >= std::ssize(switches)) {
        scheme.insert(point);
      }
    }
    return scheme;
  }

private:
  using Kind = InsertionPoint::Kind;

  void add(const SearchSpace& space, const InsertionPoint& point, const std::vector<Use>& edges) {
    for (const Use& edge : edges) {
      if (const auto found = space.switch_at(edge.node, edge.port)) {
        resolved_[point].insert(*found);
      }
    }
  }

  void collect_nodes(const SearchSpace& space, const RegionTree& tree, RegionId region) {
    const std::vector<std::size_t>& nodes = tree[region].nodes;
    const std::vector<Value> outputs = tree.boundary(region).outputs;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      const Node node = tree.order()[nodes[index]];
      for (std::size_t port = 0; port < node.input_count(); ++port) {
        add(space, {Kind::node_input, index, port}, {{node, port}});
      }
      // The boundary lists a node's outputs in the order of their ports.
      auto next = std::find_if(outputs.begin(), outputs.end(),
                               [node](Value output) { return output.producer() == node; });
      for (std::size_t port = 0; port < node.output_count() && next != outputs.end(); ++port) {
        if (node.output(port) == *next) {
          add(space, {Kind::node_output, index, port}, (next++)->readers());
        }
      }
    }
  }

  void collect_children(const SearchSpace& space, const RegionTree& tree, RegionId region) {
    const std::vector<RegionId> children = tree.ranked_children(region);
    for (std::size_t index = 0; index < children.size(); ++index) {
      std::unordered_map<ValueId, std::vector<Use>> readers;
      for (const std::size_t inside : tree.all_nodes(children[index])) {
        const Node node = tree.order()[inside];
        for (std::size_t port = 0; port < node.input_count(); ++port) {
          readers[node.input(port).id()].push_back({node, port});
        }
      }
      const Boundary boundary = tree.boundary(children[index]);
      for (std::size_t port = 0; port < boundary.inputs.size(); ++port) {
        add(space, {Kind::child_input, index, port}, readers[boundary.inputs[port].id()]);
      }
      for (std::size_t port = 0; port < boundary.outputs.size(); ++port) {
        add(space, {Kind::child_output, index, port}, boundary.outputs[port].readers());
      }
    }
  }

  std::string signature_;
  std::size_t size_;
  bool composite_;
  std::map<InsertionPoint, std::set<std::size_t>> resolved_;
  std::vector<InsertionPoint> offered_;
};

/// The switches that a Q/DQ version of the model has on. Where a node kept its name, its own input
/// decides; otherwise an edge is on if its float tensor enters a QuantizeLinear.
inline Setting imported_setting(const SearchSpace& space, const Graph& quantized) {
  std::unordered_map<std::string, Node> nodes;
  std::unordered_set<std::string> tensors;
  for (const Node node : quantized.nodes()) {
    nodes.emplace(node.name(), node);
    if (node.is("QuantizeLinear")) {
      tensors.insert(node.input(0).name());
    }
  }
  nodes.erase("");
  Setting setting;
  for (const auto& [node, port] : space.switches()) {
    const auto namesake = nodes.find(node.name());
    setting.push_back(namesake != nodes.end() && namesake->second.is(node.op())
                          ? namesake->second.input(port).producer().is("DequantizeLinear")
                          : tensors.contains(range_name(node.input(port))));
  }
  if (std::find(setting.begin(), setting.end(), true) == setting.end()) {
    throw DataError("the Q/DQ baseline quantizes no tensor that can be tuned in this model; give a "
                    "Q/DQ version of the same model");
  }
  return setting;
}

} // namespace qfuse::detail::tuning
