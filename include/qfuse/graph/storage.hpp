// The dataflow graph as a bipartite boost::adjacency_list: value -> node -> value.
//
// Two invariants make every step of a match, and every edit, take constant time:
//   - a node's in-edges stand in the order of its inputs, and its out-edges in that of its outputs;
//   - an edge knows its place in both of the lists that hold it.
// remove_edge and remove_vertex keep neither, and take time in proportion to the degree and to the
// graph. So an edge is moved in place, and a removed vertex stays as a tombstone. This file alone
// touches the adjacency_list's own lists.
#pragma once

#include "qfuse/graph/attribute.hpp"
#include "qfuse/graph/op.hpp"
#include "qfuse/graph/tensor.hpp"
#include "qfuse/graph/type.hpp"

#include <boost/graph/adjacency_list.hpp>

#include <algorithm>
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

using Id = std::size_t;

/// The vertex that stands for no node and for an absent input. Tombstones read it too.
inline constexpr Id nothing = 0;
/// The vertex that reads the graph's outputs, so that they count as used.
inline constexpr Id sink = 1;

enum class Role : std::uint8_t {
  none,     ///< `nothing` and `sink`.
  node,     ///< An operator.
  computed, ///< An output of a node.
  input,    ///< Fed by the caller.
  stored,   ///< Kept in the model: a constant, or a sparse tensor that only the file understands.
  captured, ///< In a body, a value of the enclosing graph.
};

/// What matching seldom reads. It lies apart, so that vertices are small and references stay valid.
struct Details {
  std::string name;
  /// What the file said of this vertex beyond the fields here, in the file format's own bytes.
  std::string residue;
  Attributes attributes;
  /// The local function that a node calls, if an edit made it.
  Body definition;
  Type type;
  std::shared_ptr<const Tensor> constant;
};

/// Details on the heap, copied with their vertex.
class OwnedDetails {
public:
  OwnedDetails() = default;
  OwnedDetails(const OwnedDetails& other) : details_(std::make_unique<Details>(*other)) {}
  OwnedDetails(OwnedDetails&&) noexcept = default;
  OwnedDetails& operator=(OwnedDetails other) noexcept {
    details_.swap(other.details_);
    return *this;
  }
  ~OwnedDetails() = default;

  Details& operator*() const { return *details_; }
  Details* operator->() const { return details_.get(); }

private:
  std::unique_ptr<Details> details_ = std::make_unique<Details>();
};

struct Vertex {
  std::uint8_t op = 0;
  Role role = Role::none;
  bool dead = false;
  /// An optional output that the node does not produce unless something reads it.
  bool omitted = false;
  /// A node's explicit inputs. Further in-edges carry what its bodies capture.
  std::uint32_t arity = 0;
  /// Those up to the last one that is present.
  std::uint32_t present = 0;
  /// A computed value's node.
  std::uint32_t producer = nothing;
  /// Which output of its producer a value is, or which capture of the body's owner.
  std::uint32_t port = 0;
  /// How many of the graph's outputs a value is.
  std::uint32_t exported = 0;
  /// No node ranks below a node that it depends on, which bounds the search for cycles.
  std::uint64_t rank = 0;
  Symbol custom_op = nullptr;
  OwnedDetails details;
};

/// An edge's place in its node's list and in its value's list.
struct Link {
  std::uint32_t port = 0;
  std::uint32_t slot = 0;
};

using Adjacency =
    boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS, Vertex, Link>;
using Opsets = std::map<std::string, std::int64_t, std::less<>>;

class Storage {
public:
  /// The rank between a node and its readers in a fresh graph, which leaves room for insertions.
  static constexpr std::uint64_t rank_stride = 1024;

  std::vector<Id> inputs;
  std::vector<Id> captures;
  Opsets opsets;
  std::string residue;

  Storage() : adjacency_(2) {
    at(sink).op = 1;
    at(sink).rank = std::numeric_limits<std::uint64_t>::max();
  }

  /// Keeps every id, and the order of every list, which adjacency_list's own copy does not.
  Storage(const Storage& other)
      : inputs(other.inputs), captures(other.captures), opsets(other.opsets),
        residue(other.residue) {
    adjacency_.m_vertices = other.adjacency_.m_vertices;
    for (const auto& edge : other.adjacency_.m_edges) {
      const auto copy = adjacency_.m_edges.insert(adjacency_.m_edges.end(), edge);
      const Link link = edge.get_property();
      const bool writes = at(edge.m_source).role == Role::node;
      out(edge.m_source)[writes ? link.port : link.slot] = {edge.m_target, copy};
      in(edge.m_target)[writes ? link.slot : link.port] = {edge.m_source, copy};
    }
  }
  Storage& operator=(const Storage&) = delete;
  ~Storage() = default;

  [[nodiscard]] const Adjacency& adjacency() const { return adjacency_; }
  [[nodiscard]] std::size_t size() const { return adjacency_.m_vertices.size(); }
  [[nodiscard]] const Vertex& at(Id id) const { return adjacency_.m_vertices[id].m_property; }
  [[nodiscard]] Vertex& at(Id id) { return adjacency_.m_vertices[id].m_property; }
  [[nodiscard]] bool is_live_node(Id id) const { return at(id).role == Role::node && !at(id).dead; }

  /// Explicit inputs and captures together.
  [[nodiscard]] std::size_t operand_count(Id node) const { return in(node).size(); }
  [[nodiscard]] Id operand(Id node, std::size_t port) const { return in(node)[port].get_target(); }
  /// The place of an operand among the uses of its value.
  [[nodiscard]] std::size_t slot(Id node, std::size_t port) const {
    return in(node)[port].get_property().slot;
  }
  [[nodiscard]] Id input(Id node, std::size_t port) const {
    return port < at(node).present ? operand(node, port) : nothing;
  }

  /// A node's outputs, or a value's uses.
  [[nodiscard]] std::size_t fan_out(Id id) const { return out(id).size(); }
  [[nodiscard]] Id output(Id node, std::size_t port) const { return out(node)[port].get_target(); }
  [[nodiscard]] Id reader(Id value, std::size_t slot) const {
    return out(value)[slot].get_target();
  }
  [[nodiscard]] std::size_t reader_port(Id value, std::size_t slot) const {
    return out(value)[slot].get_property().port;
  }

  void reserve(std::size_t vertices) { adjacency_.m_vertices.reserve(vertices); }

  Id add_vertex(Role role) {
    const Id id = boost::add_vertex(adjacency_);
    at(id).role = role;
    return id;
  }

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
    boost::add_edge(node, value, Link{at(value).port, 0}, adjacency_);
    return value;
  }

  void push_operand(Id node, Id value) {
    boost::add_edge(value, node, Link{narrow(operand_count(node)), narrow(fan_out(value))},
                    adjacency_);
    at(value).exported += node == sink ? 1 : 0;
  }

  void push_input(Id node, Id value) {
    push_operand(node, value);
    note_input(node, at(node).arity++);
  }

  /// Takes back `push_input`.
  void pop_input(Id node) {
    detach(node, operand_count(node) - 1);
    adjacency_.m_edges.erase(in(node).back().get_iter());
    in(node).pop_back();
    note_input(node, --at(node).arity);
  }

  /// Makes an operand read `value`, as its last use.
  void rewire(Id node, std::size_t port, Id value) {
    const auto edge = in(node)[port].get_iter();
    detach(node, port);
    edge->m_source = value;
    edge->get_property().slot = narrow(fan_out(value));
    in(node)[port] = {value, edge};
    out(value).emplace_back(node, edge);
    note_input(node, port);
    at(value).exported += node == sink ? 1 : 0;
  }

  /// Exchanges a use of a value with its last one. After `rewire`, it restores an earlier order.
  void swap_with_last_use(Id value, std::size_t slot) {
    auto& uses = out(value);
    std::swap(uses[slot], uses.back());
    uses.back().get_property().slot = narrow(uses.size() - 1);
    uses[slot].get_property().slot = narrow(slot);
  }

private:
  using Edges = decltype(Adjacency::stored_vertex::m_out_edges);

  static std::uint32_t narrow(std::size_t number) { return static_cast<std::uint32_t>(number); }

  [[nodiscard]] const Edges& in(Id id) const { return adjacency_.m_vertices[id].m_in_edges; }
  [[nodiscard]] const Edges& out(Id id) const { return adjacency_.m_vertices[id].m_out_edges; }
  Edges& in(Id id) { return adjacency_.m_vertices[id].m_in_edges; }
  Edges& out(Id id) { return adjacency_.m_vertices[id].m_out_edges; }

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
    out(value).pop_back();
    at(value).exported -= node == sink ? 1 : 0;
  }

  Adjacency adjacency_;
};

/// Live nodes, producers first, and otherwise in the order in which they were added.
inline std::vector<Id> topological_order(const Storage& graph) {
  std::vector<Id> order;
  std::vector<std::uint8_t> seen(graph.size());
  std::vector<std::pair<Id, std::size_t>> path;
  seen[nothing] = 1;
  for (Id start = 0; start < seen.size(); ++start) {
    if (seen[start] != 0 || !graph.is_live_node(start)) {
      continue;
    }
    seen[start] = 1;
    path.emplace_back(start, 0);
    while (!path.empty()) {
      auto& [node, port] = path.back();
      if (port == graph.operand_count(node)) {
        order.push_back(node);
        path.pop_back();
      } else if (const Id producer = graph.at(graph.operand(node, port++)).producer;
                 std::exchange(seen[producer], 1) == 0) {
        path.emplace_back(producer, 0);
      }
    }
  }
  return order;
}

} // namespace qfuse::detail
