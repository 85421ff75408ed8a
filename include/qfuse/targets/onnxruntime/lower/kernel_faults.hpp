// Why an integer kernel would fail with a node's own scales, in words for the report.
#pragma once

#include "qfuse/targets/onnxruntime/lower/look_ahead.hpp"
#include "qfuse/targets/onnxruntime/lower/quant_params.hpp"
#include "qfuse/targets/onnxruntime/workarounds/faulty_kernels.hpp"

#include <algorithm>
#include <cstdint>

namespace qfuse::detail::lowering {

inline std::int64_t softmax_axis(Node node) {
  return node.attribute<std::int64_t>("axis", node.opset() < 13 ? 1 : -1);
}

inline Obstacle softmax_fault(Node node, const QuantParams& result) {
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

inline Obstacle mean_fault(Value x, const QuantParams& input, const QuantParams& result) {
  if (x.rank() < 3 || x.rank() > 5) {
    return "its input is not known to have 1 to 3 spatial axes";
  }
  return faulty_kernels::refuses_mean(x, double{input.scales[0]} / result.scales[0])
             ? "its map is too large, or its scales are too far apart"
             : "";
}

/// What is wrong with the kernel for a node with these parameters; empty if nothing is known to be.
inline Obstacle kernel_fault(Node node, const QuantParams& input, const QuantParams& result) {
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
  if (match<faulty_kernels::miscounted_pool>(node)) {
    return "the integer kernel miscounts a window that ceil_mode adds, with count_include_pad";
  }
  return mean_fault(node.input(0), input, result);
}

/// Whether the runtime, on loading the model, would by itself make a faulty kernel of a node that
/// reads x.
inline bool fuses_wrongly(Node node, Node x) {
  const auto input = activation_params(Qdq::of(x));
  const auto result = output_params(node);
  return input && result &&
         (match<faulty_kernels::unfusible_pool>(node) ||
          !kernel_fault(node, *input, result->in(input->type)).empty());
}

} // namespace qfuse::detail::lowering
