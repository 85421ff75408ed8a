// All of qfuse that needs only Boost, onnx and protobuf. A program that defines
// QFUSE_SEPARATE_COMPILATION, and QFUSE_IMPLEMENTATION in one unit, compiles it only once.
#pragma once

#include "qfuse/autotune/api.hpp"
#include "qfuse/calibrate/api.hpp"
#include "qfuse/model/api.hpp"
#include "qfuse/model/op_classes.hpp"
#include "qfuse/passes/api.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/support/version.hpp"

#if QFUSE_DEFINITIONS
#include "qfuse/autotune/autotune.hpp"
#include "qfuse/calibrate/cache.hpp"
#include "qfuse/calibrate/calibrate.hpp"
#include "qfuse/calibrate/compare.hpp"
#include "qfuse/calibrate/statistics_file.hpp"
#include "qfuse/calibrate/summary.hpp"
#include "qfuse/calibrate/summary_json.hpp"
#include "qfuse/model/load.hpp"
#include "qfuse/model/save.hpp"
#include "qfuse/passes/lower.hpp"
#include "qfuse/passes/simplify.hpp"
#include "qfuse/quantize/explain.hpp"
#include "qfuse/quantize/picture.hpp"
#include "qfuse/quantize/quantize.hpp"
#endif

#include "qfuse/instances.hpp"
