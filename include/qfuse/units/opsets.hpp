// The definitions of raising opsets.
#pragma once

#include "qfuse/model/opsets/opset.hpp"

#include <cstdint>

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template void qfuse::raise_opset(Model&, std::int64_t);
template void qfuse::detail::require_opset(Model&, std::int64_t);
#endif
