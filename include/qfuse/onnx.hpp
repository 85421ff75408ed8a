// The engine, and ONNX models: loading, saving, shapes, opsets and local functions. It needs onnx
// and protobuf too.
#pragma once

#include "qfuse/engine.hpp"
#include "qfuse/model/api.hpp"
#include "qfuse/model/functions.hpp"
#include "qfuse/model/kernel_gaps.hpp"
#include "qfuse/model/output.hpp"

#if defined(QFUSE_IMPLEMENTATION) || !defined(QFUSE_SEPARATE_COMPILATION)
#include "qfuse/model/api-inl.hpp"
#include "qfuse/model/functions-inl.hpp"
#include "qfuse/model/kernel_gaps-inl.hpp"
#include "qfuse/model/opset.hpp"
#include "qfuse/model/output-inl.hpp"
#include "qfuse/model/text-inl.hpp"
#undef QFUSE_INLINE
#endif

#if defined(QFUSE_IMPLEMENTATION)
template void qfuse::raise_opset(Model&, std::int64_t);
#elif defined(QFUSE_SEPARATE_COMPILATION)
extern template void qfuse::raise_opset(Model&, std::int64_t);
#endif
