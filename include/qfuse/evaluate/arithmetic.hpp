// The results of arithmetic on constants, where every runtime has to give the same.
#pragma once

#include "qfuse/evaluate/evaluate.hpp"
#include "qfuse/ops/op_classes.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail::evaluate {

/// Integers below this are exact as doubles, in which all arithmetic here is done. For floats, a
/// sum, product, quotient or root that is rounded twice this way is still the nearest one.
inline constexpr double exact_integers = 0x1p53;

/// `numbers` as a tensor, unless one is NaN or does not fit an integer type.
inline Result narrowed(ElementType type, const Shape& shape, std::vector<double> numbers) {
  const Tensor wide(shape, std::move(numbers));
  Tensor result = wide.cast(type);
  const bool whole = !is_floating(type) && type != ElementType::boolean;
  const std::vector<double> kept = whole ? result.to_vector<double>() : std::vector<double>();
  const auto wanted = wide.view<double>();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (std::isnan(wanted[i]) ||
        (whole && (kept[i] != std::trunc(wanted[i]) || std::fabs(kept[i]) >= exact_integers))) {
      return std::nullopt;
    }
  }
  return result;
}

/// Whether a node's result ends in layers alone, as a weight does, and so decides no shape.
inline bool only_feeds_layers(Node node) {
  constexpr std::size_t most_visits = 64;
  std::vector<Value> pending{node.output()};
  for (std::size_t visits = 0; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (visits += value.use_count();
        visits > most_visits || value.is_graph_output() || !is_floating(value.element_type())) {
      return false;
    }
    for (const Use use : value.readers()) {
      if (use.port != 0 && match<pattern::op<"Resize|Upsample">>(use.node)) {
        return false;
      }
      if (!use.node.is("Shape") && !match<pattern::linear_op>(use.node)) {
        const std::vector<Value> results = use.node.outputs();
        pending.insert(pending.end(), results.begin(), results.end());
      }
    }
  }
  return true;
}

/// The result of arithmetic. Runtimes are free to keep 16-bit floats wider between operators, so
/// those are rounded only on the way to a layer, and only if they neither overflow nor underflow.
inline Result computed(Node node, ElementType type, const Shape& shape,
                       std::vector<double> numbers) {
  const ElementType operands = node.input(0).element_type();
  if (!is_floating(operands) || bit_width(operands) != 16) {
    return narrowed(type, shape, std::move(numbers));
  }
  Result result = only_feeds_layers(node) ? narrowed(type, shape, numbers) : std::nullopt;
  const std::vector<double> kept = result ? result->to_vector<double>() : std::vector<double>();
  double signal = 0;
  double noise = 0;
  for (std::size_t i = 0; i < kept.size(); ++i) {
    signal += numbers[i] * numbers[i];
    noise += (numbers[i] - kept[i]) * (numbers[i] - kept[i]);
  }
  return noise <= signal * 0x1p-16 ? result : std::nullopt;
}

/// Cast and CastLike.
inline Result cast(Node node) {
  const Tensor& data = operand(node);
  const ElementType to = node.is("Cast")
                             ? element_type_numbered(node.attribute<std::int64_t>("to", 0))
                             : node.input(1).element_type();
  if (!is_numeric(to) || !is_numeric(data.element_type()) || !affordable(node, data.shape())) {
    return std::nullopt;
  }
  const bool can_overflow = is_floating(data.element_type()) && !is_floating(to);
  return can_overflow ? narrowed(to, data.shape(), data.to_vector<double>()) : data.cast(to);
}

/// An input's elements, spread over `shape`, unless it has a NaN or an integer that is too large.
inline std::optional<std::vector<double>> numbers(Node node, std::size_t port, const Shape& shape) {
  auto all = broadcast(operand(node, port), shape).to_vector<double>();
  const bool whole = !is_floating(node.input(port).element_type());
  const bool exact = std::all_of(all.begin(), all.end(), [&](double number) {
    return whole ? std::fabs(number) < exact_integers : !std::isnan(number);
  });
  return exact ? std::optional(std::move(all)) : std::nullopt;
}

/// The shape to which `arity` inputs broadcast. Before opset 7, broadcasting had other rules.
inline std::optional<Shape> common_shape(Node node, std::size_t arity) {
  std::optional<Shape> shape = Shape{};
  for (std::size_t port = 0; port < arity && shape; ++port) {
    shape = node.input(port) ? broadcast_shape(*shape, operand(node, port).shape()) : std::nullopt;
  }
  const bool fits = shape && node.input_count() == arity && node.opset() >= 7;
  return fits && affordable(node, *shape) ? shape : std::nullopt;
}

using Function = double (*)(double, double);

/// A function of one argument ignores the second.
inline Function function_of(Node node) {
  const bool whole = !is_floating(node.input(0).element_type());
  const auto floored_remainder = [](double a, double b) {
    const double rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  };
  const auto remainder = [](double a, double b) { return std::fmod(a, b); };
  const auto whole_quotient = [](double a, double b) { return (a - std::fmod(a, b)) / b; };
  const auto quotient = [](double a, double b) { return a / b; };
  struct Row {
    Op op;
    Function function;
  };
  const std::initializer_list<Row> table = {
      {"Add", [](double a, double b) { return a + b; }},
      {"Sub", [](double a, double b) { return a - b; }},
      {"Mul", [](double a, double b) { return a * b; }},
      {"Div", whole ? +whole_quotient : +quotient},
      {"Mod", node.attribute<std::int64_t>("fmod", 0) != 0 ? +remainder : +floored_remainder},
      {"Pow", [](double a, double b) { return std::pow(a, b); }},
      {"Min", [](double a, double b) { return std::min(a, b); }},
      {"Max", [](double a, double b) { return std::max(a, b); }},
      {"Equal", [](double a, double b) { return a == b ? 1.0 : 0.0; }},
      {"Less", [](double a, double b) { return a < b ? 1.0 : 0.0; }},
      {"Greater", [](double a, double b) { return a > b ? 1.0 : 0.0; }},
      {"LessOrEqual", [](double a, double b) { return a <= b ? 1.0 : 0.0; }},
      {"GreaterOrEqual", [](double a, double b) { return a >= b ? 1.0 : 0.0; }},
      {"And", [](double a, double b) { return a * b; }},
      {"Or", [](double a, double b) { return std::max(a, b); }},
      {"Xor", [](double a, double b) { return a != b ? 1.0 : 0.0; }},
      {"Not", [](double a, double) { return a == 0 ? 1.0 : 0.0; }},
      {"Neg", [](double a, double) { return -a; }},
      {"Abs", [](double a, double) { return std::fabs(a); }},
      {"Floor", [](double a, double) { return std::floor(a); }},
      {"Ceil", [](double a, double) { return std::ceil(a); }},
      {"Sqrt", [](double a, double) { return std::sqrt(a); }},
      {"Reciprocal", [](double a, double) { return 1 / a; }}};
  return std::find_if(table.begin(), table.end(), [&](const auto& row) { return node.is(row.op); })
      ->function;
}

/// An operator of `function_of`'s table.
template <std::size_t Arity> Result elementwise(Node node) {
  const auto shape = common_shape(node, Arity);
  const ElementType type = node.input(0).element_type();
  if (!shape) {
    return std::nullopt;
  }
  auto left = numbers(node, 0, *shape);
  const auto right = numbers(node, Arity - 1, *shape);
  if (!left || !right) {
    return std::nullopt;
  }
  std::transform(left->begin(), left->end(), right->begin(), left->begin(), function_of(node));
  const bool compares =
      match<pattern::op<"Equal|Less|Greater|LessOrEqual|GreaterOrEqual">>(node).has_value();
  return computed(node, compares ? ElementType::boolean : type, *shape, std::move(*left));
}

/// Its bounds are attributes before opset 11.
inline Result clip(Node node) {
  const Tensor& data = operand(node);
  const auto bound = [node](const char* name, std::size_t port, float unset) {
    const Tensor* given = node.input(port).constant();
    return given == nullptr     ? double{node.attribute<float>(name, unset)}
           : given->size() == 1 ? given->at<double>(0)
                                : std::numeric_limits<double>::quiet_NaN();
  };
  const double low = bound("min", 1, -std::numeric_limits<float>::infinity());
  const double high = bound("max", 2, std::numeric_limits<float>::infinity());
  auto all = affordable(node, data.shape()) ? numbers(node, 0, data.shape()) : std::nullopt;
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (!all || !(low <= high) || !std::all_of(all->begin(), all->end(), is_finite)) {
    return std::nullopt;
  }
  for (double& number : *all) {
    number = std::clamp(number, low, high);
  }
  return narrowed(data.element_type(), data.shape(), std::move(*all));
}

inline Result select(Node node) {
  const auto shape = common_shape(node, 3);
  if (!shape || node.input(1).element_type() != node.input(2).element_type()) {
    return std::nullopt;
  }
  const auto conditions = broadcast(operand(node), *shape).to_vector<std::uint8_t>();
  const Shape flat{std::ssize(conditions)};
  const Tensor both = joined(
      {broadcast(operand(node, 1), *shape), broadcast(operand(node, 2), *shape)}, 0, {2 * flat[0]});
  Ints indices = consecutive(flat[0]);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    indices[i] += conditions[i] != 0 ? 0 : flat[0];
  }
  return gathered(both, 0, indices, *shape);
}

/// Of integers only: runtimes accumulate a float's rounding in different ways.
inline Result range(Node node) {
  const ElementType type = node.input(0).element_type();
  if (common_shape(node, 3) != Shape{} || is_floating(type) || !numbers(node, 0, {}) ||
      !numbers(node, 1, {}) || !numbers(node, 2, {}) || operand(node, 2).at<std::int64_t>(0) == 0) {
    return std::nullopt;
  }
  const auto start = operand(node, 0).at<std::int64_t>(0);
  const auto span = operand(node, 1).at<std::int64_t>(0) - start;
  const auto step = operand(node, 2).at<std::int64_t>(0);
  const auto count = std::max<std::int64_t>((span + step + (step < 0 ? 1 : -1)) / step, 0);
  if (!affordable(node, {count})) {
    return std::nullopt;
  }
  Ints elements = consecutive(count);
  for (std::int64_t& element : elements) {
    element = start + element * step;
  }
  return Tensor::list(std::move(elements)).cast(type);
}

} // namespace qfuse::detail::evaluate
