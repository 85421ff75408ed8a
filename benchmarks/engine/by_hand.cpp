// Hand-written matchers for the patterns of by_pattern.cpp, on the same graph API.
#include "scans.hpp"

#include "qfuse/rewrite/rewrite.hpp"

namespace qfuse::benchmarks {

/// A matcher returns the id of what it captures, or 0. All of it is inlined into the loop.
template <std::uint32_t (*Find)(Node)>
[[gnu::flatten]] std::uint64_t scan(const std::vector<Node>& nodes) {
  std::uint64_t sum = 0;
  for (const Node node : nodes) {
    sum += Find(node);
  }
  return sum;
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

inline std::uint32_t one_operator_by_hand(Node root) {
  return root.is("Relu") && root.input_count() == 1 ? id_of(root.input(0)) : 0;
}

inline std::uint32_t with_constant_by_hand(Node root) {
  return root.is("Add") || root.is("Mul") ? id_of(beside_constant(root)) : 0;
}

inline std::uint32_t alternatives_by_hand(Node root) {
  if (root.is("Relu")) {
    return before(root).is("Conv") ? id_of(before(root)) : 0;
  }
  return root.is("Erf") && before(root).is("Div") ? id_of(before(root)) : 0;
}

inline std::uint32_t negation_by_hand(Node root) {
  return root.is("Relu") && root.input_count() == 1 && !before(root).is("Conv")
             ? id_of(root.input(0))
             : 0;
}

inline std::uint32_t forward_by_hand(Node root) {
  if (!root.is("Conv")) {
    return 0;
  }
  for (std::size_t port = 0; port < root.output_count(); ++port) {
    const Value result = root.output(port);
    for (std::size_t index = 0; index < result.use_count(); ++index) {
      if (const Node reader = result.use(index).node;
          reader.is("Relu") && reader.input(0) == result) {
        return id_of(reader);
      }
    }
  }
  return 0;
}

inline std::uint32_t predicate_by_hand(Node root) {
  return root.is("Sigmoid") && root.input_count() == 1 && is_shared(root.input(0))
             ? id_of(root.input(0))
             : 0;
}

inline std::uint32_t conv_relu_by_hand(Node root) {
  if (!root.is("Relu")) {
    return 0;
  }
  const Value input = root.input(0);
  return input.producer().is("Conv") && input.use_count() == 1 ? id_of(input.producer()) : 0;
}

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

/// What is split into heads to give a value, if anything.
inline Value before_heads(Value heads) {
  const Node transpose = heads.producer();
  if (!transpose.is("Transpose") || transpose.input_count() != 1) {
    return {};
  }
  const Node reshape = before(transpose);
  return reshape.is("Reshape") && reshape.input_count() == 2 ? reshape.input(0) : Value{};
}

inline std::uint32_t attention_by_hand(Node root) {
  if (!root.is("MatMul") || root.input_count() != 2 || !before_heads(root.input(1)) ||
      !before(root).is("Softmax") || root.input(0).use_count() != 1) {
    return 0;
  }
  Node node = before(before(root));
  if (node.is("Add") && node.input_count() == 2) {
    const Node other = node.input(1).producer();
    node = other.is("Cast") ? before(node) : before(node).is("Cast") ? other : Node{};
  }
  if (node.is("Div") && node.input_count() == 2 && node.input(1).constant() != nullptr) {
    node = before(node);
  }
  const bool scores = node.is("MatMul") && node.input_count() == 2 && before_heads(node.input(1));
  return scores ? id_of(before_heads(node.input(0))) : 0;
}

inline bool is_projection(Node node) {
  return node.is("MatMul") && node.input_count() == 2 && node.input(1).constant() != nullptr;
}

inline std::uint32_t projections_by_hand(Node root) {
  if (!is_projection(root)) {
    return 0;
  }
  const Value x = root.input(0);
  std::vector<Value> weights;
  for (std::size_t index = 0; index < x.use_count(); ++index) {
    if (const Use use = x.use(index); use.port == 0 && is_projection(use.node)) {
      if (weights.empty() && use.node != root) {
        return 0;
      }
      weights.push_back(use.node.input(1));
    }
  }
  return weights.size() > 1 ? id_of(weights) : 0;
}

Scans scans_by_hand() {
  return {scan<one_operator_by_hand>, scan<with_constant_by_hand>, scan<alternatives_by_hand>,
          scan<negation_by_hand>,     scan<forward_by_hand>,       scan<predicate_by_hand>,
          scan<conv_relu_by_hand>,    scan<backbone_by_hand>,      scan<silu_by_hand>,
          scan<gelu_by_hand>,         scan<residual_by_hand>,      scan<attention_by_hand>,
          scan<projections_by_hand>};
}

} // namespace qfuse::benchmarks
