// The user's own lists of what to quantize and what to leave.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/quantize/planner.hpp"

#include <algorithm>
#include <cctype>
#include <concepts>
#include <regex>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

/// The regular expression engine recurses on each character.
inline constexpr std::size_t longest_matched_name = 2000;

/// Calls `visit` with each node that an entry of a list of names means, and says if there was one.
template <std::invocable<Node> Visit>
bool for_each_named(const std::vector<Node>& nodes, const std::string& entry, const Visit& visit) {
  const auto visit_if = [&](const auto& chosen) {
    bool found = false;
    for (const Node node : nodes) {
      if (chosen(std::string_view(label(node)))) {
        visit(node);
        found = true;
      }
    }
    return found;
  };
  if (visit_if([&](std::string_view name) { return name == entry; })) {
    return true;
  }
  try {
    const std::basic_regex<std::conditional_t<std::is_class_v<Visit>, char, void>> expression(
        entry);
    return visit_if([&](std::string_view name) {
      name = name.substr(0, longest_matched_name);
      return std::regex_search(name.begin(), name.end(), expression,
                               std::regex_constants::match_continuous);
    });
  } catch (const std::regex_error& error) {
    throw OptionError(in_quotes(entry) +
                      " is neither a node's name nor a regular expression: " + error.what());
  }
}

inline bool has_type(Node node, const std::vector<std::string>& types) {
  return std::any_of(types.begin(), types.end(), [op = node.op()](const std::string& type) {
    return type == op.type() || type == op.name();
  });
}

inline void check_op_type(const std::vector<Node>& nodes, const std::string& type) {
  const std::vector<std::string> one = {type};
  if (standard_op_id(type) != 0 ||
      std::any_of(nodes.begin(), nodes.end(), [&](Node node) { return has_type(node, one); })) {
    return;
  }
  const auto* const alike =
      std::find_if(standard_ops.begin(), standard_ops.end(), [&](std::string_view known) {
        return std::equal(
            known.begin(), known.end(), type.begin(), type.end(),
            [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); });
      });
  throw OptionError(
      in_quotes(type) + " is no operator of ONNX or of this model" +
      (alike == standard_ops.end() ? "" : "; did you mean " + in_quotes(*alike) + "?"));
}

/// The lists are checked against the model as it was given, whose nodes may be folded away later.
template <IsModel M> void check_selection(const M& model, const PlanOptions& options) {
  for (const auto* list : {&options.nodes_to_exclude, &options.nodes_to_quantize}) {
    for (const std::string& entry : *list) {
      if (entry.empty() || !for_each_named(model.graph.nodes(), entry, [](Node /*node*/) {})) {
        throw OptionError("no node's name starts with a match of " + in_quotes(entry) +
                          "; 'qfuse explain' lists the names");
      }
    }
  }
  for (const auto* list : {&options.op_types_to_exclude, &options.op_types_to_quantize}) {
    for (const std::string& type : *list) {
      check_op_type(model.graph.nodes(), type);
    }
  }
}

template <IsModel M>
void apply_selection(const M& model, const PlanOptions& options, Planner& plan) {
  if (options.nodes_to_exclude.empty() && options.nodes_to_quantize.empty() &&
      options.op_types_to_exclude.empty() && options.op_types_to_quantize.empty()) {
    return;
  }
  const std::vector<Node> nodes = model.graph.nodes();
  PlannerAccess::run_as(plan, "nodes-to-exclude");
  for (const std::string& entry : options.nodes_to_exclude) {
    for_each_named(nodes, entry, [&](Node node) { plan.exclude(node); });
  }
  for (const std::string& entry : options.nodes_to_quantize) {
    for_each_named(nodes, entry, [&](Node node) { plan.mark(node, Fact::requested); });
  }
  const auto exclude_if = [&](std::string_view rule, bool applies, Node node) {
    if (applies) {
      PlannerAccess::run_as(plan, rule);
      plan.exclude(node);
    }
  };
  for (const Node node : nodes) {
    exclude_if("op-types-to-exclude", has_type(node, options.op_types_to_exclude), node);
    exclude_if("op-types-to-quantize",
               !options.op_types_to_quantize.empty() &&
                   !has_type(node, options.op_types_to_quantize),
               node);
    exclude_if("nodes-to-quantize",
               !options.nodes_to_quantize.empty() && !plan.has(node, Fact::requested), node);
  }
}

} // namespace qfuse::detail
