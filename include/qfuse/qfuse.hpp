// All of qfuse that needs only Boost, onnx and protobuf. A unit that only loads, rewrites and saves
// models compiles much faster with QFUSE_REWRITING_ONLY defined.
#pragma once

#include "qfuse/model/load.hpp"
#include "qfuse/model/op_classes.hpp"
#include "qfuse/model/save.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/support/version.hpp"

#ifndef QFUSE_REWRITING_ONLY
#include "qfuse/autotune/autotune.hpp"
#include "qfuse/calibrate/cache.hpp"
#include "qfuse/calibrate/calibrate.hpp"
#include "qfuse/passes/lower.hpp"
#include "qfuse/passes/simplify.hpp"
#include "qfuse/quantize/explain.hpp"
#include "qfuse/quantize/picture.hpp"
#include "qfuse/quantize/quantize.hpp"
#endif
