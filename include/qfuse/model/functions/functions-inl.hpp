// The definitions for functions.hpp.
#pragma once

#include "qfuse/model/functions/function_rewriting.hpp"
#include "qfuse/model/functions/functions.hpp"
#include "qfuse/model/functions/inlining.hpp"
#include "qfuse/support/linkage.hpp"

#include <functional>
#include <utility>

namespace qfuse {

QFUSE_INLINE RewriteReport inline_functions(Model& model) {
  detail::FunctionTable functions(model);
  if (functions.size() == 0 && !detail::has_outlined_call(model.graph)) {
    return {};
  }
  Model flat = model;
  RewriteReport report = detail::Inliner(functions).run(flat);
  model = std::move(flat);
  return report;
}

QFUSE_INLINE RewriteReport
detail::change_with_functions(Model& model, const std::function<RewriteReport(Graph&)>& change) {
  RewriteReport report = change(model.graph);
  if (FunctionTable functions(model); functions.size() != 0) {
    if (report.total() != 0) {
      infer_shapes(model);
    }
    report += FunctionRewriter(model, functions).run(change);
  }
  return report;
}

} // namespace qfuse
