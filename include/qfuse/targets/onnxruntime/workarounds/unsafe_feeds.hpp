// Feeds on which ONNX Runtime may end the process, or read memory that is not its own. Many kernels
// were never meant for an image without pixels, or for a sum over no terms.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/ops/operands.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>

namespace qfuse::detail::unsafe_feeds {

using namespace pattern;

using mirroring_pad = op<"Pad", none_of<default_attribute<"mode", "constant">>>;

/// The reductions are not among these, since they get the shape of an empty result wrong.
using takes_any_empty = one_of<
    pointwise_op, mask_op,
    op<"Flatten|Transpose|Split|Squeeze|Unsqueeze|Identity|Expand|Reshape|Tile|Slice|Gather|Concat|"
       "Shape|Size|Relu|Clip|PRelu|Sum|Mean|Mod|CastLike|Dropout|Reciprocal|HardSigmoid|HardSwish|"
       "LogSoftmax|Selu|Softsign|QuantizeLinear|DequantizeLinear">,
    all_of<op<"Pad">, none_of<mirroring_pad>>>;
using takes_empty_batch =
    one_of<pool_op, op<"Conv|BatchNormalization|LayerNormalization|RMSNormalization">>;

/// For a node that reads an empty tensor.
inline bool takes_empty(Node node) {
  const auto is_filled = [](Value value) {
    return !value || (is_static(value) && element_count(*value.shape()) != 0);
  };
  const std::vector<Value> inputs = node.inputs();
  const Value data = inputs.front();
  if (!is_static(node.output())) {
    return false;
  }
  // It lets empty operands through that do not fit, and then leaves memory unwritten.
  if (node.is("Concat")) {
    const auto axis = normal_axis(node.attribute_or("axis", 0), data.rank());
    return std::ranges::all_of(inputs, [&](Value input) {
      Shape shape = input.shape().value_or(Shape());
      if (!axis || input.rank() != data.rank()) {
        return false;
      }
      shape[static_cast<std::size_t>(*axis)] = data.extent(*axis);
      return shape == data.shape();
    });
  }
  if (node.is("MatMul") || node.is("Gemm")) {
    return data.extent(node.attribute_or("transA", 0) != 0 ? 0 : -1) > 0 && data.rank() > 1 &&
           node.input(1).rank() > 1;
  }
  if (match<takes_empty_batch>(node)) {
    return is_static(data) && std::ranges::count(*data.shape(), 0) == 1 && data.extent(0) == 0 &&
           std::all_of(inputs.begin() + 1, inputs.end(), is_filled);
  }
  return match<takes_any_empty>(node) &&
         !match<op<"InstanceNormalization|CumSum|ArgMin|ArgMax|Unique">>(node);
}

/// A Pad can mirror only what is there.
inline bool mirrors_too_much(Node pad) {
  const auto pads = list_operand(pad, "pads", 1);
  const auto axes = normal_axes(list_operand(pad, "axes", 3, consecutive(pad.input(0).rank())),
                                pad.input(0).rank());
  bool fits = pads && axes && pads->size() == 2 * axes->size();
  for (std::size_t i = 0; fits && i < axes->size(); ++i) {
    const auto [least, most] = std::minmax((*pads)[i], (*pads)[i + axes->size()]);
    fits = least >= 0 && most < pad.input(0).extent((*axes)[i]);
  }
  return !fits;
}

/// Nodes whose kernels do not check that their operands fit.
using unchecked = one_of<
    mirroring_pad,
    all_of<op<"Conv|ConvTranspose", any, any, any>, none_of<any_op<any, constant, constant>>>,
    op<"MaxPool|AveragePool|LpPool">>;

inline bool misfits(Node node) {
  if (node.is("Pad")) {
    return mirrors_too_much(node);
  }
  if (node.input(2)) {
    return node.input(2).shape() != Shape{node.output().extent(1)};
  }
  const Ints kernel = node.attribute_or("kernel_shape", Ints());
  const Ints dilations = node.attribute_or("dilations", Ints(kernel.size(), 1));
  const Ints pads = node.attribute_or("pads", Ints(2 * kernel.size()));
  bool fits = dilations.size() == kernel.size() && pads.size() == 2 * kernel.size();
  for (std::size_t i = 0; fits && i < kernel.size(); ++i) {
    const std::int64_t extent = node.input(0).extent(static_cast<std::int64_t>(i) + 2);
    // With gaps as wide as the input, a window can hold nothing but padding.
    fits = extent == dynamic ||
           ((kernel[i] - 1) * dilations[i] < extent + pads[i] + pads[i + kernel.size()] &&
            dilations[i] <= extent);
  }
  return !fits && !node.attribute_or("auto_pad", "").starts_with("SAME");
}

/// With `trusts_custom`, operators of other domains are taken to bear empty operands.
inline bool is_unsafe(const Model& model, const InputShapes& shapes, bool trusts_custom) {
  const auto is_unchecked = [](Node node) { return match<unchecked>(node).has_value(); };
  if (std::ranges::none_of(shapes, [](const auto& input) { return contains(input.second, 0); }) &&
      std::ranges::none_of(model.graph.nodes(), is_unchecked)) {
    return false;
  }
  const Model sized = specialized(model, shapes);
  std::set<ValueId> empty;
  const auto note = [&](Value value) {
    if (!is_static(value) || element_count(*value.shape()) == 0) {
      empty.insert(value.id());
    }
  };
  std::ranges::for_each(sized.graph.inputs(), note);
  for (const Node node : sized.graph.nodes()) {
    const bool reads_empty =
        std::ranges::any_of(node.inputs(), [&](Value input) { return empty.contains(input.id()); });
    if ((is_unchecked(node) && misfits(node)) || (has_body(node) && !empty.empty()) ||
        (reads_empty && !takes_empty(node) && (node.op().is_standard() || !trusts_custom))) {
      return true;
    }
    if (reads_empty) {
      std::ranges::for_each(node.outputs(), note);
    }
  }
  return false;
}

} // namespace qfuse::detail::unsafe_feeds
