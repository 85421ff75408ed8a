// The user's own lists of what to quantize and what to leave. They speak of the nodes and types of
// the source model, whatever has been folded or replaced since.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/plan/placement.hpp"
#include "qfuse/plan/planner.hpp"
#include "qfuse/plan/provenance.hpp"
#include "qfuse/plan/scopes.hpp"
#include "qfuse/plan/target.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/support/disjoint_sets.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <optional>
#include <regex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

/// The regular expression engine recurses on each character.
inline constexpr std::size_t longest_matched_name = 2000;

/// An entry of a list of names: a node's whole name or, if no node of the model or of its bodies
/// has it, a regular expression.
class NamePattern {
public:
  NamePattern(const std::string& entry, const std::vector<std::string>& names,
              const PlanOptions& options)
      : entry_(entry) {
    if (options.always_regex || std::ranges::find(names, entry) == names.end()) {
      try {
        expression_.emplace(entry);
      } catch (const std::regex_error& error) {
        throw OptionError(in_quotes(entry) +
                          " is neither a node's name nor a regular expression: " + error.what());
      }
    }
  }

  [[nodiscard]] const std::string& entry() const { return entry_; }
  [[nodiscard]] bool is_name() const { return !expression_; }

  bool operator()(std::string_view name) const {
    if (!expression_) {
      return name == entry_;
    }
    name = name.substr(0, longest_matched_name);
    try {
      return std::regex_search(name.begin(), name.end(), *expression_,
                               std::regex_constants::match_continuous);
    } catch (const std::regex_error& error) {
      throw OptionError(in_quotes(entry_) +
                        " is too complex a regular expression: " + error.what());
    }
  }

private:
  std::string entry_;
  std::optional<std::regex> expression_;
};

/// Whether a node came into the graph with the branch of an If that was folded.
inline bool is_from_branch(const Model& model, Node node) {
  const Id source = source_of(model, Access::id(node));
  return source != Access::id(node) && has_body(Access::node(storage_of(model.graph), source));
}

/// The calls of local functions that a node was inlined from, the innermost first.
inline std::vector<Node> callers_of(const Model& model, Node node) {
  const Storage& graph = storage_of(model.graph);
  const SourceLabels& labels = *model.envelope.source_labels;
  std::vector<Node> callers;
  for (Id id = graph.at(source_of(model, Access::id(node))).origin; id != nothing;
       id = graph.at(id).origin) {
    if (graph.at(id).dead && id < labels.size() && labels[id]) {
      callers.push_back(Access::node(graph, id));
    }
  }
  return callers;
}

/// The source's nodes, with those in bodies. Some may have been removed since.
inline void list_source_nodes(const Model& model, std::vector<Node>& nodes) {
  const SourceLabels& labels = *model.envelope.source_labels;
  for (Id id = 0; id < labels.size(); ++id) {
    if (labels[id]) {
      nodes.push_back(Access::node(storage_of(model.graph), id));
    }
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const Attribute& attribute : nodes[i].attributes()) {
      if (attribute.body() != nullptr) {
        std::ranges::copy(attribute.body()->nodes(), std::back_inserter(nodes));
      }
    }
  }
}

/// The names of the source's nodes, with those in bodies.
inline void list_source_names(const Model& whole, std::vector<std::string>& names) {
  for (const Scope& scope : Scopes(whole)) {
    for (const Node node : scope.graph.nodes()) {
      if (is_from_branch(scope.model, node)) {
        names.push_back(label(node));
      }
    }
    for (const std::optional<std::string>& name : *scope.model.envelope.source_labels) {
      if (name) {
        names.push_back(*name);
      }
    }
  }
}

/// The model is the source.
inline void check_selection(const Model& model, const PlanOptions& options) {
  std::vector<std::string> entries = options.nodes_to_exclude;
  entries.insert(entries.end(), options.nodes_to_quantize.begin(), options.nodes_to_quantize.end());
  for (const PlanOptions::NodeMode& entry : options.node_modes) {
    entries.push_back(entry.nodes);
  }
  std::vector<std::string> names;
  if (!entries.empty()) {
    list_source_names(model, names);
  }
  for (const std::string& entry : entries) {
    if (entry.empty() || std::ranges::none_of(names, NamePattern(entry, names, options))) {
      throw OptionError("no node's name starts with a match of " + in_quotes(entry) +
                        "; 'qfuse explain' lists the names");
    }
  }
  for (const auto* list : {&options.op_types_to_exclude, &options.op_types_to_quantize}) {
    for (const std::string& type : *list) {
      std::vector<Node> nodes;
      list_source_nodes(model, nodes);
      check_op_type(nodes, type);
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
  DisjointSets groups_;
  std::map<Id, Id> layers_;
};

/// What the user's lists say of one node. The nodes in its bodies start from the same.
struct Choice {
  bool excluded = false;
  bool listed = false;
  bool of_excluded_type = false;
  bool of_listed_type = false;
  /// The entry of `node_modes` that holds, or null.
  const PlanOptions::NodeMode* own = nullptr;
  /// Whether that entry is the node's whole name.
  bool by_name = false;
};

class Selection {
public:
  /// The options must outlive it.
  Selection(const Model& model, const PlanOptions& options) : options_(&options) {
    std::vector<std::string> names;
    if (!options.nodes_to_exclude.empty() || !options.nodes_to_quantize.empty() ||
        !options.node_modes.empty()) {
      list_source_names(model, names);
    }
    for (const std::string& entry : options.nodes_to_exclude) {
      excluded_.emplace_back(entry, names, options);
    }
    for (const std::string& entry : options.nodes_to_quantize) {
      listed_.emplace_back(entry, names, options);
    }
    for (const PlanOptions::NodeMode& entry : options.node_modes) {
      with_modes_.emplace_back(entry.nodes, names, options);
    }
    says_nothing_ = names.empty() && options.op_types_to_exclude.empty() &&
                    options.op_types_to_quantize.empty();
  }

  [[nodiscard]] const std::vector<NamePattern>& listed() const { return listed_; }
  /// In the order of `node_modes`.
  [[nodiscard]] const std::vector<NamePattern>& with_modes() const { return with_modes_; }

  /// The nodes of a model, or of a body, that an entry means.
  static std::vector<Node> named(const Model& model, FoldedNodes& folded,
                                 const NamePattern& entry) {
    const SourceLabels& labels = *model.envelope.source_labels;
    std::set<Id> groups;
    for (Id id = 0; id < labels.size(); ++id) {
      if (labels[id] && entry(*labels[id])) {
        groups.insert(folded.group_of(id));
      }
    }
    const auto is_named = [&](Node node) {
      return groups.contains(folded.group_of(Access::id(node)));
    };
    std::vector<Node> nodes = model.graph.nodes();
    std::erase_if(nodes, [&](Node node) {
      return !is_named(node) && std::ranges::none_of(callers_of(model, node), is_named) &&
             !(is_from_branch(model, node) && entry(label(node)));
    });
    return nodes;
  }

  /// By node id, or empty if there are no lists. `outer` is the choice for the owner of a body.
  [[nodiscard]] std::vector<Choice> choices(const Model& model, const Choice& outer = {}) const {
    if (says_nothing_) {
      return {};
    }
    std::vector<Choice> all(model.graph.id_limit(), outer);
    FoldedNodes folded(model);
    for (const NamePattern& entry : excluded_) {
      for (const Node node : named(model, folded, entry)) {
        all[Access::id(node)].excluded = true;
      }
    }
    for (const NamePattern& entry : listed_) {
      for (const Node node : named(model, folded, entry)) {
        all[Access::id(node)].listed = true;
      }
    }
    for (std::size_t i = 0; i < with_modes_.size(); ++i) {
      for (const Node node : named(model, folded, with_modes_[i])) {
        all[Access::id(node)].own = &options_->node_modes[i];
        all[Access::id(node)].by_name =
            with_modes_[i].is_name() && !has_body(node) &&
            (callers_of(model, node).empty() || with_modes_[i](label(node)));
      }
    }
    for (const Node node : model.graph.nodes()) {
      Choice& choice = all[Access::id(node)];
      std::vector<Node> types = callers_of(model, node);
      types.push_back(folded.typed_as(node));
      for (const Node typed : types) {
        choice.of_excluded_type |= has_type(typed, options_->op_types_to_exclude);
        choice.of_listed_type |= has_type(typed, options_->op_types_to_quantize);
      }
    }
    return all;
  }

  void apply(const Graph& graph, const std::vector<Choice>& choices, Planner& plan) const {
    const PlanOptions& options = *options_;
    if (choices.empty() && (options.mode == Mode::int8 || options.mode == Mode::automatic)) {
      return;
    }
    for (const Node node : graph.nodes()) {
      const auto exclude_if = [&](std::string_view rule, bool applies) {
        if (applies) {
          PlannerAccess::exclude(plan, node, Cause::option, rule);
        }
      };
      const Choice choice = choices.empty() ? Choice() : choices[Access::id(node)];
      // An expression for a whole block gives a mode to its layers, and forces nothing else.
      const bool has_mode = choice.own != nullptr && (choice.by_name || is_weighted_layer(node));
      plan.mark(choice.listed || has_mode ? node : Node{}, Fact::requested);
      exclude_if("nodes-to-exclude", choice.excluded);
      exclude_if("op-types-to-exclude", choice.of_excluded_type);
      exclude_if("op-types-to-quantize",
                 !options.op_types_to_quantize.empty() && !choice.of_listed_type);
      exclude_if("nodes-to-quantize",
                 !options.nodes_to_quantize.empty() && !plan.has(node, Fact::requested));
      if (choice.own != nullptr) {
        PlannerAccess::give(plan, node, {choice.own->mode, options.block_size}, Cause::option,
                            "node-mode");
      } else {
        PlannerAccess::ask(plan, node, {options.mode, options.block_size});
        exclude_if("quantize-mode", options.mode == Mode::floating);
      }
    }
  }

private:
  const PlanOptions* options_;
  std::vector<NamePattern> excluded_;
  std::vector<NamePattern> listed_;
  std::vector<NamePattern> with_modes_;
  bool says_nothing_;
};

} // namespace qfuse::detail
