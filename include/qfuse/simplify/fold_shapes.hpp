// Shortens the arithmetic with which a model computes shapes, also where extents are dynamic.
#pragma once

#include "qfuse/shapes/extent_analysis.hpp"
#include "qfuse/simplify/drop_no_ops.hpp"
#include "qfuse/simplify/fold_constants.hpp"
#include "qfuse/simplify/rounds.hpp"
#include "qfuse/targets/onnxruntime/workarounds/layout.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <iterator>
#include <map>
#include <optional>
#include <tuple>

namespace qfuse::detail {
namespace shapes {

using namespace pattern;
using symbolic::Analysis;
using symbolic::Extents;
using symbolic::MaybeExtents;
using symbolic::Term;

inline bool fold_list(Editor& edit, Analysis& known, Value list) {
  const auto numbers = symbolic::constants_in(known.items(list));
  if (numbers) {
    const Tensor wide(*symbolic::constants_in(known.shape(list)), *numbers);
    edit.replace(list, edit.add_constant(wide.cast(list.element_type())));
  }
  return numbers.has_value();
}

inline bool fix_reshape(Editor& edit, Analysis& known, Node reshape) {
  const MaybeExtents& to = known.shape(reshape.output());
  const MaybeExtents& old = known.items(reshape.input(1));
  const auto target =
      to && old ? symbolic::constant_target(known.shape(reshape.input(0)), *to, old) : std::nullopt;
  if (target) {
    edit.set_input(reshape, 1, edit.add_constant(Tensor::list(*target), "shape"));
    edit.remove_attribute(reshape, "allowzero");
  }
  return target.has_value();
}

inline bool fix_expand(Editor& edit, Analysis& known, Node expand) {
  const MaybeExtents& from = known.shape(expand.input(0));
  MaybeExtents to = known.shape(expand.output());
  if (!from || !to || to->size() < from->size()) {
    return false;
  }
  std::transform(from->rbegin(), from->rend(), to->rbegin(), to->rbegin(),
                 [](const Term& had, const Term& has) { return had == has ? 1 : has; });
  const auto target = symbolic::constants_in(to);
  if (target) {
    edit.set_input(expand, 1, edit.add_constant(Tensor::list(*target), "shape"));
  }
  return target.has_value();
}

inline bool skip_expand(Editor& edit, Analysis& known, Node reader, Node expand) {
  const std::size_t port = reader.input(0) == expand.output() ? 0 : 1;
  const MaybeExtents& result = known.shape(reader.output());
  if (!symbolic::broadcasts(reader) || !result || !symbolic::all_known(*result) ||
      known.broadcast(expand.input(0), reader.input(1 - port)) != result) {
    return false;
  }
  edit.set_input(reader, port, expand.input(0));
  return true;
}

inline bool goes_forward(Node slice) {
  const auto steps = list_operand(slice, "steps", 4, Ints{});
  return steps && all_equal(*steps, 1);
}

inline bool repeats_once(Node tile) {
  const auto repeats = list_operand(tile, "repeats", 1);
  return tile.opset() >= 6 && repeats && all_equal(*repeats, 1);
}

/// Remembers where each list was first computed. It must see the nodes producers first.
class ListSharer {
public:
  explicit ListSharer(Analysis& known) : known_(&known) {}

  bool share(Editor& edit, Value list) {
    const MaybeExtents& items = known_->items(list);
    if (!items || !symbolic::all_known(*items) || list.is_graph_output()) {
      return false;
    }
    ValueId& first = lists_[{list.element_type(), known_->shape(list)->size(), *items}];
    if (const Value earlier = edit.graph()[first]; earlier && earlier != list) {
      edit.replace(list, earlier);
      return true;
    }
    const Value picked = pick_from_shape(edit, list, *items);
    first = picked ? picked.id() : list.id();
    for (std::size_t i = 0; list.producer().is("Shape") && i < items->size(); ++i) {
      ValueId& query = queries_[(*items)[i]];
      query = edit.graph()[query] ? query : list.id();
    }
    return static_cast<bool>(picked);
  }

private:
  /// One Gather for a list whose elements a Shape has, if that saves a node.
  Value pick_from_shape(Editor& edit, Value list, const Extents& items) {
    const auto is_spared = [](Value input) {
      return input.producer() && input.use_count() == 1 && !input.producer().is("Shape");
    };
    if (items.empty() || list.element_type() != ElementType::int64 || list.producer().is("Shape") ||
        std::ranges::none_of(list.producer().inputs(), is_spared)) {
      return {};
    }
    const Value query = edit.graph()[queries_[items.front()]];
    if (!query) {
      return {};
    }
    const Extents& all = *known_->items(query);
    Ints places;
    for (const Term& item : items) {
      places.push_back(std::ranges::find(all, item) - all.begin());
    }
    if (contains(places, std::ssize(all))) {
      return {};
    }
    const Tensor indices(*symbolic::constants_in(known_->shape(list)), places);
    const Value picked = edit.add("Gather", {query, edit.add_constant(indices, "axes")});
    edit.replace(list.producer(), picked);
    return picked;
  }

  Analysis* known_;
  /// By element type, rank and elements.
  std::map<std::tuple<ElementType, std::size_t, Extents>, ValueId> lists_;
  /// The first Shape that has an extent.
  std::map<Term, ValueId> queries_;
};

using computed = none_of<constant>;
using integers = all_of<any_op<more_inputs>,
                        element<ElementType::int64, ElementType::int32, ElementType::boolean>>;

template <IsModel M> auto rule_set(Analysis& known) {
  const auto by = [&known](bool (*change)(Editor&, Analysis&, Node)) {
    return [&known, change](const auto& match, Editor& edit) {
      return change(edit, known, match.root());
    };
  };
  return rules(
      // A list whose elements all follow from static extents = a constant
      rule<"fold-list", integers>([&](const auto& match, Editor& edit) {
        return fold_list(edit, known, match.root().output());
      }),
      // f(x) = x, where the shape stays
      rule<"drop-shaping", one_of<op<"Reshape|Flatten|Expand", any, more_inputs>,
                                  op<"Slice", where<goes_forward>>>>(
          [&](const auto& match, Editor& edit) {
            const MaybeExtents& from = known.shape(match.root().input(0));
            const bool idle = from && from == known.shape(match.root().output());
            if (idle) {
              edit.bypass(match.root());
            }
            return idle;
          }),
      no_ops::no_op<"drop-tile", op<"Tile", where<repeats_once>>>,
      // Reshape(x, [Shape(x)[0], 12, 64]) = Reshape(x, [0, 12, 64])
      rule<"fold-reshape-target", op<"Reshape", any, all_of<any, computed>>>(by(fix_reshape)),
      // Expand(x, [Shape(x)[0], 12]) = Expand(x, [1, 12])
      rule<"fold-expand-target", op<"Expand", any, all_of<any, computed>>>(by(fix_expand)),
      // Expand(x) + y = x + y, where y brings the same extents
      rule<"drop-expand", op<"Add|Sub|Mul|Div|And|Or|Equal",
                             either_order<as<"expand", op<"Expand", any, any>>, any>>>(
          [&](const auto& match, Editor& edit) {
            return skip_expand(edit, known, match.root(), match["expand"_c]);
          }));
}

/// Two lists of the same extents = the first
template <IsModel M> auto sharing_rule(ListSharer& sharer) {
  return rule<"share-list", integers>(
      [&](const auto& match, Editor& edit) { return sharer.share(edit, match.root().output()); });
}

template <IsModel M> RewriteReport run(Graph& graph) {
  Analysis known;
  RewriteReport report = rewrite(graph, rule_set<M>(known), this_graph_only);
  ListSharer sharer(known);
  return report += rewrite(graph, sharing_rule<M>(sharer), {.once = true, .bodies = false});
}

} // namespace shapes

template <IsModel M> RewriteReport fold_shapes(M& model) {
  const auto fold = [](M& folded) { return in_rounds(folded, shapes::run<M>); };
  RewriteReport report =
      folding::has_bodies(model.graph) ? fold_unless_ifs_stay(model, fold) : fold(model);
  // The runtime's Transposes may now pass where a Reshape stopped them.
  return report.count("drop-shaping") == 0 ? report : report += spell_out_axes(model);
}

} // namespace qfuse::detail
