// From the Q/DQ of the modes without samples to the operators that ONNX Runtime runs them with.
// Left as Q/DQ, most would dequantize a whole weight on every run.
#pragma once

#include "qfuse/emit/matrices.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/plan/plan.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/targets/onnxruntime/packed_blocks.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::onnxruntime_kernels {

using namespace pattern;

inline bool is_all_zero(Value value) {
  return std::ranges::all_of(value.constant()->bytes(),
                             [](std::byte b) { return b == std::byte{}; });
}

inline bool is_all_128(Value value) {
  return std::ranges::all_of(value.constant()->bytes(),
                             [](std::byte b) { return b == std::byte{128}; });
}

/// Symmetric int8 with one scale, or one for each index along an axis.
using by_channel = op<"DequantizeLinear", all_of<constant, element<ElementType::int8>>, constant,
                      all_of<constant, where<is_all_zero>>, none_of<has_attribute<"block_size">>>;
/// The same numbers as uint8, with a zero point of 128.
using unsigned_by_channel =
    op<"DequantizeLinear", all_of<constant, element<ElementType::uint8>>, constant,
       all_of<constant, where<is_all_128>>, none_of<has_attribute<"block_size">>>;
using by_block =
    op<"DequantizeLinear",
       all_of<constant, rank<2>, element<ElementType::int8, ElementType::uint4, ElementType::int4>>,
       constant, constant, has_attribute<"block_size">>;

/// Adds nodes for one that is being replaced, under names that start with its own.
class Writer {
public:
  Writer(Editor& edit, Node old) : edit_(&edit), old_(old), stem_(label(old)) {}

  [[nodiscard]] Value constant(Tensor tensor, Value like) const {
    return edit_->add_constant(std::move(tensor), like.name());
  }

  [[nodiscard]] Value add(Op op, const std::vector<Value>& inputs, Type type,
                          Attributes attributes = {}) const {
    const Value result = edit_->add(op, inputs, std::move(attributes));
    edit_->rename(result.producer(), stem_ + "/" + std::string(op.type()));
    edit_->set_type(result, std::move(type));
    return result;
  }

  [[nodiscard]] Value cast(Value value, ElementType type) const {
    return add("Cast", {value}, {type, value.shape()}, {{"to", static_cast<int>(type)}});
  }

  /// Stores float32 scales as float16 if that loses nothing. The runtime folds the Cast.
  [[nodiscard]] Value scales(const Tensor& numbers, Value like) const {
    constexpr std::size_t least_worth_a_node = 256;
    const Tensor halves = numbers.cast(ElementType::float16);
    return numbers.element_type() == ElementType::float32 && numbers.size() >= least_worth_a_node &&
                   halves.cast(ElementType::float32) == numbers
               ? cast(constant(halves, like), ElementType::float32)
               : constant(numbers, like);
  }

  /// Stores bytes that are all equal as one. The runtime folds the Expand.
  [[nodiscard]] Value bytes(const Tensor& numbers, Value like) const {
    constexpr std::size_t least_worth_a_node = 4096;
    const std::span all = numbers.view<std::uint8_t>();
    return all.size() >= least_worth_a_node &&
                   std::ranges::adjacent_find(all, std::not_equal_to()) == all.end()
               ? add("Expand",
                     {constant(Tensor::scalar(all.front()), like),
                      edit_->add_constant(Tensor::list(numbers.shape()))},
                     {ElementType::uint8, numbers.shape()})
               : constant(numbers, like);
  }

  /// `kernel` takes over the old node's name, and `result` that of its output.
  void finish(Value kernel, Value result) const {
    edit_->rename(kernel.producer(), old_.name());
    edit_->replace(old_, result);
  }

  /// The same for a product, with the third operand of a Gemm.
  void finish_product(Value kernel, Value product) const {
    Value bias = old_.input(2);
    const auto beta = old_.attribute<float>("beta", 1);
    if (bias && beta != 1 && beta != 0) {
      bias = add("Mul", {bias, edit_->add_constant(Tensor::scalar(beta))}, bias.type());
    }
    finish(kernel, bias && beta != 0 ? add("Add", {product, bias}, product.type()) : product);
  }

private:
  Editor* edit_;
  Node old_;
  std::string stem_;
};

inline Tensor times(const Tensor& scales, float factor) {
  std::vector<float> numbers = scales.to_vector<float>();
  for (float& number : numbers) {
    number *= factor;
  }
  return {scales.shape(), std::move(numbers)};
}

inline bool scales_outputs(Node layer) {
  const StoredWeight weight(layer.input(1));
  return weight.scales.rank() == 0 || weight.axis == LinearLayer(layer).output_axis();
}

using dynamic_product =
    op<"MatMul|Gemm", op<"DequantizeLinear", as<"q", op<"DynamicQuantizeLinear">>, any, any>,
       all_of<one_of<by_channel, unsigned_by_channel>, rank<2>>, more_inputs,
       default_attribute<"transA", 0>, where<scales_outputs>>;

/// Cast(MatMulInteger(q, W, z)) * (s * sW), which the runtime fuses into one kernel
inline void write_dynamic_product(Editor& edit, Node layer, Node q) {
  const Writer write(edit, layer);
  const StoredWeight weight(layer.input(1));
  const Value integers =
      LinearLayer(layer).transposes_weight()
          ? write.constant(transposed(*weight.integers.constant()), weight.integers)
          : weight.integers;
  const auto alpha = layer.attribute<float>("alpha", 1);
  const Value scales = alpha == 1
                           ? weight.scales
                           : write.constant(times(*weight.scales.constant(), alpha), weight.scales);
  const Type type{ElementType::float32, layer.output().shape()};
  const Value zero = write.constant(integers.element_type() == ElementType::int8
                                        ? Tensor::scalar(std::int8_t{0})
                                        : Tensor::scalar(std::uint8_t{128}),
                                    weight.zeros);
  const Value sums = write.add("MatMulInteger", {q.output(0), integers, q.output(2), zero},
                               {ElementType::int32, type.shape});
  const Value factor = write.add("Mul", {q.output(1), scales}, scales.type());
  write.finish_product(sums, write.add("Mul", {write.cast(sums, type.element), factor}, type));
}

using dynamic_lstm = op<"LSTM", element<ElementType::float32>, by_channel, by_channel, more_inputs>;

/// Its weights are transposed, and have scales for each direction.
inline void write_dynamic_lstm(Editor& edit, Node lstm) {
  const Writer write(edit, lstm);
  std::vector<Value> inputs = lstm.inputs();
  inputs.resize(8);
  for (const std::size_t port : {1U, 2U}) {
    const StoredWeight weight(lstm.input(port));
    const Shape shape{weight.integers.extent(0), weight.integers.extent(1)};
    const std::vector<float> once = weight.scales.constant()->to_vector<float>();
    std::vector<float> scales(static_cast<std::size_t>(shape[0] * shape[1]));
    for (std::size_t i = 0; i < scales.size(); ++i) {
      scales[i] = once[i % once.size()];
    }
    inputs[port] = write.constant(transposed(*weight.integers.constant()), weight.integers);
    inputs.push_back(write.constant({shape, scales}, weight.scales));
    inputs.push_back(
        write.constant({shape, std::vector<std::int8_t>(scales.size())}, weight.zeros));
  }
  Attributes attributes = lstm.attributes();
  std::erase_if(attributes, [](const Attribute& each) { return each.name() == "layout"; });
  edit.replace(lstm, edit.add_node("com.microsoft::DynamicQuantizeLSTM", inputs,
                                   lstm.output_count(), std::move(attributes)));
}

inline bool sums_blocks(Node layer) {
  return StoredWeight(layer.input(1)).axis == 1 - LinearLayer(layer).output_axis();
}

using block_product = op<"MatMul|Gemm", element<ElementType::float32>, by_block, more_inputs,
                         default_attribute<"transA", 0>, where<sums_blocks>>;

/// At accuracy level 4 the kernel rounds each block of its input to 8 bits, and sums integers.
inline void write_block_product(Editor& edit, Node layer) {
  const Writer write(edit, layer);
  const StoredWeight weight(layer.input(1));
  const PackedBlocks packed(weight, false);
  const Shape shape{packed.rows, packed.blocks, weight.block_size * packed.bits / 8};
  std::vector<Value> inputs = {
      layer.input(0), write.constant(packed.integers.reshaped(shape), weight.integers),
      write.scales(times(packed.scales, layer.attribute<float>("alpha", 1)), weight.scales)};
  // By default they lie in the middle, as those of a signed type do.
  if (weight.zeros.element_type() == ElementType::uint4 || !is_all_zero(weight.zeros)) {
    inputs.push_back(write.constant(packed.zeros, weight.zeros));
  }
  const Value product = write.add("com.microsoft::MatMulNBits", inputs,
                                  {ElementType::float32, layer.output().shape()},
                                  {{"K", packed.depth},
                                   {"N", packed.rows},
                                   {"bits", packed.bits},
                                   {"block_size", weight.block_size},
                                   {"accuracy_level", 4}});
  write.finish_product(product, product);
}

template <std::int64_t Axis, Pattern Table>
using lookup = op<"Gather", all_of<Table, rank<2>, any_op<attribute<"axis", Axis>>>, any,
                  one_of<default_attribute<"axis", 0>, attribute<"axis", -2>>>;

inline bool has_one_block_a_row(Value stack) { return StoredWeight(stack).scales.extent(-1) == 1; }

using stack_lookup =
    op<"Gather",
       all_of<op<"DequantizeLinear", all_of<constant, rank<3>, element<ElementType::int8>>,
                 constant, all_of<constant, where<is_all_zero>>, attribute<"axis", 2>,
                 has_attribute<"block_size">>,
              where<has_one_block_a_row>>,
       any, default_attribute<"axis", 0>>;

/// Cast(Gather(q, i)) * Gather(s, i)
inline void write_row_lookup(Editor& edit, Node gather) {
  const Writer write(edit, gather);
  const StoredWeight table(gather.input(0));
  const Type type{gather.input(0).element_type(), gather.output().shape()};
  const Value column =
      table.scales.rank() != 1
          ? table.scales
          : write.constant(table.scales.constant()->reshaped({table.scales.extent(0), 1}),
                           table.scales);
  const Value rows =
      write.add("Gather", {table.integers, gather.input(1)}, {ElementType::int8, type.shape});
  const Value scales = write.add("Gather", {column, gather.input(1)}, {type.element});
  write.finish(rows, write.add("Mul", {write.cast(rows, type.element), scales}, type));
}

/// Releases of the runtime differ on whether a row of 4-bit zero points is padded to a byte, and
/// providers on their default. So rows are padded with a whole block, and zero points are stated.
inline void write_block_lookup(Editor& edit, Node gather) {
  const Writer write(edit, gather);
  const StoredWeight table(gather.input(0));
  const PackedBlocks packed(table, true);
  const Type type{gather.input(0).element_type(), gather.output().shape()};
  const std::vector<Value> inputs = {write.constant(packed.integers, table.integers),
                                     gather.input(1), write.scales(packed.scales, table.scales),
                                     write.bytes(packed.zeros, table.zeros)};
  Type padded = type;
  if (padded.shape) {
    padded.shape->back() = packed.blocks * table.block_size;
  }
  const Value rows = write.add("com.microsoft::GatherBlockQuantized", inputs, padded,
                               {{"bits", packed.bits},
                                {"block_size", table.block_size},
                                {"gather_axis", 0},
                                {"quantize_axis", 1}});
  const auto list = [&](std::int64_t number) { return edit.add_constant(Tensor::list({number})); };
  write.finish(rows, packed.depth == packed.blocks * table.block_size
                         ? rows
                         : write.add("Slice", {rows, list(0), list(packed.depth), list(-1)}, type));
}

/// Cast(q) * s. The runtime folds that when it loads the model, which it never does to a DQ.
inline void write_foldable(Editor& edit, Node layer, Value dequantized) {
  const Writer write(edit, dequantized.producer());
  const StoredWeight weight(dequantized);
  Shape shape(static_cast<std::size_t>(dequantized.rank() - weight.axis), 1);
  shape.front() = static_cast<std::int64_t>(weight.scales.constant()->size());
  const Value scales = write.constant(weight.scales.constant()->reshaped(shape), weight.scales);
  const Value floats = write.add(
      "Mul", {write.cast(weight.integers, dequantized.element_type()), scales}, dequantized.type());
  for (const Use use : dequantized.readers()) {
    if (use.node == layer) {
      edit.set_input(layer, use.port, floats);
    }
  }
}

using stored_layer =
    op<"Conv|ConvTranspose|Gemm|MatMul|LSTM|GRU|RNN|com.microsoft::EmbedLayerNormalization|"
       "com.microsoft::Attention",
       some_input<as<"weight", by_channel>>>;

template <std::same_as<Graph> G> void lower(G& graph, const GraphPlan& plan) {
  const auto if_in = [&](Mode one, Mode other, const auto& write) {
    return [&plan, one, other, write](const auto& match, Editor& edit) {
      const Mode mode = plan.of(match.root().id()).mode();
      const bool applies = mode == one || mode == other;
      if (applies) {
        write(edit, match);
      }
      return applies;
    };
  };
  const auto weight_only = [&](void (*write)(Editor&, Node)) {
    return if_in(Mode::int8_weights, Mode::int4,
                 [write](Editor& edit, const auto& match) { write(edit, match.root()); });
  };
  const auto at_run_time = [&](const auto& write) {
    return if_in(Mode::dynamic, Mode::dynamic, write);
  };
  rewrite(graph,
          rules(rule<"dynamic-product", dynamic_product>(
                    at_run_time([](Editor& edit, const auto& match) {
                      write_dynamic_product(edit, match.root(), match["q"_c]);
                    })),
                rule<"dynamic-lstm", dynamic_lstm>(at_run_time([](Editor& edit, const auto& match) {
                  write_dynamic_lstm(edit, match.root());
                })),
                rule<"block-product", block_product>(weight_only(write_block_product)),
                rule<"row-lookup", one_of<lookup<0, by_channel>, stack_lookup>>(
                    weight_only(write_row_lookup)),
                rule<"block-lookup", lookup<1, by_block>>(weight_only(write_block_lookup)),
                rule<"stored-weight", stored_layer>(
                    if_in(Mode::int8_weights, Mode::int8_weights,
                          [](Editor& edit, const auto& match) {
                            write_foldable(edit, match.root(), Node(match["weight"_c]).output());
                          }))),
          {.bodies = false});
}

} // namespace qfuse::detail::onnxruntime_kernels
