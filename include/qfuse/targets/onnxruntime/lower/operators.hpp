// ONNX Runtime's integer kernels for arithmetic, activations, Concat and averages.
#pragma once

#include "qfuse/targets/onnxruntime/lower/api.hpp"
#include "qfuse/targets/onnxruntime/lower/kernel_faults.hpp"
#include "qfuse/targets/onnxruntime/lower/look_ahead.hpp"
#include "qfuse/targets/onnxruntime/lower/quant_params.hpp"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail::lowering {

/// The operands of a QLinear kernel: those of the node, all in one type, and the output parameters.
class Kernel {
public:
  Kernel(Editor& edit, Node node, const std::vector<Qdq>& xs, const LowerOptions& options)
      : node_(node) {
    reason =
        options.standard_only ? "the standard domain has no integer form of it" : read(edit, xs);
  }

  Obstacle reason;
  QuantParams result;

  /// The result of "com.microsoft::QLinear" + `name`.
  Value add(Editor& edit, std::string_view name, Attributes attributes) {
    const std::vector<Value> output = parameter_operands(edit, result);
    operands_.insert(name == "Concat" ? operands_.begin() : operands_.end(), output.begin(),
                     output.end());
    return edit.add(Op::named("com.microsoft", "QLinear" + std::string(name)), operands_,
                    std::move(attributes));
  }

  /// Replaces the node by the kernel of the same name, unless there is a reason against it.
  Obstacle emit(Editor& edit, Attributes attributes) {
    if (reason.empty()) {
      replace_by_integers(edit, node_, add(edit, node_.op().type(), std::move(attributes)), result);
    }
    return reason;
  }

private:
  Obstacle read(Editor& edit, const std::vector<Qdq>& xs) {
    std::vector<QuantParams> inputs;
    ElementType type = ElementType::unknown;
    for (const Qdq& x : xs) {
      const auto params = activation_params(x);
      if (!params) {
        return unfit_activation;
      }
      // Constants can take either type.
      type = inputs.empty() || !known_integers(x.data) ? params->type : type;
      inputs.push_back(*params);
    }
    const auto output = output_params(node_);
    if (!output) {
      return no_output_params;
    }
    result = output->in(type);
    for (const QuantParams& params : inputs) {
      if (!append_operand(edit, operands_, params.in(type))) {
        return "it mixes int8 and uint8";
      }
    }
    return kernel_fault(node_, inputs[0], result);
  }

  Node node_;
  std::vector<Value> operands_;
};

inline Obstacle lower_binary(Editor& edit, Node node, const Qdq& x, const Qdq& y,
                             const LowerOptions& options) {
  return Kernel(edit, node, {x, y}, options).emit(edit, node.attributes());
}

inline Obstacle lower_concat(Editor& edit, Node node, const std::vector<Qdq>& xs,
                             const LowerOptions& options) {
  return Kernel(edit, node, xs, options).emit(edit, node.attributes());
}

/// Sigmoid, LeakyRelu, Softmax and AveragePool, whose kernels have other defaults and no dilations.
inline Obstacle lower_unary(Editor& edit, Node node, const Qdq& x, const LowerOptions& options) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes,
                [](const Attribute& attribute) { return attribute.name() == "dilations"; });
  if (node.is("LeakyRelu")) {
    attributes = {{"alpha", node.attribute<float>("alpha", 0.01F)}};
  } else if (node.is("Softmax")) {
    attributes = {{"axis", softmax_axis(node)}, {"opset", node.opset()}};
  }
  return Kernel(edit, node, {x}, options).emit(edit, std::move(attributes));
}

/// GlobalAveragePool, and a ReduceMean that is one.
inline Obstacle lower_global_average(Editor& edit, Node node, const Qdq& x,
                                     const LowerOptions& options) {
  const Value map = x.node.output();
  auto axes = reduced_axes(node).value_or(Ints{});
  std::sort(axes.begin(), axes.end());
  if (node.is("ReduceMean") && axes != consecutive(map.rank() - 2, 2)) {
    return "only a mean over all spatial axes has an integer kernel";
  }
  Kernel kernel(edit, node, {x}, options);
  if (!kernel.reason.empty()) {
    return kernel.reason;
  }
  Value mean = kernel.add(edit, "GlobalAveragePool", {{"channels_last", 0}});
  if (node.attribute<std::int64_t>("keepdims", 1) == 0) {
    Shape shape = *map.shape();
    std::fill(shape.begin() + 2, shape.end(), 1);
    edit.set_type(mean, {kernel.result.type, shape});
    mean = edit.add("Flatten", {mean});
  }
  replace_by_integers(edit, node, mean, kernel.result);
  return {};
}

} // namespace qfuse::detail::lowering
