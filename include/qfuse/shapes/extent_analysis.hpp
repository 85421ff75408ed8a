// Finds which dynamic extents of a graph are equal. The names that a file gives them are not read
// here: exporters repeat a name for extents that differ.
#pragma once

#include "qfuse/rewrite/splice.hpp"
#include "qfuse/shapes/extent_lists.hpp"
#include "qfuse/shapes/extent_shapes.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail::symbolic {

/// Looks at each value once, when it is first asked for. Edits may go on meanwhile, as long as
/// every value keeps its meaning.
class Analysis {
public:
  const MaybeExtents& shape(Value value) { return facts(value).shape; }
  const MaybeExtents& items(Value value) { return facts(value).items; }

  /// The shape to which two values broadcast.
  MaybeExtents broadcast(Value a, Value b) { return table_.broadcast_shapes(shape(a), shape(b)); }

  /// Takes the extents of an input as given. It must come before any question.
  void assume(Value input, Extents extents) {
    Facts known{std::move(extents), {}};
    known.items = items_of(input, known.shape);
    table_.values[input.id()] = std::move(known);
  }

  Term new_symbol() { return table_.symbols->fresh(); }

  /// An analysis of one of a node's bodies, which knows what the body captures.
  Analysis within(Node owner, const Graph& body) {
    Analysis inner;
    inner.table_.symbols = table_.symbols;
    const std::vector<Value> operands = operands_of(owner);
    for (const Id capture : storage_of(body).captures) {
      const std::size_t port = owner.input_count() + storage_of(body).at(capture).port;
      inner.table_.values[static_cast<ValueId>(capture)] = facts(operands[port]);
    }
    return inner;
  }

private:
  const Facts& facts(Value wanted) {
    for (std::vector<Value> pending{wanted}; !pending.empty();) {
      const Value value = pending.back();
      const std::size_t before = pending.size();
      if (!table_.values.contains(value.id())) {
        for (const Value input : value.producer().inputs()) {
          if (!table_.values.contains(input.id())) {
            pending.push_back(input);
          }
        }
        if (pending.size() != before) {
          continue;
        }
        Facts found{shape_of(value), {}};
        found.items = items_of(value, found.shape);
        table_.values[value.id()] = std::move(found);
      }
      pending.pop_back();
    }
    return table_.values[wanted.id()];
  }

  MaybeExtents shape_of(Value value) {
    const Node node = value.producer();
    MaybeExtents shape;
    if (node.is("Shape") && table_.shape(node.input(0))) {
      shape = Extents{std::ssize(listed_extents(node, *table_.shape(node.input(0))))};
    } else if (node && (value == node.output() || node.is("Split") || is_skip_sum(value))) {
      shape = result_shape(table_, node);
    }
    // What a file declares for an output is often left over from the sample that it was traced on.
    const bool trusted = !node || !value.is_graph_output();
    if (value.shape() && (!shape || (trusted && std::ssize(*shape) != value.rank()))) {
      shape = Extents(value.shape()->size());
    }
    if (!shape || shape->size() > limits::rank) {
      return std::nullopt;
    }
    for (std::int64_t axis = 0; axis < std::ssize(*shape); ++axis) {
      Term& extent = (*shape)[axis];
      if (value.extent(axis) != dynamic && trusted) {
        extent = value.extent(axis);
      } else if (!extent.known || extent.factor < 0) {
        extent = table_.symbols->fresh();
      }
    }
    return shape;
  }

  MaybeExtents items_of(Value value, const MaybeExtents& shape) {
    using enum ElementType;
    const ElementType type = value.element_type();
    const auto extents = constants_in(shape);
    if ((type != int64 && type != int32 && type != boolean) || !extents || extents->size() > 1 ||
        (!extents->empty() && std::cmp_greater(extents->front(), limits::rank))) {
      return std::nullopt;
    }
    if (value.constant() != nullptr) {
      const Ints numbers = value.constant()->to_vector<std::int64_t>();
      return Extents(numbers.begin(), numbers.end());
    }
    const auto count = static_cast<std::size_t>(extents->empty() ? 1 : extents->front());
    MaybeExtents items = result_items(table_, value.producer(), count);
    if (!items || items->size() != count) {
      return Extents(count);
    }
    for (Term& item : *items) {
      item = type == int32 && !std::in_range<std::int32_t>(item.factor) ? Term() : item;
    }
    return items;
  }

  FactTable table_;
};

/// A constant target with which Reshape turns `from` into `to`. It has 0 for an extent that stays,
/// and -1 for one more. That is ambiguous in an empty tensor unless all others are constants, so it
/// is otherwise used only where `old_target` has it too.
inline std::optional<Ints> constant_target(const MaybeExtents& from, const Extents& to,
                                           const MaybeExtents& old_target = {}) {
  const bool one_is_dynamic =
      std::ranges::count_if(to, &Term::is_positive_constant) + 1 == std::ssize(to);
  Ints target;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const bool was_open = old_target && axis < old_target->size() && (*old_target)[axis] == -1;
    if (to[axis].is_positive_constant()) {
      target.push_back(to[axis].factor);
    } else if (from && axis < from->size() && (*from)[axis] == to[axis]) {
      target.push_back(0);
    } else if (one_is_dynamic || was_open) {
      target.push_back(-1);
    } else {
      return std::nullopt;
    }
  }
  return target;
}

} // namespace qfuse::detail::symbolic
