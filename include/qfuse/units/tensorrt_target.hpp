// The definitions of the targets `tensorrt` and `dla`, and `target_named`.
#pragma once

#include "qfuse/targets/targets.hpp"
#include "qfuse/targets/tensorrt/target.hpp"

#include <string_view>

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::Target qfuse::tensorrt();
template qfuse::Target qfuse::dla();
template qfuse::Target qfuse::target_named(std::string_view);
#endif
