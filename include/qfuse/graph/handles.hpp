// Nodes and values: small read-only handles into a graph, valid while that graph lives.
#pragma once

#include "qfuse/graph/storage.hpp"
#include "qfuse/support/compiler.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse {

/// Ids are small, dense and never reused. They mean the same in every copy of a graph.
enum class NodeId : std::uint32_t {};
enum class ValueId : std::uint32_t {};

class Node;
struct Use;

namespace detail {

struct Access;

/// A null handle converts to false. Its accessors return null handles, empty lists or zero.
class Handle {
public:
  Handle() : graph_(&empty()) {}

  explicit operator bool() const { return id_ != nothing; }
  QFUSE_IN_GRAPH const std::string& name() const { return details().name; }

protected:
  Handle(const Storage& graph, Id id) : graph_(&graph), id_(id) {}

  [[nodiscard]] const Vertex& vertex() const { return graph_->at(id_); }
  [[nodiscard]] const Details& details() const { return *vertex().details; }
  /// The vertex `nothing` has an edge to every absent input, but those count as no uses or outputs.
  [[nodiscard]] std::size_t fan_out() const { return *this ? graph_->fan_out(id_) : 0; }

  /// Handles into two graphs differ, even where their ids agree.
  [[nodiscard]] bool is_same(const Handle& other) const {
    return id_ == other.id_ && (graph_ == other.graph_ || id_ == nothing);
  }

  const Storage* graph_;
  Id id_ = nothing;

private:
  friend Access;

  QFUSE_NOINLINE static const Storage& empty() {
    static const Storage storage;
    return storage;
  }
};

} // namespace detail

/// A tensor that flows through the graph. `Value{}` is an absent input.
class Value : public detail::Handle {
public:
  Value() = default;

  [[nodiscard]] ValueId id() const { return static_cast<ValueId>(id_); }
  QFUSE_IN_GRAPH const Type& type() const { return details().type; }
  [[nodiscard]] ElementType element_type() const { return type().element; }
  QFUSE_IN_GRAPH const std::optional<Shape>& shape() const { return type().shape; }

  /// The extent along an axis, negative ones counting from the end; `dynamic` if it is not known.
  [[nodiscard]] std::int64_t extent(std::int64_t axis) const {
    const std::int64_t count = rank();
    axis += axis < 0 ? count : 0;
    const auto& extents = shape();
    return extents && axis >= 0 && axis < count ? (*extents)[static_cast<std::size_t>(axis)]
                                                : dynamic;
  }

  /// The number of axes; `dynamic` if it is not known.
  [[nodiscard]] std::int64_t rank() const {
    const auto& extents = shape();
    return extents ? static_cast<std::int64_t>(extents->size()) : dynamic;
  }

  /// The extent along an axis, in a form that can be compared even if it is dynamic. Dynamic ones
  /// of different axes are equal only where `infer_symbolic_shapes` has found them so.
  [[nodiscard]] Extent symbolic_extent(std::int64_t axis) const {
    if (const std::int64_t number = extent(axis); number != dynamic) {
      return number;
    }
    const std::int64_t count = rank();
    axis += axis < 0 && axis + count >= 0 ? count : 0;
    const SymbolicShape* symbols = details().symbols.get();
    const bool listed = symbols != nullptr && std::ssize(*symbols) == count && axis >= 0 &&
                        axis < count && detail::Symbols::holds((*symbols)[axis]);
    return listed ? (*symbols)[axis] : detail::Symbols::of_axis(id_, axis);
  }

  /// All of them; none if the rank is not known.
  [[nodiscard]] SymbolicShape symbolic_shape() const {
    SymbolicShape extents;
    for (std::int64_t axis = 0; axis < rank(); ++axis) {
      extents.push_back(symbolic_extent(axis));
    }
    return extents;
  }

  /// The contents, or null unless the value is a constant.
  [[nodiscard]] const Tensor* constant() const { return details().constant.get(); }

  /// What a graph input holds if a feed leaves it out, or null. No rule may rely on it.
  [[nodiscard]] const Tensor* default_value() const { return details().default_value.get(); }

  [[nodiscard]] Node producer() const;
  /// Which output of its producer it is; 0 if it has none.
  [[nodiscard]] std::size_t port() const {
    return vertex().role == detail::Role::computed ? vertex().port : 0;
  }
  [[nodiscard]] bool is_graph_input() const { return vertex().role == detail::Role::input; }
  [[nodiscard]] bool is_graph_output() const { return vertex().exported != 0; }

  /// Counts inputs of nodes, captures by bodies, and graph outputs.
  [[nodiscard]] std::size_t use_count() const { return fan_out(); }
  /// One of those uses. Its node is null if it is a graph output.
  [[nodiscard]] Use use(std::size_t index) const;
  /// The uses by nodes, as a list that later edits leave alone.
  [[nodiscard]] std::vector<Use> readers() const;

  friend bool operator==(Value a, Value b) { return a.is_same(b); }

private:
  friend Node;
  friend detail::Access;
  using Handle::Handle;
};

/// One application of an operator.
class Node : public detail::Handle {
public:
  Node() = default;

  [[nodiscard]] NodeId id() const { return static_cast<NodeId>(id_); }
  [[nodiscard]] Op op() const { return detail::OpAccess::make(vertex().op, vertex().custom_op); }

  [[nodiscard]] bool is(Op other) const {
    return vertex().op == detail::OpAccess::id(other) && (other.is_standard() || op() == other);
  }

  /// The version of a domain that the node's graph imports, or 0.
  [[nodiscard]] std::int64_t opset(std::string_view domain = "") const {
    const auto found = graph_->opsets.find(domain);
    return found == graph_->opsets.end() ? 0 : found->second;
  }

  [[nodiscard]] std::size_t input_count() const { return vertex().arity; }
  /// Null if the input is absent.
  [[nodiscard]] Value input(std::size_t port) const { return {*graph_, graph_->input(id_, port)}; }
  [[nodiscard]] std::vector<Value> inputs() const {
    std::vector<Value> values;
    values.reserve(input_count());
    for (std::size_t port = 0; port < input_count(); ++port) {
      values.push_back(input(port));
    }
    return values;
  }

  [[nodiscard]] std::size_t output_count() const { return fan_out(); }
  [[nodiscard]] Value output(std::size_t port = 0) const {
    return {*graph_, port < output_count() ? graph_->output(id_, port) : detail::nothing};
  }
  [[nodiscard]] std::vector<Value> outputs() const {
    std::vector<Value> values;
    values.reserve(output_count());
    for (std::size_t port = 0; port < output_count(); ++port) {
      values.push_back(output(port));
    }
    return values;
  }

  QFUSE_IN_GRAPH const Attributes& attributes() const { return details().attributes; }

  /// An attribute's value, or null if it is not set or has another type.
  template <AttributeType T> [[nodiscard]] const T* attribute(std::string_view name) const {
    for (const Attribute& attribute : attributes()) {
      if (attribute.name() == name) {
        return attribute.get<T>();
      }
    }
    return nullptr;
  }

  /// As in `node.attribute<std::int64_t>("group", 1)`.
  template <AttributeType T>
  [[nodiscard]] T attribute(std::string_view name, std::type_identity_t<T> otherwise) const {
    const T* value = attribute<T>(name);
    return value == nullptr ? std::move(otherwise) : *value;
  }

  /// The same, as in `node.attribute_or("group", 1)`. It has no template argument, so a generic
  /// lambda can call it on a capture.
  template <std::integral T>
  [[nodiscard]] std::int64_t attribute_or(std::string_view name, T otherwise) const {
    return attribute<std::int64_t>(name, static_cast<std::int64_t>(otherwise));
  }
  template <std::floating_point T>
  [[nodiscard]] float attribute_or(std::string_view name, T otherwise) const {
    return attribute<float>(name, static_cast<float>(otherwise));
  }
  template <std::convertible_to<std::string_view> T>
  [[nodiscard]] std::string attribute_or(std::string_view name, const T& otherwise) const {
    return attribute<std::string>(name, std::string(otherwise));
  }
  template <class T>
    requires std::same_as<T, Ints> || std::same_as<T, Floats>
  [[nodiscard]] T attribute_or(std::string_view name, T otherwise) const {
    return attribute<T>(name, std::move(otherwise));
  }

  friend bool operator==(Node a, Node b) { return a.is_same(b); }

private:
  friend Value;
  friend detail::Access;
  using Handle::Handle;
};

/// A place where a value is read. A port past the node's inputs is a capture by one of its bodies.
struct Use {
  Node node;
  std::size_t port = 0;
};

inline Node Value::producer() const { return {*graph_, vertex().producer}; }

inline Use Value::use(std::size_t index) const {
  if (index >= use_count()) {
    return {};
  }
  const detail::Id reader = graph_->reader(id_, index);
  return {{*graph_, reader == detail::sink ? detail::nothing : reader},
          graph_->reader_port(id_, index)};
}

inline std::vector<Use> Value::readers() const {
  std::vector<Use> uses;
  for (std::size_t index = 0; index < use_count(); ++index) {
    if (const Use found = use(index); found.node) {
      uses.push_back(found);
    }
  }
  return uses;
}

/// Whether two values have one shape in every run, as far as is known.
inline bool have_same_shape(Value a, Value b) {
  bool same = a.rank() != dynamic && a.rank() == b.rank();
  for (std::int64_t axis = 0; same && axis < a.rank(); ++axis) {
    same = a.symbolic_extent(axis) == b.symbolic_extent(axis);
  }
  return same || (a && a == b);
}

namespace detail {

/// Converts between handles and the vertices behind them.
struct Access {
  static Node node(const Storage& graph, Id id) { return {graph, id}; }
  static Value value(const Storage& graph, Id id) { return {graph, id}; }
  static Id id(const Handle& handle) { return handle.id_; }
  static const Storage& storage(const Handle& handle) { return *handle.graph_; }
  static const Vertex& vertex(const Handle& handle) { return handle.vertex(); }
};

/// What lists and messages call a node: its name, or else that of its first output.
inline const std::string& label(Node node) {
  return node.name().empty() ? node.output().name() : node.name();
}

/// As in "Conv node 'stem'". One that an edit has just made may have no label.
inline std::string describe(Node node) {
  const std::string kind = printable(node.op().name()) + " node";
  return label(node).empty() ? "an unnamed " + kind : kind + " " + in_quotes(label(node));
}

} // namespace detail
} // namespace qfuse
