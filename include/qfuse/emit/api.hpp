// From a plan to a Q/DQ model: what a user calls.
#pragma once

#include "qfuse/plan/api.hpp"

namespace qfuse {

/// Gives each tensor that a placement needs, and `ranges` lacks, an empty range. The nodes around
/// it then stay float.
void allow_gaps(Ranges& ranges, const Placement& placement);

/// The Q/DQ model for a plan. `prepared` is the model that the plan was made for. `ranges` add to
/// the plan's own, and prevail over them.
Model apply_plan(Model prepared, const Plan& plan, const Target& target, const Ranges& ranges = {});

namespace detail {

/// `apply_plan`, but all that is not quantized keeps its type.
Model insert_pairs(Model prepared, const Plan& plan, const Target& target, const Ranges& ranges);

/// Refuses a format whose high precision cannot be had, and says whether it has 16 bits.
bool has_half_precision(const Target& target);

/// Gives what is not quantized the format's high precision. `peaks` has the extremes of as many
/// activations as are known. Ids and the names of nodes stay.
void convert_to_half(Model& model, const Format& format, const Ranges& peaks);

/// A copy, only for measuring, in which each node computes in float32 and rounds its result to
/// `type`. ONNX Runtime has no bfloat16 kernels, and hides overflow in float16 by not rounding
/// between nodes.
Model as_rounded(Model model, ElementType type);

} // namespace detail
} // namespace qfuse
