// The one walker over bodies: the main graph and the bodies in it, each as a model of its own.
#pragma once
#include <functional>
#include <list>
#include <map>
#include <span>
#include <string>

#include "qfuse/model/model.hpp"
#include "qfuse/plan/address.hpp"
#include "qfuse/plan/plan.hpp"

namespace qfuse {

struct Scope {
  BodyPath path;
  /// The node of which it is a body. Null for the main graph.
  Node owner;
  /// The graph that holds `owner`.
  const Scope* outer;
  /// For a body, a copy with the same ids.
  const Model& model;
  const Graph& graph;
};

/// The main graph comes first, and each body after the graph that holds it. The model must outlive
/// it, and stay unchanged.
class Scopes {
public:
  /// With the bodies of every If, Loop and Scan.
  explicit Scopes(const Model& model);
  /// With the bodies that have a plan.
  Scopes(const Model& model, const Plan& plan);
  Scopes(const Scopes&) = delete;
  Scopes& operator=(const Scopes&) = delete;

  [[nodiscard]] auto begin() const { return scopes_.begin(); }
  [[nodiscard]] auto end() const { return scopes_.end(); }

  /// Throws `OptionError` if there is no such body.
  [[nodiscard]] const Scope& operator[](const BodyPath& path) const;
  [[nodiscard]] Node operator[](const NodeAt& node) const {
    return (*this)[node.path].graph[node.id];
  }
  [[nodiscard]] Value operator[](const ValueAt& value) const {
    return (*this)[value.path].graph[value.id];
  }

  /// What the user calls a node.
  [[nodiscard]] std::string name_of(const NodeAt& node) const;

private:
  void add(const Scope& scope, const Plan* plan);

  std::list<Model> bodies_;
  std::list<Scope> scopes_;
  std::map<BodyPath, const Scope*> by_path_;
};

/// Changes the main graph or a body.
void edit_at(Graph& graph, std::span<const BodyPath::value_type> path,
             const std::function<void(Graph&)>& change);

} // namespace qfuse
