// A plan for people and for programs: each decision with the reason for it.
#pragma once

#include "qfuse/model/json.hpp"
#include "qfuse/plan/api.hpp"
#include "qfuse/plan/parameters.hpp"
#include "qfuse/plan/plan_check.hpp"
#include "qfuse/plan/provenance.hpp"
#include "qfuse/plan/scopes.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/text.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

struct Decision {
  Node node;
  std::string_view kind;
  const Reason* reason;
  /// The tensor concerned, or empty.
  std::string_view tensor{};
  /// If the decision is on an input.
  std::optional<std::size_t> port{};
  /// The other tensor of a tie, or the node that this one is fused into.
  std::string with{};
  const Spec* spec = nullptr;
  std::optional<Mode> mode{};
};

using DecisionSink = std::function<void(const Scope&, const Decision&)>;

inline void list_decisions(const Scope& scope, Node node, const NodePlan& own,
                           const DecisionSink& take) {
  if (own.precision) {
    take(scope,
         {.node = node, .kind = "mode", .reason = &own.precision->reason, .mode = own.mode()});
  }
  for (const auto& [port, given] : own.integers) {
    take(scope, {node, "rounding", &given.reason, node.input(port).name(), port});
  }
  if (own.bias_shift) {
    take(scope, {node, "shift-bias", &own.bias_shift->reason});
  }
  for (const auto& [port, reason] : own.inputs) {
    const Value value = node.input(port);
    take(scope, {node, value.constant() != nullptr ? "quantize-weight" : "quantize-input", &reason,
                 value.name(), port});
  }
  for (const auto& [port, spec] : own.specs) {
    take(scope,
         {node, "input-spec", &spec.reason, node.input(port).name(), port, {}, &spec.choice});
  }
  if (own.fused_into) {
    take(scope, {node,
                 "fuse",
                 &own.fused_into->reason,
                 {},
                 {},
                 source_label(scope.model, scope.graph[own.fused_into->choice])});
  }
  if (own.exclusion) {
    take(scope, {node, "keep-float", &*own.exclusion});
  }
}

/// They stand under the value's producer, or else under its first reader.
inline void list_decisions(const Scope& scope, Value value, const ValuePlan& own,
                           const DecisionSink& take) {
  const Node node = value.producer() ? value.producer() : value.use(0).node;
  if (own.spec) {
    take(scope, {node, "value-spec", &own.spec->reason, value.name(), {}, {}, &own.spec->choice});
  }
  if (own.output) {
    take(scope, {node, "quantize-output", &*own.output, value.name()});
  }
  for (const auto& [tie, reason] : own.ties) {
    const Value with = scope.graph[tie.with];
    take(scope, {tie.inherits || !with.producer() ? node : with.producer(),
                 tie.inherits ? "inherit-scale" : "share-scale",
                 &reason,
                 value.name(),
                 {},
                 with.name()});
  }
}

/// In the order of the nodes.
inline void list_decisions(const Placement& placement, const DecisionSink& take) {
  for (const Scope& scope : Scopes(placement.model, placement.plan)) {
    const GraphPlan& plan = placement.plan.within(scope.path);
    check_plan(scope.graph, plan);
    std::vector<const NodePlan*> of_node(scope.graph.id_limit());
    std::vector<const ValuePlan*> of_value(scope.graph.id_limit());
    for (const auto& [id, own] : plan.nodes) {
      of_node[static_cast<Id>(id)] = &own;
    }
    for (const auto& [id, own] : plan.values) {
      of_value[static_cast<Id>(id)] = &own;
    }
    const auto list_once = [&](Value value) {
      if (const ValuePlan* own = std::exchange(of_value[Access::id(value)], nullptr)) {
        list_decisions(scope, value, *own, take);
      }
    };
    for (const Node node : scope.graph.nodes()) {
      for (std::size_t port = 0; port < node.input_count(); ++port) {
        list_once(node.input(port));
      }
      if (const NodePlan* own = of_node[Access::id(node)]) {
        list_decisions(scope, node, *own, take);
      }
      for (std::size_t port = 0; port < node.output_count(); ++port) {
        list_once(node.output(port));
      }
    }
  }
}

inline std::array<std::string, 5> table_row(const Model& model, const Decision& decision) {
  std::string subject = printable(decision.tensor);
  if (!decision.with.empty()) {
    subject += (subject.empty() ? "into " : " ~ ") + printable(decision.with);
  }
  subject += decision.spec != nullptr ? ": " + to_text(*decision.spec) : "";
  subject += decision.mode ? to_string(*decision.mode) : "";
  return {printable(source_label(model, decision.node)), printable(decision.node.op().name()),
          std::string(decision.kind), printable(decision.reason->text), subject};
}

/// As in "loop.body/if.then_branch".
inline std::string path_name(const Scope& scope) {
  std::string name = scope.outer->outer == nullptr ? "" : path_name(*scope.outer) + "/";
  return name + source_label(scope.outer->model, scope.owner) + "." + scope.path.back().second;
}

inline Json json_of(const Scope& scope, const Decision& decision) {
  Json entry = Json::object({{"node", source_label(scope.model, decision.node)},
                             {"op", std::string(decision.node.op().name())},
                             {"decision", std::string(decision.kind)},
                             {"rule", decision.reason->text}});
  if (decision.port) {
    entry.set("port", *decision.port);
  }
  if (!decision.tensor.empty()) {
    entry.set("tensor", std::string(decision.tensor));
  }
  if (!decision.with.empty()) {
    entry.set("with", decision.with);
  }
  if (decision.spec != nullptr) {
    entry.set("type", to_string(decision.spec->type)).set("spec", to_text(*decision.spec));
  }
  if (decision.mode) {
    entry.set("mode", to_string(*decision.mode));
  }
  if (scope.owner) {
    entry.set("body", path_name(scope));
  }
  return entry;
}

} // namespace detail

QFUSE_INLINE std::string to_table(const Placement& placement) {
  constexpr std::size_t widest = 60;
  const std::array<std::string, 5> heading = {"NODE", "OPERATOR", "DECISION", "RULE", "TENSOR"};
  // One pass finds the widths and the next writes, so that no row is kept.
  const auto for_each_row = [&](const auto& use) {
    use(heading);
    detail::list_decisions(placement, [&](const Scope& scope, const detail::Decision& decision) {
      use(detail::table_row(scope.model, decision));
    });
  };
  std::array<std::size_t, 5> widths{};
  for_each_row([&](const auto& row) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(row[column].size(), widest));
    }
  });
  std::string text;
  for_each_row([&](const auto& row) {
    const std::size_t last = row.size() - (row.back().empty() ? 2 : 1);
    for (std::size_t column = 0; column < last; ++column) {
      const std::size_t size = row[column].size();
      text.append(row[column]).append(std::max(widths[column], size) - size + 2, ' ');
    }
    text.append(row[last]).push_back('\n');
  });
  return text;
}

QFUSE_INLINE std::string to_json(const Placement& placement) {
  using detail::Json;
  std::vector<Json> entries;
  detail::list_decisions(placement, [&](const Scope& scope, const detail::Decision& decision) {
    entries.push_back(detail::json_of(scope, decision));
  });
  return Json::object().set("decisions", Json::list(entries, std::identity())).text();
}

} // namespace qfuse
