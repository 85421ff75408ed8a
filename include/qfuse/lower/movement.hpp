// Operators that need no kernel of their own: f(DQ(x)) = DQ(f(x)). The DQ carries the scale, zero
// point and type forwards, until it meets a Q or an integer kernel takes it in.
#pragma once

#include "qfuse/lower/api.hpp"
#include "qfuse/lower/closing.hpp"
#include "qfuse/lower/grid.hpp"
#include "qfuse/lower/kernel_faults.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

    namespace qfuse::detail::lowering {

  using dequantized = op<"DequantizeLinear">;
  using average = op<"AveragePool|GlobalAveragePool|ReduceMean">;

  /// Whether something ahead may take a node's results as integers. If not, its group is left
  /// alone.
  inline bool leads_to_integers(Node node) {
    const auto passes = [](Use use) { return commutes_with_q(use) || match<average>(use.node); };
    const auto takes_integers = [](Use use) {
      return match<op<"QuantizeLinear|MatMul|Gemm">>(use.node) ||
             (match<op<"Conv|Add|Mul|Sigmoid|LeakyRelu|Softmax">>(use.node) &&
              closing_grid(use.node.output()));
    };
    const std::vector<Value> results = node.outputs();
    return std::any_of(results.begin(), results.end(), [&](Value result) {
      const auto ends = destinations(result, passes);
      return !ends || std::any_of(ends->begin(), ends->end(), takes_integers);
    });
  }

  inline constexpr Obstacle leads_nowhere = "nothing after it takes integers";
  inline constexpr Obstacle old_opset = "it takes integers only from opset 12";

  /// Moves the DQs in front of the first `arity` inputs, which lie on `grid`, behind the node.
  inline Obstacle sink_dequantize(Editor & edit, Node node, const Grid& grid,
                                  std::size_t arity = 1) {
    if (!leads_to_integers(node)) {
      return leads_nowhere;
    }
    for (std::size_t port = 0; port < arity; ++port) {
      edit.set_input(node, port, integers_of(edit, *grid_of(node.input(port).producer())));
    }
    for (const Value result : node.outputs()) {
      if (result.use_count() != 0) {
        succeed(edit, result, "DequantizeLinear", parameters_of(edit, grid));
      }
      if (result.use_count() != 0 || !node.is("MaxPool")) {
        repurpose(edit, result, {grid.type, result.shape()});
      }
    }
    return {};
  }

  inline Obstacle lower_selection(Editor & edit, Node node, const LowerOptions& /*options*/) {
    const auto grid = activation_grid(node.input(0).producer());
    if (!grid) {
      return odd_activation;
    }
    if (node.opset() < 12 &&
        match<op<"MaxPool|GlobalMaxPool|ReduceMax|ReduceMin|DepthToSpace|Resize">>(node)) {
      return old_opset;
    }
    if (const Obstacle fault = kernel_fault(node, *grid, *grid); !fault.empty()) {
      return fault;
    }
    if (!node.is("GlobalMaxPool")) {
      return sink_dequantize(edit, node, *grid);
    }
    if (node.input(0).rank() < 3 || !leads_to_integers(node)) {
      return node.input(0).rank() < 3 ? "the rank of its input is not known" : leads_nowhere;
    }
    const Ints axes = consecutive(node.input(0).rank() - 2, 2);
    replace_by_integers(edit, node,
                        add_reduction(edit, "ReduceMax", integers_of(edit, *grid), axes), *grid);
    return {};
  }

  /// Concat of operands on one grid, unless Q then wants another, which QLinearConcat gives at
  /// once.
  inline Obstacle lower_uniform_concat(Editor & edit, Node node, const LowerOptions& options) {
    const auto grid = activation_grid(node.input(0).producer());
    const auto closing = options.standard_only ? std::nullopt : closing_grid(node.output());
    const std::vector<Value> inputs = node.inputs();
    const auto on_grid = [&](Value input) { return activation_grid(input.producer()) == grid; };
    if (!grid || !std::all_of(inputs.begin(), inputs.end(), on_grid) ||
        (closing && closing->in(grid->type) != *grid)) {
      return "its operands and its result lie on different grids";
    }
    return sink_dequantize(edit, node, *grid, inputs.size());
  }

  /// A weight with a scale for each channel keeps them through a Transpose.
  inline Obstacle transpose_weight(Editor & edit, Node node, const LowerOptions& /*options*/) {
    auto grid = weight_grid(node.input(0).producer());
    const auto perm = permutation(node);
    const auto weight = grid && perm ? known_integers(grid->source.input(0)) : std::nullopt;
    if (!weight || !leads_to_integers(node)) {
      return weight ? leads_nowhere : odd_activation;
    }
    grid->axis = grid->is_per_tensor() ? 0 : inverse(*perm)[grid->axis];
    const Value stored =
        edit.add_constant(transposed(*weight, *perm), grid->source.input(0).name());
    edit.replace(node.output(), add_dequantize(edit, stored, *grid));
    return {};
  }

  /// A number that is an attribute before opset 11 and then an input; nothing if it is not
  /// constant.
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

  /// Whether a number that enters a node's result may be rounded: it is on the grid, or will be.
  inline bool may_round(Node node, const Grid& grid, float number) {
    if (grid.dequantize(grid.quantize(number)) == number) {
      return true;
    }
    const auto closing = closing_grid(node.output());
    return closing && closing->in(grid.type) == grid;
  }

  inline Value add_integer(Editor & edit, const Grid& grid, std::int64_t integer,
                           const char* name) {
    return edit.add_constant(Tensor::scalar(integer).cast(grid.type), name);
  }

  /// Relu and Clip.
  inline Obstacle lower_clamp(Editor & edit, Node node, const LowerOptions& /*options*/) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const auto grid = activation_grid(node.input(0).producer());
    if (!grid) {
      return odd_activation;
    }
    const auto low = number_operand(node, "min", 1, node.is("Relu") ? 0 : -infinity);
    const auto high = number_operand(node, "max", 2, infinity);
    if (!low || !high ||
        !may_round(node, *grid, std::max(*low, grid->dequantize(grid->lowest()))) ||
        !may_round(node, *grid, std::min(*high, grid->dequantize(grid->highest())))) {
      return "a bound is not a constant on its input's grid";
    }
    if (grid->quantize(*low) == grid->lowest() && grid->quantize(*high) == grid->highest()) {
      edit.bypass(node);
      return {};
    }
    if (node.opset() < 12 || !leads_to_integers(node)) {
      return node.opset() < 12 ? old_opset : leads_nowhere;
    }
    const Value clipped = edit.add(
        "Clip", {integers_of(edit, *grid), add_integer(edit, *grid, grid->quantize(*low), "min"),
                 add_integer(edit, *grid, grid->quantize(*high), "max")});
    replace_by_integers(edit, node, clipped, *grid);
    return {};
  }

  inline Obstacle lower_pad(Editor & edit, Node node, const LowerOptions& /*options*/) {
    const auto grid = activation_grid(node.input(0).producer());
    if (!grid || node.opset() < 11) {
      return grid ? "it takes integers only from opset 11" : odd_activation;
    }
    const bool fills = node.attribute<std::string>("mode", "constant") == "constant";
    const auto fill = fills ? number_operand(node, "value", 2, 0) : 0.0F;
    if (!fill || !may_round(node, *grid, *fill)) {
      return "its fill value is not a constant on its input's grid";
    }
    edit.set_input(node, 2, add_integer(edit, *grid, grid->quantize(*fill), "fill"));
    return sink_dequantize(edit, node, *grid);
  }

  /// Q(DQ(x)) on one grid.
  inline bool is_round_trip(Node quantize) {
    const auto grid = weight_grid(quantize);
    return grid && grid == weight_grid(quantize.input(0).producer());
  }

} // namespace qfuse::detail::lowering
