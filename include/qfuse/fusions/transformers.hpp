// Runs the transformer fusions, between rounds of simplifying.
#pragma once

#include "qfuse/fusions/api.hpp"
#include "qfuse/fusions/attention.hpp"
#include "qfuse/fusions/cached_attention.hpp"
#include "qfuse/fusions/gelu.hpp"
#include "qfuse/fusions/normalization.hpp"
#include "qfuse/fusions/reshapes.hpp"
#include "qfuse/fusions/rotary.hpp"
#include "qfuse/model/api.hpp"
#include "qfuse/model/opsets/kernel_gaps.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/settle.hpp"
#include "qfuse/shapes/doubtful_shapes.hpp"
#include "qfuse/simplify/api.hpp"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

namespace qfuse {
namespace detail::fusions {

template <IsModel M, Rule... Rules> RewriteReport run(M& model, const RuleSet<Rules...>& set) {
  infer_shapes(model);
  return with_sure_shapes(model, [&] {
    infer_symbolic_shapes(model);
    return rewrite(model.graph, set);
  });
}

/// Symbolic shapes give constants to fold, and folding shows more shapes.
template <IsModel M> RewriteReport tidy(M& model) {
  using enum Pass;
  const SimplifyOptions passes{{inline_functions, fold_constants, drop_no_ops, merge_duplicates,
                                fold_shapes, merge_reshapes, cancel_transposes}};
  RewriteReport report = simplify(model, passes);
  return report += until_settled([&] {
           RewriteReport round = run(model, reshape_rules<M>());
           return round += simplify(model, passes);
         });
}

/// The latest opset up to `newest` that a rule declined for lack of, or else 0.
inline std::int64_t wanted_opset(const RewriteReport& report, std::int64_t newest) {
  for (const std::int64_t opset : {23, 17}) {
    for (const auto& entry : report.refused) {
      if (entry.second == needs_opset(opset) && opset <= newest) {
        return opset;
      }
    }
  }
  return 0;
}

/// Runs rules, at a later opset if they ask for one, and tidies up after them.
template <IsModel M, Rule... Rules> RewriteReport stage(M& model, const RuleSet<Rules...>& set) {
  RewriteReport report = run(model, set);
  const std::int64_t opset =
      wanted_opset(report, std::min(opset_limit(model).opset, newest_opset()));
  if (opset != 0 && may_fire("raise-opset", "opset " + std::to_string(opset))) {
    raise_opset(model, opset);
    report.refused.clear();
    report += tidy(model);
    report += run(model, set);
  }
  return report.total() == 0 ? report : report += tidy(model);
}

/// All but attention, the form of whose operands depends on what produces them.
template <IsModel M> RewriteReport fuse_parts(M& model) {
  RewriteReport report = fuse_norms_and_gelu(model);
  return report += stage(model, rules(skip_rule<M>(), rotary_rules<M>()));
}

} // namespace detail::fusions

template <IsModel M> RewriteReport fuse_norms_and_gelu(M& model) {
  using namespace detail::fusions;
  RewriteReport report = tidy(model);
  return report += stage(model, rules(normalization_rules<M>(), gelu_rules<M>()));
}

template <IsModel M> RewriteReport fuse_decoder(M& model) {
  using namespace detail::fusions;
  const auto grows_cache = [](Node node) {
    return node.is("Concat") && node.input(0).is_graph_input();
  };
  if (std::ranges::none_of(model.graph.nodes(), grows_cache)) {
    return {};
  }
  M fused = model;
  raise_opset(fused, 13);
  RewriteReport report = fuse_parts(fused);
  report += stage(fused, cached::length_rule<M>());
  report += stage(fused, cached::attention_rule<M>());
  if (report.count("cached-attention") == 0) {
    return {.fired = {}, .refused = std::move(report.refused)};
  }
  model = std::move(fused);
  return report;
}

template <IsModel M> RewriteReport fuse_transformers(M& model) {
  using namespace detail::fusions;
  M fused = model;
  RewriteReport report = fuse_parts(fused);
  report += stage(fused, attention_rules<M>());
  model = std::move(fused);
  return report;
}

} // namespace qfuse
