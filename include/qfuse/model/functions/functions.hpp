// Local functions: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <functional>

namespace qfuse {
namespace detail {

/// Applies `change` to the main graph, and then to the body of each of the file's functions.
RewriteReport change_with_functions(Model& model,
                                    const std::function<RewriteReport(Graph&)>& change);

} // namespace detail

/// Replaces each call of a local function by the function's nodes, named "call/node", and removes
/// the functions that nothing calls any more. Calls count as the rule "inline-function". A call
/// stays, with the reason in `refused`, if it passes a graph or if the function's operators mean
/// something else at the model's opsets. Throws ModelError, and leaves the model as it was, if a
/// function calls itself or does not fit a call.
RewriteReport inline_functions(Model& model);

/// Applies a rule or a rule set to the main graph and inside each of the file's local functions,
/// which stay functions. There, an input has the type that all calls agree on, and no operator
/// pattern matches a node that takes an attribute from the caller or reads an input that some call
/// leaves out.
template <detail::RuleOrSet Rules>
RewriteReport rewrite(Model& model, const Rules& set, const RewriteOptions& options = {}) {
  return detail::change_with_functions(model,
                                       [&](Graph& graph) { return rewrite(graph, set, options); });
}

} // namespace qfuse
