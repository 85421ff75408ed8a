// The user's own lists of what to quantize and what to leave. They speak of the nodes and types of
// the source model, whatever has been folded or replaced since.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/quantize/planner.hpp"
#include "qfuse/quantize/provenance.hpp"

#include <boost/pending/disjoint_sets.hpp>

#include <algorithm>
#include <cctype>
#include <concepts>
#include <map>
#include <regex>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

/// The regular expression engine recurses on each character.
inline constexpr std::size_t longest_matched_name = 2000;

/// Calls `visit` with the id of each node that an entry of a list of names means, and says if there
/// was one.
template <std::invocable<Id> Visit>
bool for_each_named(const SourceLabels& labels, const std::string& entry, const Visit& visit) {
  const auto visit_if = [&](const auto& chosen) {
    bool found = false;
    for (Id id = 0; id < labels.size(); ++id) {
      if (labels[id] && chosen(std::string_view(*labels[id]))) {
        visit(id);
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

/// The model is the source.
template <IsModel M> void check_selection(const M& model, const PlanOptions& options) {
  for (const auto* list : {&options.nodes_to_exclude, &options.nodes_to_quantize}) {
    for (const std::string& entry : *list) {
      if (entry.empty() ||
          !for_each_named(*model.envelope.source_labels, entry, [](Id /*node*/) {})) {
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

/// Groups the source's nodes that have become one, as a Conv and its BatchNormalization do. Any of
/// their names means the group, and its type is that of its layer if it has one.
class FoldedNodes {
public:
  explicit FoldedNodes(const Model& model) : model_(&model), groups_(model.graph.id_limit()) {
    const Storage& graph = storage_of(model.graph);
    for (Id id = sink + 1; id < graph.size(); ++id) {
      const Id host = source_of(model, graph.at(id).details->folded_into);
      if (const Id source = source_of(model, id); host != nothing && source != nothing) {
        groups_.union_set(source, host);
      }
    }
    const SourceLabels& labels = *model.envelope.source_labels;
    for (Id id = 0; id < labels.size(); ++id) {
      if (labels[id] && OpTable()[Access::node(graph, id).op()].is(OpClass::linear)) {
        layers_.emplace(group_of(id), id);
      }
    }
  }

  Id group_of(Id node) { return groups_.find_set(source_of(*model_, node)); }

  /// The node of the source whose type a node has. One from an inlined body has its own.
  Node typed_as(Node node) {
    const auto layer = layers_.find(group_of(Access::id(node)));
    const Node source =
        Access::node(storage_of(model_->graph),
                     layer != layers_.end() ? layer->second : source_of(*model_, Access::id(node)));
    return source && !has_body(source) ? source : node;
  }

private:
  const Model* model_;
  boost::disjoint_sets_with_storage<> groups_;
  std::map<Id, Id> layers_;
};

template <IsModel M>
void apply_selection(const M& model, const PlanOptions& options, Planner& plan) {
  if (options.nodes_to_exclude.empty() && options.nodes_to_quantize.empty() &&
      options.op_types_to_exclude.empty() && options.op_types_to_quantize.empty()) {
    return;
  }
  const std::vector<Node> nodes = model.graph.nodes();
  FoldedNodes folded(model);
  const auto named_in = [&](const std::vector<std::string>& list) {
    std::vector<bool> named(model.graph.id_limit());
    for (const std::string& entry : list) {
      for_each_named(*model.envelope.source_labels, entry,
                     [&](Id id) { named[folded.group_of(id)] = true; });
    }
    return named;
  };
  const std::vector<bool> excluded = named_in(options.nodes_to_exclude);
  const std::vector<bool> requested = named_in(options.nodes_to_quantize);
  const auto exclude_if = [&](std::string_view rule, bool applies, Node node) {
    if (applies) {
      PlannerAccess::run_as(plan, rule);
      plan.exclude(node);
    }
  };
  for (const Node node : nodes) {
    const Id group = folded.group_of(Access::id(node));
    const Node typed = folded.typed_as(node);
    plan.mark(requested[group] ? node : Node{}, Fact::requested);
    exclude_if("nodes-to-exclude", excluded[group], node);
    exclude_if("op-types-to-exclude", has_type(typed, options.op_types_to_exclude), node);
    exclude_if("op-types-to-quantize",
               !options.op_types_to_quantize.empty() &&
                   !has_type(typed, options.op_types_to_quantize),
               node);
    exclude_if("nodes-to-quantize",
               !options.nodes_to_quantize.empty() && !plan.has(node, Fact::requested), node);
  }
}

} // namespace qfuse::detail
