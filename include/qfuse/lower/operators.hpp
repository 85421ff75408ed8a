// ONNX Runtime's integer kernels for arithmetic, activations, Concat and averages.
#pragma once

#include "qfuse/lower/api.hpp"
#include "qfuse/lower/closing.hpp"
#include "qfuse/lower/grid.hpp"
#include "qfuse/lower/kernel_faults.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::lowering {

/// The operands of a QLinear kernel: those of the node, all in one type, and its result's grid.
class Kernel {
public:
  /// Takes the first `arity` inputs of the node, which come from DQ.
  Kernel(Editor& edit, Node node, std::size_t arity, const LowerOptions& options) : node_(node) {
    obstacle =
        options.standard_only ? "the standard domain has no integer form of it" : read(edit, arity);
  }

  Obstacle obstacle;
  std::vector<Grid> inputs;
  Grid result;

  /// The result of "com.microsoft::QLinear" + `name`.
  Value add(Editor& edit, std::string_view name, Attributes attributes) {
    const std::vector<Value> closing = parameters_of(edit, result);
    operands_.insert(name == "Concat" ? operands_.begin() : operands_.end(), closing.begin(),
                     closing.end());
    return edit.add(Op::named("com.microsoft", "QLinear" + std::string(name)), operands_,
                    std::move(attributes));
  }

  /// Replaces the node by the kernel of the same name, unless there is an obstacle.
  Obstacle emit(Editor& edit, Attributes attributes) {
    if (obstacle.empty()) {
      replace_by_integers(edit, node_, add(edit, node_.op().type(), std::move(attributes)), result);
    }
    return obstacle;
  }

private:
  Obstacle read(Editor& edit, std::size_t arity) {
    ElementType type = ElementType::unknown;
    for (std::size_t port = 0; port < arity; ++port) {
      const auto grid = activation_grid(node_.input(port).producer());
      if (!grid) {
        return odd_activation;
      }
      inputs.push_back(*grid);
      // Constants can take either type.
      type = port == 0 || !known_integers(grid->source.input(0)) ? grid->type : type;
    }
    const auto closing = closing_grid(node_.output());
    if (!closing) {
      return not_closed;
    }
    result = closing->in(type);
    for (const Grid& grid : inputs) {
      if (!append_operand(edit, operands_, grid.in(type))) {
        return "it mixes int8 and uint8";
      }
    }
    return kernel_fault(node_, inputs[0], result);
  }

  Node node_;
  std::vector<Value> operands_;
};

/// Add, Mul, Concat and Sigmoid, whose kernels take the node's attributes as they are.
inline Obstacle lower_plainly(Editor& edit, Node node, const LowerOptions& options) {
  return Kernel(edit, node, node.input_count(), options).emit(edit, node.attributes());
}

inline Obstacle lower_leaky_relu(Editor& edit, Node node, const LowerOptions& options) {
  return Kernel(edit, node, 1, options)
      .emit(edit, {{"alpha", node.attribute<float>("alpha", 0.01F)}});
}

inline Obstacle lower_softmax(Editor& edit, Node node, const LowerOptions& options) {
  return Kernel(edit, node, 1, options)
      .emit(edit, {{"axis", softmax_axis(node)}, {"opset", node.opset()}});
}

inline Obstacle lower_average_pool(Editor& edit, Node pool, const LowerOptions& options) {
  Attributes attributes = pool.attributes();
  std::erase_if(attributes,
                [](const Attribute& attribute) { return attribute.name() == "dilations"; });
  return Kernel(edit, pool, 1, options).emit(edit, std::move(attributes));
}

/// GlobalAveragePool, and a ReduceMean that is one.
inline Obstacle lower_global_average(Editor& edit, Node node, const LowerOptions& options) {
  const Value x = node.input(0);
  auto axes = reduced_axes(node).value_or(Ints{});
  std::sort(axes.begin(), axes.end());
  if (node.is("ReduceMean") && axes != consecutive(x.rank() - 2, 2)) {
    return "only a mean over all spatial axes has an integer kernel";
  }
  Kernel kernel(edit, node, 1, options);
  if (!kernel.obstacle.empty()) {
    return kernel.obstacle;
  }
  Value mean = kernel.add(edit, "GlobalAveragePool", {{"channels_last", 0}});
  if (node.attribute<std::int64_t>("keepdims", 1) == 0) {
    Shape shape = *x.shape();
    std::fill(shape.begin() + 2, shape.end(), 1);
    edit.set_type(mean, {kernel.result.type, shape});
    mean = edit.add("Flatten", {mean});
  }
  replace_by_integers(edit, node, mean, kernel.result);
  return {};
}

} // namespace qfuse::detail::lowering
