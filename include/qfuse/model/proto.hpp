// onnx's messages, with the macros that its headers need.
#pragma once

#ifndef ONNX_ML
#define ONNX_ML 1
#endif
#ifndef ONNX_NAMESPACE
#define ONNX_NAMESPACE onnx
#endif

#include <onnx/onnx_pb.h>

namespace qfuse::detail {

namespace onnx = ::ONNX_NAMESPACE;

} // namespace qfuse::detail
