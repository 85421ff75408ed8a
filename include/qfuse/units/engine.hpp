// The definitions of the engine.
#pragma once

#include "qfuse/graph/attribute-inl.hpp"
#include "qfuse/graph/graph-inl.hpp"
#include "qfuse/graph/order-inl.hpp"
#include "qfuse/graph/storage-inl.hpp"
#include "qfuse/graph/symbol-inl.hpp"
#include "qfuse/graph/tensor-inl.hpp"
#include "qfuse/rewrite/driver-inl.hpp"
#include "qfuse/rewrite/editor-inl.hpp"
#include "qfuse/rewrite/matched_nodes-inl.hpp"
#include "qfuse/rewrite/near_misses-inl.hpp"
#include "qfuse/rewrite/report-inl.hpp"
#include "qfuse/rewrite/run_time_shape-inl.hpp"

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::Tensor qfuse::Tensor::cast(ElementType) const;
#endif
