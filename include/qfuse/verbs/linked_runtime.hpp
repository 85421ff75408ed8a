// The ONNX Runtime that the command is linked with, if any.
#pragma once

#include "qfuse/verbs/caller.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <memory>
#include <optional>

namespace qfuse::command::detail {

#ifdef QFUSE_HAS_ONNXRUNTIME
inline constexpr bool has_linked_runtime = true;
#else
inline constexpr bool has_linked_runtime = false;
#endif

inline Runtime linked_runtime([[maybe_unused]] const RuntimeOptions& options) {
#ifdef QFUSE_HAS_ONNXRUNTIME
  const OnnxRuntimeWithOps loaded(options.custom_ops);
  const OnnxRuntimeWithOps runtime = options.may_saturate ? loaded : loaded.without_saturation();
  return {[runtime](const Model& model, const SessionOptions& chosen) {
            using Opened = decltype(runtime.open(model, chosen));
            const auto session = std::make_shared<Opened>(runtime.open(model, chosen));
            return Runtime::Session{[session](const Feed& feed) { return session->run(feed); }};
          },
          [runtime](const Model& model) { return runtime.integer_layers(model); }};
#else
  return {[](const Model& /*model*/, const SessionOptions& /*chosen*/) -> Runtime::Session {
            throw RunError(
                "this qfuse was built without ONNX Runtime, so it cannot run a model; build it "
                "with that, or quantize from " +
                Spelling::of("calibration-stats") + " or " + Spelling::of("calibration-cache"));
          },
          [](const Model& /*model*/) { return std::nullopt; }};
#endif
}

} // namespace qfuse::command::detail
