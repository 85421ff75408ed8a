// The definitions for kernel_gaps.hpp.
#pragma once

#include "qfuse/model/functions/function_table.hpp"
#include "qfuse/model/opsets/kernel_gaps.hpp"
#include "qfuse/pattern/op.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace qfuse {
namespace detail {

struct KernelGap {
  std::string_view ops;
  std::int64_t from_opset;
  /// Null if every node of these operators is affected.
  bool (*affects)(Node) = nullptr;
};

/// Its old and new kernels count the padding differently. Raising mends uneven `pads` by itself.
inline bool is_miscounted_pool(Node pool) {
  return pool.attribute_or("count_include_pad", 0) != 0 &&
         (pool.attribute_or("ceil_mode", 0) != 0 ||
          pool.attribute_or("auto_pad", "").starts_with("SAME"));
}

inline constexpr std::int64_t newest_opset_of_every_runtime = 25;

inline constexpr auto kernel_gaps = std::to_array<KernelGap>({
    {"AveragePool", 19, is_miscounted_pool},
    {"Bernoulli|Multinomial|RandomNormal|RandomNormalLike|RandomUniform|RandomUniformLike", 22},
    {"GlobalLpPool|LpNormalization|MaxRoiPool|RoiAlign", 22},
});

} // namespace detail

QFUSE_INLINE OpsetLimit opset_limit(const Model& model) {
  using namespace detail;
  const std::int64_t own = model.graph.opset();
  OpsetLimit limit{std::max(own, newest_opset_of_every_runtime),
                   "ONNX Runtime 1.24 loads no later opset"};
  // The attributes of a node in a function may come from its caller, so `node` is null for those.
  const auto lower_for = [&](Op op, Node node) {
    for (const KernelGap& gap : kernel_gaps) {
      if (gap.from_opset > own && gap.from_opset <= limit.opset &&
          OpList(gap.ops).set.contains(OpAccess::id(op)) &&
          (gap.affects == nullptr || !node || gap.affects(node))) {
        limit = {gap.from_opset - 1,
                 "from opset " + std::to_string(gap.from_opset) + ", ONNX Runtime has " +
                     (gap.affects == nullptr ? "no kernel" : "another kernel") + " for " +
                     (node ? describe(node) : std::string(op.name()))};
      }
    }
  };
  each_nested_node(model.graph, [&](Node node) { lower_for(node.op(), node); });
  FunctionTable functions(model);
  for (std::size_t index = 0; index < functions.size(); ++index) {
    each_node_proto(functions.at(index), [&](const onnx::NodeProto& node) {
      lower_for(Op::named(node.domain(), node.op_type()), {});
    });
  }
  return limit;
}

} // namespace qfuse
