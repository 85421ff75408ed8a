#include "prebuilt.hpp"

namespace qfuse {

template Placement place<Model>(Model, const Target&, const PlanOptions&);
template Model apply_plan<Model>(Model, const Plan&, const Target&, const Ranges&);
template Model detail::normalized<Model>(Model);
template Plan detail::make_plan<Model>(const Model&, const Target&, const PlanOptions&,
                                       std::span<const NodeId>);
template void detail::require_opset<Model>(Model&, std::int64_t);
template RewriteReport detail::fold_constants<Model>(Model&, RewriteOptions);
template RewriteReport detail::fold_scale_and_bias<Model>(Model&);

template RewriteReport simplify<Model>(Model&, const SimplifyOptions&);
template LowerReport lower<Model>(Model&, const LowerOptions&);

} // namespace qfuse
