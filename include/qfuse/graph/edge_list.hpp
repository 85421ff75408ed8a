// The container that the adjacency list uses for the edges of one vertex. With a std::vector each,
// allocating those was most of the cost of building, copying and editing a graph.
#pragma once

#include <boost/graph/adjacency_list.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <type_traits>

namespace qfuse::detail {

/// Hands out memory in order, and frees all of it at once.
using Arena = std::pmr::monotonic_buffer_resource;

/// An array in an arena, which outlives it and frees it.
template <class Edge>
  requires std::is_trivially_copyable_v<Edge>
class EdgeList {
public:
  using value_type = Edge;
  using size_type = std::size_t;
  using iterator = Edge*;
  using const_iterator = const Edge*;
  using category = boost::graph_detail::vector_tag;
  using iterator_stability = boost::graph_detail::unstable_tag;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] Edge* begin() const { return edges_; }
  [[nodiscard]] Edge* end() const { return edges_ + size_; }
  [[nodiscard]] Edge& back() const { return edges_[size_ - 1]; }
  Edge& operator[](std::size_t index) const { return edges_[index]; }

  void reserve(std::size_t capacity, Arena& arena) {
    if (capacity > capacity_) {
      auto* larger = static_cast<Edge*>(arena.allocate(capacity * sizeof(Edge), alignof(Edge)));
      std::uninitialized_copy_n(edges_, size_, larger);
      edges_ = larger;
      capacity_ = static_cast<std::uint32_t>(capacity);
    }
  }

  /// Within the capacity. The caller sets any new edges.
  void resize(std::size_t size) { size_ = static_cast<std::uint32_t>(size); }

  /// Makes room for one more edge, which the caller sets.
  void extend(Arena& arena) {
    if (size_ == capacity_) {
      reserve(2 * size() + 1, arena);
    }
    ++size_;
  }

private:
  Edge* edges_ = nullptr;
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = 0;
};

/// Selects `EdgeList`, as boost::vecS selects std::vector.
struct InArena {};

} // namespace qfuse::detail

template <class Edge> struct boost::container_gen<qfuse::detail::InArena, Edge> {
  using type = qfuse::detail::EdgeList<Edge>;
};

template <> struct boost::parallel_edge_traits<qfuse::detail::InArena> {
  using type = boost::allow_parallel_edge_tag;
};
