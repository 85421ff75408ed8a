// ONNX Runtime's CPU provider as a Runner. Opt-in: link qfuse::onnxruntime.
//
// Where QFUSE_SEPARATE_ONNXRUNTIME is defined, one unit must include onnxruntime-inl.hpp.
#pragma once

#include "qfuse/runtime/runner.hpp"

#include <cstddef>
#include <filesystem>
#include <memory>
#include <vector>

namespace qfuse {
namespace detail {

struct OnnxRuntimeSession {
  class Loaded;
  std::shared_ptr<Loaded> loaded;

  /// The results refer to the runtime's buffers, and keep the session alive. A sequence or a map
  /// comes as one vector of all its elements, and an empty optional as a vector of none. What
  /// cannot be had, such as a sparse tensor, comes as `Tensor{}`.
  std::vector<Tensor> run(const Feed& feed) const; // NOLINT(modernize-use-nodiscard)
};

} // namespace detail

/// ONNX Runtime with the operators of some shared libraries besides its own.
class OnnxRuntimeWithOps {
public:
  OnnxRuntimeWithOps() = default;

  /// Loads the libraries, which runs their code. Throws `RunError` for one that cannot be used.
  explicit OnnxRuntimeWithOps(std::vector<std::filesystem::path> libraries);

  /// A copy that computes what a processor with VNNI would. On other x86 processors it takes slower
  /// kernels, whose sums do not saturate. Use it for a target whose `Format::saturates` is false.
  [[nodiscard]] OnnxRuntimeWithOps without_saturation() const {
    OnnxRuntimeWithOps copy = *this;
    copy.may_saturate_ = false;
    return copy;
  }

  [[nodiscard]] detail::OnnxRuntimeSession open(const Model& model,
                                                const SessionOptions& options = {}) const;

  /// How many convolutions and products run with an integer kernel once the runtime has made its
  /// default fusions, those in bodies included.
  [[nodiscard]] std::size_t integer_layers(const Model& model) const;

private:
  std::vector<std::filesystem::path> libraries_;
  bool may_saturate_ = true;
};

/// The same with only the runtime's own operators.
struct OnnxRuntime {
  [[nodiscard]] static detail::OnnxRuntimeSession open(const Model& model,
                                                       const SessionOptions& options = {}) {
    return OnnxRuntimeWithOps().open(model, options);
  }

  [[nodiscard]] static std::size_t integer_layers(const Model& model) {
    return OnnxRuntimeWithOps().integer_layers(model);
  }
};

} // namespace qfuse

#ifndef QFUSE_SEPARATE_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime-inl.hpp"
#endif
