// The numbers that a runtime wants.
#pragma once

#include "qfuse/graph/type.hpp"

namespace qfuse {

/// Weights are always symmetric int8, with a scale for each output channel.
struct Format {
  /// int8 or uint8.
  ElementType activations = ElementType::int8;
  /// Whether 0 lies in the middle of an activation's integers.
  bool symmetric = true;
  /// Store a bias as int32, at the input's scale times the weight's.
  bool integer_bias = false;
  /// The runtime adds pairs of products in 16 bits, as x86 does without VNNI, so weights are kept
  /// small enough for that.
  bool saturates = false;
  /// Keep weights float behind a Q/DQ pair, for a runtime that wants to quantize them itself.
  bool float_weights = false;
  /// To judge a model for this target, let the runner optimize it. Otherwise it runs as written.
  bool run_optimized = false;
};

} // namespace qfuse
