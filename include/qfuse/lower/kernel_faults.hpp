// Where ONNX Runtime's integer kernels and Q/DQ passes fail, or give wrong numbers.
#pragma once

#include "qfuse/lower/look_ahead.hpp"
#include "qfuse/lower/quant_params.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace qfuse::detail::lowering {

inline std::int64_t softmax_axis(Node node) {
  return node.attribute<std::int64_t>("axis", node.opset() < 13 ? 1 : -1);
}

inline Reason softmax_fault(Node node, const QuantParams& result) {
  const Value x = node.input(0);
  double length = 1;
  for (std::int64_t axis = normal_axis(softmax_axis(node), x.rank()).value_or(x.rank());
       axis < x.rank(); ++axis) {
    length *= static_cast<double>(std::max<std::int64_t>(x.extent(axis), 1));
    if (node.opset() >= 13) {
      break;
    }
  }
  // The kernel's table of powers leaves room for a factor of e^5 times the length of a row, and
  // its int8 form wraps around where it should saturate.
  const double steps = 1 / result.scales[0];
  const double top = steps + static_cast<double>(result.zero_points[0]);
  if (x.rank() == dynamic || steps > 148 * length ||
      (result.type == ElementType::int8 && top >= 128)) {
    return "the integer kernel may overflow at this scale and row length";
  }
  return {};
}

/// The kernel for whole maps refuses a ratio of scales that is far from the size of the map.
inline Reason mean_fault(Value x, const QuantParams& input, const QuantParams& result) {
  if (x.rank() < 3 || x.rank() > 5) {
    return "its input is not known to have 1 to 3 spatial axes";
  }
  double size = 1;
  for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
    size *= static_cast<double>(std::max<std::int64_t>(x.extent(axis), 1));
  }
  const double ratio = double{input.scales[0]} / result.scales[0];
  return size >= 0x1p23 || ratio / size >= 255 || ratio < 0x1p-8
             ? "its map is too large, or its scales are too far apart"
             : "";
}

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

/// What is wrong with the kernel for a node with these parameters; empty if nothing is known to be.
inline Reason kernel_fault(Node node, const QuantParams& input, const QuantParams& result) {
  if (node.is("Softmax")) {
    return softmax_fault(node, result);
  }
  if (node.is("SpaceToDepth") || (node.is("DepthToSpace") && input.type == ElementType::int8)) {
    return "ONNX Runtime has no kernel for it in this type";
  }
  if (!match<op<"AveragePool|GlobalAveragePool|ReduceMean">>(node)) {
    return {};
  }
  if (!all_equal(node.attribute<Ints>("dilations", {}), 1)) {
    return "the integer kernel has no dilations";
  }
  if (node.attribute<std::int64_t>("count_include_pad", 0) != 0 && may_overhang(node)) {
    return "the integer kernel miscounts a window that ceil_mode adds, with count_include_pad";
  }
  return mean_fault(node.input(0), input, result);
}

/// Whether the runtime, on loading the model, would by itself make a faulty kernel of a node that
/// reads x. Its AveragePool does not load with `dilations` even if they are all 1.
inline bool fuses_wrongly(Node node, Node x) {
  const auto input = activation_params(Qdq::of(x));
  const auto result = output_params(node.output());
  return input && result &&
         (node.attribute<Ints>("dilations") != nullptr ||
          !kernel_fault(node, *input, result->in(input->type)).empty());
}

} // namespace qfuse::detail::lowering
