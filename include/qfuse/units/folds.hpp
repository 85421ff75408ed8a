// The definitions of the folds that quantizing needs.
#pragma once

#include "qfuse/evaluate/constants-inl.hpp"
#include "qfuse/simplify/fold_batch_norm.hpp"
#include "qfuse/simplify/fold_constants.hpp"

#include <cstdint>

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::RewriteReport qfuse::detail::fold_constants(Model&, RewriteOptions, std::int64_t);
template qfuse::RewriteReport qfuse::detail::fold_scale_and_bias(Model&);
#endif
