// The editor's operations, in terms of the journal's primitive changes.
#pragma once

#include "qfuse/rewrite/editor.hpp"
#include "qfuse/rewrite/journal.hpp"
#include "qfuse/rewrite/retyping.hpp"
#include "qfuse/rewrite/span.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_edit(std::string_view name,
                                                               const char* fault) {
  throw RewriteError(in_quotes(name) + fault);
}

/// The values that a body captures are operands of its node, and would not move with the attribute.
inline void refuse_body(const Attribute& attribute) {
  if (attribute.body() != nullptr) {
    refuse_edit(attribute.name(), " is a graph, and cannot be given to another node");
  }
}

/// Without its body, the node would keep the captured values as operands.
inline void refuse_loss_of_body(Node node, std::string_view name) {
  for (const Attribute& attribute : node.attributes()) {
    if (attribute.body() != nullptr && attribute.name() == name) {
      refuse_edit(name, " is a graph, and cannot be taken from its node; replace the node");
    }
  }
}

inline bool can_be_renamed(Value value) {
  const bool own_constant =
      value.constant() != nullptr && Access::vertex(value).role == Role::stored;
  return (value.producer() || own_constant) && !value.is_graph_output();
}

QFUSE_INLINE bool edit_once(Graph& graph, const void* change, bool (*apply)(const void*, Editor&)) {
  Journal journal(storage_of(graph));
  Editor editor(graph, &journal);
  if (!apply(change, editor)) {
    return false;
  }
  journal.commit();
  return true;
}

} // namespace detail

inline detail::Storage& Editor::storage() const { return journal_->graph(); }

inline Value Editor::value(detail::Id id) const { return detail::Access::value(storage(), id); }

inline detail::Id Editor::checked(const detail::Handle& handle) const {
  if (handle &&
      (&detail::Access::storage(handle) != &storage() || detail::Access::vertex(handle).dead)) {
    detail::refuse_edit(handle.name(), " was removed, or is of another graph");
  }
  return detail::Access::id(handle);
}

inline detail::Id Editor::present(const detail::Handle& handle) const {
  if (!handle) {
    throw RewriteError("an edit was given an absent node or value");
  }
  return checked(handle);
}

QFUSE_INLINE Value Editor::add_input(std::string name, Type type) {
  refuse_in_body();
  const detail::Id id = storage().add_vertex(detail::Role::input);
  storage().inputs.push_back(id);
  journal_->require_unique_name(id);
  storage().at(id).details->name = std::move(name);
  storage().at(id).details->type = std::move(type);
  return value(id);
}

QFUSE_INLINE void Editor::add_output(Value output) {
  refuse_in_body();
  journal_->append_input(detail::sink, present(output));
}

QFUSE_INLINE Value Editor::add_constant(Tensor tensor, std::string name) {
  const detail::Id id = storage().add_vertex(detail::Role::stored);
  detail::Details& details = *storage().at(id).details;
  details.name = std::move(name);
  details.type = {tensor.element_type(), tensor.shape()};
  details.constant = std::make_shared<const Tensor>(std::move(tensor));
  return value(id);
}

QFUSE_INLINE Value Editor::add(Op op, const std::vector<Value>& inputs, Attributes attributes) {
  return add_node(op, inputs, 1, std::move(attributes)).output();
}

QFUSE_NOINLINE QFUSE_INLINE Node Editor::add_node(Op op, const std::vector<Value>& inputs,
                                                  std::size_t outputs, Attributes attributes) {
  if (op == Op{} || outputs == 0) {
    throw RewriteError("a new node needs an operator and at least one output");
  }
  std::for_each(attributes.begin(), attributes.end(), detail::refuse_body);
  const detail::Id id = storage().add_node(op);
  // Before anything can throw: the tombstone of an undone node must not pass for one of the file's.
  storage().at(id).edited = detail::Edited::added;
  std::uint64_t rank = 0;
  for (const Value input : inputs) {
    journal_->append_input(id, checked(input));
    if (const Node producer = input.producer()) {
      const std::uint64_t below = detail::Access::vertex(producer).rank;
      rank = std::max({rank, anchor_ == 0 ? below + detail::Storage::rank_stride : below, anchor_});
    }
  }
  for (std::size_t port = 0; port < outputs; ++port) {
    storage().add_output(id);
  }
  storage().at(id).origin = static_cast<std::uint32_t>(site_);
  storage().at(id).rank = std::max<std::uint64_t>(rank, 1);
  storage().at(id).details->attributes = std::move(attributes);
  return detail::Access::node(storage(), id);
}

QFUSE_INLINE void Editor::omit(Value output) { journal_->change(present(output)).omitted = true; }

QFUSE_INLINE bool Editor::decline(std::string_view reason) {
  journal_->refuse(reason.empty() ? "its action declines" : reason);
  return false;
}

QFUSE_INLINE void Editor::set_input(Node node, std::size_t port, Value input) {
  const detail::Id id = present(node);
  if (port >= node.input_count() && storage().operand_count(id) > node.input_count()) {
    throw RewriteError("cannot add an input to " + detail::describe(node) + ", which has a body");
  }
  if (port < node.input_count() && node.input(port) == input) {
    return;
  }
  journal_->mark_changed(id);
  while (node.input_count() <= port) {
    journal_->append_input(id, detail::nothing);
  }
  journal_->rewire(id, port, checked(input));
}

QFUSE_INLINE void Editor::set_attribute(Node node, Attribute attribute) {
  detail::refuse_body(attribute);
  detail::refuse_loss_of_body(node, attribute.name());
  put_attribute(node, std::move(attribute));
  detail::note_change(storage().at(present(node)));
}

QFUSE_INLINE void Editor::remove_attribute(Node node, std::string_view name) {
  detail::refuse_loss_of_body(node, name);
  const auto named = [name](const Attribute& attribute) { return attribute.name() == name; };
  if (std::any_of(node.attributes().begin(), node.attributes().end(), named)) {
    std::erase_if(journal_->change(present(node)).details->attributes, named);
    detail::note_change(storage().at(present(node)));
  }
}

QFUSE_INLINE void Editor::set_type(Value typed, Type type) {
  if (detail::Access::vertex(typed).details->symbols != nullptr) {
    journal_->change(present(typed)).details->symbols = nullptr;
  }
  if (type != typed.type()) {
    if (typed.is_graph_input() && !detail::implies(type, typed.type())) {
      detail::forget_what_follows(*journal_, present(typed), type.element != typed.element_type());
    }
    detail::Vertex& vertex = journal_->change(present(typed));
    detail::Details& details = *vertex.details;
    if (typed.element_type() != ElementType::unknown &&
        (typed.is_graph_input() || typed.is_graph_output())) {
      detail::note_change(vertex);
    }
    // What the file declared for an inner value is now out of date.
    if (typed.producer() && !typed.is_graph_output()) {
      details.unparsed.clear();
    }
    details.type = std::move(type);
  }
}

QFUSE_INLINE void Editor::set_type(Value typed, ElementType element, const SymbolicShape& extents) {
  Shape shape;
  for (const Extent extent : extents) {
    shape.push_back(extent.number());
  }
  set_type(typed, {element, std::move(shape)});
  journal_->change(present(typed)).details->symbols =
      std::make_shared<const SymbolicShape>(extents);
}

QFUSE_INLINE void Editor::rename(Node named, std::string name) { put_name(named, std::move(name)); }

QFUSE_INLINE void Editor::rename(Value named, std::string name) {
  put_name(named, std::move(name));
}

QFUSE_INLINE void Editor::replace(Value old, Value with) { redirect(old, with, true); }

QFUSE_INLINE void Editor::replace(Node old, Value with) {
  inherit(old, with.producer());
  replace(old.output(), with);
  journal_->suspect(present(old));
}

QFUSE_INLINE void Editor::replace(Node old, Node with) {
  inherit(old, with);
  for (std::size_t port = 0; port < std::min(old.output_count(), with.output_count()); ++port) {
    if (detail::is_omitted(old.output(port))) {
      journal_->change(present(with.output(port))).omitted = true;
    }
    replace(old.output(port), with.output(port));
  }
  erase(old);
}

QFUSE_INLINE void Editor::note_folded(Node node, Node into) {
  journal_->set_folded_into(present(node), present(into));
}

QFUSE_INLINE void Editor::bypass(Node node, std::size_t port) {
  const Value source = node.input(port);
  if (node.is("Identity") && node.output().is_graph_output() && !detail::can_be_renamed(source)) {
    journal_->refuse("a graph output needs this Identity for its name");
  }
  replace(node.output(), source);
  erase(node);
}

QFUSE_INLINE void Editor::erase(Node node) { journal_->require_removal(present(node)); }

QFUSE_INLINE Value Editor::insert_before(Node node, std::size_t port, Op op,
                                         std::vector<Value> more, Attributes attributes) {
  const Value inserted = add_reader(node.input(port), op, std::move(more), std::move(attributes));
  set_input(node, port, inserted);
  return inserted;
}

QFUSE_INLINE Value Editor::insert_after(Value source, Op op, std::vector<Value> more,
                                        Attributes attributes) {
  const Value inserted = add_reader(source, op, std::move(more), std::move(attributes));
  redirect(source, inserted, false);
  return inserted;
}

QFUSE_NOINLINE QFUSE_INLINE Node Editor::fuse(const MatchedNodes& match, Op op,
                                              const std::vector<Value>& inputs,
                                              Attributes attributes) {
  std::vector<Value> boundary = inputs;
  for (std::size_t i = 0; i < boundary.size(); ++i) {
    const Node producer = boundary[i].producer();
    const std::size_t count = journal_->is_new(checked(producer)) ? producer.input_count() : 0;
    for (std::size_t port = 0; port < count; ++port) {
      if (std::find(boundary.begin(), boundary.end(), producer.input(port)) == boundary.end()) {
        boundary.push_back(producer.input(port));
      }
    }
  }
  const detail::Span span(match, boundary);
  return collapse(span, add_node(op, inputs, span.results.size(), std::move(attributes)));
}

QFUSE_INLINE Node Editor::outline(const MatchedNodes& match, Op op) {
  detail::Span span(match, {});
  span.results.erase(
      std::remove_if(span.results.begin() + 1, span.results.end(), detail::is_omitted),
      span.results.end());
  if (op.domain().empty()) {
    throw RewriteError("a local function needs a domain, as in \"my.domain::Name\"");
  }
  if (std::any_of(span.nodes.begin(), span.nodes.end(), detail::has_body)) {
    journal_->refuse("a node with a body cannot move into a function");
  }
  const std::vector<Value> inputs = span.inputs();
  const Node call = add_node(op, inputs, span.results.size());
  storage().at(checked(call)).details->definition = span.as_graph(inputs);
  return collapse(span, call);
}

QFUSE_INLINE void Editor::put_attribute(Node node, Attribute attribute) {
  Attributes& all = journal_->change(present(node)).details->attributes;
  for (Attribute& known : all) {
    if (known.name() == attribute.name()) {
      known = std::move(attribute);
      return;
    }
  }
  all.push_back(std::move(attribute));
}

QFUSE_INLINE void Editor::refuse_in_body() {
  if (storage().is_body) {
    journal_->refuse("a body cannot gain an input or an output");
  }
}

QFUSE_INLINE void Editor::put_name(const detail::Handle& named, std::string name) {
  if (name != named.name()) {
    journal_->change(present(named)).details->name = std::move(name);
    journal_->require_unique_name(checked(named));
  }
}

QFUSE_INLINE Value Editor::add_reader(Value source, Op op, std::vector<Value> more,
                                      Attributes attributes) {
  more.insert(more.begin(), value(present(source)));
  const std::uint64_t rank = detail::Access::vertex(source.producer()).rank + 1;
  const std::uint64_t before = std::exchange(anchor_, rank);
  const Value added = add(op, more, std::move(attributes));
  anchor_ = before;
  return added;
}

QFUSE_INLINE void Editor::inherit(Node old, Node with) {
  if (!with || !journal_->is_new(checked(with))) {
    return;
  }
  if (checked(old) < checked(with)) {
    storage().at(checked(with)).origin = static_cast<std::uint32_t>(checked(old));
  }
  if (with.name().empty()) {
    detail::Details& details = *storage().at(checked(with)).details;
    details.name = old.name();
    details.unparsed = detail::Access::vertex(old).details->unparsed;
  }
}

QFUSE_INLINE Node Editor::collapse(const detail::Span& span, Node fused) {
  inherit(span.results.front().producer(), fused);
  for (std::size_t port = 0; port < span.results.size(); ++port) {
    storage().at(checked(fused.output(port))).omitted =
        port != 0 && detail::is_omitted(span.results[port]);
    replace(span.results[port], fused.output(port));
  }
  for (const Node node : span.nodes) {
    note_folded(node, fused);
    erase(node);
  }
  return fused;
}

/// Moves the uses of `old` to `with`. `equal` says that `with` has the same contents, and is not
/// merely computed from `old`.
QFUSE_NOINLINE QFUSE_INLINE void Editor::redirect(Value old, Value with, bool equal) {
  const detail::Id from = present(old);
  if (from == present(with)) {
    return;
  }
  if (old.is_graph_output() && !old.producer() && old.constant() == nullptr) {
    journal_->refuse("an input that is also an output cannot be told from its replacement");
  }
  if (equal && detail::contradicts(old.type(), with.type())) {
    journal_->refuse(detail::mismatch_text(old, with));
  }
  if (equal && with.element_type() == ElementType::unknown) {
    set_type(with, old.type());
    if (const auto& symbols = detail::Access::vertex(old).details->symbols) {
      journal_->change(checked(with)).details->symbols = symbols;
    }
  }
  if (const auto& derivation = detail::Access::vertex(old).details->derivation;
      equal && derivation && derivation != detail::Access::vertex(with).details->derivation) {
    journal_->change(checked(with)).details->derivation = derivation;
  }
  // The value that takes over as graph output. If that needs an Identity for its name and `old`
  // already is that Identity, `old` stays.
  Value named = with;
  if (old.is_graph_output() && !detail::can_be_renamed(with)) {
    const bool has_one = old.producer().is("Identity") && old.producer().input(0) == with;
    named = has_one ? old : add_reader(with, "Identity", {}, {});
  }
  if (named != old &&
      (old.is_graph_output() || (equal && with.name().empty() && detail::can_be_renamed(with)))) {
    take_name(old, named, equal);
  }
  const detail::Id own_reader = detail::Access::id(with.producer());
  for (std::size_t slot = storage().fan_out(from); slot-- > 0;) {
    const detail::Id reader = storage().reader(from, slot);
    if (equal ? !journal_->is_new(reader) : reader != own_reader) {
      journal_->rewire(reader, storage().reader_port(from, slot),
                       checked(reader == detail::sink ? named : with));
    }
  }
}

QFUSE_INLINE void Editor::take_name(Value old, Value successor, bool equal) {
  const detail::Details& from = *detail::Access::vertex(old).details;
  detail::Vertex& vertex = journal_->change(checked(successor));
  vertex.edited = detail::Access::vertex(old).edited;
  detail::Details& to = *vertex.details;
  to.name = from.name;
  to.unparsed = old.producer() || old.is_graph_output() ? from.unparsed : "";
  if (equal && to.type.element == ElementType::unknown) {
    to.type = from.type;
  }
}

} // namespace qfuse
