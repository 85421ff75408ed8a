// The placements that a search can choose from: a row of switches, and the plan for each setting.
#pragma once

#include "qfuse/emit/scales.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/plan/placement.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace qfuse::detail::tuning {
namespace insertion {

using namespace pattern;

/// Q/DQ in front of these starts no integer kernel.
using passive_op = one_of<mask_op, copy_op,
                          op<"ReduceMax|ReduceMin|ReduceMean|ReduceProd|ReduceSum|TopK|Compress|"
                             "Scatter|Pad|Cast|Ceil|Clip|Range|Shape">>;

/// Q/DQ in front of these would split a Conv's kernel.
using conv_epilogue =
    one_of<chain<op<"Conv">, op<"BatchNormalization">>,
           chain<op<"Conv">, maybe<op<"BatchNormalization">>, op<"Relu|Softmax">>>;

/// Their further inputs are weights and parameters.
using first_input_only = one_of<linear_op, op<"BatchNormalization|Resize">>;

inline constexpr std::int64_t least_elements = 8;

/// Whether Q/DQ on an edge could be worth a measurement. The target's exclusions come on top.
inline bool is_point(Node node, std::size_t port) {
  const Value value = node.input(port);
  const auto size = value.shape() ? element_count(*value.shape()) : std::nullopt;
  return !match<one_of<passive_op, conv_epilogue>>(node) &&
         (port == 0 || !match<first_input_only>(node)) &&
         (value.constant() == nullptr || match<linear_op>(node)) &&
         size.value_or(least_elements) >= least_elements;
}

} // namespace insertion

/// Which switches are on.
using Setting = std::vector<bool>;

/// A switch quantizes one edge, and with a linear operator's input its weight. But a runtime that
/// fuses only whole DQ-operator-Q groups gains nothing from bare edges. There a switch stands for a
/// node, and the target's rules build the group around it.
class SearchSpace {
public:
  struct Switch {
    Node node;
    std::size_t port;
  };

  /// The target and the options must outlive it.
  SearchSpace(Placement placed, const Target& target, const PlanOptions& options)
      : placed_(std::move(placed)), target_(&target), options_(&options),
        shaped_(options.shapes.empty() ? placed_.model
                                       : specialized(placed_.model, options.shapes)),
        whole_groups_(target.format().whole_groups ||
                      std::ranges::any_of(placed_.plan.values, [](const auto& entry) {
                        return entry.second.output.has_value();
                      })) {
    find_switches();
  }
  SearchSpace(const SearchSpace&) = delete;
  SearchSpace& operator=(const SearchSpace&) = delete;

  /// The model that plans apply to.
  [[nodiscard]] const Model& prepared() const { return placed_.model; }
  /// The same with the shapes that the options give.
  [[nodiscard]] const Graph& graph() const { return shaped_.graph; }
  [[nodiscard]] const Target& target() const { return *target_; }
  [[nodiscard]] bool whole_groups() const { return whole_groups_; }
  /// In topological order. They include edges that the rules quantize and no point reaches.
  [[nodiscard]] const std::vector<Switch>& switches() const { return switches_; }
  [[nodiscard]] const Plan& rule_plan() const { return placed_.plan; }
  [[nodiscard]] const Setting& rule_setting() const { return rule_setting_; }

  /// Puts another plan in the place of the rules', such as one that keeps to an accuracy floor.
  void start_from(Plan plan) {
    const std::set<Edge> edges = edges_of(plan);
    for (std::size_t i = 0; i < switches_.size(); ++i) {
      rule_setting_[i] = edges.contains({switches_[i].node.id(), switches_[i].port});
    }
    placed_.plan = std::move(plan);
  }

  /// The switch that an insertion point on this edge turns on, if the point is valid.
  [[nodiscard]] std::optional<std::size_t> switch_at(Node node, std::size_t port) const {
    const auto found = points_.find({node.id(), port});
    return found == points_.end() ? std::nullopt : std::optional(found->second);
  }

  /// The values of which some plan needs a range.
  [[nodiscard]] std::vector<ValueId> measured() const {
    const Plan all = whole_groups_ ? widest_ : plan_of_edges(Setting(switches_.size(), true));
    // A value that inherits its scale needs its own once the node before it stays float.
    Plan untied = all;
    for (auto& entry : untied.values) {
      entry.second = {.spec = entry.second.spec};
    }
    std::set<ValueId> values;
    for (const Plan* plan : {&all, &std::as_const(untied), &rule_plan()}) {
      for (const Value value : measured_values(prepared().graph, *plan)) {
        values.insert(value.id());
      }
    }
    return {values.begin(), values.end()};
  }

  [[nodiscard]] Plan plan(const Setting& setting) const {
    if (std::find(setting.begin(), setting.end(), true) == setting.end()) {
      return {};
    }
    if (setting == rule_setting_) {
      return rule_plan();
    }
    if (!whole_groups_) {
      return plan_of_edges(setting);
    }
    Planner planner = new_planner();
    for (std::size_t i = 0; i < switches_.size(); ++i) {
      if (!setting[i]) {
        planner.exclude(switches_[i].node);
      } else if (!rule_setting_[i]) {
        planner.mark(switches_[i].node, Fact::requested);
      }
    }
    detail::decide(*target_, planner);
    return {PlannerAccess::plan(planner)};
  }

private:
  using Edge = std::pair<NodeId, std::size_t>;

  static constexpr const char* rule_name = "autotune";

  [[nodiscard]] OpInfo info(Node node) const { return target_->operators()[node.op()]; }
  [[nodiscard]] bool is_linear(Node node) const { return info(node).is(OpClass::linear); }

  [[nodiscard]] Planner new_planner() const {
    Planner planner = PlannerAccess::make(graph(), target_->format(), target_->operators());
    apply_selection(shaped_, *options_, planner);
    PlannerAccess::run_as(planner, rule_name);
    return planner;
  }

  /// The edges that a plan quantizes, each under the port of its switch.
  [[nodiscard]] std::set<Edge> edges_of(const Plan& plan) const {
    std::set<Edge> edges;
    for (const auto& [node, own] : plan.nodes) {
      for (const auto& input : own.inputs) {
        edges.emplace(node, is_linear(graph()[node]) ? 0 : input.first);
      }
    }
    return edges;
  }

  void find_switches() {
    // With every node requested, the rules that only guess at speed stand back. What is still
    // excluded then is excluded by the user, or for the sake of accuracy.
    const std::vector<Node> nodes = graph().nodes();
    Planner planner = new_planner();
    for (const Node node : nodes) {
      planner.mark(planner.has(node, Fact::requested) ? Node{} : node, on_trial);
      planner.mark(node, Fact::requested);
    }
    detail::decide(*target_, planner);
    widest_ = {PlannerAccess::plan(planner)};
    const std::set<Edge> fusible = edges_of(widest_);
    const std::set<Edge> by_rules = edges_of(rule_plan());
    for (const Node node : nodes) {
      for (std::size_t port = 0; port < node.input_count(); ++port) {
        const Edge edge(node.id(), port);
        const bool admitted =
            whole_groups_
                ? fusible.contains(edge)
                : (planner.mode(node) == Mode::int8 || fusible.contains(edge)) &&
                      planner.quantize_input(node, port) &&
                      (!is_linear(node) || planner.quantize_input(node, info(node).weight_port));
        const bool valid =
            admitted && (port == 0 || !is_linear(node)) && insertion::is_point(node, port);
        const bool shared = whole_groups_ && !switches_.empty() && switches_.back().node == node;
        if (!shared &&
            (valid || (by_rules.contains(edge) && (!whole_groups_ || is_linear(node))))) {
          switches_.push_back({node, port});
          rule_setting_.push_back(by_rules.contains(edge));
        }
        if (valid) {
          points_[edge] = switches_.size() - 1;
        }
      }
    }
  }

  /// Readers of one value share a pair, so edges that cover all of them come out as one.
  [[nodiscard]] Plan plan_of_edges(const Setting& setting) const {
    Plan plan;
    for (const auto& [value, own] : rule_plan().values) {
      plan.values[value].ties = own.ties;
    }
    for (const auto& [value, own] : widest_.values) {
      plan.values[value].spec = own.spec;
    }
    for (const auto& [node, own] : rule_plan().nodes) {
      plan.nodes[node].exclusion = own.exclusion;
    }
    for (const auto& [node, own] : widest_.nodes) {
      plan.nodes[node].specs = own.specs;
    }
    const Reason reason{Cause::step, rule_name};
    for (std::size_t i = 0; i < switches_.size(); ++i) {
      if (const auto [node, port] = switches_[i]; setting[i]) {
        NodePlan& own = plan.nodes[node.id()];
        own.exclusion.reset();
        own.precision = widest_.of(node.id()).precision;
        own.inputs[port] = reason;
        if (is_linear(node)) {
          own.inputs[info(node).weight_port] = reason;
        }
      }
    }
    return plan;
  }

  Placement placed_;
  const Target* target_;
  const PlanOptions* options_;
  Model shaped_;
  bool whole_groups_;
  Plan widest_;
  std::vector<Switch> switches_;
  Setting rule_setting_;
  std::map<Edge, std::size_t> points_;
};

} // namespace qfuse::detail::tuning
