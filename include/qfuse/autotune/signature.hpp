// A region's structure as text, in ModelOpt's notation. It ignores names and shapes, so that
// repeated blocks have one signature and are tuned once.
#pragma once

#include "qfuse/autotune/region.hpp"
#include "qfuse/pattern/match.hpp"
#include "qfuse/support/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace qfuse::detail::tuning {
namespace signatures {

using commutative_op =
    pattern::op<"Add|Mul|And|Or|Xor|Equal|Max|Min|Sum|Mean|BitwiseAnd|BitwiseOr|BitwiseXor">;

inline std::string text_of(std::int64_t number) { return std::to_string(number); }

inline std::string text_of(float number) {
  std::array<char, 32> text{};
  char* end = text.data() + text.size();
  return {text.data(), std::to_chars(text.data(), end, number, std::chars_format::general, 4).ptr};
}

template <AttributeType T> std::string text_of(const std::vector<T>& numbers) {
  std::string list;
  for (const T number : numbers) {
    append_item(list, text_of(number), "x");
  }
  return list;
}

inline std::string text_of(const Attribute& attribute) {
  if (const auto* number = attribute.get<std::int64_t>()) {
    return text_of(*number);
  }
  if (const auto* number = attribute.get<float>()) {
    return text_of(*number);
  }
  if (const auto* numbers = attribute.get<Ints>()) {
    return text_of(*numbers);
  }
  if (const auto* numbers = attribute.get<Floats>()) {
    return text_of(*numbers);
  }
  if (const auto* text = attribute.get<std::string>()) {
    return *text;
  }
  return attribute.body() != nullptr ? "graph" : "data";
}

/// As in "Conv[group=1,kernel_shape=3x3]" or "Add<external:Relu,internal:Conv>".
inline std::string of_node(Node node, const NodeOrder& order,
                           const std::vector<std::size_t>& inside) {
  Attributes attributes = node.attributes();
  std::sort(attributes.begin(), attributes.end(),
            [](const Attribute& a, const Attribute& b) { return a.name() < b.name(); });
  std::string settings;
  for (const Attribute& attribute : attributes) {
    append_item(settings, attribute.name() + "=" + text_of(attribute), ",");
  }
  std::vector<std::string> sources;
  if (node.input_count() > 1 && match<commutative_op>(node)) {
    for (const Value input : node.inputs()) {
      const Node source = input.producer();
      sources.push_back((order.among(source, inside) ? "internal:" : "external:") +
                        std::string(source ? source.op().type() : "input-or-constant"));
    }
  }
  std::sort(sources.begin(), sources.end());
  std::string operands;
  for (const std::string& source : sources) {
    append_item(operands, source, ",");
  }
  return printable(std::string(node.op().type()) + (settings.empty() ? "" : "[" + settings + "]") +
                   (operands.empty() ? "" : "<" + operands + ">"));
}

} // namespace signatures

/// Nodes joined by "->"; for a parent, "COMPOSITE(nodes|child+child)". It is printable text.
inline std::string signature(const RegionTree& tree, RegionId id) {
  std::string nodes;
  for (const std::size_t index : tree[id].nodes) {
    append_item(nodes, signatures::of_node(tree.order()[index], tree.order(), tree[id].nodes),
                "->");
  }
  std::string children;
  for (const RegionId child : tree.ranked_children(id)) {
    append_item(children, signature(tree, child), "+");
  }
  if (children.empty()) {
    return nodes.empty() ? "EMPTY" : nodes;
  }
  return "COMPOSITE(" + nodes + (nodes.empty() ? "" : "|") + children + ")";
}

} // namespace qfuse::detail::tuning
