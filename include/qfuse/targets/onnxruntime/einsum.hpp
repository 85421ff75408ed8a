// An Einsum of an activation and a weight, written as the MatMul that it is.
#pragma once

#include "qfuse/plan/provenance.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

namespace qfuse::detail::einsum {

using namespace pattern;

/// The labels of each term, one character for each axis.
struct Product {
  Value data;
  Value weight;
  std::string of_data;
  std::string of_weight;
  std::string of_result;
  /// The labels that only the data and the result have, those that are summed, and the others.
  std::string rows{};
  std::string summed{};
  std::string columns{};
};

inline bool has(const std::string& labels, char label) {
  return labels.find(label) != std::string::npos;
}

/// Digits stand for the axes of an ellipsis.
inline std::string expanded(std::string term, std::int64_t axes) {
  if (const std::size_t dots = term.find("..."); dots != std::string::npos) {
    term.replace(dots, 3, std::string("0123456789").substr(0, static_cast<std::size_t>(axes)));
  }
  return term;
}

/// If the rank of the data is not known, one label stands for its whole ellipsis.
inline std::optional<Product> terms_of(Node node) {
  auto equation = node.attribute<std::string>("equation", "");
  std::erase(equation, ' ');
  const std::size_t comma = equation.find(',');
  const std::size_t arrow = equation.find("->");
  if (comma >= arrow) {
    return std::nullopt;
  }
  Product p{node.input(0),
            node.input(1),
            equation.substr(0, comma),
            equation.substr(comma + 1, arrow - comma - 1),
            {}};
  if (p.data.constant() != nullptr) {
    std::swap(p.data, p.weight);
    std::swap(p.of_data, p.of_weight);
  }
  if (arrow != std::string::npos) {
    p.of_result = equation.substr(arrow + 2);
  } else {
    // Without an arrow, the result has the labels that occur once, in order.
    for (const char label : equation) {
      p.of_result.append(label != ',' && std::ranges::count(equation, label) == 1 ? 1 : 0, label);
    }
    std::ranges::sort(p.of_result);
    p.of_result.insert(0, has(equation, '.') ? "..." : "");
  }
  const std::int64_t axes = !has(p.of_data, '.')       ? 0
                            : p.data.rank() == dynamic ? 1
                                                       : p.data.rank() + 3 - std::ssize(p.of_data);
  if (axes < 0 || axes > 10) {
    return std::nullopt;
  }
  p.of_data = expanded(p.of_data, axes);
  p.of_weight = expanded(p.of_weight, 0);
  p.of_result = expanded(p.of_result, axes);
  return p;
}

/// Empty if a label repeats in a term, is summed in one operand alone, or is a batch axis of both.
inline std::optional<Product> as_product(Node node) {
  std::optional<Product> p = terms_of(node);
  if (!p || std::ssize(p->of_weight) != p->weight.rank() || p->weight.constant()->size() == 0 ||
      (p->data.shape() && std::ssize(p->of_data) != p->data.rank())) {
    return std::nullopt;
  }
  const std::string all = p->of_data + p->of_weight + p->of_result;
  for (const char label : all) {
    const int terms = (has(p->of_data, label) ? 1 : 0) + (has(p->of_weight, label) ? 1 : 0) +
                      (has(p->of_result, label) ? 1 : 0);
    if (terms != 2 || std::ranges::count(all, label) != 2) {
      return std::nullopt;
    }
  }
  for (std::size_t axis = 0; axis < p->of_data.size(); ++axis) {
    const std::size_t other = p->of_weight.find(p->of_data[axis]);
    const std::int64_t extent = p->data.extent(static_cast<std::int64_t>(axis));
    (other == std::string::npos ? p->rows : p->summed) += p->of_data[axis];
    // An extent of 1 is broadcast, which MatMul does not do.
    if (other != std::string::npos &&
        extent != p->weight.extent(static_cast<std::int64_t>(other)) &&
        (extent != dynamic || p->weight.extent(static_cast<std::int64_t>(other)) == 1)) {
      return std::nullopt;
    }
  }
  for (const char label : p->of_result) {
    p->columns.append(has(p->of_weight, label) ? 1 : 0, label);
  }
  const bool is_plain = p->of_data == p->rows + p->summed && p->of_result == p->rows + p->columns &&
                        p->summed.size() == 1 && p->columns.size() == 1;
  const bool has_rank = p->data.shape() || !has(p->of_data, '0');
  return p->summed.empty() || p->columns.empty() || !(is_plain || has_rank) ? std::nullopt : p;
}

inline Value permuted(Editor& edit, Value value, const std::string& from, const std::string& to) {
  Ints perm;
  for (const char label : to) {
    perm.push_back(static_cast<std::int64_t>(from.find(label)));
  }
  return from == to ? value : edit.add("Transpose", {value}, {{"perm", perm}});
}

/// The weight is rearranged by nodes, which the caller then folds.
inline bool write_product(Editor& edit, Node node) {
  const std::optional<Product> p = as_product(node);
  if (!p) {
    return false;
  }
  const auto extents = [&](const std::string& labels) {
    Shape shape;
    for (const char label : labels) {
      shape.push_back(p->weight.extent(static_cast<std::int64_t>(p->of_weight.find(label))));
    }
    return shape;
  };
  const auto reshaped = [&](Value value, std::size_t kept, const Shape& rest) {
    Ints shape(kept, 0);
    shape.insert(shape.end(), rest.begin(), rest.end());
    return edit.add("Reshape", {value, edit.add_constant(Tensor::list(std::move(shape)))});
  };
  const std::int64_t depth = element_count(extents(p->summed)).value();
  const Value weight = reshaped(permuted(edit, p->weight, p->of_weight, p->summed + p->columns), 0,
                                {depth, element_count(extents(p->columns)).value()});
  edit.rename(weight, p->weight.name() + "/matrix");
  Value data = permuted(edit, p->data, p->of_data, p->rows + p->summed);
  data = p->summed.size() == 1 ? data : reshaped(data, p->rows.size(), {depth});
  if (data != p->data) {
    // It has the same numbers, and so the range that statistics or a cache hold for the source.
    derive(edit, data, p->data, Derivation::Kind::widened);
    edit.rename(data, p->data.name() + "/rows");
  }
  const Value product = edit.add("MatMul", {data, weight});
  edit.rename(product.producer(), node.name());
  Value result =
      p->columns.size() == 1 ? product : reshaped(product, p->rows.size(), extents(p->columns));
  result = permuted(edit, result, p->rows + p->columns, p->of_result);
  if (result != product && !node.name().empty()) {
    edit.rename(result.producer(), node.name() + "/result");
  }
  edit.replace(node, result);
  return true;
}

template <ElementType Type>
using with_weight =
    op<"Einsum", either_order<none_of<constant>, all_of<constant, rank<2, 8>, element<Type>>>>;

} // namespace qfuse::detail::einsum
