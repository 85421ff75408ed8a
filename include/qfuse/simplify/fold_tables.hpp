// Computes the constant tables that transformers build at run time: masks and position embeddings.
#pragma once

#include "qfuse/evaluate/resample.hpp"
#include "qfuse/simplify/fold_constants.hpp"
#include "qfuse/simplify/rounding.hpp"
#include "qfuse/simplify/rounds.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace evaluate {

/// Runtimes approximate these, each in its own way.
inline Result transcendental(Node node) {
  struct Row {
    Op op;
    double (*function)(double);
  };
  const std::initializer_list<Row> table = {
      {"Sin", [](double x) { return std::sin(x); }},
      {"Cos", [](double x) { return std::cos(x); }},
      {"Exp", [](double x) { return std::exp(x); }},
      {"Log", [](double x) { return std::log(x); }},
      {"Tanh", [](double x) { return std::tanh(x); }},
      {"Erf", [](double x) { return std::erf(x); }},
      {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"Relu", [](double x) { return std::max(x, 0.0); }}};
  const Shape& shape = operand(node).shape();
  auto all = affordable(node, shape) ? numbers(node, 0, shape) : std::nullopt;
  if (!all || !is_floating(node.input(0).element_type()) || leads_to_a_step(node.output())) {
    return std::nullopt;
  }
  std::transform(all->begin(), all->end(), all->begin(),
                 std::ranges::find(table, node.op(), &Row::op)->function);
  return computed(node, node.input(0).element_type(), shape, std::move(*all));
}

inline Result triangle(Node node) {
  const Tensor& data = operand(node);
  if (data.shape().size() < 2 || (node.input(1) && operand(node, 1).size() != 1) ||
      !affordable(node, data.shape())) {
    return std::nullopt;
  }
  const std::int64_t diagonal = node.input(1) ? operand(node, 1).at<std::int64_t>(0) : 0;
  const bool upper = node.attribute<std::int64_t>("upper", 1) != 0;
  const std::int64_t columns = node.input(0).extent(-1);
  const std::int64_t rows = node.input(0).extent(-2);
  const auto width = static_cast<std::int64_t>(bit_width(data.element_type()) / 8);
  std::vector<std::byte> bytes(data.bytes().begin(), data.bytes().end());
  for (std::int64_t i = 0; std::cmp_less(i, data.size()); ++i) {
    const std::int64_t offset = i % columns - i / columns % rows;
    if (upper ? offset < diagonal : offset > diagonal) {
      std::fill_n(bytes.begin() + i * width, width, std::byte{0});
    }
  }
  return from_bytes(data.element_type(), data.shape(), std::move(bytes));
}

/// Whether all are integers that every order of summing keeps exact in a float32.
inline bool are_small_integers(const std::vector<double>& all) {
  return std::ranges::all_of(all,
                             [](double x) { return x == std::trunc(x) && std::fabs(x) < 0x1p23; });
}

/// Of floats that are whole numbers.
inline Result counted_range(Node node) {
  std::vector<double> ends;
  for (const Value input : node.inputs()) {
    ends.push_back(input.rank() == 0 ? input.constant()->at<double>(0) : 0.5);
  }
  if (node.input(0).element_type() != ElementType::float32 || !are_small_integers(ends) ||
      ends[2] == 0) {
    return std::nullopt;
  }
  const auto count =
      static_cast<std::int64_t>(std::max(std::ceil((ends[1] - ends[0]) / ends[2]), 0.0));
  if (!affordable(node, {count})) {
    return std::nullopt;
  }
  std::vector<double> all;
  for (std::int64_t i = 0; i < count; ++i) {
    all.push_back(ends[0] + static_cast<double>(i) * ends[2]);
  }
  return narrowed(ElementType::float32, {count}, std::move(all));
}

/// Of whole numbers, forwards and inclusive.
inline Result running_sum(Node node) {
  const Shape& shape = operand(node).shape();
  const auto axis = operand(node, 1).size() == 1
                        ? normal_axis(operand(node, 1).at<std::int64_t>(0), std::ssize(shape))
                        : std::nullopt;
  if (!axis || node.attribute<std::int64_t>("exclusive", 0) != 0 ||
      node.attribute<std::int64_t>("reverse", 0) != 0 || !affordable(node, shape) ||
      bit_width(node.input(0).element_type()) < 32) {
    return std::nullopt;
  }
  std::vector<double> all = operand(node).to_vector<double>();
  if (!are_small_integers(all)) {
    return std::nullopt;
  }
  const std::int64_t run = extent_product(shape, *axis + 1, std::ssize(shape));
  for (std::int64_t i = 0; i < std::ssize(all); ++i) {
    all[i] += i / run % shape[*axis] == 0 ? 0 : all[i - run];
  }
  return are_small_integers(all) ? narrowed(node.input(0).element_type(), shape, std::move(all))
                                 : std::nullopt;
}

/// GatherND and ScatterND, which both address blocks of the data by tuples of indices.
inline Result by_tuples(Node node) {
  const Tensor& data = operand(node);
  const Shape& shape = data.shape();
  const std::int64_t depth = node.input(1).extent(-1);
  if (depth < 1 || depth > std::ssize(shape) ||
      node.attribute<std::int64_t>("batch_dims", 0) != 0 ||
      node.attribute<std::string>("reduction", "none") != "none") {
    return std::nullopt;
  }
  const Ints indices = operand(node, 1).to_vector<std::int64_t>();
  Ints blocks(indices.size() / depth);
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    const auto index = normal_axis(indices[i], shape[i % depth]);
    if (!index) {
      return std::nullopt;
    }
    blocks[i / depth] = blocks[i / depth] * shape[i % depth] + *index;
  }
  Shape picked(operand(node, 1).shape().begin(), operand(node, 1).shape().end() - 1);
  picked.insert(picked.end(), shape.begin() + depth, shape.end());
  const std::int64_t count = extent_product(shape, 0, depth);
  const std::int64_t run = extent_product(shape, depth, std::ssize(shape));
  const Tensor table = data.reshaped({count, run});
  if (node.is("GatherND")) {
    return affordable(node, picked) ? gathered(table, 0, blocks, picked) : Result();
  }
  if (node.input(2).type() != Type{data.element_type(), picked} || data.size() == 0 ||
      !affordable(node, shape)) {
    return std::nullopt;
  }
  Ints sources = consecutive(count);
  for (std::int64_t i = 0; i < std::ssize(blocks); ++i) {
    // Which of two updates of one block wins is not defined.
    if (std::exchange(sources[blocks[i]], count + i) >= count) {
      return std::nullopt;
    }
  }
  const Tensor updates = operand(node, 2).reshaped({std::ssize(blocks), run});
  return gathered(joined({table, updates}, 0, {count + std::ssize(blocks), run}), 0, sources,
                  shape);
}

} // namespace evaluate

template <IsModel M> auto table_rules(folding::Folder& folder) {
  using folding::of_constants;
  const auto by = [&](evaluate::Result (*compute)(Node)) {
    return folding::Compute{&folder, compute};
  };
  // f(c, ...) = its value
  return rules(rule<"fold-function", of_constants<"Sin|Cos|Exp|Log|Tanh|Erf|Sigmoid|Relu">>(
                   by(evaluate::transcendental)),
               rule<"fold-triangle", of_constants<"Trilu">>(by(evaluate::triangle)),
               rule<"fold-range", of_constants<"Range">>(by(evaluate::counted_range)),
               rule<"fold-running-sum", of_constants<"CumSum">>(by(evaluate::running_sum)),
               rule<"fold-indexing", of_constants<"GatherND|ScatterND">>(by(evaluate::by_tuples)),
               rule<"fold-resize", of_constants<"Resize">>(by(evaluate::resize)));
}

template <IsModel M> RewriteReport fold_tables(M& model) {
  folding::Folder folder(model, false, usual_allowance);
  const RewriteReport report = rewrite(model.graph, table_rules<M>(folder));
  if (folder.take_news()) {
    infer_shapes(model);
  }
  return report;
}

} // namespace qfuse::detail
