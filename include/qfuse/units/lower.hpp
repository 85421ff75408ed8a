// The definitions of `lower`.
#pragma once

#include "qfuse/targets/onnxruntime/lower/lower.hpp"

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::LowerReport qfuse::lower(Model&, const LowerOptions&);
#endif
