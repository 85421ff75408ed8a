// Language models use their embedding table again as the last layer's weight, and exporters often
// write a transposed copy for that. Both are quantized alike, so that one can be stored for both.
#pragma once

#include "qfuse/emit/matrices.hpp"
#include "qfuse/emit/weights.hpp"
#include "qfuse/graph/graph.hpp"
#include "qfuse/ops/linear.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <set>
#include <vector>

namespace qfuse::detail {

/// A Gather of whole rows from a constant matrix.
inline bool is_lookup(Node node) {
  const auto axis = node.attribute<std::int64_t>("axis", 0);
  return node.is("Gather") && node.input(0).constant() != nullptr && node.input(0).rank() == 2 &&
         (axis == 0 || axis == -2);
}

/// Whether a product has an output for each row of a table, with that row as its weights. Of a
/// transposed copy, only the first `rows` are compared.
inline bool multiplies_by_rows(Node layer, const Tensor& table, std::size_t rows = SIZE_MAX) {
  const LinearLayer product(layer);
  const Tensor* weight = product.weight().constant();
  if (!product.is_product() || weight == nullptr) {
    return false;
  }
  if (!product.transposes_weight()) {
    return is_transpose_of(table, *weight, rows);
  }
  return weight == &table ||
         (weight->shape() == table.shape() && *weight == table.cast(weight->element_type()));
}

/// Finds the lookups and the products that hold the same numbers. Only those of one size are
/// compared, and by default only their first rows, which is enough to choose specs by.
class TiedTables {
public:
  explicit TiedTables(const Graph& graph) {
    for (const Node node : graph.nodes()) {
      if (is_lookup(node)) {
        lookups_[size_of(node.input(0))].push_back(node);
      } else if (LinearLayer(node).is_product()) {
        layers_[size_of(node.input(1))].push_back(node);
      }
    }
  }

  [[nodiscard]] std::vector<Node> lookups_of(Node layer, std::size_t rows = first_rows) const {
    return those_in(lookups_, layer.input(1), [&](Node lookup) {
      return multiplies_by_rows(layer, *lookup.input(0).constant(), rows);
    });
  }
  [[nodiscard]] std::vector<Node> layers_of(Node lookup, std::size_t rows = first_rows) const {
    return those_in(layers_, lookup.input(0), [&](Node layer) {
      return multiplies_by_rows(layer, *lookup.input(0).constant(), rows);
    });
  }

private:
  using BySize = std::map<std::size_t, std::vector<Node>>;
  static constexpr std::size_t first_rows = 64;

  static std::size_t size_of(Value weight) {
    return weight.constant() == nullptr ? 0 : weight.constant()->size();
  }

  template <std::predicate<Node> Holds>
  static std::vector<Node> those_in(const BySize& nodes, Value weight, const Holds& holds) {
    std::vector<Node> found;
    if (const auto alike = nodes.find(size_of(weight)); alike != nodes.end()) {
      std::ranges::copy_if(alike->second, std::back_inserter(found), holds);
    }
    return found;
  }

  BySize lookups_;
  BySize layers_;
};

/// The spec of a product's weight, for the table that has a row for each output.
inline Spec by_row(Spec spec, Node layer) {
  if (spec.axis && !LinearLayer(layer).transposes_weight()) {
    spec.axis = 1 - *spec.axis;
  }
  return spec;
}

/// For each lookup among some constant inputs, the layer among them that has the same numbers and
/// the same spec, if there is one.
template <std::invocable<Use> SpecOf>
std::map<NodeId, Use> tied_tables(const Graph& graph, const std::vector<Use>& uses,
                                  const SpecOf& spec_of) {
  std::set<NodeId> with_weight;
  for (const Use use : uses) {
    if (use.port == 1) {
      with_weight.insert(use.node.id());
    }
  }
  const TiedTables tables(graph);
  std::map<NodeId, Use> ties;
  for (const Use lookup : uses) {
    for (const Node layer :
         is_lookup(lookup.node) ? tables.layers_of(lookup.node, SIZE_MAX) : std::vector<Node>()) {
      if (const Use weight{layer, 1};
          with_weight.contains(layer.id()) && by_row(spec_of(weight), layer) == spec_of(lookup)) {
        ties.emplace(lookup.node.id(), weight);
      }
    }
  }
  return ties;
}

/// The numbers of a product whose weight a DQ gives, with a row for each output.
inline QuantizedWeight numbers_by_row(Node layer) {
  const auto operand = [layer](std::size_t port) {
    const Tensor& stored = *layer.input(1).producer().input(port).constant();
    return stored.shape().size() == 2 && !LinearLayer(layer).transposes_weight()
               ? transposed(stored)
               : stored;
  };
  return {operand(0), operand(1).to_vector<float>(), operand(2)};
}

} // namespace qfuse::detail
