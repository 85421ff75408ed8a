// Five patterns, each beside a hand-written matcher that finds the same. A matcher returns the id
// of what it captures, or 0.
#pragma once

#include "qfuse/pattern/match.hpp"

#include <cstdint>

namespace qfuse::benchmarks {

using namespace pattern;

template <Pattern P> std::uint32_t by_pattern(Node root) {
  const auto found = match<P>(root);
  return found ? static_cast<std::uint32_t>((*found)["x"_c].id()) : 0;
}

template <std::derived_from<detail::Handle> H> std::uint32_t id_of(H handle) {
  return static_cast<std::uint32_t>(handle.id());
}

inline Node before(Node node) { return node.input(0).producer(); }

/// The variable operand of a node of two, if the other is a constant.
inline Value beside_constant(Node node) {
  if (node.input_count() != 2) {
    return {};
  }
  if (node.input(1).constant() != nullptr) {
    return node.input(0);
  }
  return node.input(0).constant() != nullptr ? node.input(1) : Value{};
}

using conv_relu = chain<as<"x", single_use<op<"Conv">>>, op<"Relu">>;

inline std::uint32_t conv_relu_by_hand(Node root) {
  if (!root.is("Relu")) {
    return 0;
  }
  const Value input = root.input(0);
  return input.producer().is("Conv") && input.use_count() == 1 ? id_of(input.producer()) : 0;
}

using backbone =
    chain<as<"x", op<"Conv|ConvTranspose">>, maybe<op<"Add", either_order<previous, constant>>>,
          maybe<op<"BatchNormalization">>, op<"Relu">,
          through<op<"Reshape|Transpose|Flatten|Identity">>, op<"MaxPool">>;

inline std::uint32_t backbone_by_hand(Node root) {
  if (!root.is("MaxPool")) {
    return 0;
  }
  Node node = before(root);
  while (node.is("Reshape") || node.is("Transpose") || node.is("Flatten") || node.is("Identity")) {
    node = before(node);
  }
  if (!node.is("Relu")) {
    return 0;
  }
  node = before(node);
  node = node.is("BatchNormalization") ? before(node) : node;
  node = node.is("Add") ? beside_constant(node).producer() : node;
  return node.is("Conv") || node.is("ConvTranspose") ? id_of(node) : 0;
}

using silu = op<"Mul", either_order<as<"x">, op<"Sigmoid", as<"x">>>>;

inline std::uint32_t silu_by_hand(Node root) {
  if (!root.is("Mul") || root.input_count() != 2) {
    return 0;
  }
  const Value a = root.input(0);
  const Value b = root.input(1);
  if (b.producer().is("Sigmoid") && b.producer().input(0) == a) {
    return id_of(a);
  }
  return a.producer().is("Sigmoid") && a.producer().input(0) == b ? id_of(b) : 0;
}

using erf_gate = op<"Add", either_order<op<"Erf", op<"Div", as<"x">, constant>>, constant>>;
using gelu = op<"Mul", either_order<op<"Mul", either_order<erf_gate, as<"x">>>, constant>>;

inline std::uint32_t gelu_by_hand(Node root) {
  if (!root.is("Mul")) {
    return 0;
  }
  const Node product = beside_constant(root).producer();
  if (!product.is("Mul") || product.input_count() != 2) {
    return 0;
  }
  for (std::size_t port = 0; port < 2; ++port) {
    const Node sum = product.input(port).producer();
    if (!sum.is("Add")) {
      continue;
    }
    const Node erf = beside_constant(sum).producer();
    if (erf.is("Erf") && before(erf).is("Div") && before(erf).input(1).constant() != nullptr &&
        before(erf).input(0) == product.input(1 - port)) {
      return id_of(product.input(1 - port));
    }
  }
  return 0;
}

using residual = chain<op<"Conv", as<"x">, more_inputs>, op<"Relu">, op<"Conv">,
                       op<"Add", either_order<previous, as<"x">>>, op<"Relu">>;

inline std::uint32_t residual_by_hand(Node root) {
  if (!root.is("Relu")) {
    return 0;
  }
  const Node add = before(root);
  if (!add.is("Add") || add.input_count() != 2) {
    return 0;
  }
  for (std::size_t port = 0; port < 2; ++port) {
    const Node second = add.input(port).producer();
    if (second.is("Conv") && before(second).is("Relu")) {
      const Node first = before(before(second));
      if (first.is("Conv") && first.input(0) == add.input(1 - port)) {
        return id_of(first.input(0));
      }
    }
  }
  return 0;
}

} // namespace qfuse::benchmarks
