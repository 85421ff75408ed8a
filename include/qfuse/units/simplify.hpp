// The definitions of `simplify`.
#pragma once

#include "qfuse/shapes/symbolic_shapes.hpp"
#include "qfuse/simplify/api-inl.hpp"

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::RewriteReport qfuse::simplify(Model&, const SimplifyOptions&);
template void qfuse::infer_symbolic_shapes(Model&);
#endif
