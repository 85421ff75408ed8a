// All of qfuse but its adapters and its command. Under QFUSE_SEPARATE_COMPILATION it only declares.
// Then each header of units/ is compiled once, or one unit defines QFUSE_IMPLEMENTATION for all.
#pragma once

#include "qfuse/autotune/api.hpp"
#include "qfuse/calibrate/api.hpp"
#include "qfuse/evaluate/constants.hpp"
#include "qfuse/fusions/api.hpp"
#include "qfuse/measure/comparison.hpp"
#include "qfuse/onnx.hpp"
#include "qfuse/page/api.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/quantize/loaders.hpp"
#include "qfuse/rewrite/branches.hpp"
#include "qfuse/runtime/checked_rewrite.hpp"
#include "qfuse/runtime/decoders.hpp"
#include "qfuse/simplify/api.hpp"
#include "qfuse/support/spelling.hpp"
#include "qfuse/targets/api.hpp"
#include "qfuse/targets/onnxruntime/lower/api.hpp"
#include "qfuse/verify/api.hpp"

#if defined(QFUSE_IMPLEMENTATION) || !defined(QFUSE_SEPARATE_COMPILATION)
#include "qfuse/units/autotune.hpp"
#include "qfuse/units/checks.hpp"
#include "qfuse/units/emit.hpp"
#include "qfuse/units/folds.hpp"
#include "qfuse/units/fusions.hpp"
#include "qfuse/units/lower.hpp"
#include "qfuse/units/onnxruntime_target.hpp"
#include "qfuse/units/pipeline.hpp"
#include "qfuse/units/plan.hpp"
#include "qfuse/units/qnn_target.hpp"
#include "qfuse/units/reports.hpp"
#include "qfuse/units/simplify.hpp"
#include "qfuse/units/steps.hpp"
#include "qfuse/units/tensorrt_target.hpp"
#include "qfuse/units/verify.hpp"
#undef QFUSE_INLINE
#endif

#include "qfuse/support/compiler_end.hpp"
