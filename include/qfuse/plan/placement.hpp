// The parts of `place` that the pipeline and the autotuner call by themselves.
#pragma once

#include "qfuse/plan/api.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace qfuse::detail {

/// Precisions that steps give to nodes, in place of those that the options and the rules would.
using Precisions = std::map<NodeAt, Decided<Precision>>;

/// Refuses modes that the target lacks, and a block size that none of them has.
void check_modes(const Target& target, const PlanOptions& options);

/// Refuses a name that is no type of ONNX or of one of these nodes.
void check_op_type(const std::vector<Node>& nodes, const std::string& type);

inline bool has_type(Node node, const std::vector<std::string>& types) {
  return std::ranges::any_of(types, [op = node.op()](const std::string& type) {
    return type == op.type() || type == op.name();
  });
}

/// Whether the user has listed what is to be quantized.
inline bool lists_nodes(const PlanOptions& options) {
  return !options.nodes_to_quantize.empty() || !options.op_types_to_quantize.empty();
}

/// Removes Casts from float16 to float16, and spells out a CastLike to it.
void drop_idle_casts(Model& model);

/// What all targets need: Q/DQ with an axis, weights as constants, and a name for every value.
/// Values that survive keep their names, so that ranges can be keyed by them.
Model normalized(Model model);

/// Notes in a model's metadata that qfuse made it, for which target and in which mode.
void stamp(Model& model, const Target& target, const std::string& mode);

/// Gives the planner of a main graph what the user's lists and modes say.
void apply_selection(const Model& model, const PlanOptions& options, Planner& plan);

/// Runs a target's rules on a prepared model, and on its bodies if the target wants that.
Plan make_plan(const Model& prepared, const Target& target, const PlanOptions& options = {},
               const Precisions& chosen = {});

} // namespace qfuse::detail
