// The quantization parameters of a Q or DQ node, and the operands that are made of them.
#pragma once

#include "qfuse/evaluate/rearrange.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/targets/onnxruntime/lower/captures.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail::lowering {

/// Why a node cannot be lowered. Empty if it can.
using Obstacle = std::string_view;

/// real = scale · (integer - zero), with one scale and zero point, or one for each slice of `axis`.
struct QuantParams {
  /// The Q or DQ node that these were read from.
  Qdq source;
  ElementType type = ElementType::unknown;
  Floats scales;
  Ints zero_points;
  std::int64_t axis = 0;

  [[nodiscard]] bool is_per_tensor() const { return scales.size() == 1; }
  [[nodiscard]] std::int64_t lowest() const { return type == ElementType::int8 ? -128 : 0; }
  [[nodiscard]] std::int64_t highest() const { return lowest() + 255; }

  /// Whether the type has 8 bits, and the scales are such that Q(DQ(x)) = x.
  [[nodiscard]] bool is_usable() const {
    return (type == ElementType::int8 || type == ElementType::uint8) &&
           std::all_of(scales.begin(), scales.end(), [](float scale) {
             return scale >= std::numeric_limits<float>::min() && scale < 1e30F;
           });
  }

  /// The same real numbers, in int8 or uint8.
  [[nodiscard]] QuantParams in(ElementType other) const {
    QuantParams moved = *this;
    moved.type = other;
    for (std::int64_t& zero : moved.zero_points) {
      zero += moved.lowest() - lowest();
    }
    return moved;
  }

  [[nodiscard]] std::int64_t quantize(float real, std::size_t slice = 0) const {
    const float steps =
        std::nearbyint(real / scales[slice]) + static_cast<float>(zero_points[slice]);
    return std::clamp(std::int64_t{convert<std::int32_t>(steps)}, lowest(), highest());
  }

  [[nodiscard]] float dequantize(std::int64_t integer) const {
    return static_cast<float>(integer - zero_points[0]) * scales[0];
  }

  /// How many elements in a row belong to one slice.
  [[nodiscard]] std::size_t run_length(const Tensor& data) const {
    const std::int64_t rank = std::ssize(data.shape());
    return is_per_tensor() ? data.size()
                           : static_cast<std::size_t>(extent_product(data.shape(), axis + 1, rank));
  }

  friend bool operator==(const QuantParams& a, const QuantParams& b) {
    return a.type == b.type && a.scales == b.scales && a.zero_points == b.zero_points &&
           a.axis == b.axis;
  }
};

/// Nothing unless the parameters are constants, the real numbers float32, and there are no blocks.
inline std::optional<QuantParams> params_of(const Qdq& source) {
  const auto& [node, data, scale, zero] = source;
  const bool quantizes = node.is("QuantizeLinear");
  const auto arithmetic = node.attribute<std::int64_t>(quantizes ? "precision" : "output_dtype", 0);
  if (scale.constant() == nullptr || scale.element_type() != ElementType::float32 ||
      scale.rank() > 1 || scale.extent(0) == 0 || arithmetic > 1 ||
      node.attribute<std::int64_t>("block_size", 0) != 0 ||
      (zero && (zero.constant() == nullptr || !is_numeric(zero.element_type())))) {
    return std::nullopt;
  }
  const Value integers = zero ? zero : quantizes ? node.output() : data;
  QuantParams params{source, integers.element_type(), scale.constant()->to_vector<float>(), {}};
  params.zero_points =
      zero ? zero.constant()->to_vector<std::int64_t>() : Ints(params.scales.size());
  if (params.zero_points.size() != params.scales.size() || !is_numeric(params.type)) {
    return std::nullopt;
  }
  if (!params.is_per_tensor()) {
    const auto axis = normal_axis(node.attribute<std::int64_t>("axis", 1), data.rank());
    if (!axis || data.extent(*axis) != std::ssize(params.scales)) {
      return std::nullopt;
    }
    params.axis = *axis;
  }
  return params;
}

/// The same, if they are for 8 bits.
inline std::optional<QuantParams> weight_params(const Qdq& source) {
  auto params = params_of(source);
  return params && params->is_usable() ? params : std::nullopt;
}

/// The same, if there is also just one scale.
inline std::optional<QuantParams> activation_params(const Qdq& source) {
  auto params = weight_params(source);
  return params && params->is_per_tensor() ? params : std::nullopt;
}

inline constexpr Obstacle unfit_activation =
    "an operand is not 8-bit with one constant float32 scale between 1e-38 and 1e30";

/// The contents of a constant, or of Q(constant), which is how training leaves its weights.
inline std::optional<Tensor> known_integers(Value value) {
  if (value.constant() != nullptr) {
    return is_numeric(value.element_type()) ? std::optional(*value.constant()) : std::nullopt;
  }
  const Qdq q = Qdq::of(value.producer());
  const Tensor* reals = q.node.is("QuantizeLinear") ? q.data.constant() : nullptr;
  const auto params = reals != nullptr ? weight_params(q) : std::nullopt;
  if (!params || reals->element_type() != ElementType::float32) {
    return std::nullopt;
  }
  const auto from = reals->view<float>();
  const std::size_t run = params->run_length(*reals);
  std::vector<std::byte> bytes(from.size());
  for (std::size_t i = 0; i < from.size(); ++i) {
    bytes[i] = static_cast<std::byte>(params->quantize(from[i], i / run % params->scales.size()));
  }
  return from_bytes(params->type, reals->shape(), std::move(bytes));
}

/// The integers that the source reads, in the parameters' type. Null if that is another than theirs
/// and they are not constant.
inline Value integers_of(Editor& edit, const QuantParams& params) {
  // Not `source.data`: if two operands share a Q, the first call has replaced it.
  Value stored = params.source.node.input(0);
  const auto contents = known_integers(stored);
  if (contents && stored.constant() == nullptr) {
    edit.replace(stored, edit.add_constant(*contents));
    stored = params.source.node.input(0);
  }
  if (params_of(params.source)->type == params.type) {
    return stored;
  }
  if (!contents || bit_width(contents->element_type()) != 8) {
    return {};
  }
  std::vector<std::byte> bytes(contents->bytes().begin(), contents->bytes().end());
  for (std::byte& byte : bytes) {
    byte ^= std::byte{0x80};
  }
  return edit.add_constant(from_bytes(params.type, contents->shape(), std::move(bytes)),
                           stored.name());
}

/// The scale and the zero point as operands. Those of the source serve, if they are the same.
inline std::vector<Value> parameter_operands(Editor& edit, const QuantParams& params) {
  const Shape shape = params.is_per_tensor() ? Shape{} : Shape{std::ssize(params.scales)};
  const auto operand = [&](Value own, const Tensor& wanted, const char* name) {
    return own && *own.constant() == wanted ? own
                                            : edit.add_constant(wanted, own ? own.name() : name);
  };
  return {operand(params.source.scale, {shape, params.scales}, "scale"),
          operand(params.source.zero_point, Tensor(shape, params.zero_points).cast(params.type),
                  "zero_point")};
}

inline void append(std::vector<Value>& operands, const std::vector<Value>& more) {
  operands.insert(operands.end(), more.begin(), more.end());
}

/// Appends integers, scale and zero point, as QLinear operators take them. False if the integers
/// cannot be had in that type.
inline bool append_operand(Editor& edit, std::vector<Value>& operands, const QuantParams& params) {
  const Value integers = integers_of(edit, params);
  operands.push_back(integers);
  append(operands, parameter_operands(edit, params));
  return static_cast<bool>(integers);
}

inline Value add_dequantize(Editor& edit, Value integers, const QuantParams& params) {
  std::vector<Value> operands{integers};
  append(operands, parameter_operands(edit, params));
  return edit.add("DequantizeLinear", operands,
                  params.is_per_tensor() ? Attributes{} : Attributes{{"axis", params.axis}});
}

/// Replaces a node by DQ(integers), whose producer takes its name.
inline void replace_by_integers(Editor& edit, Node node, Value integers,
                                const QuantParams& params) {
  edit.rename(integers.producer(), node.name());
  edit.set_type(integers, {params.type, node.output().shape()});
  edit.replace(node.output(), add_dequantize(edit, integers, params));
  edit.erase(node);
}

} // namespace qfuse::detail::lowering
