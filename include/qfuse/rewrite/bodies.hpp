// Editing the bodies of If, Loop and Scan.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/rewrite/transaction.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline bool is_control_flow(Node node) {
  return node.is("If") || node.is("Loop") || node.is("Scan");
}

/// Calls `visit` with each node of a graph that has a body, and the attribute that holds it.
template <std::invocable<Node, const Attribute&> Visit>
void for_each_body(const Graph& graph, const Visit& visit) {
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    const Node node = graph[static_cast<NodeId>(id)];
    for (std::size_t i = 0; has_body(node) && i < node.attributes().size(); ++i) {
      if (node.attributes()[i].body() != nullptr) {
        visit(node, node.attributes()[i]);
      }
    }
  }
}

inline const Graph& body_of(Node owner, std::string_view attribute) {
  const Attribute* found = AttributeAccess::find(owner.attributes(), intern(attribute));
  if (found == nullptr || found->body() == nullptr) {
    throw OptionError("there is no body " + in_quotes(attribute) + " at that node");
  }
  return *found->body();
}

inline void put_body(Transaction& edit, Node owner, const std::string& attribute, Graph body) {
  storage_of(body).is_body = true;
  edit.put_attribute(
      owner, AttributeAccess::make(attribute, std::make_shared<const Graph>(std::move(body))));
}

/// Adds to a body what stands for `value`, which is its owner's capture at this place.
inline Value add_capture(Graph& body, std::size_t port, Value value) {
  Storage& inner = storage_of(body);
  const Id id = inner.add_vertex(Role::captured);
  inner.at(id).port = static_cast<std::uint32_t>(port);
  inner.at(id).details->name = value.name();
  inner.at(id).details->type = value.type();
  inner.at(id).details->constant = Access::vertex(value).details->constant;
  inner.captures.push_back(id);
  return Access::value(inner, id);
}

/// Disconnects the captured values that none of a node's bodies uses any more.
inline void release_captures(Transaction& edit, Node owner) {
  const Id id = Access::id(owner);
  std::vector<std::size_t> used(edit.journal().graph().operand_count(id) - owner.input_count());
  for (const Attribute& attribute : owner.attributes()) {
    if (attribute.body() != nullptr) {
      const Storage& inner = storage_of(*attribute.body());
      for (const Id capture : inner.captures) {
        used[inner.at(capture).port] += inner.fan_out(capture);
      }
    }
  }
  for (std::size_t capture = 0; capture < used.size(); ++capture) {
    if (used[capture] == 0) {
      edit.journal().rewire(id, owner.input_count() + capture, nothing);
    }
  }
}

/// Offers `change` a copy of each body of a node, and keeps those for which it returns true.
template <std::predicate<Graph&> Change>
bool change_bodies(Transaction& edit, Node owner, const Change& change) {
  bool changed = false;
  for (std::size_t index = 0; index < owner.attributes().size(); ++index) {
    const Attribute& attribute = owner.attributes()[index];
    if (attribute.body() == nullptr) {
      continue;
    }
    if (Graph body = open_body(owner, *attribute.body()); change(body)) {
      put_body(edit, owner, attribute.name(), std::move(body));
      changed = true;
    }
  }
  if (changed) {
    release_captures(edit, owner);
  }
  return changed;
}

} // namespace qfuse::detail
