// The folds that quantizing and lowering need too, declared apart from their rules.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <cstdint>

namespace qfuse::detail {

/// The bytes that `simplify` and `lower` may add, besides a share of the weights.
inline constexpr std::int64_t usual_allowance = std::int64_t{1} << 21;
/// The same before quantizing, which has to end with a smaller file. The runtime folds the rest as
/// it loads the model.
inline constexpr std::int64_t quantizing_allowance = std::int64_t{1} << 10;

/// Replaces nodes whose results are known by constants, which take the names of those results.
template <IsModel M>
RewriteReport fold_constants(M& model, RewriteOptions options = {},
                             std::int64_t allowance = usual_allowance);

/// Folds BatchNormalization, Mul and Add by channel, and Gemm's alpha and beta into float32 layers.
/// A MatMul of two matrices that gains a bias becomes a Gemm.
template <IsModel M> RewriteReport fold_scale_and_bias(M& model);

} // namespace qfuse::detail
