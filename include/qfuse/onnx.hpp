// The engine, and ONNX models: loading, saving, shapes, opsets and local functions. It needs onnx
// and protobuf too.
#pragma once

#include "qfuse/engine.hpp"
#include "qfuse/model/api.hpp"
#include "qfuse/model/files/output.hpp"
#include "qfuse/model/functions/functions.hpp"
#include "qfuse/model/opsets/kernel_gaps.hpp"

#if defined(QFUSE_IMPLEMENTATION) || !defined(QFUSE_SEPARATE_COMPILATION)
#include "qfuse/units/model.hpp"
#include "qfuse/units/opsets.hpp"
#undef QFUSE_INLINE
#endif

#include "qfuse/support/compiler_end.hpp"
