// A dataflow graph. It is read here, and changed only through an `Editor`.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/graph/order.hpp"
#include "qfuse/graph/storage.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace qfuse {
namespace detail {
inline const Storage& storage_of(const Graph& graph);
inline Storage& storage_of(Graph& graph);
} // namespace detail

/// Copies are independent, share their constants' bytes, and keep every id.
/// Handles follow a graph that is moved, and what is left can only be assigned or destroyed.
class Graph {
public:
  /// An empty graph whose standard operators have the meaning of `opset`.
  explicit Graph(std::int64_t opset = 17);
  Graph(const Graph& other);
  Graph(Graph&&) noexcept = default;
  Graph& operator=(Graph other) noexcept {
    storage_.swap(other.storage_);
    return *this;
  }
  ~Graph() = default;

  /// All nodes, producers first.
  [[nodiscard]] std::vector<Node> nodes() const&;

  [[nodiscard]] std::vector<Value> inputs() const&;

  [[nodiscard]] std::vector<Value> outputs() const& {
    return detail::Access::node(*storage_, detail::sink).inputs();
  }

  // A loop over these lists would outlive a temporary graph.
  void nodes() const&& = delete;
  void inputs() const&& = delete;
  void outputs() const&& = delete;

  /// Null if there is no such node, or no longer.
  [[nodiscard]] Node operator[](NodeId id) const {
    return detail::Access::node(*storage_, live(static_cast<detail::Id>(id), true));
  }
  [[nodiscard]] Value operator[](ValueId id) const {
    return detail::Access::value(*storage_, live(static_cast<detail::Id>(id), false));
  }

  /// Every id is below this, so a vector of this size can hold a fact for each node and value.
  [[nodiscard]] std::size_t id_limit() const { return storage_->size(); }

  /// The imported version of a domain, or 0.
  [[nodiscard]] std::int64_t opset(std::string_view domain = "") const {
    return detail::Access::node(*storage_, detail::sink).opset(domain);
  }

  /// The graph for Boost.Graph's algorithms, to be held by reference: edges run from values to
  /// nodes to values, and a vertex descriptor is an id. Vertices for which `operator[]` gives
  /// nothing are bookkeeping.
  [[nodiscard]] const auto& adjacency() const { return storage_->adjacency(); }

private:
  friend const detail::Storage& detail::storage_of(const Graph&);
  friend detail::Storage& detail::storage_of(Graph&);

  [[nodiscard]] detail::Id live(detail::Id id, bool node) const {
    const bool found = id > detail::sink && id < id_limit() && !storage_->at(id).dead &&
                       (storage_->at(id).role == detail::Role::node) == node;
    return found ? id : detail::nothing;
  }

  // On the heap, because adjacency_list has no move constructor.
  std::unique_ptr<detail::Storage> storage_ = std::make_unique<detail::Storage>();
};

namespace detail {

inline const Storage& storage_of(const Graph& graph) { return *graph.storage_; }
inline Storage& storage_of(Graph& graph) { return *graph.storage_; }

/// A copy of one of a node's bodies, in which captured values have their current types and
/// constants.
inline Graph open_body(Node owner, const Graph& body) {
  const Storage& outer = Access::storage(owner);
  Graph copy = body;
  Storage& inner = storage_of(copy);
  inner.opsets = outer.opsets;
  inner.is_body = true;
  for (const Id capture : inner.captures) {
    const Id source =
        outer.operand(Access::id(owner), owner.input_count() + inner.at(capture).port);
    inner.at(capture).details->type = outer.at(source).details->type;
    inner.at(capture).details->constant = outer.at(source).details->constant;
  }
  return copy;
}

inline bool has_body(Node node) { return Access::vertex(node).has_body; }

} // namespace detail
} // namespace qfuse
