// The definitions of the target `onnxruntime`.
#pragma once

#include "qfuse/targets/onnxruntime/rates-inl.hpp"
#include "qfuse/targets/onnxruntime/target.hpp"

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::Target qfuse::onnxruntime_cpu();
#endif
