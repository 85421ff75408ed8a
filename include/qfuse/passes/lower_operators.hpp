// ONNX Runtime's integer kernels for arithmetic, activations, Concat and averages.
#pragma once

#include "qfuse/passes/api.hpp"
#include "qfuse/passes/closing.hpp"
#include "qfuse/passes/grid.hpp"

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
    return {};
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
  Kernel kernel(edit, node, 1, options);
  if (!kernel.obstacle.empty()) {
    return kernel.obstacle;
  }
  const auto axis = node.attribute<std::int64_t>("axis", node.opset() < 13 ? 1 : -1);
  const Value x = node.input(0);
  double length = 1;
  for (std::int64_t other = normal_axis(axis, x.rank()).value_or(x.rank()); other < x.rank();
       ++other) {
    length *= static_cast<double>(std::max<std::int64_t>(x.extent(other), 1));
    if (node.opset() >= 13) {
      break;
    }
  }
  // The kernel's table of powers leaves room for a factor of e^5 times the length of a row, and
  // its int8 form wraps around where it should saturate.
  const double steps = 1 / kernel.result.scales[0];
  const double top = steps + static_cast<double>(kernel.result.zeros[0]);
  if (x.rank() == dynamic || steps > 148 * length ||
      (kernel.result.type == ElementType::int8 && top >= 128)) {
    return "the integer kernel may overflow at this scale and row length";
  }
  return kernel.emit(edit, {{"axis", axis}, {"opset", node.opset()}});
}

/// The kernel for whole maps refuses a ratio of scales that is far from the size of the map.
inline Obstacle check_average(const Kernel& kernel, Value x) {
  if (!kernel.obstacle.empty()) {
    return kernel.obstacle;
  }
  if (x.rank() < 3 || x.rank() > 5) {
    return "its input is not known to have 1 to 3 spatial axes";
  }
  double size = 1;
  for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
    size *= static_cast<double>(std::max<std::int64_t>(x.extent(axis), 1));
  }
  const double ratio = double{kernel.inputs[0].scales[0]} / kernel.result.scales[0];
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

inline Obstacle lower_average_pool(Editor& edit, Node pool, const LowerOptions& options) {
  Kernel kernel(edit, pool, 1, options);
  if (const Obstacle obstacle = check_average(kernel, pool.input(0)); !obstacle.empty()) {
    return obstacle;
  }
  if (!all_equal(pool.attribute<Ints>("dilations", {}), 1)) {
    return "the integer kernel has no dilations";
  }
  if (pool.attribute<std::int64_t>("count_include_pad", 0) != 0 && may_overhang(pool)) {
    return "the integer kernel miscounts a window that ceil_mode adds, with count_include_pad";
  }
  Attributes attributes = pool.attributes();
  std::erase_if(attributes,
                [](const Attribute& attribute) { return attribute.name() == "dilations"; });
  return kernel.emit(edit, std::move(attributes));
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
  if (const Obstacle obstacle = check_average(kernel, x); !obstacle.empty()) {
    return obstacle;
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
