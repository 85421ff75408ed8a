// The definitions of the transformer fusions.
#pragma once

#include "qfuse/fusions/transformers.hpp"
#include "qfuse/rewrite/branches-inl.hpp"

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::RewriteReport qfuse::fuse_transformers(Model&);
template qfuse::RewriteReport qfuse::fuse_norms_and_gelu(Model&);
template qfuse::RewriteReport qfuse::fuse_decoder(Model&);
#endif
