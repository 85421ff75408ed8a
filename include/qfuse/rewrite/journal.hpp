// The few primitive changes to a graph, each recorded so that it can be taken back.
#pragma once

#include "qfuse/graph/storage.hpp"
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

  /// The vertex, ready to be changed.
  [[gnu::noinline]] Vertex& change(Id id) {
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

  void append_input(Id node, Id value) {
    graph_->push_input(node, value);
    record({Kind::appended, node});
  }

  /// Makes an operand read another value. One that would close a cycle dooms the whole edit.
  [[gnu::noinline]] void rewire(Id node, std::size_t port, Id value) {
    if (graph_->operand(node, port) == value || rank_after(node, graph_->at(value).producer)) {
      move(node, port, value);
    } else {
      refuse("it would make a cycle");
    }
  }

  /// Asks that a vertex be removed at the end, unless something still uses it.
  void suspect(Id id) { suspects_.push_back(id); }

  /// Asks that a node be removed at the end. If something still uses it, the edit is refused.
  void condemn(Id node) {
    suspect(node);
    condemned_.push_back(node);
  }

  /// Asks that at the end, if a vertex is an input or an output, no other has its name.
  void claim_name(Id id) { claimants_.push_back(id); }

  void refuse(const char* reason) { refusal_ = refusal_ == nullptr ? reason : refusal_; }

  /// Ends an edit that has to stand.
  void commit() {
    if (const char* refusal = settle()) {
      roll_back();
      throw RewriteError(std::string("the edit was taken back: ") + refusal);
    }
    release_removed();
    keep();
  }

  /// Ends an edit that may be refused. Says whether it changed the graph, and if so, where. Sets
  /// `refusal` if there is one.
  [[gnu::noinline]] bool try_commit(std::vector<Id>& affected, const char*& refusal) {
    if (!is_open()) {
      return false;
    }
    if (const char* reason = settle(); reason != nullptr || !has_effect()) {
      refusal = reason != nullptr ? reason : refusal;
      roll_back();
      return false;
    }
    list_affected(affected);
    release_removed();
    keep();
    return true;
  }

  [[gnu::noinline]] void roll_back() {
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

  /// Whether anything was done that has not been kept or taken back.
  [[nodiscard]] bool is_open() const {
    return !entries_.empty() || first_new_ != graph_->size() || !suspects_.empty() ||
           refusal_ != nullptr;
  }

private:
  enum class Kind : std::uint8_t { rewired, appended, changed, marked, ranked, removed };

  struct Entry {
    Kind kind;
    Id id;
    std::size_t port = 0;
    Id old = nothing;
    /// The slot that a rewired operand had, or an earlier rank.
    std::uint64_t place = 0;
  };

  struct Snapshot {
    Vertex vertex;
    Details details;
  };

  /// Removes what the edit left unused. Returns why the edit cannot stand, or null.
  const char* settle() {
    for (Id id = first_new_; id < graph_->size(); ++id) {
      if (graph_->at(id).role != Role::computed) {
        suspect(id);
      }
    }
    while (!suspects_.empty()) {
      const Id id = suspects_.back();
      suspects_.pop_back();
      remove_if_unused(graph_->at(id).role == Role::computed ? graph_->at(id).producer : id);
    }
    for (const Id node : condemned_) {
      if (!graph_->at(node).dead) {
        refuse("it would drop a value that is still used");
      }
    }
    for (const Id id : claimants_) {
      if (shares_its_name(id)) {
        refuse("two of the graph's inputs and outputs would have one name");
      }
    }
    return refusal_;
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

  /// Whether the edit shows in the graph, which it does not if it only added unused vertices.
  [[nodiscard]] bool has_effect() const {
    return std::any_of(entries_.begin(), entries_.end(), [this](const Entry& entry) {
      return entry.kind != Kind::ranked && !is_new(entry.id);
    });
  }

  /// Makes the changes final, and starts afresh.
  void keep() {
    entries_.clear();
    snapshots_.clear();
    suspects_.clear();
    condemned_.clear();
    claimants_.clear();
    refusal_ = nullptr;
    first_new_ = graph_->size();
  }

  /// Frees the contents of the constants that the edit removed. There is no way back after it.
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
      suspects_.push_back(old);
    }
  }

  // By reference to const, push_back is small enough to be inlined.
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

  /// Lets `node` depend on `producer`, unless `producer` depends on it. Nearly always the ranks say
  /// so at once; otherwise the nodes between the two are searched, and raised to the same rank.
  bool rank_after(Id node, Id producer) {
    const std::uint64_t rank = graph_->at(producer).rank;
    return producer == nothing || rank < graph_->at(node).rank || raise(node, producer, rank);
  }

  [[gnu::cold, gnu::noinline]] bool raise(Id node, Id producer, std::uint64_t rank) {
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
  std::vector<Id> suspects_;
  std::vector<Id> condemned_;
  std::vector<Id> claimants_;
  const char* refusal_ = nullptr;
};

} // namespace qfuse::detail
