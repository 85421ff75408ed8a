// All of qfuse that needs only Boost, onnx and protobuf.
#pragma once

#include "qfuse/autotune/autotune.hpp"
#include "qfuse/calibrate/cache.hpp"
#include "qfuse/calibrate/calibrate.hpp"
#include "qfuse/model/load.hpp"
#include "qfuse/model/op_classes.hpp"
#include "qfuse/model/save.hpp"
#include "qfuse/passes/lower.hpp"
#include "qfuse/passes/simplify.hpp"
#include "qfuse/quantize/explain.hpp"
#include "qfuse/quantize/picture.hpp"
#include "qfuse/quantize/quantize.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/support/version.hpp"
