// Names for writing a graph. Edits leave names empty or repeated; a file needs them unique.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/model/name_table.hpp"

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace qfuse::detail {

/// A unique name for each live vertex of one graph. Graph inputs and outputs have priority, then
/// older vertices. A name that is taken, here or in an enclosing graph, gets a number appended.
class Names {
public:
  explicit Names(const Storage& graph) : Names(graph, nullptr, nothing) {}

  /// For a body of the node `owner` in the graph that `outer` names.
  Names(const Storage& graph, const Names* outer, Id owner)
      : graph_(&graph), outer_(outer), names_(graph.size()) {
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

  bool take(Id id, std::string_view name) {
    const bool node = graph_->at(id).role == Role::node;
    for (const Names* scope = node ? nullptr : outer_; scope != nullptr; scope = scope->outer_) {
      if (scope->values_.find(name) != nothing) {
        return false;
      }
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
    std::size_t& number = numbers_[stem];
    std::string& name = invented_.emplace_back();
    do {
      name = std::string(stem) + "_" + std::to_string(++number);
    } while (!take(id, name));
  }

  const Storage* graph_;
  const Names* outer_;
  std::vector<std::string_view> names_;
  NameTable values_;
  NameTable nodes_;
  std::unordered_map<std::string_view, std::size_t> numbers_;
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
