// The rule sets that the command and the tests share, compiled once. Rules are templates, so
// without this each unit that uses one would compile it again. A large program can do the same.
#pragma once

#include "qfuse/calibrate/calibrate.hpp"
#include "qfuse/passes/lower.hpp"
#include "qfuse/passes/simplify.hpp"
#include "qfuse/quantize/quantize.hpp"

namespace qfuse {

extern template Target basic_target<Target>(std::string, Format);
extern template Target tensorrt<Target>();
extern template Target dla<Target>();
extern template Target onnxruntime_cpu<Target>();

extern template Placement place<Model>(Model, const Target&, const PlanOptions&);
extern template Model apply_plan<Model>(Model, const Plan&, const Target&, const Ranges&);
extern template Model detail::normalized<Model>(Model);
extern template Plan detail::make_plan<Model>(const Model&, const Target&, const PlanOptions&,
                                              std::span<const NodeId>);
extern template void detail::require_opset<Model>(Model&, std::int64_t);
extern template RewriteReport detail::fold_constants<Model>(Model&, RewriteOptions);
extern template RewriteReport detail::fold_scale_and_bias<Model>(Model&);

extern template RewriteReport simplify<Model>(Model&, const SimplifyOptions&);
extern template LowerReport lower<Model>(Model&, const LowerOptions&);
extern template Calibrated detail::refine<Model>(const Workbench&, const Model&, const Target&,
                                                 const QuantizeOptions&);

} // namespace qfuse
