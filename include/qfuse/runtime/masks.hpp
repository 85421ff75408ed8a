// Which nodes multiply their data by weights, and whether minus infinity reaches one.
#pragma once

#include "qfuse/graph/graph.hpp"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Compares only the operator's type, and ignores its domain.
inline bool has_type_among(Node node, std::initializer_list<std::string_view> types) {
  return std::find(types.begin(), types.end(), node.op().type()) != types.end();
}

/// A convolution or a product, also one that is quantized, fused or part of a larger operator.
inline bool sums_products(Node node) {
  const std::string_view type = node.op().type();
  const auto holds = [type](std::string_view part) {
    return type.find(part) != std::string_view::npos;
  };
  return holds("Conv") || holds("MatMul") || holds("Gemm") || holds("Attention") || holds("LSTM") ||
         has_type_among(node, {"GRU", "RNN", "Einsum"});
}

/// Whether minus infinity at this use acts as a mask, and leaves the node's results finite.
inline bool absorbs_minus_infinity(Use use) {
  const Node node = use.node;
  if (has_type_among(node, {"Attention", "MultiHeadAttention"})) {
    return use.port == (node.op().domain().empty() ? 3U : 5U);
  }
  return (has_type_among(node, {"GroupQueryAttention"}) && use.port == 10) ||
         (node.is("CastLike") && use.port == 1) ||
         node.output().element_type() == ElementType::boolean ||
         has_type_among(node, {"Softmax", "Hardmax", "Exp", "Sigmoid", "Shape", "Size", "ArgMax"});
}

/// Follows minus infinity from some values through a graph.
struct InfinityReach {
  /// Describes a layer that takes it as data. Empty if it only masks.
  std::string layer;
  bool leaves_graph = false;
};

inline InfinityReach follow_infinity(const Graph& graph, std::vector<Value> pending);

/// The same within one of a node's bodies. An explicit input may become any input of the body.
inline InfinityReach follow_infinity_into(const Graph& body, Use use) {
  const std::size_t arity = use.node.input_count();
  std::vector<Value> entries = use.port < arity ? body.inputs() : std::vector<Value>();
  for (const Id capture : storage_of(body).captures) {
    if (arity + storage_of(body).at(capture).port == use.port) {
      entries.push_back(Access::value(storage_of(body), capture));
    }
  }
  return follow_infinity(body, std::move(entries));
}

inline InfinityReach follow_infinity(const Graph& graph, std::vector<Value> pending) {
  InfinityReach reach;
  std::vector<bool> passed(graph.id_limit());
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    reach.leaves_graph = reach.leaves_graph || value.is_graph_output();
    for (const Use use : value.readers()) {
      bool passes = !has_body(use.node) && !absorbs_minus_infinity(use);
      if (passes && sums_products(use.node)) {
        return {describe(use.node)};
      }
      for (const Attribute& attribute : use.node.attributes()) {
        InfinityReach inner = attribute.body() == nullptr
                                  ? InfinityReach()
                                  : follow_infinity_into(*attribute.body(), use);
        if (!inner.layer.empty()) {
          return inner;
        }
        passes = passes || inner.leaves_graph;
      }
      if (passes && !passed[Access::id(use.node)]) {
        passed[Access::id(use.node)] = true;
        const std::vector<Value> results = use.node.outputs();
        pending.insert(pending.end(), results.begin(), results.end());
      }
    }
  }
  return reach;
}

} // namespace qfuse::detail
