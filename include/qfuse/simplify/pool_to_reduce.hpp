// A pool that covers its whole map is one reduction. No Reshape is added, so neighbours can fuse.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <cstddef>
#include <string>

namespace qfuse::detail {
namespace pooling {

using namespace pattern;

/// The pools of other domains that are matched here are all channels-last.
inline Ints spatial_axes(Node pool) {
  return consecutive(pool.input(0).rank() - 2, pool.op().is_standard() ? 2 : 1);
}

inline bool covers_its_map(Node pool) {
  const Ints axes = spatial_axes(pool);
  if (axes.empty() || !has_one_result(pool)) {
    return false;
  }
  if (pool.op().type().starts_with("Global")) {
    return true;
  }
  const auto kernel = pool.attribute<Ints>("kernel_shape", {});
  const auto strides = pool.attribute<Ints>("strides", Ints(axes.size(), 1));
  const bool same = pool.attribute<std::string>("auto_pad", "").starts_with("SAME");
  bool covers = kernel.size() == axes.size() && strides.size() == axes.size() &&
                all_equal(pool.attribute<Ints>("pads", {}), 0) &&
                all_equal(pool.attribute<Ints>("dilations", {}), 1);
  for (std::size_t i = 0; covers && i < axes.size(); ++i) {
    // SAME pads unless the first step already leaves the map.
    covers = kernel[i] > 0 && kernel[i] == pool.input(0).extent(axes[i]) &&
             (!same || strides[i] >= kernel[i]);
  }
  return covers;
}

inline bool has_integer_maximum(Node node) { return node.opset() >= 12; }

template <FixedString Names, Pattern... Clauses>
using whole = op<Names, where<covers_its_map>, Clauses...>;

using whole_average = whole<"AveragePool|GlobalAveragePool|com.ms.internal.nhwc::AveragePool|"
                            "com.ms.internal.nhwc::GlobalAveragePool">;
/// ONNX Runtime drops a DQ and a Q around ReduceMax, also at an opset where that takes no integers.
using may_get_integers =
    chain<op<"DequantizeLinear">, through<one_of<selection_op, op<"Relu|Clip|Dropout|Cast">>>,
          any_op<>>;

using whole_maximum =
    one_of<all_of<whole<"MaxPool|GlobalMaxPool|com.ms.internal.nhwc::MaxPool|"
                        "com.ms.internal.nhwc::GlobalMaxPool">,
                  one_of<any_op<where<has_integer_maximum>>, none_of<may_get_integers>>>,
           whole<"com.microsoft::NhwcMaxPool", where<has_integer_maximum>>>;

/// The action that replaces a pool by a reduction.
struct Reduce {
  Op reduction;

  template <Pattern P> void operator()(const RuleMatch<P>& match, Editor& edit) const {
    const Node pool = match.root();
    edit.replace(pool, add_reduction(edit, reduction, pool.input(0), spatial_axes(pool)));
  }
};

template <IsModel M> auto rule_set() {
  return rules(
      // AveragePool(x) = ReduceMean(x, spatial axes), and likewise the others
      rule<"average-pool-to-reduce", whole_average>(Reduce{"ReduceMean"}),
      rule<"max-pool-to-reduce", whole_maximum>(Reduce{"ReduceMax"}),
      rule<"l1-pool-to-reduce", whole<"LpPool|GlobalLpPool", attribute<"p", 1>>>(
          Reduce{"ReduceL1"}),
      rule<"l2-pool-to-reduce", whole<"LpPool|GlobalLpPool", default_attribute<"p", 2>>>(
          Reduce{"ReduceL2"}));
}

} // namespace pooling

template <IsModel M> RewriteReport pool_to_reduce(M& model) {
  return rewrite(model.graph, pooling::rule_set<M>());
}

} // namespace qfuse::detail
