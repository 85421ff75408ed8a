// Lowering Q/DQ to integer operators: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/report.hpp"

#include <string>
#include <vector>

namespace qfuse {

struct LowerOptions {
  /// Run integer convolutions and pools in NHWC. Needs ONNX Runtime's own operators.
  bool channels_last = false;
  /// Emit nothing from the domain com.microsoft.
  bool standard_only = false;
  /// Store all weights as uint8 where activations are, which is slower.
  bool unsigned_weights = false;
  /// The processor may lack VNNI. There a pair of products of uint8 and int8 can saturate, so
  /// weights that are large enough for that are stored as uint8.
  bool saturates = true;
};

struct LowerReport {
  /// A node that reads a DequantizeLinear and still computes in float.
  struct FloatNode {
    /// Its name, or else that of its first output.
    std::string name;
    std::string op;
    std::string reason;
  };

  RewriteReport rewrites;
  /// Producers first.
  std::vector<FloatNode> left_in_float;
};

/// Replaces each group of operators between DequantizeLinear and QuantizeLinear by integer
/// operators. What has no integer form stays, and is listed. The model keeps its opset, and its
/// inputs and outputs.
template <IsModel M> LowerReport lower(M& model, const LowerOptions& options = {});

} // namespace qfuse
