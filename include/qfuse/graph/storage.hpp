// The dataflow graph as a bipartite boost::adjacency_list: value -> node -> value.
//
// Two invariants make every step of a match, and every edit, take constant time:
//   - a node's in-edges stand in the order of its inputs, and its out-edges in that of its outputs;
//   - an edge knows its place in both of the lists that hold it.
// remove_edge and remove_vertex keep neither, and take time in proportion to the degree and to the
// graph. So an edge is moved in place, and a removed vertex stays as a tombstone. That takes
// undocumented members, which only Storage touches and tests/graph/storage_test.cpp guards.
#pragma once

#include "qfuse/graph/edge_list.hpp"
#include "qfuse/graph/op.hpp"
#include "qfuse/graph/vertex.hpp"

#include <boost/graph/adjacency_list.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

using Adjacency = boost::adjacency_list<InArena, boost::vecS, boost::bidirectionalS, Vertex, Link,
                                        boost::no_property, boost::vecS>;
using Opsets = std::map<std::string, std::int64_t, std::less<>>;

class Storage {
public:
  /// The difference in rank between a node and its readers in a new graph. The gap leaves room for
  /// inserted nodes.
  static constexpr std::uint64_t rank_stride = 1024;

  std::vector<Id> inputs;
  std::vector<Id> captures;
  Opsets opsets;
  std::string unparsed;
  bool is_body = false;

  /// The names were found unique, and nothing has changed since.
  bool names_are_settled = false;

  Storage();

  /// Keeps every id, and the order of every list, which adjacency_list's own copy does not. It has
  /// room to spare, since most copies are made to be edited.
  Storage(const Storage& other);
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  [[nodiscard]] const Adjacency& adjacency() const { return adjacency_; }
  [[nodiscard]] std::size_t size() const { return boost::num_vertices(adjacency_); }
  [[nodiscard]] const Vertex& at(Id id) const { return adjacency_[id]; }
  [[nodiscard]] Vertex& at(Id id) { return adjacency_[id]; }
  [[nodiscard]] bool is_live_node(Id id) const { return at(id).role == Role::node && !at(id).dead; }

  /// Whether ascending ids are a topological order.
  [[nodiscard]] bool is_sorted() const { return sorted_; }

  /// Explicit inputs and captures together.
  [[nodiscard]] std::size_t operand_count(Id node) const {
    return boost::in_degree(node, adjacency_);
  }
  [[nodiscard]] Id operand(Id node, std::size_t port) const { return in(node)[port].get_target(); }
  /// The index of this use among the uses of the operand's value.
  [[nodiscard]] std::size_t slot(Id node, std::size_t port) const {
    return in(node)[port].get_property().slot;
  }
  /// The same for the first of a node's operands that is `value`. One must be.
  [[nodiscard]] std::size_t first_slot(Id node, Id value) const {
    std::size_t port = 0;
    while (operand(node, port) != value) {
      ++port;
    }
    return slot(node, port);
  }
  [[nodiscard]] Id input(Id node, std::size_t port) const {
    return port < at(node).present ? operand(node, port) : nothing;
  }

  /// A node's outputs, or a value's uses.
  [[nodiscard]] std::size_t fan_out(Id id) const { return boost::out_degree(id, adjacency_); }
  [[nodiscard]] Id output(Id node, std::size_t port) const { return out(node)[port].get_target(); }
  [[nodiscard]] Id reader(Id value, std::size_t slot) const {
    return out(value)[slot].get_target();
  }
  [[nodiscard]] std::size_t reader_port(Id value, std::size_t slot) const {
    return out(value)[slot].get_property().port;
  }

  void reserve(std::size_t vertices);

  /// Sets all of a vertex but its details.
  void restore(Id id, Vertex vertex) {
    vertex.details = at(id).details;
    at(id) = vertex;
  }

  Id add_vertex(Role role);

  Id add_node(Op op) {
    const Id node = add_vertex(Role::node);
    at(node).op = OpAccess::id(op);
    at(node).custom_op = OpAccess::symbol(op);
    return node;
  }

  Id add_output(Id node) {
    const Id value = add_vertex(Role::computed);
    at(value).producer = narrow(node);
    at(value).port = narrow(fan_out(node));
    connect(node, value);
    return value;
  }

  void push_operand(Id node, Id value) {
    connect(value, node);
    at(value).exported += node == sink ? 1 : 0;
  }

  void push_input(Id node, Id value) {
    push_operand(node, value);
    note_input(node, at(node).arity++);
  }

  /// Undoes `push_input`.
  void pop_input(Id node);

  /// Makes an operand read `value`, as its last use.
  void rewire(Id node, std::size_t port, Id value);

  /// Swaps a use of a value with its last use. Undoing a `rewire` needs it to restore their order.
  void swap_with_last_use(Id value, std::size_t slot) {
    auto& uses = out(value);
    std::swap(uses[slot], uses.back());
    uses.back().get_property().slot = narrow(uses.size() - 1);
    uses[slot].get_property().slot = narrow(slot);
  }

private:
  using Edges = decltype(Adjacency::stored_vertex::m_out_edges);

  explicit Storage(std::size_t room) { reserve(room); }

  static std::uint32_t narrow(std::size_t number) { return static_cast<std::uint32_t>(number); }

  [[nodiscard]] const Edges& in(Id id) const { return adjacency_.m_vertices[id].m_in_edges; }
  [[nodiscard]] const Edges& out(Id id) const { return adjacency_.m_vertices[id].m_out_edges; }
  Edges& in(Id id) { return adjacency_.m_vertices[id].m_in_edges; }
  Edges& out(Id id) { return adjacency_.m_vertices[id].m_out_edges; }

  /// Writes an edge into its places in the lists of its two ends.
  void enter(Adjacency::EdgeContainer::iterator edge) {
    const Link link = edge->get_property();
    names_are_settled = false;
    sorted_ = sorted_ && (edge->m_target == sink || at(edge->m_source).producer < edge->m_target);
    out(edge->m_source)[link.slot] = {edge->m_target, edge, &adjacency_.m_edges};
    in(edge->m_target)[link.port] = {edge->m_source, edge, &adjacency_.m_edges};
  }

  void connect(Id source, Id target);

  void note_input(Id node, std::size_t port) {
    std::uint32_t& present = at(node).present;
    const bool gained = port < at(node).arity && operand(node, port) != nothing;
    present = std::min(gained ? std::max(present, narrow(port + 1)) : present, at(node).arity);
    while (present > 0 && operand(node, present - 1) == nothing) {
      --present;
    }
  }

  void detach(Id node, std::size_t port) {
    const Id value = operand(node, port);
    swap_with_last_use(value, slot(node, port));
    out(value).resize(fan_out(value) - 1);
    at(value).exported -= node == sink ? 1 : 0;
  }

  // Edge lists and details have an arena each, so that following edges loads no details into the
  // cache.
  Arena arena_;
  Arena details_;
  Adjacency adjacency_;
  bool sorted_ = true;
};

} // namespace qfuse::detail

namespace boost {

/// Boost's own `edge` works only with the standard containers as edge lists.
template <std::same_as<qfuse::detail::Adjacency> G>
std::pair<typename G::edge_descriptor, bool> edge(std::size_t from, std::size_t to,
                                                  const G& graph) {
  for (auto [at, end] = out_edges(from, graph); at != end; ++at) {
    if (target(*at, graph) == to) {
      return {*at, true};
    }
  }
  return {};
}

} // namespace boost
