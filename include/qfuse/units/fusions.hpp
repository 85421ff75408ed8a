// The definitions of the transformer fusions.
#pragma once

#include "qfuse/fusions/transformers.hpp"

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::RewriteReport qfuse::fuse_transformers(Model&);
#endif
