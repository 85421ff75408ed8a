// What is known of each value's extents.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/shapes/extent_symbols.hpp"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>

namespace qfuse::detail::symbolic {

struct Facts {
  /// Each extent is known, if only as a symbol of its own.
  MaybeExtents shape;
  /// The elements of a scalar or a short list, of int32, int64 or bool.
  MaybeExtents items;
};

class FactTable {
public:
  std::unordered_map<ValueId, Facts> values;
  /// A graph shares them with its bodies.
  std::shared_ptr<SymbolTable> symbols = std::make_shared<SymbolTable>();

  /// These two read what has been entered already. An absent input has no facts.
  const MaybeExtents& shape(Value value) { return values[value.id()].shape; }
  const MaybeExtents& items(Value value) { return values[value.id()].items; }

  /// A list that older opsets give as an attribute and newer ones as an input.
  MaybeExtents list(Node node, std::string_view name, std::size_t port) {
    const auto* given = node.attribute<Ints>(name);
    return given != nullptr ? Extents(given->begin(), given->end()) : items(node.input(port));
  }

  [[nodiscard]] MaybeExtents broadcast_shapes(MaybeExtents a, const MaybeExtents& b) const {
    if (!a || !b) {
      return std::nullopt;
    }
    a->insert(a->begin(), std::max(a->size(), b->size()) - a->size(), 1);
    std::transform(b->rbegin(), b->rend(), a->rbegin(), a->rbegin(),
                   [this](const Term& x, const Term& y) { return symbols->broadcast(x, y); });
    return a;
  }
};

} // namespace qfuse::detail::symbolic
