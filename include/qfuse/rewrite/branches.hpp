// Adding an If, for a replacement that holds only in some runs.
#pragma once

#include "qfuse/rewrite/editor.hpp"

#include <functional>
#include <map>
#include <vector>

namespace qfuse {

class Branch;

/// Adds the nodes of a branch, and returns its results: distinct values that it has added and
/// typed.
using BranchWriter = std::function<std::vector<Value>(Branch&)>;

/// Adds an If whose outputs have the types of the first branch's results.
Node add_if(Editor& edit, Value condition, const BranchWriter& then, const BranchWriter& otherwise);

/// One branch of an If in the making.
class Branch {
public:
  /// Adds nodes to the branch.
  [[nodiscard]] Editor& edit() { return *edit_; }

  /// What stands, within the branch, for a value of the graph around it.
  Value outer(Value value);

  /// Lets `inner` stand for an outer value in `recomputed`.
  void substitute(Value value, Value inner) { copies_[value.id()] = inner; }

  /// Copies the nodes that lead from the substituted values to an outer one into the branch. All
  /// else that they read stays outside.
  Value recomputed(Value value);

private:
  friend Node add_if(Editor&, Value, const BranchWriter&, const BranchWriter&);

  Branch(const Graph& around, Graph& body, Editor& edit, std::vector<Value>& captured)
      : around_(&around), body_(&body), edit_(&edit), captured_(&captured) {}

  const Graph* around_;

  Graph* body_;
  Editor* edit_;
  std::vector<Value>* captured_;
  std::map<ValueId, Value> captures_;
  std::map<ValueId, Value> copies_;
};

} // namespace qfuse
