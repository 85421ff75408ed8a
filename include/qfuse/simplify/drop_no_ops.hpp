// Removes nodes that change nothing, and then whatever no output needs.
#pragma once

#include "qfuse/evaluate/evaluate.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>

namespace qfuse::detail {
namespace no_ops {

using namespace pattern;

inline bool reduces_nothing(Node node) {
  if (list_operand(node, "axes", 1, Ints{}) == Ints{} &&
      node.attribute<std::int64_t>("noop_with_empty_axes", 0) != 0) {
    return true;
  }
  const auto axes = reduced_axes(node);
  return axes && node.attribute<std::int64_t>("keepdims", 1) != 0 &&
         std::all_of(axes->begin(), axes->end(),
                     [&](std::int64_t axis) { return node.input(0).extent(axis) == 1; });
}

/// Before opset 7, Dropout trains unless it is told not to.
inline bool is_inferring(Node dropout) {
  return dropout.opset() >= 7 || dropout.attribute<std::int64_t>("is_test", 0) != 0;
}

inline bool keeps_its_shape(Node reshape) {
  const Value data = reshape.input(0);
  const auto& from = data.shape();
  return from && evaluate::reshape_target(reshape, *from) == from;
}

inline bool keeps_its_axes(Node transpose) {
  const auto perm = permutation(transpose);
  return perm && is_identity(*perm);
}

inline bool pads_nothing(Node pad) {
  const auto pads = list_operand(pad, "pads", 1);
  return pads && all_equal(*pads, 0);
}

inline bool takes_everything(Node slice) {
  const auto starts = list_operand(slice, "starts", 1);
  const auto ends = list_operand(slice, "ends", 2);
  if (!starts || !ends) {
    return false;
  }
  const auto axes = list_operand(slice, "axes", 3, consecutive(std::ssize(*starts)));
  const auto steps = list_operand(slice, "steps", 4, Ints{});
  bool whole = axes && steps && all_equal(*steps, 1) && axes->size() == starts->size() &&
               ends->size() == starts->size();
  for (std::size_t i = 0; whole && i < axes->size(); ++i) {
    const std::int64_t extent = slice.input(0).extent((*axes)[i]);
    const std::int64_t most = extent == dynamic ? limits::tensor_elements : extent;
    whole = ((*starts)[i] == 0 || (*starts)[i] <= -most) && (*ends)[i] >= most;
  }
  return whole;
}

inline bool keeps_its_type(Node cast) {
  const ElementType to = cast.is("Cast")
                             ? element_type_numbered(cast.attribute<std::int64_t>("to", 0))
                             : cast.input(1).element_type();
  // A cast to an 8-bit float saturates infinities, even those of the same type.
  return to == cast.input(0).element_type() && to != ElementType::unknown &&
         to <= ElementType::bfloat16;
}

inline bool is_dead(Node node) { return node.output().use_count() == 0 && has_one_result(node); }

/// f(x) = x
template <FixedString Name, Pattern P>
inline constexpr auto no_op = rule<Name, all_of<P, input<0, as<"x">>>, as<"x">>;

/// Rules are matched at nodes, so a constant that nothing ever read is beyond them.
inline std::size_t drop_unused_constants(Graph& graph) {
  std::size_t dropped = 0;
  Transaction edit(graph);
  for (const Node node : graph.nodes()) {
    change_bodies(edit, node, [&](Graph& body) {
      const std::size_t within = drop_unused_constants(body);
      dropped += within;
      return within != 0;
    });
  }
  for (Id id = 0; id < graph.id_limit(); ++id) {
    const Value value = graph[static_cast<ValueId>(id)];
    if (value.constant() != nullptr && value.use_count() == 0 &&
        Access::vertex(value).role == Role::stored) {
      edit.journal().suspect(id);
      ++dropped;
    }
  }
  edit.commit();
  return dropped;
}

template <IsModel M> auto rule_set() {
  using idle_dropout =
      op<"Dropout", input<2, absent_or<splat<0>>>, where<is_inferring>, where<has_one_result>>;
  // ReduceL1, L2, SumSquare and LogSum change even a single element.
  using idle_reduction =
      op<"ReduceMean|ReduceMax|ReduceMin|ReduceSum|ReduceProd", where<reduces_nothing>>;
  return rules(rule<"drop-dead-node", any_op<where<is_dead>>>(
                   [](const auto& match, Editor& edit) { edit.erase(match.root()); }),
               no_op<"drop-identity", op<"Identity">>, no_op<"drop-dropout", idle_dropout>,
               no_op<"drop-reduction", idle_reduction>,
               no_op<"drop-reshape", op<"Reshape", where<keeps_its_shape>>>,
               no_op<"drop-transpose", op<"Transpose", where<keeps_its_axes>>>,
               no_op<"drop-pad", op<"Pad", where<pads_nothing>>>,
               no_op<"drop-slice", op<"Slice", where<takes_everything>>>,
               no_op<"drop-cast", op<"Cast|CastLike", where<keeps_its_type>>>,
               no_op<"drop-concat", op<"Concat", any>>);
}

} // namespace no_ops

template <IsModel M> RewriteReport drop_no_ops(M& model) {
  RewriteReport report = rewrite(model.graph, no_ops::rule_set<M>());
  if (const std::size_t dropped = no_ops::drop_unused_constants(model.graph); dropped != 0) {
    report.fired["drop-unused-constant"] = dropped;
  }
  return report;
}

} // namespace qfuse::detail
