// The library, and the private templates that the command and the tests would otherwise compile
// again.
#pragma once

#include "qfuse/autotune/autotune.hpp"
#include "qfuse/qfuse.hpp"
#include "qfuse/quantize/placement.hpp"
#include "qfuse/simplify/fold_batch_norm.hpp"

#ifdef QFUSE_INSTANCE
namespace qfuse::detail {

QFUSE_INSTANCE Model normalized(Model);
QFUSE_INSTANCE Plan make_plan(const Model&, const Target&, const PlanOptions&,
                              std::span<const NodeId>);
QFUSE_INSTANCE void require_opset(Model&, std::int64_t);
QFUSE_INSTANCE RewriteReport fold_constants(Model&, RewriteOptions);
QFUSE_INSTANCE RewriteReport fold_scale_and_bias(Model&);
QFUSE_INSTANCE Tuned tuning::tune(const Model&, const Target&, const RangeSource&, const Harness*,
                                  AnyBenchmark, const QuantizeOptions&, const SearchOptions&);

} // namespace qfuse::detail
#endif
