// Keeps one of equal constants, and one of the nodes that compute the same from the same values.
#pragma once

#include "qfuse/simplify/rounds.hpp"
#include "qfuse/support/hash.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace duplicates {

using namespace pattern;

/// Where Q/DQ pairs stand, and which nodes share one, decides what a runtime fuses.
using quantizer = op<"QuantizeLinear|DequantizeLinear", more_inputs>;

/// Of the type, the shape and at most the first `bytes` of the data.
inline std::uint64_t digest_of(const Tensor& tensor, std::size_t bytes) {
  Digest digest;
  digest.add(static_cast<std::uint64_t>(tensor.element_type()));
  digest.add(std::as_bytes(std::span(tensor.shape())));
  digest.add(tensor.bytes().first(std::min(bytes, tensor.bytes().size())));
  return digest.value();
}

inline std::size_t merge_constants(Graph& graph) {
  // Weights nearly always differ at once, and then are not read any further.
  constexpr std::size_t glance = 256;
  std::map<std::uint64_t, std::vector<Value>> alike;
  for (Id id = sink + 1; id < graph.id_limit(); ++id) {
    const Value value = graph[static_cast<ValueId>(id)];
    if (value.constant() != nullptr && Access::vertex(value).role == Role::stored &&
        value.use_count() != 0 && !value.is_graph_output() &&
        std::ranges::none_of(value.readers(),
                             [](Use use) { return match<quantizer>(use.node).has_value(); })) {
      alike[digest_of(*value.constant(), glance)].push_back(value);
    }
  }
  std::size_t merged = 0;
  Transaction edit(graph);
  for (const auto& [start, values] : alike) {
    std::unordered_map<std::uint64_t, Value> firsts;
    for (std::size_t i = 0; values.size() > 1 && i < values.size(); ++i) {
      const Tensor& tensor = *values[i].constant();
      const auto [first, fresh] =
          firsts.emplace(digest_of(tensor, tensor.bytes().size()), values[i]);
      if (!fresh && *first->second.constant() == tensor) {
        edit.replace(values[i], first->second);
        ++merged;
      }
    }
  }
  edit.commit();
  return merged;
}

/// A text that two nodes share exactly if they have the same operator, operands and attributes.
class Signature {
public:
  explicit Signature(Node node) {
    std::vector<ValueId> inputs;
    for (std::size_t port = 0; port < Access::vertex(node).present; ++port) {
      inputs.push_back(node.input(port).id());
    }
    if (node.opset() >= 7 && match<op<"Add|Mul|And|Or|Xor|Equal">>(node)) {
      std::sort(inputs.begin(), inputs.end());
    }
    add(node.op().name());
    add(inputs);
    for (const Value output : node.outputs()) {
      text += Access::vertex(output).omitted ? '-' : '+';
    }
    Attributes attributes = node.attributes();
    std::ranges::sort(attributes, {}, &Attribute::name);
    for (const Attribute& attribute : attributes) {
      text += ' ';
      add(attribute.name());
      add_value(attribute);
    }
  }

  std::string text;

private:
  template <std::ranges::contiguous_range List> void add(const List& list) {
    const auto bytes = std::as_bytes(std::span(list));
    text += std::to_string(bytes.size()) + ':';
    text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }

  /// The operator's schema fixes the type of each attribute.
  void add_value(const Attribute& attribute) {
    if (const auto* integer = attribute.get<std::int64_t>()) {
      add(std::span(integer, 1));
    } else if (const auto* real = attribute.get<float>()) {
      add(std::span(real, 1));
    } else if (const auto* word = attribute.get<std::string>()) {
      add(*word);
    } else if (const auto* integers = attribute.get<Ints>()) {
      add(*integers);
    } else if (const auto* reals = attribute.get<Floats>()) {
      add(*reals);
    } else if (const auto* tensor = attribute.get<Tensor>()) {
      add(to_string(Type{tensor->element_type(), tensor->shape()}));
      add(tensor->bytes());
    } else if (const std::string* bytes = AttributeAccess::opaque(attribute)) {
      add(*bytes);
    }
  }
};

/// A custom operator or a body may draw random numbers too, or keep a state.
inline bool is_pure(Node node) {
  const Op op = node.op();
  return op.is_standard() && !has_body(node) && !op.type().starts_with("Random") &&
         op != "Bernoulli" && op != "Multinomial" && op != "Dropout";
}

inline bool merge_into(Editor& edit, Node node, Node first) {
  for (std::size_t port = 0; port < node.output_count(); ++port) {
    // The second name would need an Identity in the node's place.
    if (node.output(port).is_graph_output() && first.output(port).is_graph_output()) {
      return false;
    }
  }
  edit.note_folded(node, first);
  edit.replace(node, first);
  return true;
}

/// The first node with each signature.
using Firsts = std::unordered_map<std::string, NodeId>;

template <IsModel M> auto merging_rule(Firsts& firsts) {
  using candidate =
      all_of<any_op<where<is_pure>>,
             none_of<quantizer, any_op<some_input<op<"DequantizeLinear", more_inputs>>>>>;
  // f(x), twice = f(x), once. Producers come first, so one sweep finds equal subgraphs of any
  // depth.
  return rule<"merge-nodes", candidate>([&](const auto& match, Editor& edit) {
    const Node node = match.root();
    NodeId& id = firsts[Signature(node).text];
    if (const Node first = edit.graph()[id]) {
      return merge_into(edit, node, first);
    }
    id = node.id();
    return false;
  });
}

template <IsModel M> RewriteReport run(Graph& graph) {
  RewriteReport report;
  if (const std::size_t merged = merge_constants(graph); merged != 0) {
    report.fired["merge-constants"] = merged;
  }
  Firsts firsts;
  return report += rewrite(graph, merging_rule<M>(firsts), {.once = true, .bodies = false});
}

} // namespace duplicates

template <IsModel M> RewriteReport merge_duplicates(M& model) {
  return in_each_graph(model.graph, duplicates::run<M>);
}

} // namespace qfuse::detail
