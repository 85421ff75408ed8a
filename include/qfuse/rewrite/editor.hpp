// The one way to change a graph.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/rewrite/journal.hpp"
#include "qfuse/rewrite/span.hpp"
#include "qfuse/support/error.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

/// Changes take effect at once, and stand or fall together when the edit ends. Then whatever they
/// left unused is removed. An edit that would make a cycle, or drop a value that is still used, is
/// taken back whole. The graph's inputs and outputs keep their names; other names are made unique
/// when the model is saved.
class Editor {
public:
  [[nodiscard]] const Graph& graph() const { return *graph_; }

  Value add_input(std::string name, Type type) {
    const detail::Id id = storage().add_vertex(detail::Role::input);
    storage().inputs.push_back(id);
    storage().at(id).details->name = std::move(name);
    storage().at(id).details->type = std::move(type);
    return value(id);
  }

  /// Makes a value the next output of the graph, under the name that it has.
  void add_output(Value output) { journal_.append_input(detail::sink, present(output)); }

  Value add_constant(Tensor tensor, std::string name = {}) {
    const detail::Id id = storage().add_vertex(detail::Role::stored);
    detail::Details& details = *storage().at(id).details;
    details.name = std::move(name);
    details.type = {tensor.element_type(), tensor.shape()};
    details.constant = std::make_shared<const Tensor>(std::move(tensor));
    return value(id);
  }

  /// Adds a node with one output, and returns that. `Value{}` leaves an input out.
  Value add(Op op, const std::vector<Value>& inputs, Attributes attributes = {}) {
    return add_node(op, inputs, 1, std::move(attributes)).output();
  }

  [[gnu::noinline]] Node add_node(Op op, const std::vector<Value>& inputs, std::size_t outputs,
                                  Attributes attributes = {}) {
    if (op == Op{} || outputs == 0) {
      throw RewriteError("a new node needs an operator and at least one output");
    }
    std::for_each(attributes.begin(), attributes.end(), refuse_body);
    const detail::Id id = storage().add_node(op);
    std::uint64_t rank = 0;
    for (const Value input : inputs) {
      journal_.append_input(id, checked(input));
      if (const Node producer = input.producer()) {
        const std::uint64_t below = detail::Access::vertex(producer).rank;
        rank =
            std::max({rank, anchor_ == 0 ? below + detail::Storage::rank_stride : below, anchor_});
      }
    }
    for (std::size_t port = 0; port < outputs; ++port) {
      storage().add_output(id);
    }
    storage().at(id).rank = std::max<std::uint64_t>(rank, 1);
    storage().at(id).details->attributes = std::move(attributes);
    return detail::Access::node(storage(), id);
  }

  void set_input(Node node, std::size_t port, Value input) {
    const detail::Id id = present(node);
    if (port >= node.input_count() && storage().operand_count(id) > node.input_count()) {
      throw RewriteError("cannot add an input to " + detail::describe(node) + ", which has a body");
    }
    while (node.input_count() <= port) {
      journal_.append_input(id, detail::nothing);
    }
    journal_.rewire(id, port, checked(input));
  }

  void set_attribute(Node node, Attribute attribute) {
    refuse_body(attribute);
    put_attribute(node, std::move(attribute));
  }

  void remove_attribute(Node node, std::string_view name) {
    const auto named = [name](const Attribute& attribute) { return attribute.name() == name; };
    if (std::any_of(node.attributes().begin(), node.attributes().end(), named)) {
      std::erase_if(journal_.change(present(node)).details->attributes, named);
    }
  }

  /// States the type of a value. A new value's is unknown until this, `replace` or inference.
  void set_type(Value typed, Type type) {
    if (type != typed.type()) {
      detail::Details& details = *journal_.change(present(typed)).details;
      // What the file declared for an inner value is now out of date.
      if (typed.producer() && !typed.is_graph_output()) {
        details.residue.clear();
      }
      details.type = std::move(type);
    }
  }

  template <std::derived_from<detail::Handle> H> void rename(H named, std::string name) {
    if (name != named.name()) {
      journal_.change(present(named)).details->name = std::move(name);
    }
  }

  /// Makes every use of `old` a use of `with`, except by nodes added in this edit. If `with` lacks
  /// a name or a type it gets those of `old`.
  void replace(Value old, Value with) { redirect(old, with, true); }

  /// Replaces a node's first output. A new, unnamed producer of `with` gets the node's name.
  void replace(Node old, Value with) {
    inherit(old, with.producer());
    replace(old.output(), with);
    journal_.suspect(present(old));
  }

  /// Replaces each output of a node by the same output of another.
  void replace(Node old, Node with) {
    inherit(old, with);
    for (std::size_t port = 0; port < std::min(old.output_count(), with.output_count()); ++port) {
      if (detail::Access::vertex(old.output(port)).omitted && old.output(port).use_count() == 0) {
        journal_.change(present(with.output(port))).omitted = true;
      }
      replace(old.output(port), with.output(port));
    }
    erase(old);
  }

  /// Removes a node whose first output equals its input `port`.
  void bypass(Node node, std::size_t port = 0) {
    const Value source = node.input(port);
    if (node.is("Identity") && node.output().is_graph_output() && !can_be_renamed(source)) {
      journal_.refuse("a graph output needs this Identity for its name");
    }
    replace(node.output(), source);
    erase(node);
  }

  /// Removes a node. By the end of the edit, nothing may use its outputs.
  void erase(Node node) { journal_.condemn(present(node)); }

  /// Puts `op(input, more...)` in front of one input of a node.
  Value insert_before(Node node, std::size_t port, Op op, std::vector<Value> more = {},
                      Attributes attributes = {}) {
    const Value inserted = add_behind(node.input(port), op, std::move(more), std::move(attributes));
    set_input(node, port, inserted);
    return inserted;
  }

  /// Puts `op(source, more...)` in front of every use of `source`.
  Value insert_after(Value source, Op op, std::vector<Value> more = {},
                     Attributes attributes = {}) {
    const Value inserted = add_behind(source, op, std::move(more), std::move(attributes));
    redirect(source, inserted, false);
    return inserted;
  }

  /// Replaces the nodes of a match, back to `inputs`, by one node with the outputs of the last.
  /// The rule does not fire if something outside the match uses one of its inner values.
  [[gnu::noinline]] Node fuse(const MatchedNodes& match, Op op, const std::vector<Value>& inputs,
                              Attributes attributes = {}) {
    const detail::Span span(match.nodes(), inputs);
    return collapse(span, add_node(op, inputs, span.results.size(), std::move(attributes)));
  }

  /// The same, with a call to a new local function that holds those nodes. `op` names the function
  /// and needs a domain. The function's inputs are what the match reads from outside itself.
  Node outline(const MatchedNodes& match, Op op) {
    const detail::Span span(match.nodes(), {});
    if (op.domain().empty()) {
      throw RewriteError("a local function needs a domain, as in \"my.domain::Name\"");
    }
    if (std::any_of(span.nodes.begin(), span.nodes.end(), detail::has_body)) {
      journal_.refuse("a node with a body cannot move into a function");
    }
    const std::vector<Value> inputs = span.inputs();
    const Node call = add_node(op, inputs, span.results.size());
    storage().at(checked(call)).details->definition = span.as_graph(inputs);
    return collapse(span, call);
  }

protected:
  explicit Editor(Graph& graph) : graph_(&graph), journal_(detail::storage_of(graph)) {}

  [[nodiscard]] detail::Storage& storage() const { return journal_.graph(); }

  void put_attribute(Node node, Attribute attribute) {
    Attributes& all = journal_.change(present(node)).details->attributes;
    for (Attribute& known : all) {
      if (known.name() == attribute.name()) {
        known = std::move(attribute);
        return;
      }
    }
    all.push_back(std::move(attribute));
  }

  Graph* graph_;
  detail::Journal journal_;
  /// The rank of the place being edited, or 0. New nodes take it, and so fit in without a search.
  std::uint64_t anchor_ = 0;

private:
  [[nodiscard]] Value value(detail::Id id) const { return detail::Access::value(storage(), id); }

  [[nodiscard]] detail::Id checked(const detail::Handle& handle) const {
    if (handle &&
        (&detail::Access::storage(handle) != &storage() || detail::Access::vertex(handle).dead)) {
      fail(handle.name(), " was removed, or is of another graph");
    }
    return detail::Access::id(handle);
  }

  [[nodiscard]] detail::Id present(const detail::Handle& handle) const {
    if (!handle) {
      throw RewriteError("an edit was given an absent node or value");
    }
    return checked(handle);
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void fail(const std::string& name,
                                                          const char* fault) {
    throw RewriteError(detail::in_quotes(name) + fault);
  }

  /// What a body reads from outside hangs on its node, and would not come along.
  static void refuse_body(const Attribute& attribute) {
    if (attribute.body() != nullptr) {
      fail(attribute.name(), " is a graph, and cannot be given to another node");
    }
  }

  static bool can_be_renamed(Value value) {
    const bool own_constant =
        value.constant() != nullptr && detail::Access::vertex(value).role == detail::Role::stored;
    return (value.producer() || own_constant) && !value.is_graph_output();
  }

  Value add_behind(Value source, Op op, std::vector<Value> more, Attributes attributes) {
    more.insert(more.begin(), value(present(source)));
    const std::uint64_t rank = detail::Access::vertex(source.producer()).rank + 1;
    const std::uint64_t before = std::exchange(anchor_, rank);
    const Value added = add(op, more, std::move(attributes));
    anchor_ = before;
    return added;
  }

  void inherit(Node old, Node with) {
    if (with && journal_.is_new(checked(with)) && with.name().empty()) {
      detail::Details& details = *storage().at(checked(with)).details;
      details.name = old.name();
      details.residue = detail::Access::vertex(old).details->residue;
    }
  }

  Node collapse(const detail::Span& span, Node fused) {
    inherit(span.results.front().producer(), fused);
    for (std::size_t port = 0; port < span.results.size(); ++port) {
      replace(span.results[port], fused.output(port));
    }
    for (const Node node : span.nodes) {
      erase(node);
    }
    return fused;
  }

  /// `equal` says that `with` stands for `old`, and is not merely computed from it.
  [[gnu::noinline]] void redirect(Value old, Value with, bool equal) {
    const detail::Id from = present(old);
    if (from == present(with)) {
      return;
    }
    if (old.is_graph_output() && !old.producer() && old.constant() == nullptr) {
      journal_.refuse("an input that is also an output cannot be told from its replacement");
    }
    if (equal && with.element_type() == ElementType::unknown) {
      set_type(with, old.type());
    }
    Value named = with;
    if (old.is_graph_output() && !can_be_renamed(with)) {
      named = add_behind(with, "Identity", {}, {});
    }
    if (old.is_graph_output() || (equal && with.name().empty() && can_be_renamed(with))) {
      take_name(old, named, equal);
    }
    const detail::Id own_reader = detail::Access::id(with.producer());
    for (std::size_t slot = storage().fan_out(from); slot-- > 0;) {
      const detail::Id reader = storage().reader(from, slot);
      if (equal ? !journal_.is_new(reader) : reader != own_reader) {
        journal_.rewire(reader, storage().reader_port(from, slot),
                        checked(reader == detail::sink ? named : with));
      }
    }
  }

  void take_name(Value old, Value heir, bool equal) {
    const detail::Details& from = *detail::Access::vertex(old).details;
    detail::Details& to = *journal_.change(checked(heir)).details;
    to.name = from.name;
    to.residue = old.producer() || old.is_graph_output() ? from.residue : "";
    if (equal && to.type.element == ElementType::unknown) {
      to.type = from.type;
    }
  }
};

namespace detail {

/// An editor that the library holds across edits.
class Transaction : public Editor {
public:
  explicit Transaction(Graph& graph) : Editor(graph) {}

  using Editor::put_attribute;

  [[nodiscard]] Journal& journal() { return journal_; }
  void work_at(Node node) { anchor_ = Access::vertex(node).rank; }

  /// Ends an edit that has to stand.
  void commit() {
    if (const char* refusal = journal_.settle()) {
      journal_.roll_back();
      throw RewriteError(std::string("the edit was taken back: ") + refusal);
    }
    journal_.release_removed();
    journal_.keep();
  }

  /// Ends an edit that may be refused. Says whether it changed the graph, and if so, where.
  [[gnu::noinline]] bool try_commit(std::vector<Id>& affected) {
    if (!journal_.is_open()) {
      return false;
    }
    if (journal_.settle() != nullptr || !journal_.has_effect()) {
      journal_.roll_back();
      return false;
    }
    journal_.list_affected(affected);
    journal_.release_removed();
    journal_.keep();
    return true;
  }
};

} // namespace detail

/// Makes one edit outside any rule. If it throws or is refused, the graph is as it was.
template <std::invocable<Editor&> Change> void edit_graph(Graph& graph, const Change& change) {
  detail::Transaction transaction(graph);
  change(static_cast<Editor&>(transaction));
  transaction.commit();
}

} // namespace qfuse
