// The definitions for storage.hpp.
#pragma once

#include "qfuse/graph/storage.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse::detail {

QFUSE_INLINE Storage::Storage() {
  add_vertex(Role::none);
  add_vertex(Role::none);
  at(sink).op = 1;
  at(sink).rank = std::numeric_limits<std::uint64_t>::max();
}

QFUSE_NOINLINE QFUSE_INLINE Storage::Storage(const Storage& other)
    : Storage(other.size() + other.size() / 4) {
  inputs = other.inputs;
  captures = other.captures;
  opsets = other.opsets;
  unparsed = other.unparsed;
  is_body = other.is_body;
  adjacency_.m_edges = other.adjacency_.m_edges;
  for (Id id = 0; id < other.size(); ++id) {
    add_vertex(Role::none);
    *at(id).details = *other.at(id).details;
    restore(id, other.at(id));
    in(id).reserve(other.in(id).size(), arena_);
    out(id).reserve(other.out(id).size(), arena_);
    in(id).resize(other.in(id).size());
    out(id).resize(other.out(id).size());
  }
  for (auto edge = adjacency_.m_edges.begin(); edge != adjacency_.m_edges.end(); ++edge) {
    enter(edge);
  }
  names_are_settled = other.names_are_settled;
}

QFUSE_NOINLINE QFUSE_INLINE Storage::~Storage() {
  for (Id id = 0; id < size(); ++id) {
    std::destroy_at(at(id).details);
  }
}

QFUSE_INLINE void Storage::reserve(std::size_t vertices) {
  adjacency_.m_vertices.reserve(vertices);
  adjacency_.m_edges.reserve(2 * vertices);
}

QFUSE_NOINLINE QFUSE_INLINE Id Storage::add_vertex(Role role) {
  void* place = details_.allocate(sizeof(Details), alignof(Details));
  Vertex& vertex = adjacency_.m_vertices.emplace_back().m_property;
  vertex.role = role;
  vertex.details = new (place) Details;
  names_are_settled = false;
  return size() - 1;
}

QFUSE_INLINE void Storage::pop_input(Id node) {
  detach(node, operand_count(node) - 1);
  const auto edge = in(node).back().get_iter();
  in(node).resize(operand_count(node) - 1);
  if (edge + 1 != adjacency_.m_edges.end()) {
    *edge = adjacency_.m_edges.back();
    enter(edge);
  }
  adjacency_.m_edges.pop_back();
  note_input(node, --at(node).arity);
}

QFUSE_NOINLINE QFUSE_INLINE void Storage::rewire(Id node, std::size_t port, Id value) {
  const auto edge = in(node)[port].get_iter();
  detach(node, port);
  edge->m_source = value;
  edge->get_property().slot = narrow(fan_out(value));
  out(value).extend(arena_);
  enter(edge);
  note_input(node, port);
  at(value).exported += node == sink ? 1 : 0;
}

QFUSE_NOINLINE QFUSE_INLINE void Storage::connect(Id source, Id target) {
  adjacency_.m_edges.emplace_back(source, target,
                                  Link{narrow(in(target).size()), narrow(out(source).size())});
  out(source).extend(arena_);
  in(target).extend(arena_);
  enter(adjacency_.m_edges.end() - 1);
}

} // namespace qfuse::detail
