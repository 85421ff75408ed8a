// All of qfuse but its adapters and its command. A program that defines
// QFUSE_SEPARATE_COMPILATION, and QFUSE_IMPLEMENTATION in one unit, compiles it only once.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/autotune/api.hpp"
#include "qfuse/calibrate/api.hpp"
#include "qfuse/fusions/api.hpp"
#include "qfuse/lower/api.hpp"
#include "qfuse/onnx.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/runtime/checked_rewrite.hpp"
#include "qfuse/runtime/verify.hpp"
#include "qfuse/simplify/api.hpp"
#include "qfuse/simplify/constants.hpp"
#include "qfuse/targets/api.hpp"

#if defined(QFUSE_IMPLEMENTATION) || !defined(QFUSE_SEPARATE_COMPILATION)
#include "qfuse/accuracy/comparison-inl.hpp"
#include "qfuse/accuracy/comparison_json-inl.hpp"
#include "qfuse/accuracy/quantize.hpp"
#include "qfuse/accuracy/summary-inl.hpp"
#include "qfuse/accuracy/summary_json-inl.hpp"
#include "qfuse/autotune/api-inl.hpp"
#include "qfuse/autotune/autotune.hpp"
#include "qfuse/calibrate/api-inl.hpp"
#include "qfuse/calibrate/calibrate.hpp"
#include "qfuse/calibrate/distribution-inl.hpp"
#include "qfuse/fusions/transformers.hpp"
#include "qfuse/lower/lower.hpp"
#include "qfuse/quantize/explain.hpp"
#include "qfuse/quantize/picture-inl.hpp"
#include "qfuse/quantize/planner-inl.hpp"
#include "qfuse/quantize/quantize.hpp"
#include "qfuse/quantize/target-inl.hpp"
#include "qfuse/runtime/checked_rewrite-inl.hpp"
#include "qfuse/runtime/source-inl.hpp"
#include "qfuse/runtime/verify-inl.hpp"
#include "qfuse/simplify/api-inl.hpp"
#include "qfuse/simplify/constants-inl.hpp"
#include "qfuse/simplify/symbolic_shapes.hpp"
#include "qfuse/targets/targets.hpp"
#undef QFUSE_INLINE
#endif

#include "qfuse/instances.hpp"
