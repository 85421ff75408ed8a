// Operators that need no kernel of their own: f(DQ(x)) = DQ(f(x)). The DQ carries the scale, zero
// point and type forwards, until it meets a Q or an integer kernel takes it in.
#pragma once

#include "qfuse/targets/onnxruntime/lower/api.hpp"
#include "qfuse/targets/onnxruntime/lower/kernel_faults.hpp"
#include "qfuse/targets/onnxruntime/lower/look_ahead.hpp"
#include "qfuse/targets/onnxruntime/lower/quant_params.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace qfuse::detail::lowering {

inline constexpr Obstacle old_opset = "it takes integers only from opset 12";

/// Moves the DQs of the node's first inputs, whose parameters are all equal, behind the node.
inline Obstacle sink_dequantize(Editor& edit, Node node, const std::vector<QuantParams>& inputs) {
  if (!leads_to_integers(node)) {
    return no_integer_reader;
  }
  for (std::size_t port = 0; port < inputs.size(); ++port) {
    edit.set_input(node, port, integers_of(edit, inputs[port]));
  }
  const QuantParams& params = inputs[0];
  for (const Value result : node.outputs()) {
    if (result.use_count() != 0) {
      insert_keeping_name(edit, result, "DequantizeLinear", parameter_operands(edit, params));
    }
    if (result.use_count() != 0 || !node.is("MaxPool")) {
      reset_name_and_type(edit, result, {params.type, result.shape()});
    }
  }
  return {};
}

inline Obstacle lower_selection(Editor& edit, Node node, const Qdq& x) {
  const auto params = activation_params(x);
  if (!params) {
    return unfit_activation;
  }
  if (node.opset() < 12 &&
      match<op<"MaxPool|GlobalMaxPool|ReduceMax|ReduceMin|DepthToSpace|Resize">>(node)) {
    return old_opset;
  }
  if (const Obstacle fault = kernel_fault(node, *params, *params); !fault.empty()) {
    return fault;
  }
  if (!node.is("GlobalMaxPool")) {
    return sink_dequantize(edit, node, {*params});
  }
  if (node.input(0).rank() < 3 || !leads_to_integers(node)) {
    return node.input(0).rank() < 3 ? "the rank of its input is not known" : no_integer_reader;
  }
  const Ints axes = consecutive(node.input(0).rank() - 2, 2);
  replace_by_integers(edit, node,
                      add_reduction(edit, "ReduceMax", integers_of(edit, *params), axes), *params);
  return {};
}

/// Declines if the result is then quantized with other parameters, which QLinearConcat gives at
/// once.
inline Obstacle lower_uniform_concat(Editor& edit, Node node, const std::vector<Qdq>& xs,
                                     const LowerOptions& options) {
  constexpr Obstacle differ = "its operands and its result differ in scale or zero point";
  std::vector<QuantParams> inputs;
  for (const Qdq& x : xs) {
    const auto params = activation_params(x);
    if (!params || (!inputs.empty() && *params != inputs[0])) {
      return differ;
    }
    inputs.push_back(*params);
  }
  const auto output = options.standard_only ? std::nullopt : output_params(node);
  if (inputs.empty() || (output && output->in(inputs[0].type) != inputs[0])) {
    return differ;
  }
  return sink_dequantize(edit, node, inputs);
}

/// A weight with a scale for each channel keeps them through a Transpose.
inline Obstacle transpose_weight(Editor& edit, Node node, const Qdq& x) {
  auto params = weight_params(x);
  const auto perm = permutation(node);
  const auto weight = params && perm ? known_integers(x.data) : std::nullopt;
  if (!weight || !leads_to_integers(node)) {
    return weight ? no_integer_reader : unfit_activation;
  }
  params->axis = params->is_per_tensor() ? 0 : inverse(*perm)[params->axis];
  const Value stored = edit.add_constant(transposed(*weight, *perm), x.data.name());
  edit.replace(node.output(), add_dequantize(edit, stored, *params));
  return {};
}

/// A number that is an attribute before opset 11 and then an input; nothing if it is not constant.
inline std::optional<float> number_operand(Node node, const char* name, std::size_t port,
                                           float unset) {
  const Tensor* tensor = node.input(port).constant();
  if (node.input(port) &&
      (tensor == nullptr || tensor->size() != 1 || !is_numeric(tensor->element_type()))) {
    return std::nullopt;
  }
  const float number =
      tensor != nullptr ? tensor->at<float>(0) : node.attribute<float>(name, unset);
  return std::isnan(number) ? std::nullopt : std::optional(number);
}

/// Whether a number that enters a node's result may be rounded: either it is exact in these
/// parameters, or the result is quantized with them anyway.
inline bool may_round(Node node, const QuantParams& params, float number) {
  if (params.dequantize(params.quantize(number)) == number) {
    return true;
  }
  const auto output = output_params(node);
  return output && output->in(params.type) == params;
}

inline Value add_integer(Editor& edit, const QuantParams& params, std::int64_t integer,
                         const char* name) {
  return edit.add_constant(Tensor::scalar(integer).cast(params.type), name);
}

/// Relu and Clip.
inline Obstacle lower_clamp(Editor& edit, Node node, const Qdq& x) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto params = activation_params(x);
  if (!params) {
    return unfit_activation;
  }
  const auto low = number_operand(node, "min", 1, node.is("Relu") ? 0 : -infinity);
  const auto high = number_operand(node, "max", 2, infinity);
  if (!low || !high ||
      !may_round(node, *params, std::max(*low, params->dequantize(params->lowest()))) ||
      !may_round(node, *params, std::min(*high, params->dequantize(params->highest())))) {
    return "a bound is not a constant that its input's scale represents exactly";
  }
  if (params->quantize(*low) == params->lowest() && params->quantize(*high) == params->highest()) {
    edit.bypass(node);
    return {};
  }
  if (node.opset() < 12 || !leads_to_integers(node)) {
    return node.opset() < 12 ? old_opset : no_integer_reader;
  }
  const Value clipped =
      edit.add("Clip", {integers_of(edit, *params),
                        add_integer(edit, *params, params->quantize(*low), "min"),
                        add_integer(edit, *params, params->quantize(*high), "max")});
  replace_by_integers(edit, node, clipped, *params);
  return {};
}

inline Obstacle lower_pad(Editor& edit, Node node, const Qdq& x) {
  const auto params = activation_params(x);
  if (!params || node.opset() < 11) {
    return params ? "it takes integers only from opset 11" : unfit_activation;
  }
  const bool fills = node.attribute<std::string>("mode", "constant") == "constant";
  const auto fill = fills ? number_operand(node, "value", 2, 0) : 0.0F;
  if (!fill || !may_round(node, *params, *fill)) {
    return "its fill value is not a constant that its input's scale represents exactly";
  }
  edit.set_input(node, 2, add_integer(edit, *params, params->quantize(*fill), "fill"));
  return sink_dequantize(edit, node, {*params});
}

inline bool have_same_params(Node q, Node dq) {
  const auto params = weight_params(Qdq::of(q));
  return params && params == weight_params(Qdq::of(dq));
}

} // namespace qfuse::detail::lowering
