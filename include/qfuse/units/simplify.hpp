// The definitions of `simplify`.
#pragma once

#include "qfuse/simplify/api-inl.hpp"

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::RewriteReport qfuse::simplify(Model&, const SimplifyOptions&);
#endif
