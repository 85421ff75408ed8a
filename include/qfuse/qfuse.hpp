// All of qfuse that needs only Boost, onnx and protobuf. A program that defines
// QFUSE_SEPARATE_COMPILATION, and QFUSE_IMPLEMENTATION in one unit, compiles it only once.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/autotune/api.hpp"
#include "qfuse/calibrate/api.hpp"
#include "qfuse/lower/api.hpp"
#include "qfuse/model/api.hpp"
#include "qfuse/model/output.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/simplify/api.hpp"
#include "qfuse/support/version.hpp"
#include "qfuse/targets/api.hpp"

#if QFUSE_DEFINITIONS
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
#include "qfuse/lower/lower.hpp"
#include "qfuse/model/api-inl.hpp"
#include "qfuse/model/opset.hpp"
#include "qfuse/model/output-inl.hpp"
#include "qfuse/quantize/explain.hpp"
#include "qfuse/quantize/picture-inl.hpp"
#include "qfuse/quantize/planner-inl.hpp"
#include "qfuse/quantize/quantize.hpp"
#include "qfuse/quantize/target-inl.hpp"
#include "qfuse/runtime/source-inl.hpp"
#include "qfuse/simplify/api-inl.hpp"
#include "qfuse/targets/targets.hpp"
#endif

#include "qfuse/instances.hpp"
