// What the adjacency list holds for each node, value and edge.
#pragma once

#include "qfuse/graph/attribute.hpp"
#include "qfuse/graph/extent.hpp"
#include "qfuse/graph/symbol.hpp"
#include "qfuse/graph/tensor.hpp"
#include "qfuse/graph/type.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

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

/// What edits did to a vertex. Saving checks and retypes only what was edited.
enum class Edited : std::uint8_t {
  no,
  changed, ///< A node's inputs or attributes, or the type of a graph's input or output.
  added,   ///< The whole node.
};

/// How a value that a rewrite made follows from a tensor of the source model.
struct Derivation {
  enum class Kind : std::uint8_t {
    widened,  ///< The same numbers, in a wider type.
    rescaled, ///< Each channel times a factor of its own.
  };
  Kind kind;
  /// The name of that tensor.
  std::string source;
};

/// The fields that matching seldom reads. They are stored apart, so that vertices stay small and
/// references to these stay valid as the graph grows.
struct Details {
  std::string name;
  /// The protobuf fields of this vertex that have no member here, serialized.
  std::string unparsed;
  Attributes attributes;
  /// The local function that a node calls, if an edit made it.
  Body definition;
  Type type;
  /// Symbols for the dynamic extents of `type`, if any are known.
  std::shared_ptr<const SymbolicShape> symbols;
  std::shared_ptr<const Tensor> constant;
  /// For an input, what it holds if a feed leaves it out.
  std::shared_ptr<const Tensor> default_value;
  /// For a removed node, the node into which it was folded or fused.
  std::uint32_t folded_into = nothing;
  /// For a value that is a widened or rescaled form of a source tensor, which one.
  std::shared_ptr<const Derivation> derivation;
};

struct Vertex {
  std::uint8_t op = 0;
  Role role = Role::none;
  bool dead = false;
  /// An optional output that the node does not produce unless something reads it.
  bool omitted = false;
  /// A node with a graph among its attributes.
  bool has_body = false;
  Edited edited = Edited::no;
  /// A node's explicit inputs. Further in-edges carry what its bodies capture.
  std::uint32_t arity = 0;
  /// The number of explicit inputs, without absent ones at the end.
  std::uint32_t present = 0;
  /// A computed value's node.
  std::uint32_t producer = nothing;
  /// Which output of its producer a value is, or which capture of the body's owner.
  std::uint32_t port = 0;
  /// How many of the graph's outputs a value is.
  std::uint32_t exported = 0;
  /// For a node that an edit added, the node that it replaces, or else the one at which its rule
  /// matched.
  std::uint32_t origin = nothing;
  /// At least the rank of every node that this one depends on, which bounds the search for cycles.
  std::uint64_t rank = 0;
  Symbol custom_op = nullptr;
  /// Owned by the graph.
  Details* details = nullptr;
};

inline void note_change(Vertex& vertex) {
  vertex.edited = std::max(vertex.edited, Edited::changed);
}

/// An edge's place among the in-edges of its target, and among the out-edges of its source.
struct Link {
  std::uint32_t port = 0;
  std::uint32_t slot = 0;
};

} // namespace qfuse::detail
