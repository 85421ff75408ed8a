// Makes one node of operators in a row that change a tensor's shape but not its elements' order.
#pragma once

#include "qfuse/shapes/extent_analysis.hpp"
#include "qfuse/simplify/rounds.hpp"
#include "qfuse/targets/onnxruntime/workarounds/layout.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace reshapes {

using namespace pattern;
using symbolic::Analysis;
using symbolic::Extents;
using symbolic::MaybeExtents;

/// The axes of `longer` that `shorter` lacks, if those all have the extent 1.
inline std::optional<Ints> added_ones(const Extents& shorter, const Extents& longer) {
  Ints axes;
  auto next = shorter.begin();
  for (std::int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (next != shorter.end() && *next == longer[axis]) {
      ++next;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return next == shorter.end() ? std::optional(axes) : std::nullopt;
}

inline Value add_with_axes(Editor& edit, Op op, Value data, Ints axes) {
  return edit.graph().opset() >= 13
             ? edit.add(op, {data, edit.add_constant(Tensor::list(std::move(axes)), "axes")})
             : edit.add(op, {data}, {{"axes", std::move(axes)}});
}

/// Whether the computed target of `last` means the same for `source` as for its own input. Without
/// `allowzero`, an extent that turns out 0 is copied from the input.
inline bool target_carries_over(Analysis& known, Node last, Value source) {
  if (last.attribute<std::int64_t>("allowzero", 0) != 0) {
    return true;
  }
  const MaybeExtents& target = known.items(last.input(1));
  const MaybeExtents& from = known.shape(source);
  const MaybeExtents& between = known.shape(last.input(0));
  bool same = target.has_value();
  for (std::size_t axis = 0; same && axis < target->size(); ++axis) {
    const symbolic::Term& extent = (*target)[axis];
    const bool present = from && axis < from->size();
    same = (extent.is_constant() && extent != 0) ||
           (present && extent != 0 && (*from)[axis] == extent) ||
           (present && between && axis < between->size() && (*from)[axis] == (*between)[axis]);
  }
  return same;
}

/// `source` in the shape of `last`'s result, by at most one node; or nothing.
inline Value view_of(Editor& edit, Analysis& known, Value source, Node last) {
  const MaybeExtents& from = known.shape(source);
  const MaybeExtents& to = known.shape(last.output());
  if (from && from == to) {
    return source;
  }
  if (from && to && !last.is("Reshape")) {
    if (const auto axes = added_ones(*from, *to)) {
      return add_with_axes(edit, "Unsqueeze", source, *axes);
    }
    if (const auto axes = added_ones(*to, *from)) {
      return add_with_axes(edit, "Squeeze", source, *axes);
    }
  }
  if (edit.graph().opset() < 5) {
    return {};
  }
  const MaybeExtents old = last.is("Reshape") ? known.items(last.input(1)) : std::nullopt;
  if (const auto target = to ? symbolic::constant_target(from, *to, old) : std::nullopt) {
    return edit.add("Reshape", {source, edit.add_constant(Tensor::list(*target), "shape")});
  }
  return last.is("Reshape") && target_carries_over(known, last, source)
             ? edit.add("Reshape", {source, last.input(1)}, last.attributes())
             : Value{};
}

/// A Transpose keeps the order if it moves only axes whose extent is 1.
inline bool keeps_order(Node transpose) {
  auto perm = permutation(transpose);
  if (perm) {
    std::erase_if(*perm, [&](std::int64_t axis) { return transpose.input(0).extent(axis) == 1; });
  }
  return perm && std::ranges::is_sorted(*perm);
}

/// For each axis of `coarse`, the run of axes of `fine` that it joins.
inline std::optional<std::vector<Ints>> joined_axes(const Extents& fine, const Extents& coarse) {
  std::vector<Ints> runs;
  std::int64_t axis = 0;
  for (const symbolic::Term& wanted : coarse) {
    Ints& run = runs.emplace_back();
    symbolic::Term found = 1;
    while (axis < std::ssize(fine) &&
           (found != wanted || (run.empty() && fine[axis] == 1) || runs.size() == coarse.size())) {
      found = found * fine[axis];
      run.push_back(axis++);
    }
    if (found != wanted) {
      return std::nullopt;
    }
  }
  return axis == std::ssize(fine) ? std::optional(runs) : std::nullopt;
}

inline bool transpose_directly(Editor& edit, Analysis& known, Value source, Node transpose,
                               Node last) {
  const MaybeExtents& from = known.shape(source);
  const MaybeExtents& between = known.shape(transpose.input(0));
  const auto runs = from && between ? joined_axes(*from, *between) : std::nullopt;
  const auto coarse = permutation(transpose);
  if (!runs || !coarse || coarse->size() != runs->size() || from->empty()) {
    return false;
  }
  Ints perm;
  for (const Ints& run : permuted(*runs, *coarse)) {
    perm.insert(perm.end(), run.begin(), run.end());
  }
  if (known.shape(last.output()) != permuted(*from, perm)) {
    return false;
  }
  edit.replace(last, edit.add("Transpose", {source}, {{"perm", perm}}));
  return true;
}

template <Pattern Data> using view = op<"Reshape|Flatten|Squeeze|Unsqueeze", Data, more_inputs>;
template <Pattern Data> using idle_transpose = op<"Transpose", Data, where<keeps_order>>;
using source = as<"source">;

template <IsModel M> auto rule_set(Analysis& known) {
  // `guard_layout` puts these in front of operators that the runtime must not transpose.
  using barrier =
      all_of<op<"Reshape", op<"Flatten", any>, any>, read_by<op<"Resize|Pad", more_inputs>>>;
  using pair = one_of<view<view<source>>, view<single_use<idle_transpose<source>>>,
                      idle_transpose<single_use<view<source>>>>;
  using detour = view<single_use<as<"transpose", op<"Transpose", single_use<view<source>>>>>>;
  return rules(
      // Reshape(Reshape(x, a), b) = Reshape(x, b)
      rule<"merge-reshapes", all_of<pair, none_of<barrier>>>([&](const auto& match, Editor& edit) {
        const Value merged = view_of(edit, known, match["source"_c], match.root());
        if (merged) {
          edit.replace(match.root(), merged);
        }
        return merged;
      }),
      // Axes that are joined, transposed and parted again = one Transpose
      rule<"merge-transpose-reshapes", detour>([&](const auto& match, Editor& edit) {
        return transpose_directly(edit, known, match["source"_c], match["transpose"_c],
                                  match.root());
      }));
}

} // namespace reshapes

template <IsModel M> RewriteReport merge_reshapes(M& model) {
  RewriteReport report = in_rounds(model, [](Graph& graph) {
    symbolic::Analysis known;
    return rewrite(graph, reshapes::rule_set<M>(known), this_graph_only);
  });
  // The runtime's Transposes may now pass where a Reshape stopped them.
  return report.total() == 0 ? report : report += spell_out_axes(model);
}

} // namespace qfuse::detail
