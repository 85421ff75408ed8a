// How integers stand for real numbers, as a QuantizeLinear or DequantizeLinear node says it.
#pragma once

#include "qfuse/simplify/operands.hpp"
#include "qfuse/simplify/rearrange.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail::lowering {

/// Why a node cannot be lowered. Empty if it can.
using Obstacle = std::string_view;

/// real = scale · (integer - zero), with one scale and zero point, or one for each slice of `axis`.
struct Grid {
  /// The Q or DQ node that this was read from.
  Node source;
  ElementType type = ElementType::unknown;
  Floats scales;
  Ints zeros;
  std::int64_t axis = 0;

  [[nodiscard]] bool is_per_tensor() const { return scales.size() == 1; }
  [[nodiscard]] std::int64_t lowest() const { return type == ElementType::int8 ? -128 : 0; }
  [[nodiscard]] std::int64_t highest() const { return lowest() + 255; }

  /// Whether it has 8 bits, and scales with which Q(DQ(x)) = x.
  [[nodiscard]] bool is_usable() const {
    return (type == ElementType::int8 || type == ElementType::uint8) &&
           std::all_of(scales.begin(), scales.end(), [](float scale) {
             return scale >= std::numeric_limits<float>::min() && scale < 1e30F;
           });
  }

  /// The same real numbers, in int8 or uint8.
  [[nodiscard]] Grid in(ElementType other) const {
    Grid moved = *this;
    moved.type = other;
    for (std::int64_t& zero : moved.zeros) {
      zero += moved.lowest() - lowest();
    }
    return moved;
  }

  [[nodiscard]] std::int64_t quantize(float real, std::size_t slice = 0) const {
    const float steps = std::nearbyint(real / scales[slice]) + static_cast<float>(zeros[slice]);
    return std::clamp(std::int64_t{convert<std::int32_t>(steps)}, lowest(), highest());
  }

  [[nodiscard]] float dequantize(std::int64_t integer) const {
    return static_cast<float>(integer - zeros[0]) * scales[0];
  }

  /// How many elements in a row belong to one slice.
  [[nodiscard]] std::size_t run(const Tensor& data) const {
    const std::int64_t rank = std::ssize(data.shape());
    return is_per_tensor() ? data.size()
                           : static_cast<std::size_t>(extent_product(data.shape(), axis + 1, rank));
  }

  friend bool operator==(const Grid& a, const Grid& b) {
    return a.type == b.type && a.scales == b.scales && a.zeros == b.zeros && a.axis == b.axis;
  }
};

/// Nothing unless the parameters are constants, the real numbers float32, and there are no blocks.
inline std::optional<Grid> grid_of(Node node) {
  const Value scale = node.input(1);
  const Value zero = node.input(2);
  const bool quantizes = node.is("QuantizeLinear");
  const auto arithmetic = node.attribute<std::int64_t>(quantizes ? "precision" : "output_dtype", 0);
  if ((!quantizes && !node.is("DequantizeLinear")) || scale.constant() == nullptr ||
      scale.element_type() != ElementType::float32 || scale.rank() > 1 || scale.extent(0) == 0 ||
      arithmetic > 1 || node.attribute<std::int64_t>("block_size", 0) != 0 ||
      (zero && (zero.constant() == nullptr || !is_numeric(zero.element_type())))) {
    return std::nullopt;
  }
  const Value integers = zero ? zero : quantizes ? node.output() : node.input(0);
  Grid grid{node, integers.element_type(), scale.constant()->to_vector<float>(), {}};
  grid.zeros = zero ? zero.constant()->to_vector<std::int64_t>() : Ints(grid.scales.size());
  if (grid.zeros.size() != grid.scales.size() || !is_numeric(grid.type)) {
    return std::nullopt;
  }
  if (!grid.is_per_tensor()) {
    const auto axis = normal_axis(node.attribute<std::int64_t>("axis", 1), node.input(0).rank());
    if (!axis || node.input(0).extent(*axis) != std::ssize(grid.scales)) {
      return std::nullopt;
    }
    grid.axis = *axis;
  }
  return grid;
}

/// The 8-bit grid of a Q or DQ node.
inline std::optional<Grid> weight_grid(Node node) {
  auto grid = grid_of(node);
  return grid && grid->is_usable() ? grid : std::nullopt;
}

/// The same, if it has one scale.
inline std::optional<Grid> activation_grid(Node node) {
  auto grid = weight_grid(node);
  return grid && grid->is_per_tensor() ? grid : std::nullopt;
}

inline constexpr Obstacle odd_activation =
    "an operand is not 8-bit with one constant float32 scale between 1e-38 and 1e30";

/// The contents of a constant, or of Q(constant), which is how training leaves its weights.
inline std::optional<Tensor> known_integers(Value value) {
  if (value.constant() != nullptr) {
    return is_numeric(value.element_type()) ? std::optional(*value.constant()) : std::nullopt;
  }
  const Node node = value.producer();
  const Tensor* reals = node.is("QuantizeLinear") ? node.input(0).constant() : nullptr;
  const auto grid = reals != nullptr ? weight_grid(node) : std::nullopt;
  if (!grid || reals->element_type() != ElementType::float32) {
    return std::nullopt;
  }
  const auto from = reals->view<float>();
  const std::size_t run = grid->run(*reals);
  std::vector<std::byte> bytes(from.size());
  for (std::size_t i = 0; i < from.size(); ++i) {
    bytes[i] = static_cast<std::byte>(grid->quantize(from[i], i / run % grid->scales.size()));
  }
  return from_bytes(grid->type, reals->shape(), std::move(bytes));
}

/// The integers that a grid's DQ reads, in the grid's type. Null if only a constant could give
/// that.
inline Value integers_of(Editor& edit, const Grid& grid) {
  Value stored = grid.source.input(0);
  const auto contents = known_integers(stored);
  if (contents && stored.constant() == nullptr) {
    edit.replace(stored, edit.add_constant(*contents));
    stored = grid.source.input(0);
  }
  if (grid_of(grid.source)->type == grid.type) {
    return stored;
  }
  if (!contents || bit_width(contents->element_type()) != 8) {
    return {};
  }
  std::vector<std::byte> bytes(contents->bytes().begin(), contents->bytes().end());
  for (std::byte& byte : bytes) {
    byte ^= std::byte{0x80};
  }
  return edit.add_constant(from_bytes(grid.type, contents->shape(), std::move(bytes)),
                           stored.name());
}

/// A grid's scale and zero point as operands. Those of its node serve, if they are the same.
inline std::vector<Value> parameters_of(Editor& edit, const Grid& grid) {
  const Shape shape = grid.is_per_tensor() ? Shape{} : Shape{std::ssize(grid.scales)};
  const auto operand = [&](std::size_t port, const Tensor& wanted, const char* name) {
    const Value own = grid.source.input(port);
    return own && *own.constant() == wanted ? own
                                            : edit.add_constant(wanted, own ? own.name() : name);
  };
  return {operand(1, {shape, grid.scales}, "scale"),
          operand(2, Tensor(shape, grid.zeros).cast(grid.type), "zero_point")};
}

inline void append(std::vector<Value>& operands, const std::vector<Value>& more) {
  operands.insert(operands.end(), more.begin(), more.end());
}

/// Appends integers, scale and zero point, as QLinear operators take them. False if the integers
/// cannot be had in the grid's type.
inline bool append_operand(Editor& edit, std::vector<Value>& operands, const Grid& grid) {
  const Value integers = integers_of(edit, grid);
  operands.push_back(integers);
  append(operands, parameters_of(edit, grid));
  return static_cast<bool>(integers);
}

inline Value add_dequantize(Editor& edit, Value integers, const Grid& grid) {
  std::vector<Value> operands{integers};
  append(operands, parameters_of(edit, grid));
  return edit.add("DequantizeLinear", operands,
                  grid.is_per_tensor() ? Attributes{} : Attributes{{"axis", grid.axis}});
}

/// Replaces a node by DQ(integers), whose producer takes its name.
inline void replace_by_integers(Editor& edit, Node node, Value integers, const Grid& grid) {
  edit.rename(integers.producer(), node.name());
  edit.set_type(integers, {grid.type, node.output().shape()});
  edit.replace(node.output(), add_dequantize(edit, integers, grid));
  edit.erase(node);
}

} // namespace qfuse::detail::lowering
