// The one way to change a graph.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/rewrite/action.hpp"
#include "qfuse/rewrite/matched_nodes.hpp"
#include "qfuse/support/error.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse {

class Editor;

namespace detail {

class Journal;
class Transaction;
struct Span;

/// A value in a braced list. An empty optional capture is an input that is left out.
struct Operand : Value {
  Operand() = default;
  Operand(Value value) : Value(value) {}
  Operand(const std::optional<Value>& value) : Value(value.value_or(Value{})) {}
  template <class N>
    requires std::same_as<N, Node> || std::same_as<N, std::optional<Node>>
  Operand(N /*node*/) {
    static_assert(std::is_void_v<N>,
                  "qfuse: this is a Node, and a Value is wanted; write node.output()");
  }
};

using OperandList = std::initializer_list<Operand>;

inline std::vector<Value> as_values(OperandList operands) {
  return {operands.begin(), operands.end()};
}

/// Calls `apply(change, editor)` as one edit, which is committed if that returns true.
bool edit_once(Graph& graph, const void* change, bool (*apply)(const void*, Editor&));

} // namespace detail

/// An edit is a transaction: changes are visible at once, and are committed or undone together when
/// it ends. Then whatever they left unused is removed. An edit that would make a cycle, or drop a
/// value that is still used, is undone whole. The graph's inputs and outputs keep their names;
/// other names are made unique when the model is saved.
class Editor {
public:
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;

  [[nodiscard]] const Graph& graph() const { return *graph_; }

  /// The node that owns a body fixes its inputs and outputs, so in a body this and `add_output` are
  /// refused.
  Value add_input(std::string name, Type type);

  /// Makes a value the next output of the graph, under the name that it has.
  void add_output(Value output);

  Value add_constant(Tensor tensor, std::string name = {});

  /// A list of int64 that holds these extents at run time, as Reshape and Expand take it. A symbol
  /// is read from the first value of the graph that has it; if none has, the edit is refused.
  Value add_shape(const SymbolicShape& extents);

  /// Adds a node with one output, and returns that. `Value{}` leaves an input out.
  Value add(Op op, const std::vector<Value>& inputs, Attributes attributes = {});

  Node add_node(Op op, const std::vector<Value>& inputs, std::size_t outputs,
                Attributes attributes = {});

  /// Leaves out an optional output of a new node, unless something reads it.
  void omit(Value output);

  void set_input(Node node, std::size_t port, Value input);

  /// An attribute that holds a graph can be neither set, overwritten nor removed.
  void set_attribute(Node node, Attribute attribute);
  void remove_attribute(Node node, std::string_view name);

  /// Sets the type of a value. A new value has none until this, `replace` or shape inference gives
  /// it one. A graph input or output is saved with it. Types that were inferred from an input's old
  /// type are cleared.
  void set_type(Value typed, Type type);
  void set_type(Value typed, ElementType element, const SymbolicShape& extents);

  /// An edit that gives a graph input or output the name of another is refused.
  void rename(Node named, std::string name);
  void rename(Value named, std::string name);

  /// Makes every use of `old` a use of `with`, except by nodes added in this edit. If `with` lacks
  /// a name or a type it gets those of `old`. If their types or static extents differ, the edit is
  /// refused.
  void replace(Value old, Value with);

  /// Replaces a node's first output. A new, unnamed producer of `with` gets the node's name.
  void replace(Node old, Value with);

  /// Replaces each output of a node by the same output of another.
  void replace(Node old, Node with);

  /// Records that `node` was folded into `into`, so that options which name `node` apply to `into`.
  /// `fuse` and `outline` record that themselves.
  void note_folded(Node node, Node into);

  /// Removes a node whose first output equals its input `port`.
  void bypass(Node node, std::size_t port = 0);

  /// Removes a node. By the end of the edit, nothing may use its outputs.
  void erase(Node node);

  /// Puts `op(input, more...)` in front of one input of a node.
  Value insert_before(Node node, std::size_t port, Op op, std::vector<Value> more = {},
                      Attributes attributes = {});

  /// Puts `op(source, more...)` in front of every use of `source`.
  Value insert_after(Value source, Op op, std::vector<Value> more = {}, Attributes attributes = {});

  /// Replaces the nodes of a match, back to `inputs` or to what their new producers read, by one
  /// node with the outputs of the last. If several are last, their outputs follow each other as
  /// they do in the pattern. The rule does not fire if something outside the match uses one of its
  /// inner values.
  Node fuse(const MatchedNodes& match, Op op, const std::vector<Value>& inputs,
            Attributes attributes = {});

  /// The same, with a call to a new local function that holds those nodes. `op` names the function
  /// and needs a domain. The function's inputs are what the match reads from outside itself. A
  /// model in which another node has that operator cannot be saved.
  Node outline(const MatchedNodes& match, Op op);

  /// Gives up the edit, with a reason for the report and for `near_misses`. Returns false.
  bool decline(std::string_view reason);

  // The same functions, for a list in braces.
  Value add(Op op, detail::OperandList inputs, Attributes attributes = {}) {
    return add(op, detail::as_values(inputs), std::move(attributes));
  }
  Node add_node(Op op, detail::OperandList inputs, std::size_t outputs,
                Attributes attributes = {}) {
    return add_node(op, detail::as_values(inputs), outputs, std::move(attributes));
  }
  Node fuse(const MatchedNodes& match, Op op, detail::OperandList inputs,
            Attributes attributes = {}) {
    return fuse(match, op, detail::as_values(inputs), std::move(attributes));
  }
  template <std::same_as<Node> N> void replace(Value old, N with) {
    replace(old, Value(detail::Operand(with)));
  }

private:
  friend detail::Transaction;
  friend bool detail::edit_once(Graph&, const void*, bool (*)(const void*, Editor&));

  Editor(Graph& graph, detail::Journal* journal) : graph_(&graph), journal_(journal) {}

  [[nodiscard]] detail::Storage& storage() const;
  [[nodiscard]] Value value(detail::Id id) const;
  [[nodiscard]] detail::Id checked(const detail::Handle& handle) const;
  [[nodiscard]] detail::Id present(const detail::Handle& handle) const;
  void put_attribute(Node node, Attribute attribute);
  void refuse_in_body();
  void put_name(const detail::Handle& named, std::string name);
  Value add_reader(Value source, Op op, std::vector<Value> more, Attributes attributes);
  void inherit(Node old, Node with);
  Node collapse(const detail::Span& span, Node fused);
  void redirect(Value old, Value with, bool equal);
  void take_name(Value old, Value successor, bool equal);

  Graph* graph_;
  detail::Journal* journal_;
  /// The rank of the place being edited, or 0. New nodes take it, and so fit in without a search.
  std::uint64_t anchor_ = 0;
  /// The node at which the current rule matched. It is the origin of new nodes that replace no
  /// other.
  detail::Id site_ = detail::nothing;
};

/// Makes one edit outside any rule. If it throws, is refused or returns false, the graph is as it
/// was. Returns false only in that last case.
template <std::invocable<Editor&> Change> bool edit_graph(Graph& graph, const Change& change) {
  const auto call = [&change](Editor& edit) { return detail::accepts(change, edit); };
  return detail::edit_once(graph, &call, [](const void* erased, Editor& edit) {
    return (*static_cast<decltype(call)*>(erased))(edit);
  });
}

} // namespace qfuse
