// Looking ahead from a float value to the QuantizeLinear nodes that close its region.
#pragma once

#include "qfuse/lower/grid.hpp"
#include "qfuse/pattern/match.hpp"

#include <concepts>
#include <cstddef>
#include <optional>
#include <set>
#include <vector>

namespace qfuse::detail::lowering {

using namespace pattern;

/// Operators whose results are elements of their first operand.
using selection = one_of<
    op<"Identity|Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Slice|Split|Gather|GatherElements|"
       "GatherND|Expand|Tile|DepthToSpace|SpaceToDepth|ReduceMax|ReduceMin|GlobalMaxPool">,
    op<"MaxPool", where<has_one_result>>,
    op<"Resize", default_attribute<"mode", "nearest">,
       none_of<attribute<"coordinate_transformation_mode", "tf_crop_and_resize">>>>;

inline bool selects(Use use) { return use.port == 0 && match<selection>(use.node); }

/// Whether Q(f(x)) depends on x only through Q(x).
inline bool commutes_with_q(Use use) {
  return selects(use) || use.node.is("Concat") ||
         (use.port == 0 && match<op<"Relu|Clip|Pad">>(use.node));
}

/// The uses that one look ahead may visit, which keeps lowering linear.
inline constexpr std::size_t look_ahead_limit = 256;

/// The uses at which a value arrives after any number of steps for which `passes` holds, except
/// those that need only its shape. Nothing if there are too many.
template <std::predicate<Use> Passes>
std::optional<std::vector<Use>> destinations(Value start, const Passes& passes) {
  std::vector<Use> ends;
  std::vector<Value> pending{start};
  std::set<NodeId> seen;
  for (std::size_t visits = 0; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (visits += value.use_count(); visits > look_ahead_limit) {
      return std::nullopt;
    }
    for (std::size_t index = 0; index < value.use_count(); ++index) {
      const Use use = value.use(index);
      if (use.node && passes(use)) {
        append(pending,
               seen.insert(use.node.id()).second ? use.node.outputs() : std::vector<Value>());
      } else if (!use.node.is("Shape") && !use.node.is("Size")) {
        ends.push_back(use);
      }
    }
  }
  return ends;
}

/// The grid onto which every use of a value rounds it. Rounding it at once then changes nothing.
inline std::optional<Grid> closing_grid(Value value) {
  std::optional<Grid> common;
  for (const Use use : destinations(value, commutes_with_q).value_or(std::vector<Use>())) {
    const bool closes = use.port == 0 && use.node.is("QuantizeLinear") &&
                        use.node.input(0).element_type() == ElementType::float32;
    const auto grid = closes ? activation_grid(use.node) : std::nullopt;
    if (!grid || (common && common->in(grid->type) != *grid)) {
      return std::nullopt;
    }
    common = grid;
  }
  return common;
}

inline constexpr Obstacle not_closed =
    "not every use of its result quantizes it to 8 bits with one and the same scale";

} // namespace qfuse::detail::lowering
