// Gives integer convolutions and pools the layout in which ONNX Runtime's kernels work.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/simplify/cancel_transposes.hpp"

#include <algorithm>
#include <cstdint>

namespace qfuse::detail {
namespace layout {

/// The action that replaces f(x, ...) by Transpose(g(Transpose(x), ...)), where g is channels-last.
struct Wrap {
  Op counterpart;

  template <Pattern P> bool operator()(const RuleMatch<P>& match, Editor& edit) const {
    return wrap(edit, match.root());
  }

  bool wrap(Editor& edit, Node node) const {
    const std::int64_t axes = std::max(node.input(0).rank(), node.input(3).rank());
    if (axes < 3 || axes > 5) {
      return false;
    }
    Ints perm = consecutive(axes);
    std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
    const Node wrapped = edit.add_node(counterpart, node.inputs(), 1, node.attributes());
    if (node.is("MaxPool")) {
      edit.remove_attribute(wrapped, "storage_order");
    } else {
      edit.set_attribute(wrapped, {"channels_last", 1});
    }
    transpose_input(edit, wrapped, 0, perm);
    edit.rename(wrapped, node.name());
    edit.set_type(wrapped.output(), permuted_type(node.output().type(), perm));
    edit.replace(node.output(),
                 edit.add("Transpose", {wrapped.output()}, {{"perm", inverse(perm)}}));
    edit.erase(node);
    return true;
  }
};

template <FixedString Name, Pattern... Clauses>
using on_integers = op<Name, Clauses..., where<has_one_result>,
                       input<0, element<ElementType::uint8, ElementType::int8>>>;
template <FixedString Name>
using channels_first = on_integers<Name, default_attribute<"channels_last", 0>>;

template <IsModel M> RewriteReport wrap_kernels(M& model) {
  const auto wraps = rules(
      // f(x) = to NCHW(f in NHWC(to NHWC(x))); weights keep their layout
      rule<"channels-last-conv", on_integers<"QLinearConv">>(Wrap{"com.microsoft::QLinearConv"}),
      rule<"channels-last-max-pool", on_integers<"MaxPool">>(Wrap{"com.microsoft::NhwcMaxPool"}),
      rule<"channels-last-average-pool", channels_first<"com.microsoft::QLinearAveragePool">>(
          Wrap{"com.microsoft::QLinearAveragePool"}),
      rule<"channels-last-global-pool", channels_first<"com.microsoft::QLinearGlobalAveragePool">>(
          Wrap{"com.microsoft::QLinearGlobalAveragePool"}));
  return rewrite(model.graph, wraps);
}

} // namespace layout

/// The graph's inputs and outputs keep their layout.
template <IsModel M> RewriteReport to_channels_last(M& model) {
  RewriteReport report = layout::wrap_kernels(model);
  if (report.total() != 0) {
    report += cancel_transposes(model);
  }
  return report;
}

} // namespace qfuse::detail
