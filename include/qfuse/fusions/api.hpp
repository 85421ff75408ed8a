// Fusing transformers for ONNX Runtime: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/report.hpp"

namespace qfuse {

/// Simplifies a model, and turns its normalizations, GELUs, attention and rotary embeddings into
/// single operators, some of them ONNX Runtime's own. It raises the opset where a fusion needs it:
/// to 17 for LayerNormalization, and to 23 for RMSNormalization and RotaryEmbedding.
template <IsModel M> RewriteReport fuse_transformers(M& model);

/// Only its normalizations and GELUs, for a runtime that lacks ONNX Runtime's other fused
/// operators.
template <IsModel M> RewriteReport fuse_norms_and_gelu(M& model);

/// For a traced decoder with a cache, whose attention becomes GroupQueryAttention in the
/// runs of a single token, with Q, K and V from one product. Any other model stays as it is.
template <IsModel M> RewriteReport fuse_decoder(M& model);

} // namespace qfuse
