// The results of reductions and products of constants, which is how weights are normalized.
#pragma once

#include "qfuse/evaluate/arithmetic.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail::evaluate {

/// The multiplications that one fold may take.
inline constexpr std::int64_t most_multiplications = std::int64_t{1} << 28;

/// The reduction of each row of `length` numbers.
inline std::vector<double> reduce_rows(Op op, const std::vector<double>& all, std::size_t length) {
  const Function step = op == "ReduceMax"    ? +[](double a, double b) { return std::max(a, b); }
                        : op == "ReduceMin"  ? +[](double a, double b) { return std::min(a, b); }
                        : op == "ReduceProd" ? +[](double a, double b) { return a * b; }
                                             : +[](double a, double b) { return a + b; };
  const bool squares = op == "ReduceL2" || op == "ReduceSumSquare";
  const bool magnitudes = op == "ReduceL1";
  std::vector<double> results(all.size() / length);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const double term = squares ? all[i] * all[i] : magnitudes ? std::fabs(all[i]) : all[i];
    results[i / length] = i % length == 0 ? term : step(results[i / length], term);
  }
  for (double& result : results) {
    result = op == "ReduceL2"     ? std::sqrt(result)
             : op == "ReduceMean" ? result / static_cast<double>(length)
                                  : result;
  }
  return results;
}

/// The reduction of a node's first input, in a shape that has ones for the reduced axes.
inline Result reduced(Node node, Op op, const Ints& axes) {
  const Tensor& data = operand(node);
  if (axes.empty() || data.size() == 0 || !numbers(node, 0, data.shape())) {
    return std::nullopt;
  }
  Shape shape = data.shape();
  Ints perm = consecutive(std::ssize(shape));
  std::stable_partition(perm.begin(), perm.end(), [&](auto axis) { return !contains(axes, axis); });
  std::size_t length = 1;
  for (const std::int64_t axis : axes) {
    length *= static_cast<std::size_t>(std::exchange(shape[axis], 1));
  }
  return Tensor(shape, reduce_rows(op, transposed(data, perm).to_vector<double>(), length));
}

/// A Reduce operator. Runtimes round a mean or a root of integers in different ways.
inline Result reduction(Node node) {
  const ElementType type = node.input(0).element_type();
  const auto axes = reduced_axes(node);
  const bool rounds = !is_floating(type) && (node.is("ReduceMean") || node.is("ReduceL2"));
  const Result kept = axes && !rounds ? reduced(node, node.op(), *axes) : std::nullopt;
  if (!kept || !affordable(node, kept->shape())) {
    return std::nullopt;
  }
  Shape shape;
  for (std::int64_t axis = 0; axis < node.input(0).rank(); ++axis) {
    if (node.attribute<std::int64_t>("keepdims", 1) != 0 || !contains(*axes, axis)) {
      shape.push_back(kept->shape()[axis]);
    }
  }
  return computed(node, type, shape, kept->to_vector<double>());
}

inline Result lp_normalization(Node node) {
  const Tensor& data = operand(node);
  const auto order = node.attribute<std::int64_t>("p", 2);
  const auto axis = normal_axis(node.attribute<std::int64_t>("axis", -1), node.input(0).rank());
  if (!axis || (order != 1 && order != 2) || !affordable(node, data.shape())) {
    return std::nullopt;
  }
  const Result norms = reduced(node, order == 1 ? Op("ReduceL1") : Op("ReduceL2"), {*axis});
  if (!norms) {
    return std::nullopt;
  }
  std::vector<double> all = data.to_vector<double>();
  const std::vector<double> divisors = broadcast(*norms, data.shape()).to_vector<double>();
  std::transform(all.begin(), all.end(), divisors.begin(), all.begin(),
                 [](double number, double norm) { return norm == 0 ? 0 : number / norm; });
  return computed(node, data.element_type(), data.shape(), std::move(all));
}

/// MatMul of floats whose second operand is a vector or one matrix.
inline Result matrix_product(Node node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (!is_floating(a.element_type()) || a.element_type() != b.element_type() || a.rank() < 1 ||
      b.rank() < 1 || b.rank() > 2 || a.extent(-1) != b.extent(0) || b.constant()->size() == 0) {
    return std::nullopt;
  }
  const auto depth = static_cast<std::size_t>(b.extent(0));
  const std::size_t columns = b.constant()->size() / depth;
  Shape shape(a.shape()->begin(), a.shape()->end() - 1);
  shape.insert(shape.end(), b.shape()->begin() + 1, b.shape()->end());
  if (!affordable(node, shape) || a.constant()->size() > most_multiplications / columns) {
    return std::nullopt;
  }
  const std::vector<double> left = a.constant()->to_vector<double>();
  const std::vector<double> right = b.constant()->to_vector<double>();
  std::vector<double> sums(left.size() / depth * columns);
  for (std::size_t i = 0; i < left.size(); ++i) {
    for (std::size_t column = 0; column < columns; ++column) {
      sums[i / depth * columns + column] += left[i] * right[i % depth * columns + column];
    }
  }
  return computed(node, a.element_type(), shape, std::move(sums));
}

} // namespace qfuse::detail::evaluate
