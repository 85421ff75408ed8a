// The definitions for scopes.hpp.
#pragma once

#include "qfuse/plan/provenance.hpp"
#include "qfuse/plan/scopes.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/support/linkage.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace qfuse {
namespace detail {

/// A copy of a body, with the same ids. Its source is all that came before the first added node.
inline Model body_as_model(Node owner, const Graph& body) {
  Model model{open_body(owner, body)};
  const Storage& graph = storage_of(model.graph);
  auto labels = std::make_shared<SourceLabels>();
  for (Id id = 0; id < graph.size(); ++id) {
    const bool is_node = graph.at(id).role == Role::node;
    if (is_node && graph.at(id).edited == Edited::added) {
      break;
    }
    labels->push_back(is_node ? std::optional(label(Access::node(graph, id))) : std::nullopt);
  }
  model.envelope.source_labels = std::move(labels);
  return model;
}

} // namespace detail

QFUSE_INLINE Scopes::Scopes(const Model& model) {
  add({{}, {}, nullptr, model, model.graph}, nullptr);
}

QFUSE_INLINE Scopes::Scopes(const Model& model, const Plan& plan) {
  add({{}, {}, nullptr, model, model.graph}, &plan);
}

QFUSE_INLINE void Scopes::add(const Scope& scope, const Plan* plan) {
  const Scope& own = scopes_.emplace_back(scope);
  by_path_[own.path] = &own;
  if (plan != nullptr && plan->bodies.empty()) {
    return;
  }
  detail::for_each_body(own.graph, [&](Node owner, const Attribute& attribute) {
    BodyPath path = own.path;
    path.emplace_back(owner.id(), attribute.name());
    if (plan != nullptr ? plan->bodies.contains(path) : detail::is_control_flow(owner)) {
      const Model& body = bodies_.emplace_back(detail::body_as_model(owner, *attribute.body()));
      add({std::move(path), owner, &own, body, body.graph}, plan);
    }
  });
}

QFUSE_INLINE const Scope& Scopes::operator[](const BodyPath& path) const {
  const auto found = by_path_.find(path);
  if (found == by_path_.end()) {
    throw OptionError("the plan was made for another model");
  }
  return *found->second;
}

QFUSE_INLINE std::string Scopes::name_of(const NodeAt& node) const {
  return detail::source_label((*this)[node.path].model, (*this)[node]);
}

QFUSE_INLINE void edit_at(Graph& graph, std::span<const BodyPath::value_type> path,
                          const std::function<void(Graph&)>& change) {
  if (path.empty()) {
    change(graph);
    return;
  }
  const auto& [id, attribute] = path.front();
  Graph body = detail::open_body(graph[id], detail::body_of(graph[id], attribute));
  edit_at(body, path.subspan(1), change);
  detail::Transaction edit(graph);
  detail::put_body(edit, graph[id], attribute, std::move(body));
  detail::release_captures(edit, graph[id]);
  edit.commit();
}

} // namespace qfuse
