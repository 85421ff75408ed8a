// The shape of an operator's result, in the symbols of its operands.
#pragma once

#include "qfuse/ops/operands.hpp"
#include "qfuse/pattern/match.hpp"
#include "qfuse/shapes/extent_facts.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <limits>
#include <optional>

namespace qfuse::detail::symbolic {

template <FixedString Names> bool is_one_of(Node node) {
  static constexpr OpList list(Names.view());
  return list.set.contains(OpAccess::id(node.op()));
}

/// Exporters write the largest int32 or int64 for "to the end", and runtimes read both so.
inline constexpr std::int64_t open_end = std::numeric_limits<std::int32_t>::max();

/// A computed extent counts as itself, though without `allowzero` one that turns out 0 would copy
/// the input's. Where those differ, the Reshape fails or makes an empty tensor of no meaning.
inline MaybeExtents reshaped(FactTable& facts, Node node) {
  MaybeExtents shape = facts.list(node, "shape", 1);
  if (!shape) {
    return shape;
  }
  const MaybeExtents& from = facts.shape(node.input(0));
  const bool copies = node.attribute<std::int64_t>("allowzero", 0) == 0;
  for (std::size_t axis = 0; copies && axis < shape->size(); ++axis) {
    if ((*shape)[axis] == 0) {
      (*shape)[axis] = from && axis < from->size() ? (*from)[axis] : Term();
    }
  }
  if (const auto open = std::find(shape->begin(), shape->end(), -1); open != shape->end()) {
    *open = 1;
    *open =
        from ? product(from->begin(), from->end()) / product(shape->begin(), shape->end()) : Term();
  }
  return shape;
}

inline MaybeExtents flattened(Node node, const Extents& from) {
  const auto given = node.attribute<std::int64_t>("axis", 1);
  const auto axis = given == std::ssize(from) ? given : normal_axis(given, std::ssize(from));
  if (!axis) {
    return std::nullopt;
  }
  return Extents{product(from.begin(), from.begin() + *axis),
                 product(from.begin() + *axis, from.end())};
}

inline MaybeExtents unsqueezed(Node node, Extents shape) {
  auto axes = list_operand(node, "axes", 1);
  axes = axes && axes->size() <= limits::rank
             ? normal_axes(axes, std::ssize(shape) + std::ssize(*axes))
             : std::nullopt;
  if (!axes) {
    return std::nullopt;
  }
  std::sort(axes->begin(), axes->end());
  for (const std::int64_t axis : *axes) {
    shape.insert(shape.begin() + axis, 1);
  }
  return shape;
}

/// Squeeze and the reductions.
inline MaybeExtents reduced(Node node, const Extents& from) {
  const auto axes = normal_axes(list_operand(node, "axes", 1), std::ssize(from));
  if (!axes || axes->empty()) {
    return std::nullopt;
  }
  const bool keeps = !node.is("Squeeze") && node.attribute<std::int64_t>("keepdims", 1) != 0;
  Extents shape;
  for (std::int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (keeps || !contains(*axes, axis)) {
      shape.push_back(contains(*axes, axis) ? 1 : from[axis]);
    }
  }
  return shape;
}

inline MaybeExtents sliced(FactTable& facts, Node node, Extents shape) {
  const MaybeExtents starts = facts.list(node, "starts", 1);
  const MaybeExtents ends = facts.list(node, "ends", 2);
  if (!starts || !ends || ends->size() != starts->size()) {
    return std::nullopt;
  }
  const auto axes = normal_axes(list_operand(node, "axes", 3, consecutive(std::ssize(*starts))),
                                std::ssize(shape));
  const auto steps = list_operand(node, "steps", 4, Ints{});
  if (!axes || axes->size() != starts->size()) {
    return std::nullopt;
  }
  for (std::size_t i = 0; i < axes->size(); ++i) {
    Term& extent = shape[(*axes)[i]];
    const Term& start = (*starts)[i];
    const Term& end = (*ends)[i];
    const Term last =
        end.is_constant() && end.factor >= open_end ? extent : facts.symbols->least(extent, end);
    // A start past the end would leave nothing, so it must be known to be part of the end.
    const Term length = start == 0 || !start.is_constant() || last.is_constant()
                            ? facts.symbols->rest(last, start)
                            : Term();
    extent = steps && all_equal(*steps, 1) && start.factor >= 0 ? length : Term();
  }
  return shape;
}

inline MaybeExtents padded(Node node, Extents shape) {
  const auto pads = list_operand(node, "pads", 1);
  if (!pads || node.input(3) || pads->size() != 2 * shape.size()) {
    return std::nullopt;
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = sum(sum(shape[axis], (*pads)[axis]), (*pads)[axis + shape.size()]);
  }
  return shape;
}

/// Concat, Split and Gather, which change one axis.
inline MaybeExtents along_axis(FactTable& facts, Node node, Extents shape) {
  const auto axis = normal_axis(node.attribute<std::int64_t>("axis", 0), std::ssize(shape));
  if (!axis || node.opset() < 4) {
    return std::nullopt;
  }
  if (node.is("Split")) {
    shape[*axis] = {};
    return shape;
  }
  for (std::size_t port = 1; port < node.input_count(); ++port) {
    const MaybeExtents& other = facts.shape(node.input(port));
    if (other && node.is("Gather")) {
      shape.insert(shape.erase(shape.begin() + *axis), other->begin(), other->end());
    } else if (other && other->size() == shape.size()) {
      for (std::int64_t i = 0; i < std::ssize(shape); ++i) {
        const Term& next = (*other)[i];
        shape[i] = i == *axis         ? facts.symbols->total(shape[i], next)
                   : shape[i] == next ? next
                                      : Term();
      }
    } else {
      return std::nullopt;
    }
  }
  return shape;
}

inline MaybeExtents tiled(const MaybeExtents& repeats, Extents shape) {
  if (!repeats || repeats->size() != shape.size()) {
    return std::nullopt;
  }
  std::ranges::transform(shape, *repeats, shape.begin(), std::multiplies());
  return shape;
}

/// GatherND.
inline MaybeExtents gathered_by_tuples(Node node, MaybeExtents indices, const Extents& data) {
  if (!indices || indices->empty() || !indices->back().is_positive_constant() ||
      indices->back().factor > std::ssize(data) || node.attribute_or("batch_dims", 0) != 0) {
    return std::nullopt;
  }
  const auto kept = data.begin() + indices->back().factor;
  indices->pop_back();
  indices->insert(indices->end(), kept, data.end());
  return indices;
}

/// MatMul and Gemm.
inline MaybeExtents multiplied(FactTable& facts, Node node, const Extents& left) {
  const MaybeExtents& right = facts.shape(node.input(1));
  if (!right || left.size() < 2 || right->size() < 2) {
    return std::nullopt;
  }
  MaybeExtents shape = facts.broadcast_shapes(Extents(left.begin(), left.end() - 2),
                                              Extents(right->begin(), right->end() - 2));
  shape->push_back(left.end()[node.attribute<std::int64_t>("transA", 0) != 0 ? -1 : -2]);
  shape->push_back(right->end()[node.attribute<std::int64_t>("transB", 0) != 0 ? -2 : -1]);
  return shape;
}

inline bool broadcasts(Node node) {
  return node.opset() >= 8 &&
         is_one_of<"Add|Sub|Mul|Div|Mod|Pow|Min|Max|Sum|Mean|Equal|Less|Greater|LessOrEqual|"
                   "GreaterOrEqual|And|Or|Xor|Where|BitwiseAnd|BitwiseOr|BitwiseXor">(node);
}

using skip_norm = pattern::op<"com.microsoft::SkipLayerNormalization|"
                              "com.microsoft::SkipSimplifiedLayerNormalization">;

using fused_product = pattern::one_of<
    pattern::op<"com.microsoft::MatMulNBits">,
    pattern::op<"com.microsoft::DynamicQuantizeMatMul|com.microsoft::MatMulIntegerToFloat",
                pattern::input<1, pattern::rank<2>>>>;

inline bool is_skip_sum(Value value) {
  return value == value.producer().output(3) && match<skip_norm>(value.producer());
}

inline bool keeps_shape(Node node) {
  using gelu = pattern::op<"com.microsoft::FastGelu|com.microsoft::Gelu|com.microsoft::QuickGelu">;
  return match<pattern::one_of<skip_norm, gelu>>(node) ||
         is_one_of<"Abs|BatchNormalization|Cast|CastLike|Ceil|Celu|Clip|Cos|CumSum|Dropout|"
                   "DequantizeLinear|DynamicQuantizeLinear|"
                   "Elu|Erf|Exp|Floor|Gelu|GroupNormalization|HardSigmoid|"
                   "HardSwish|Identity|InstanceNormalization|IsInf|IsNaN|LRN|LayerNormalization|"
                   "LeakyRelu|Log|LogSoftmax|LpNormalization|Mish|Neg|Not|QuantizeLinear|"
                   "RMSNormalization|Reciprocal|Relu|RotaryEmbedding|Round|"
                   "ScatterElements|ScatterND|Selu|Sigmoid|"
                   "Sign|Sin|Softmax|Softplus|Softsign|Sqrt|Swish|Tanh|Trilu">(node);
}

/// For the operators that need the shape of their first input.
inline MaybeExtents derived_shape(FactTable& facts, Node node, Extents from) {
  if (keeps_shape(node)) {
    return from;
  }
  if (broadcasts(node)) {
    MaybeExtents shape = from;
    for (std::size_t port = 1; port < node.input_count(); ++port) {
      shape = facts.broadcast_shapes(shape, facts.shape(node.input(port)));
    }
    return shape;
  }
  if (node.is("Transpose")) {
    const Ints axes = consecutive(std::ssize(from));
    const Ints perm = node.attribute<Ints>("perm", Ints(axes.rbegin(), axes.rend()));
    return std::ranges::is_permutation(perm, axes) ? permuted(from, perm) : MaybeExtents();
  }
  if (from.size() > 2 && is_one_of<"Conv|ConvTranspose|MaxPool|AveragePool|LpPool|"
                                   "GlobalAveragePool|GlobalMaxPool">(node)) {
    std::fill(from.begin() + (is_one_of<"Conv|ConvTranspose">(node) ? 1 : 2), from.end(), Term());
    return from;
  }
  if (!from.empty() && match<fused_product>(node)) {
    from.back() = node.attribute_or("N", node.input(1).extent(-1));
    return from;
  }
  if (from.size() == 3 && node.is("com.microsoft::MultiHeadAttention")) {
    return Extents{from[0], from[1], {}};
  }
  if (is_one_of<"Squeeze|ReduceMean|ReduceSum|ReduceMax|ReduceMin|ReduceProd|ReduceL1|ReduceL2|"
                "ReduceSumSquare">(node)) {
    return reduced(node, from);
  }
  return node.is("Expand")      ? facts.broadcast_shapes(from, facts.items(node.input(1)))
         : node.is("Flatten")   ? flattened(node, from)
         : node.is("Unsqueeze") ? unsqueezed(node, from)
         : node.is("Slice")     ? sliced(facts, node, from)
         : node.is("Pad")       ? padded(node, from)
         : node.is("Tile")      ? tiled(facts.items(node.input(1)), from)
         : node.is("GatherND")  ? gathered_by_tuples(node, facts.shape(node.input(1)), from)
         : is_one_of<"Concat|Split|Gather">(node)       ? along_axis(facts, node, from)
         : is_one_of<"MatMul|MatMulInteger|Gemm">(node) ? multiplied(facts, node, from)
                                                        : std::nullopt;
}

/// The shape of a node's first result, or of any result of a Split. Extents may be unknown.
inline MaybeExtents result_shape(FactTable& facts, Node node) {
  if (node.is("Reshape")) {
    return reshaped(facts, node);
  }
  if (node.is("ConstantOfShape")) {
    return facts.items(node.input(0));
  }
  if (node.is("com.microsoft::GatherBlockQuantized") && node.input(0).rank() == 2 &&
      node.attribute_or("gather_axis", 0) == 0) {
    MaybeExtents shape = facts.shape(node.input(1));
    if (shape) {
      shape->emplace_back();
    }
    return shape;
  }
  if (node.is("GatherElements")) {
    return facts.shape(node.input(1));
  }
  if (node.is("Range")) {
    const MaybeExtents& limit = facts.items(node.input(1));
    const MaybeExtents& start = facts.items(node.input(0));
    const bool counts = facts.items(node.input(2)) == Extents{1} && start && start->size() == 1 &&
                        limit && limit->size() == 1;
    return Extents{counts ? facts.symbols->rest(limit->front(), start->front()) : Term()};
  }
  const MaybeExtents& from = facts.shape(node.input(0));
  return from ? derived_shape(facts, node, *from) : std::nullopt;
}

} // namespace qfuse::detail::symbolic
