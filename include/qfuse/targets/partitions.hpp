// Rules for a runtime that runs a quantized layer and the float operators after it as one kernel.
// Q/DQ goes on the inputs of such a partition, and never inside it.
#pragma once

#include "qfuse/plan/actions.hpp"
#include "qfuse/targets/patterns.hpp"
#include "qfuse/targets/residual.hpp"

#include <cstddef>

namespace qfuse {
namespace detail {

inline bool is_in_partition(Node node, const Planner& plan) {
  return static_cast<bool>(plan.partition(node));
}
inline bool has_backbone(Node node, const Planner& plan) {
  return static_cast<bool>(plan.backbone(node));
}
inline bool have_one_partition(Node a, Node b, const Planner& plan) {
  return plan.partition(a) == plan.partition(b);
}
inline bool continues_backbone(Node node, Node from, const Planner& plan) {
  return plan.backbone(node) == plan.partition(from);
}

/// Whether all of a node's data comes from the partition of `from`, and more can be fused into
/// that. Shapes and indices are not data.
inline bool reads_only(Node node, Node from, const Planner& plan) {
  for (std::size_t port = 0; port < node.input_count(); ++port) {
    const Value input = node.input(port);
    const Node source = input.producer();
    if (input && input.constant() == nullptr && !plan.has(source, Fact::shape_arithmetic) &&
        (plan.has(source, Fact::ends_partition) || !have_one_partition(source, from, plan))) {
      return false;
    }
  }
  return true;
}

} // namespace detail

namespace builtin {

using in_partition = any_op<where<detail::is_in_partition, "a node in a partition">>;
using in_backbone = any_op<where<detail::has_backbone, "a node in a backbone">>;

/// Makes the root the head of a new partition.
struct StartPartition {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.fuse(match.root(), match.root());
    plan.mark(match.root(), Fact::quantized);
    plan.mark(match.root(), Fact::after_quantized);
  }
};

/// A "node" that matches P, and whose data all comes from the partition of the node "from".
template <Pattern P>
using fed_by_partition =
    such_that<all_of<P, as<"node", any_op<some_input<as<"from", in_partition>>>>>,
              detail::reads_only, "node", "from">;

/// The same, where that partition's head is the one of the node's backbone.
using backbone_step =
    such_that<fed_by_partition<in_backbone>, detail::continues_backbone, "node", "from">;

/// Fuses the root into the partition of the capture "from".
struct JoinPartition {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.fuse(match.root(), plan.partition(match["from"_c]));
    plan.mark(match.root(), Fact::after_quantized);
  }
};

/// An Add of a "branch", which ends a backbone, and of a "skip" connection around that.
using residual_add =
    such_that<as<"add", op<"Add", either_order<as<"branch", in_backbone>, as<"skip", any_op<>>>>>,
              detail::is_residual, "add", "branch", "skip">;

/// Quantizes the skip connection, and fuses the Add into the branch's kernel, which it ends.
struct FuseResidual {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node add = match.root();
    const Node skip = match["skip"_c];
    const Node head = plan.backbone(match["branch"_c]);
    if (!plan.has(head, Fact::quantized) ||
        !(skip.is("DequantizeLinear") ||
          plan.quantize_input(add, add.input(0).producer() == skip ? 0 : 1))) {
      return false;
    }
    plan.fuse(add, head);
    plan.mark(add, Fact::after_quantized);
    plan.mark(add, Fact::ends_partition);
    return true;
  }
};

} // namespace builtin
} // namespace qfuse
