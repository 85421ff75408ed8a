// The definitions of the target `qnn`.
#pragma once

#include "qfuse/targets/qnn/target.hpp"

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::Target qfuse::qnn(int);
#endif
