// x cos + rotated(x) sin = RotaryEmbedding, with the pairs in two halves or side by side.
#pragma once

#include "qfuse/fusions/parts.hpp"
#include "qfuse/model/model.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>

namespace qfuse::detail::fusions {

/// Whether each row of a constant has the same number for both members of every pair.
template <bool Interleaved> bool has_equal_pairs(Value table) {
  if (table.constant() == nullptr || table.extent(-1) <= 0 || table.extent(-1) % 2 != 0) {
    return false;
  }
  const auto apart = static_cast<std::size_t>(Interleaved ? 1 : table.extent(-1) / 2);
  const Floats numbers = table.constant()->to_vector<float>();
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (i / apart % 2 == 0 && numbers[i] != numbers[i + apart]) {
      return false;
    }
  }
  return true;
}

inline bool keeps_width(Node node) {
  return has_fixed_width(node.output()) && node.output().extent(-1) == node.input(0).extent(-1);
}

/// Steps that treat every element alike, or move only whole rows.
using rowwise = one_of<
    op<"Cos|Sin|Cast">, times<previous, number>,
    op<"Expand|Reshape|Slice|Squeeze|Unsqueeze", where<keeps_width>>,
    op<"Gather", all_of<previous, rank<2, 4>>, any, parameter<"axis", 0>, where<keeps_width>>>;

inline bool doubles_last_axis(Node node) {
  return node.input(0).extent(-1) == 1 && node.output().extent(-1) == 2;
}

template <FixedString Name, bool Interleaved>
using doubled =
    std::conditional_t<Interleaved, op<"Reshape", op<"Tile|Expand", where<doubles_last_axis>>, any>,
                       op<"Concat", as<Name + "_half">, as<Name + "_half">, parameter<"axis", -1>>>;

/// The fused operator takes one angle for a pair, so the table must be seen to repeat it.
template <FixedString Name, bool Interleaved>
using table =
    as<Name, chain<one_of<doubled<Name, Interleaved>,
                          where<has_equal_pairs<Interleaved>, "equal angles for each pair">>,
                   repeat<0, 8, rowwise>>>;

template <FixedString Name> using cut = as<Name, op<"Slice", fixed_width, parameter<"axes", -1>>>;

/// Where a Slice of the last axis starts, if it has this step.
inline std::optional<std::int64_t> start_of(Node slice, std::int64_t step) {
  const auto start = parameter_of<std::int64_t>(slice, "starts");
  const bool fits = start && parameter_of<std::int64_t>(slice, "steps") == step;
  return fits ? std::optional(*start < 0 ? *start + slice.input(0).extent(-1) : *start)
              : std::nullopt;
}

/// Whether two Slices take the first and the second member of every pair in x. Where only a part of
/// each head is rotated, x is a Slice too, and they may be cut from the same whole.
template <bool Interleaved> bool takes_pairs_of(Value x, Node first, Node second) {
  const Value whole = first.input(0);
  const bool is_part = x.producer().input(0) == whole && match<cut<"x">>(x.producer());
  const std::int64_t start = whole == x ? 0 : is_part ? start_of(x.producer(), 1).value_or(-1) : -1;
  const std::int64_t pairs = first.output().extent(-1);
  const std::int64_t step = Interleaved ? 2 : 1;
  return start >= 0 && second.input(0) == whole && pairs > 0 && 2 * pairs == x.extent(-1) &&
         second.output().extent(-1) == pairs && start_of(first, step) == start &&
         start_of(second, step) == start + (Interleaved ? 1 : pairs);
}

template <Pattern P> using column = op<"Unsqueeze", P, parameter<"axes", -1>>;

template <bool Interleaved, Pattern A, Pattern B>
using joined = std::conditional_t<
    Interleaved, op<"Reshape", op<"Concat", column<A>, column<B>, parameter<"axis", -1>>, any>,
    op<"Concat", A, B, parameter<"axis", -1>>>;

template <bool Interleaved>
using rotated =
    as<"rotated", output<0, joined<Interleaved, op<"Neg", cut<"second">>, cut<"first">>>>;

template <bool Interleaved>
using rotation = plus<times<rotated<Interleaved>, table<"sin", Interleaved>>,
                      times<as<"x", all_of<real, rank<4>>>, table<"cos", Interleaved>>>;

template <bool Interleaved>
using rotary =
    shaped_like_x<such_that<such_that<rotation<Interleaved>, have_same_shape, "x", "rotated">,
                            takes_pairs_of<Interleaved>, "x", "first", "second">>;

inline bool fuse_rotary(Editor& edit, Node root, Value x, Value cos, Value sin, bool interleaved) {
  const auto is_shared_along = [&](std::int64_t axis) {
    return std::ranges::all_of(std::array{cos, sin}, [&](Value table) {
      return table.rank() < -axis || table.extent(axis) == 1;
    });
  };
  const bool heads_first = is_shared_along(-3);
  const std::int64_t heads = x.extent(heads_first ? 1 : 2);
  const std::int64_t size = x.extent(3);
  if (heads <= 0 || !(heads_first || is_shared_along(-2)) || cos.extent(-1) != size ||
      sin.extent(-1) != size) {
    return edit.decline("its heads are not fixed, or do not share their angles");
  }
  if (edit.graph().opset() < 23) {
    return edit.decline(needs_opset(23));
  }
  const Extent batch = x.symbolic_extent(0);
  const Extent tokens = x.symbolic_extent(heads_first ? 2 : 1);
  // As [batch, tokens, size / 2].
  const auto angles = [&](Value table) {
    const Value half =
        edit.add("Slice", {table, list(edit, {0}), list(edit, {interleaved ? size : size / 2}),
                           list(edit, {-1}), list(edit, {interleaved ? 2 : 1})});
    const Value whole = expanded(edit, half,
                                 heads_first ? SymbolicShape{batch, 1, tokens, 1}
                                             : SymbolicShape{batch, tokens, 1, 1});
    return edit.add("Squeeze", {whole, list(edit, {heads_first ? 1 : 2})});
  };
  // With the heads merged, it stands between a projection and attention with no Transpose.
  const bool merges = !heads_first || x.producer().is("Transpose");
  Value y = merges && heads_first ? transposed(edit, x, {0, 2, 1, 3}) : x;
  y = edit.add("RotaryEmbedding",
               {merges ? with_heads_merged(edit, y, heads * size) : y, angles(cos), angles(sin)},
               {{"num_heads", heads}, {"interleaved", interleaved ? 1 : 0}});
  y = merges ? with_heads_split(edit, y, heads, size) : y;
  edit.replace(root, merges && heads_first ? transposed(edit, y, {0, 2, 1, 3}) : y);
  return true;
}

template <IsModel M> auto rotary_rules() {
  const auto fuse = [](bool interleaved) {
    return [interleaved](const auto& match, Editor& edit) {
      return fuse_rotary(edit, match.root(), match["x"_c], match["cos"_c], match["sin"_c],
                         interleaved);
    };
  };
  return rules(rule<"rotary", rotary<false>>(fuse(false)),
               rule<"rotary-interleaved", rotary<true>>(fuse(true)));
}

} // namespace qfuse::detail::fusions
