// What `lower` may emit.
#pragma once

namespace qfuse {

struct LowerOptions {
  /// Run integer convolutions and pools in NHWC. Needs ONNX Runtime's own operators.
  bool channels_last = false;
  /// Emit nothing from the domain com.microsoft.
  bool standard_only = false;
  /// Store weights as uint8 where activations are. That is slower, but on x86 without VNNI a sum
  /// of products of uint8 and full-range int8 can saturate.
  bool unsigned_weights = false;
};

} // namespace qfuse
