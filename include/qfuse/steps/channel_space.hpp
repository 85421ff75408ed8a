// An activation has one scale, so its small channels get few integers. Where the layers around it
// allow, those channels are amplified, and the weights that read them are shrunk to match:
//   W (relu (V x)) = (W / g) (relu ((g V) x)),  g > 0
#pragma once

#include "qfuse/emit/tied_tables.hpp"
#include "qfuse/measure/channels.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/plan/address.hpp"
#include "qfuse/plan/plan.hpp"
#include "qfuse/plan/provenance.hpp"
#include "qfuse/rewrite/editor.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::equalize {

using namespace pattern;

using parameter = all_of<constant, element<ElementType::float32>>;
using data = none_of<constant>;

/// The share of a layer's noise that scales must get below: if they fold into constants, and if
/// they take a Mul in every run.
inline constexpr double worth_folding = 0.9;
inline constexpr double worth_a_mul = 0.5;

/// f(g x) = g f(x), along whichever axis the channels lie.
using elementwise = op<"Relu|LeakyRelu|Identity">;
/// The same for channels on axis 1.
using spatial = one_of<op<"MaxPool|AveragePool|GlobalAveragePool|GlobalMaxPool">,
                       op<"Flatten", default_attribute<"axis", 1>>>;

/// The x of x * gate, as in squeeze-and-excitation, or of x * f(y) where a MatMul makes x for that
/// alone, as in SwiGLU. Otherwise null.
inline Value gated_operand(Node node) {
  using gated = either_order<gate_op, as<"x", all_of<data, none_of<gate_op>>>>;
  using projected = either_order<data, as<"x", single_use<op<"MatMul", data, parameter>>>>;
  const auto found = match<one_of<op<"Mul", gated>, op<"Mul", projected>>>(node);
  return found ? Value((*found)["x"_c]) : Value{};
}

/// Values whose channels must all be scaled alike, with the constants that make them and the layers
/// that read them.
class Space {
public:
  /// Grows from the input of a layer. Its values are added to `visited`.
  Space(const Graph& graph, const Channels& seed, std::set<ValueId>& visited) : seed_(seed) {
    include(graph[seed.value]);
    for (std::size_t next = 0; next < values.size(); ++next) {
      const Value value = values[next];
      visited.insert(value.id());
      closed_ = absorb_producer(value) && !value.is_graph_output() && closed_;
      for (const Use use : value.readers()) {
        closed_ = absorb_reader(use) && closed_;
      }
    }
  }

  /// Whether nothing but these nodes would notice the change.
  [[nodiscard]] bool is_closed() const { return closed_; }

  std::vector<Value> values;
  /// Layers whose output channels take the scale.
  std::vector<WeightMatrix> sources;
  /// Constants that take it along `axis`, or its inverse if they divide.
  struct Term {
    Node node;
    std::size_t port;
    /// The rank that the constant needs for its first axis to meet the channels.
    std::int64_t rank;
  };
  std::vector<Term> terms;
  std::vector<WeightMatrix> readers;

private:
  void include(Value value) {
    if (members_.insert(value.id()).second) {
      values.push_back(value);
    }
  }

  [[nodiscard]] bool has_channels(Value value) const {
    // Shapes around a product are often not inferred, but its weight tells their last extents.
    const WeightMatrix source(value.producer());
    const bool is_projected =
        source && source.layer().is("MatMul") && source.outputs() == seed_.count;
    return (seed_.last && (value.id() == seed_.value || is_projected)) ||
           (value.rank() >= 2 && std::cmp_equal(value.extent(seed_.last ? -1 : 1), seed_.count));
  }

  [[nodiscard]] bool passes_through(Node node) const {
    if (match<op<"Add|Sub", data, data>>(node)) {
      return has_channels(node.input(0)) && has_channels(node.input(1)) &&
             node.input(0).rank() == node.input(1).rank();
    }
    if (node.is("Reshape")) {
      return seed_.last && has_channels(node.input(0)) && has_channels(node.output());
    }
    return node.output_count() == 1 &&
           (match<elementwise>(node) ||
            (!seed_.last && match<spatial>(node) && has_channels(node.input(0)) &&
             has_channels(node.output())));
  }

  /// Takes an input that is absent, one number, or one for each channel.
  bool add_term(Node node, std::size_t port, std::int64_t rank) {
    const Value term = node.input(port);
    if (!term) {
      return true;
    }
    const std::size_t size = term.constant() == nullptr ? 0 : term.constant()->size();
    const bool fits =
        size == 1 || (size == seed_.count && std::cmp_equal(term.extent(-rank), size));
    if (fits && term.element_type() == ElementType::float32) {
      terms.push_back({node, port, std::max(rank, std::int64_t{1})});
      return true;
    }
    return false;
  }

  /// The port of the constant in x + c, x * c or x / c, in either order where that is the same.
  [[nodiscard]] static std::size_t constant_port(Node node) {
    return node.input(1).constant() != nullptr ? 1 : 0;
  }

  bool absorb_producer(Value value) {
    const Node node = value.producer();
    const std::int64_t broadcast = seed_.last ? 1 : value.rank() - 1;
    if (const WeightMatrix layer(node); layer) {
      sources.push_back(layer);
      return layer.outputs() == seed_.count &&
             (node.is("MatMul") == seed_.last || value.rank() == 2) && add_term(node, 2, 1);
    }
    if (match<op<"BatchNormalization">>(node) && !seed_.last) {
      return node.output_count() == 1 && add_term(node, 1, 1) && add_term(node, 2, 1);
    }
    // ONNX Runtime has this one in the default domain, though onnx does not define it.
    const bool is_norm = match<op<"LayerNormalization|RMSNormalization">>(node) ||
                         node.op().name() == "SimplifiedLayerNormalization";
    if (is_norm && node.attribute_or("axis", -1) == -1 && seed_.last) {
      return value == node.output() && add_term(node, 1, 1) && add_term(node, 2, 1);
    }
    if (const bool shifts = node.is("com.microsoft::SkipLayerNormalization");
        seed_.last && (shifts || node.is("com.microsoft::SkipSimplifiedLayerNormalization"))) {
      return value == node.output() && add_term(node, 2, 1) && (!shifts || add_term(node, 3, 1));
    }
    if (match<one_of<op<"Mul", either_order<data, parameter>>, op<"Div", data, parameter>>>(node)) {
      // Runtimes know GELU by its factor of a half, and would no longer fuse it.
      return !match<op<"Mul", either_order<data, splat<0.5>>>>(node) && has_channels(value) &&
             add_term(node, constant_port(node), broadcast);
    }
    if (const Value gated = gated_operand(node)) {
      include(gated);
      return has_channels(gated) && (seed_.last || gated.rank() == value.rank());
    }
    if (match<op<"Add", either_order<data, parameter>>>(node)) {
      const Value rest = node.input(1 - constant_port(node));
      include(rest);
      return has_channels(rest) && (seed_.last || rest.rank() == value.rank()) &&
             add_term(node, constant_port(node), broadcast);
    }
    if (!passes_through(node)) {
      return false;
    }
    for (const Value input : node.is("Reshape") ? std::vector{node.input(0)} : node.inputs()) {
      include(input);
    }
    return true;
  }

  bool absorb_reader(Use use) {
    if (const WeightMatrix layer(use.node); layer) {
      readers.push_back(layer);
      return use.port == 0 && layer.input().count == seed_.count &&
             (layer.input().last == seed_.last || use.node.is("Gemm") ||
              use.node.input(0).rank() == 2);
    }
    if (use.node.is("Shape")) {
      return true;
    }
    if (!passes_through(use.node) && gated_operand(use.node) != use.node.input(use.port) &&
        !match<op<"Add", either_order<data, parameter>>>(use.node)) {
      return false;
    }
    include(use.node.output());
    return true;
  }

  Channels seed_;
  std::set<ValueId> members_;
  bool closed_ = true;
};

inline std::vector<WeightMatrix> weights_of(const Graph& graph, const std::vector<NodeId>& layers) {
  std::vector<WeightMatrix> all;
  all.reserve(layers.size());
  for (const NodeId layer : layers) {
    all.emplace_back(graph[layer]);
  }
  return all;
}

/// A table that holds a layer's weight is scaled with it, so that one copy still serves both. The
/// rows that are looked up are scaled back.
inline void scale_tied_tables(Editor& edit, const TiedTables& tables, Node layer,
                              const Tensor& scaled, const std::vector<double>& scales) {
  for (const Node lookup : tables.lookups_of(layer, SIZE_MAX)) {
    if (lookup.input(0).element_type() != ElementType::float32) {
      continue;
    }
    const std::string name = lookup.input(0).name();
    const Value rows = lookup.output();
    const Type type = rows.type();
    const std::string rows_name = rows.name();
    const bool by_rows = LinearLayer(layer).transposes_weight();
    edit.set_input(lookup, 0, edit.add_constant(by_rows ? scaled : transposed(scaled), name));
    const Tensor factors = Tensor::list(scales).cast(ElementType::float32);
    const Value restored = edit.add("Mul", {rows, edit.add_constant(factors, name + "/scales")});
    edit.rename(restored.producer(), label(lookup) + "/scales");
    edit.set_type(restored, type);
    edit.replace(rows, restored);
    edit.rename(rows, rows_name + suffix_for(Derivation::Kind::rescaled));
  }
}

/// Constants are replaced and never changed, since other nodes may read them.
inline void set_weight(Editor& edit, const WeightMatrix& layer, const Tensor& weight) {
  edit.set_input(layer.layer(), 1, edit.add_constant(weight, layer.layer().input(1).name()));
}

/// Lets a layer undo the scales of its input's channels.
inline void divide_inputs(Editor& edit, const TiedTables& tables, const WeightMatrix& layer,
                          const std::vector<double>& scales) {
  std::vector<float> weights = layer.weight().to_vector<float>();
  layer.for_each([&](std::size_t index, std::size_t in, std::size_t /*out*/) {
    weights[index] = static_cast<float>(weights[index] / scales[in]);
  });
  const Tensor scaled(layer.weight().shape(), std::move(weights));
  scale_tied_tables(edit, tables, layer.layer(), scaled, scales);
  set_weight(edit, layer, scaled);
}

inline void multiply_outputs(Editor& edit, const WeightMatrix& layer,
                             const std::vector<double>& scales) {
  std::vector<float> weights = layer.weight().to_vector<float>();
  layer.for_each([&](std::size_t index, std::size_t /*in*/, std::size_t out) {
    weights[index] = static_cast<float>(weights[index] * scales[out]);
  });
  set_weight(edit, layer, {layer.weight().shape(), std::move(weights)});
}

inline void scale_term(Editor& edit, const Space::Term& term, const std::vector<double>& scales) {
  const Value old = term.node.input(term.port);
  std::vector<float> numbers = old.constant()->to_vector<float>();
  numbers.resize(scales.size(), float{numbers.front()});
  for (std::size_t channel = 0; channel < scales.size(); ++channel) {
    numbers[channel] = static_cast<float>(
        numbers[channel] * (term.node.is("Div") ? 1 / scales[channel] : scales[channel]));
  }
  Shape shape(static_cast<std::size_t>(std::max(term.rank, old.rank())), 1);
  shape[shape.size() - static_cast<std::size_t>(term.rank)] = std::ssize(scales);
  edit.set_input(term.node, term.port, edit.add_constant({shape, std::move(numbers)}, old.name()));
}

/// Folds scales into the constants around a closed space, at no cost in speed.
inline void fold_into(Graph& graph, const TiedTables& tables, const Space& space,
                      const std::vector<double>& scales) {
  edit_graph(graph, [&](Editor& edit) {
    for (const WeightMatrix& layer : space.readers) {
      divide_inputs(edit, tables, layer, scales);
    }
    for (const WeightMatrix& layer : space.sources) {
      multiply_outputs(edit, layer, scales);
    }
    for (const Space::Term& term : space.terms) {
      scale_term(edit, term, scales);
    }
    for (const Value value : space.values) {
      derive(edit, value, value, Derivation::Kind::rescaled);
    }
  });
}

/// Puts a Mul by the scales in front of products that read one value along its last axis.
inline void multiply_before(Graph& graph, const TiedTables& tables,
                            const std::vector<WeightMatrix>& layers,
                            const std::vector<double>& scales) {
  edit_graph(graph, [&](Editor& edit) {
    const Value source = layers.front().layer().input(0);
    const Tensor factors = Tensor::list(scales).cast(ElementType::float32);
    const Value even =
        edit.add("Mul", {source, edit.add_constant(factors, source.name() + "/scales")});
    derive(edit, even, source, Derivation::Kind::rescaled);
    edit.rename(even.producer(), source.name() + "/equalize");
    edit.set_type(even, source.type());
    for (const WeightMatrix& layer : layers) {
      edit.set_input(layer.layer(), 0, even);
    }
    for (const WeightMatrix& layer : layers) {
      divide_inputs(edit, tables, layer, scales);
    }
  });
}

} // namespace qfuse::detail::equalize
