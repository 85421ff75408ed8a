// Where ONNX Runtime's integer pools and Q/DQ passes fail or give wrong numbers, and the fence that
// keeps them from a node. Placement, `finish` and `lower` all go by this.
#pragma once

#include "qfuse/ops/op_classes.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/editor.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace qfuse::detail::faulty_kernels {

using namespace pattern;

/// Whether ceil_mode may add a window that reaches past the padding.
inline bool may_overhang(Node pool) {
  const auto kernel = pool.attribute<Ints>("kernel_shape", {});
  const std::size_t count = kernel.size();
  const auto strides = pool.attribute<Ints>("strides", Ints(count, 1));
  const auto pads = pool.attribute<Ints>("pads", Ints(2 * count, 0));
  const auto in_range = [](std::int64_t pad) { return pad >= 0 && pad < limits::tensor_elements; };
  bool fits = strides.size() == count && pads.size() == 2 * count &&
              std::all_of(pads.begin(), pads.end(), in_range);
  for (std::size_t i = 0; fits && i < count; ++i) {
    const std::int64_t extent = pool.input(0).extent(static_cast<std::int64_t>(i) + 2);
    fits = strides[i] == 1 || (strides[i] > 0 && extent != dynamic &&
                               (extent - kernel[i] + pads[i] + pads[i + count]) % strides[i] == 0);
  }
  return pool.attribute<std::int64_t>("ceil_mode", 0) != 0 && !fits;
}

/// QLinearAveragePool miscounts such a window.
using miscounted_pool = op<"AveragePool", attribute<"count_include_pad", 1>, where<may_overhang>>;

/// Nor does it load with `dilations`, which the runtime copies even if they are all 1.
using unfusible_pool = one_of<miscounted_pool, op<"AveragePool", has_attribute<"dilations">>>;

/// The kernel for a mean over a whole map refuses a step of the sum that is 256 steps of the result
/// or more, or under 2^-32. `ratio` is the input's scale over the result's.
inline bool refuses_mean(Value map, double ratio) {
  double size = 1;
  for (std::int64_t axis = 2; axis < map.rank(); ++axis) {
    size *= static_cast<double>(std::max<std::int64_t>(map.extent(axis), 1));
  }
  return size >= 0x1p23 || ratio / size >= 255 || ratio < 0x1p-8;
}

/// The runtime carries a DQ forward across data movement, and corrupts its graph if a body reads
/// the result.
template <Pattern Through, Pattern Last>
using read_by_body =
    chain<op<"DequantizeLinear">, through<Through>, all_of<Last, where<is_captured>>>;

/// What the runtime may remove as a no-op.
using removed = one_of<op<"Identity|Dropout|Cast|CastLike|Expand|Slice|Reshape|Transpose">,
                       op<"Mul|Div", either_order<previous, splat<1>>>,
                       op<"Add|Sub", either_order<previous, splat<0>>>>;

/// The runtime copies a Q/DQ pair to the other side of these.
using propagating = op<"MaxPool|Reshape|Transpose|Squeeze|Unsqueeze|Slice">;

/// A copy in front of one would round a float output of the graph.
using rounded_output =
    all_of<propagating, input<0, all_of<graph_output, any_op<>, none_of<op<"DequantizeLinear">>>>,
           feeds<through<one_of<removed, propagating>>, op<"QuantizeLinear">>>;

/// A Sum of one input is the cheapest copy that the runtime does not remove, and it fuses nothing
/// across it.
inline void fence_input(Editor& edit, Node node, std::size_t port) {
  const Type type = node.input(port).type();
  const Value copy = edit.insert_before(node, port, "Sum");
  edit.set_type(copy, type);
  edit.rename(copy, label(node) + "/fence");
}

/// Returns the copy, which gets the value's uses.
inline Value fence_result(Editor& edit, Value result) {
  const Value copy = edit.insert_after(result, "Sum");
  edit.set_type(copy, result.type());
  return copy;
}

} // namespace qfuse::detail::faulty_kernels
