// The definitions of the folds and the symbolic shapes that quantizing needs.
#pragma once

#include "qfuse/evaluate/constants-inl.hpp"
#include "qfuse/shapes/symbolic_shapes.hpp"
#include "qfuse/simplify/fold_batch_norm.hpp"
#include "qfuse/simplify/fold_constants.hpp"

#include <cstdint>

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::RewriteReport qfuse::detail::fold_constants(Model&, RewriteOptions, std::int64_t);
template qfuse::RewriteReport qfuse::detail::fold_scale_and_bias(Model&);
template void qfuse::infer_symbolic_shapes(Model&);
#endif
