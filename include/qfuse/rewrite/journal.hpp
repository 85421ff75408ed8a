// The primitive changes to a graph, each recorded in an undo log.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/graph/storage.hpp"
#include "qfuse/rewrite/refusals.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/error.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace qfuse::detail {

class Journal {
public:
  explicit Journal(Storage& graph) : graph_(&graph), first_new_(graph.size()) {}
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal() { roll_back(); }

  [[nodiscard]] Storage& graph() const { return *graph_; }
  [[nodiscard]] bool is_new(Id id) const { return id >= first_new_; }

  /// Saves a copy of a vertex for undoing, and returns the vertex to be changed.
  QFUSE_NOINLINE Vertex& change(Id id) {
    if (!is_new(id)) {
      snapshots_.push_back({graph_->at(id), *graph_->at(id).details});
      record({Kind::changed, id});
    }
    graph_->names_are_settled = false;
    return graph_->at(id);
  }

  void mark_changed(Id node) {
    if (graph_->at(node).edited == Edited::no) {
      graph_->at(node).edited = Edited::changed;
      record({Kind::marked, node});
    }
  }

  /// Sets `Details::folded_into` without `change`'s copy of the node's name and attributes.
  void set_folded_into(Id node, Id into) {
    std::uint32_t& folded_into = graph_->at(node).details->folded_into;
    if (folded_into != into) {
      record({Kind::folded, node, 0, nothing, folded_into});
      folded_into = static_cast<std::uint32_t>(into);
    }
  }

  void append_input(Id node, Id value) {
    graph_->push_input(node, value);
    record({Kind::appended, node});
  }

  /// Makes an operand read another value. If that would make a cycle, the whole edit is refused.
  QFUSE_NOINLINE void rewire(Id node, std::size_t port, Id value) {
    if (graph_->operand(node, port) == value || rank_after(node, graph_->at(value).producer)) {
      move(node, port, value);
    } else {
      refuse(cycle_text(Access::node(*graph_, node), Access::value(*graph_, value)));
    }
  }

  /// Removes a vertex at the end of the edit, unless something still uses it.
  void suspect(Id id) { maybe_unused_.push_back(id); }

  /// Removes a node at the end of the edit. If something still uses it, the edit is refused.
  void require_removal(Id node) {
    suspect(node);
    erased_.push_back(node);
  }

  /// Refuses the edit if, at its end, this vertex is a graph input or output and another has its
  /// name.
  void require_unique_name(Id id) { named_.push_back(id); }

  /// The first reason stands.
  QFUSE_COLD void refuse(std::string_view reason) {
    if (refusal_.empty()) {
      refusal_ = reason;
    }
  }

  [[nodiscard]] const std::string& refusal() const { return refusal_; }

  /// Commits an edit. If it is refused, undoes it and throws.
  void commit() {
    if (!finish()) {
      const std::string reason = refusal_;
      roll_back();
      throw RewriteError("the edit was taken back: " + reason);
    }
    release_removed();
    keep();
  }

  /// Removes what the edit left unused, and returns whether it is valid and changes the graph. It
  /// must then be kept or undone.
  QFUSE_NOINLINE bool would_commit() { return is_open() && finish() && has_effect(); }

  /// Keeps an edit that `would_commit`, and appends the nodes to revisit to `affected`.
  QFUSE_NOINLINE void keep_checked(std::vector<Id>& affected) {
    list_affected(affected);
    release_removed();
    keep();
  }

  QFUSE_NOINLINE void roll_back() {
    for (; !entries_.empty(); entries_.pop_back()) {
      undo(entries_.back());
    }
    while (!graph_->inputs.empty() && is_new(graph_->inputs.back())) {
      graph_->inputs.pop_back();
    }
    for (Id id = first_new_; id < graph_->size(); ++id) {
      graph_->at(id).dead = true;
      *graph_->at(id).details = {};
    }
    keep();
  }

  /// Whether there are changes that have been neither committed nor undone.
  [[nodiscard]] bool is_open() const {
    return !entries_.empty() || first_new_ != graph_->size() || !maybe_unused_.empty() ||
           !refusal_.empty();
  }

private:
  enum class Kind : std::uint8_t { rewired, appended, changed, marked, folded, ranked, removed };

  struct Entry {
    Kind kind;
    Id id;
    std::size_t port = 0;
    Id old = nothing;
    /// The earlier slot of a rewired operand, or the earlier rank or `folded_into` of a node.
    std::uint64_t place = 0;
  };

  struct Snapshot {
    Vertex vertex;
    Details details;
  };

  /// Removes what the edit left unused, and checks the rest. Returns whether it is valid.
  bool finish() {
    for (Id id = first_new_; id < graph_->size(); ++id) {
      if (graph_->at(id).role != Role::computed) {
        suspect(id);
      }
    }
    while (!maybe_unused_.empty()) {
      const Id id = maybe_unused_.back();
      maybe_unused_.pop_back();
      remove_if_unused(graph_->at(id).role == Role::computed ? graph_->at(id).producer : id);
    }
    for (const Id node : erased_) {
      if (!graph_->at(node).dead) {
        refuse(still_used_text(*graph_, erased_));
        break;
      }
    }
    for (const Id id : named_) {
      if (shares_its_name(id)) {
        refuse("two of the graph's inputs and outputs would have one name: " +
               in_quotes(graph_->at(id).details->name));
      }
    }
    return refusal_.empty();
  }

  [[nodiscard]] bool shares_its_name(Id id) const {
    const Vertex& vertex = graph_->at(id);
    if ((vertex.role != Role::input && vertex.exported == 0) || vertex.details->name.empty()) {
      return false;
    }
    const auto clashes = [&](Id other) {
      return other != id && graph_->at(other).details->name == vertex.details->name;
    };
    for (std::size_t port = 0; port < graph_->operand_count(sink); ++port) {
      if (clashes(graph_->operand(sink, port))) {
        return true;
      }
    }
    return std::any_of(graph_->inputs.begin(), graph_->inputs.end(), clashes);
  }

  /// Appends the nodes at which a pattern may now match differently.
  void list_affected(std::vector<Id>& nodes) const {
    const auto list = [&](const Id id) {
      if (graph_->is_live_node(id)) {
        nodes.push_back(id);
      }
    };
    for (Id id = first_new_; id < graph_->size(); ++id) {
      list(id);
    }
    for (const Entry& entry : entries_) {
      if (entry.kind != Kind::ranked && entry.kind != Kind::removed && !is_new(entry.id)) {
        const Vertex& vertex = graph_->at(entry.id);
        list(vertex.role == Role::computed ? vertex.producer : entry.id);
        list(graph_->at(entry.old).producer);
      }
    }
  }

  /// Whether the edit changed the graph. One that only added unused vertices did not.
  [[nodiscard]] bool has_effect() const {
    return std::any_of(entries_.begin(), entries_.end(), [this](const Entry& entry) {
      return entry.kind != Kind::ranked && !is_new(entry.id);
    });
  }

  /// Clears the undo log.
  void keep() {
    entries_.clear();
    snapshots_.clear();
    maybe_unused_.clear();
    erased_.clear();
    named_.clear();
    refusal_.clear();
    first_new_ = graph_->size();
  }

  /// Frees the data of the constants that the edit removed. The edit cannot be undone afterwards.
  void release_removed() {
    for (const Entry& entry : entries_) {
      if (entry.kind == Kind::removed) {
        graph_->at(entry.id).details->constant.reset();
      }
    }
  }

  void move(Id node, std::size_t port, Id value) {
    if (const Id old = graph_->operand(node, port); old != value) {
      record({Kind::rewired, node, port, old, graph_->slot(node, port)});
      graph_->rewire(node, port, value);
      maybe_unused_.push_back(old);
    }
  }

  // push_back of a const reference is small enough to be inlined, unlike that of an rvalue.
  void record(const Entry& entry) { entries_.push_back(entry); }

  void undo(const Entry& entry) {
    switch (entry.kind) {
    case Kind::rewired:
      graph_->rewire(entry.id, entry.port, entry.old);
      graph_->swap_with_last_use(entry.old, entry.place);
      break;
    case Kind::appended: graph_->pop_input(entry.id); break;
    case Kind::changed:
      graph_->restore(entry.id, snapshots_.back().vertex);
      *graph_->at(entry.id).details = std::move(snapshots_.back().details);
      snapshots_.pop_back();
      break;
    case Kind::marked: graph_->at(entry.id).edited = Edited::no; break;
    case Kind::folded:
      graph_->at(entry.id).details->folded_into = static_cast<std::uint32_t>(entry.place);
      break;
    case Kind::ranked: graph_->at(entry.id).rank = entry.place; break;
    case Kind::removed: graph_->at(entry.id).dead = false; break;
    }
  }

  void remove(Id id) {
    record({Kind::removed, id});
    graph_->at(id).dead = true;
  }

  void remove_if_unused(Id id) {
    const Vertex& vertex = graph_->at(id);
    if (vertex.role == Role::stored && !vertex.dead && graph_->fan_out(id) == 0) {
      remove(id);
    }
    if (!graph_->is_live_node(id)) {
      return;
    }
    for (std::size_t port = 0; port < graph_->fan_out(id); ++port) {
      if (graph_->fan_out(graph_->output(id, port)) != 0) {
        return;
      }
    }
    remove(id);
    for (std::size_t port = 0; port < graph_->fan_out(id); ++port) {
      remove(graph_->output(id, port));
    }
    for (std::size_t port = 0; port < graph_->operand_count(id); ++port) {
      move(id, port, nothing);
    }
  }

  /// Updates the ranks for a new edge from `producer` to `node`, and returns false if it would make
  /// a cycle. Nearly always `producer` ranks lower already. If not, the descendants of `node` that
  /// rank no higher than `producer` are searched, and raised to its rank.
  bool rank_after(Id node, Id producer) {
    const std::uint64_t rank = graph_->at(producer).rank;
    return producer == nothing || rank < graph_->at(node).rank || raise(node, producer, rank);
  }

  QFUSE_COLD bool raise(Id node, Id producer, std::uint64_t rank) {
    std::vector<Id> pending{node};
    std::unordered_set<Id> seen{node};
    while (!pending.empty()) {
      const Id next = pending.back();
      pending.pop_back();
      record({Kind::ranked, next, 0, nothing, std::exchange(graph_->at(next).rank, rank)});
      for (std::size_t port = 0; port < graph_->fan_out(next); ++port) {
        const Id value = graph_->output(next, port);
        for (std::size_t slot = 0; slot < graph_->fan_out(value); ++slot) {
          const Id reader = graph_->reader(value, slot);
          if (graph_->at(reader).rank <= rank && seen.insert(reader).second) {
            pending.push_back(reader);
          }
        }
      }
    }
    return !seen.contains(producer);
  }

  Storage* graph_;
  Id first_new_;
  std::vector<Entry> entries_;
  std::vector<Snapshot> snapshots_;
  std::vector<Id> maybe_unused_;
  std::vector<Id> erased_;
  std::vector<Id> named_;
  std::string refusal_;
};

} // namespace qfuse::detail
