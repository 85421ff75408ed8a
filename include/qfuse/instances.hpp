// The templates that QFUSE_IMPLEMENTATION compiles for the other units of a program.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/autotune/api.hpp"
#include "qfuse/fusions/api.hpp"
#include "qfuse/lower/api.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/simplify/api.hpp"
#include "qfuse/targets/api.hpp"

#if defined(QFUSE_IMPLEMENTATION)
#define QFUSE_INSTANCE template
#elif defined(QFUSE_SEPARATE_COMPILATION)
#define QFUSE_INSTANCE extern template
#endif

#ifdef QFUSE_INSTANCE
namespace qfuse {

QFUSE_INSTANCE RewriteReport simplify(Model&, const SimplifyOptions&);
QFUSE_INSTANCE void infer_symbolic_shapes(Model&);
QFUSE_INSTANCE RewriteReport fuse_transformers(Model&);
QFUSE_INSTANCE LowerReport lower(Model&, const LowerOptions&);

QFUSE_INSTANCE Target basic_target(std::string, Format);
QFUSE_INSTANCE Target onnxruntime_cpu();
QFUSE_INSTANCE Target tensorrt();
QFUSE_INSTANCE Target dla();
QFUSE_INSTANCE Target target_named(std::string_view);
QFUSE_INSTANCE Placement place(Model, const Target&, const PlanOptions&);
QFUSE_INSTANCE std::string to_table(const Placement&);
QFUSE_INSTANCE std::string to_json(const Placement&);
QFUSE_INSTANCE void allow_gaps(Ranges&, const Placement&);
QFUSE_INSTANCE Model apply_plan(Model, const Plan&, const Target&, const Ranges&);
QFUSE_INSTANCE Quantized quantize(Model, const Ranges&, const Target&, const PlanOptions&);
QFUSE_INSTANCE Quantized quantize(Model, const Target&, const PlanOptions&);
QFUSE_INSTANCE Calibrated quantize(Model, const Statistics&, const QuantizeOptions&);

namespace detail {

QFUSE_INSTANCE Calibrated quantize_with(Model, const AnyRunner&, const AnySource&,
                                        const QuantizeOptions&);
QFUSE_INSTANCE Placement place_with(Model, const AnyRunner&, const AnySource&,
                                    const QuantizeOptions&);
QFUSE_INSTANCE Calibrated quantize_stored(Model, StoredRanges, const AnyRunner&, const AnySource&,
                                          const QuantizeOptions&);
QFUSE_INSTANCE Statistics calibrate_with(Model, const AnyRunner&, const AnySource&,
                                         const CalibrateOptions&);

namespace tuning {

QFUSE_INSTANCE Tuned tune_on_samples(const Model&, const AnyRunner&, const AnySource&, AnyBenchmark,
                                     const QuantizeOptions&, const SearchOptions&);
QFUSE_INSTANCE Tuned tune_on_stored(const Model&, StoredRanges, const AnyRunner*, const AnySource&,
                                    AnyBenchmark, const QuantizeOptions&, const SearchOptions&);

} // namespace tuning
} // namespace detail
} // namespace qfuse
#undef QFUSE_INSTANCE
#endif
