// Names for writing a graph. Edits leave names empty or repeated; a file needs them unique.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/model/name_table.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace qfuse::detail {

/// A unique name for each live vertex of one graph. Graph inputs and outputs have priority, then
/// older vertices. A name that is taken, here or in an enclosing graph, gets a number appended.
class Names {
public:
  /// Two branches may use one name. onnx's inference then takes the contents of one value for the
  /// other's, so it gets names that are unique in the whole model, and every new name is.
  enum class Unique : std::uint8_t { in_scope, in_model };

  explicit Names(const Storage& graph, Unique unique = Unique::in_scope)
      : Names(graph, nullptr, nothing) {
    unique_ = unique;
  }

  /// For a body of the node `owner` in the graph that `outer` names.
  Names(const Storage& graph, const Names* outer, Id owner)
      : graph_(&graph), outer_(outer), root_(outer == nullptr ? nullptr : outer->root()),
        names_(graph.size()) {
    if (outer == nullptr && graph.names_are_settled && !has_bodies()) {
      keep_given();
      return;
    }
    values_ = NameTable(graph.size() / 2);
    nodes_ = NameTable(graph.size() / 2);
    for (const Id capture : graph.captures) {
      const std::size_t port = outer->graph_->at(owner).arity + graph.at(capture).port;
      names_[capture] = (*outer)[outer->graph_->operand(owner, port)];
    }
    if (outer != nullptr && outer->graph_->at(owner).custom_op != nullptr) {
      keep_interface();
    }
    for (const Id input : graph.inputs) {
      claim(input);
    }
    for (std::size_t port = 0; port < graph.operand_count(sink); ++port) {
      claim(graph.operand(sink, port));
    }
    for (Id id = sink + 1; id < graph.size(); ++id) {
      claim(id);
    }
    for (Id id = sink + 1; id < graph.size(); ++id) {
      if (needs_name(id) && (graph.at(id).role != Role::node || !given(id).empty())) {
        invent(id);
      }
    }
  }

  /// Empty for an absent input, an omitted output and an unnamed node.
  [[nodiscard]] std::string_view operator[](Id id) const { return names_[id]; }

  /// Whether each vertex has the name that the graph gives it.
  [[nodiscard]] bool are_as_given() const { return invented_.empty(); }

private:
  /// Naming a body looks up the names of the enclosing graph, so the tables must be filled.
  [[nodiscard]] bool has_bodies() const {
    for (Id id = sink + 1; id < graph_->size(); ++id) {
      if (graph_->at(id).has_body) {
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] const Names* root() const { return root_ == nullptr ? this : root_; }

  /// An operator such as BeamSearch finds the inputs and outputs of its body by name. So they may
  /// hide an outer name, unless the body reads that.
  void keep_interface() {
    std::vector<Id> ends = graph_->inputs;
    for (std::size_t port = 0; port < graph_->operand_count(sink); ++port) {
      ends.push_back(graph_->operand(sink, port));
    }
    for (const Id id : ends) {
      const auto is_hidden = [&](Id capture) { return names_[capture] == given(id); };
      if (needs_name(id) && !given(id).empty() &&
          std::ranges::none_of(graph_->captures, is_hidden) && values_.insert(given(id), id)) {
        names_[id] = given(id);
      }
    }
  }

  void keep_given() {
    for (Id id = sink + 1; id < graph_->size(); ++id) {
      names_[id] = needs_name(id) ? given(id) : std::string_view();
    }
  }

  [[nodiscard]] const std::string& given(Id id) const { return graph_->at(id).details->name; }

  [[nodiscard]] bool needs_name(Id id) const {
    const Vertex& vertex = graph_->at(id);
    return names_[id].empty() && !vertex.dead && vertex.role != Role::captured &&
           !(vertex.omitted && graph_->fan_out(id) == 0);
  }

  bool take(Id id, std::string_view name, bool is_new = false) {
    const bool node = graph_->at(id).role == Role::node;
    for (const Names* scope = node ? nullptr : outer_; scope != nullptr; scope = scope->outer_) {
      if (scope->values_.find(name) != nothing) {
        return false;
      }
    }
    if (root_ != nullptr && !node && !root_->in_bodies_.emplace(name).second &&
        (is_new || root_->unique_ == Unique::in_model)) {
      return false;
    }
    const bool free = (node ? nodes_ : values_).insert(name, id);
    names_[id] = free ? name : std::string_view();
    return free;
  }

  void claim(Id id) {
    if (needs_name(id) && !given(id).empty()) {
      take(id, given(id));
    }
  }

  void invent(Id id) {
    const Node producer = Access::node(*graph_, graph_->at(id).producer);
    std::string_view stem = given(id);
    if (stem.empty()) {
      stem = producer ? producer.op().type() : "value";
    }
    std::size_t& number = root()->numbers_[std::string(stem)];
    std::string& name = invented_.emplace_back();
    do {
      name = std::string(stem) + "_" + std::to_string(++number);
    } while (!take(id, name, true));
  }

  const Storage* graph_;
  const Names* outer_;
  /// The names of the main graph, or null for that.
  const Names* root_;
  Unique unique_ = Unique::in_scope;
  std::vector<std::string_view> names_;
  NameTable values_;
  NameTable nodes_;
  /// These two are the main graph's alone. Its bodies add to them as they are named.
  mutable std::unordered_map<std::string, std::size_t> numbers_;
  mutable std::unordered_set<std::string> in_bodies_;
  std::deque<std::string> invented_;
};

/// Gives every value and node of a graph the name that it would be saved with.
inline void settle_names(Graph& graph) {
  Storage& storage = storage_of(graph);
  if (storage.names_are_settled) {
    return;
  }
  const Names names(storage);
  for (Id id = sink + 1; id < storage.size(); ++id) {
    if (std::string& name = storage.at(id).details->name; names[id].data() != name.data()) {
      name = names[id];
    }
  }
  storage.names_are_settled = true;
}

} // namespace qfuse::detail
