// ONNX Runtime's CPU provider as a Runner. Opt-in: link qfuse::onnxruntime.
#pragma once

#include "qfuse/calibrate/runner.hpp"
#include "qfuse/model/save.hpp"
#include "qfuse/support/file.hpp"

#include <onnxruntime_cxx_api.h>

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

inline Ort::Env& onnxruntime_environment() {
  // Errors arrive as exceptions, and the library prints nothing. Never destroyed, so that it
  // outlives every session.
  static auto* environment = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "qfuse");
  return *environment;
}

class OnnxRuntimeSession {
public:
  OnnxRuntimeSession(const Model& model, const Ort::SessionOptions& options) {
    if (needs_external_data(export_model(model))) {
      folder_ = std::make_unique<TemporaryFolder>();
      const auto path = folder_->path() / "model.onnx";
      save(model, path);
      *session_ = Ort::Session(onnxruntime_environment(), path.c_str(), options);
    } else {
      const std::string bytes = serialize(model);
      *session_ = Ort::Session(onnxruntime_environment(), bytes.data(), bytes.size(), options);
    }
    for (const Value output : model.graph.outputs()) {
      outputs_.push_back(output.name());
    }
  }

  /// The results refer to the runtime's buffers, and keep the session alive.
  std::vector<Tensor> run(const Feed& feed) {
    try {
      return run_or_throw(feed);
    } catch (const Ort::Exception& error) {
      throw RunError("ONNX Runtime cannot run the model: " + printable(error.what()));
    }
  }

private:
  struct Result {
    std::shared_ptr<Ort::Session> session;
    Ort::Value value;
  };

  std::vector<Tensor> run_or_throw(const Feed& feed) {
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    std::vector<const char*> input_names;
    std::vector<Ort::Value> inputs;
    for (const auto& [name, tensor] : feed) {
      input_names.push_back(name.c_str());
      inputs.push_back(Ort::Value::CreateTensor(
          memory, const_cast<std::byte*>(tensor.bytes().data()), tensor.bytes().size(),
          tensor.shape().data(), tensor.shape().size(),
          static_cast<ONNXTensorElementDataType>(tensor.element_type())));
    }
    std::vector<const char*> output_names;
    output_names.reserve(outputs_.size());
    for (const std::string& name : outputs_) {
      output_names.push_back(name.c_str());
    }
    std::vector<Tensor> results;
    for (Ort::Value& value :
         session_->Run(Ort::RunOptions{nullptr}, input_names.data(), inputs.data(), inputs.size(),
                       output_names.data(), output_names.size())) {
      results.push_back(wrap(std::move(value), feed));
    }
    return results;
  }

  /// What is not a tensor of numbers, such as a sequence, becomes an empty `Tensor`.
  Tensor wrap(Ort::Value value, const Feed& feed) {
    if (!value.HasValue() || !value.IsTensor()) {
      return {};
    }
    const auto info = value.GetTensorTypeAndShapeInfo();
    const ElementType type = element_type_numbered(info.GetElementType());
    if (bit_width(type) == 0) {
      return {};
    }
    const std::span bytes(static_cast<const std::byte*>(value.GetTensorRawData()),
                          (info.GetElementCount() * bit_width(type) + 7) / 8);
    for (const auto& entry : feed) {
      // An input that is also an output comes back in the caller's own buffer.
      if (!bytes.empty() && entry.second.bytes().data() == bytes.data()) {
        return entry.second.reshaped(info.GetShape());
      }
    }
    return {type, info.GetShape(), bytes,
            std::make_shared<Result>(Result{session_, std::move(value)})};
  }

  std::unique_ptr<TemporaryFolder> folder_;
  std::shared_ptr<Ort::Session> session_ = std::make_shared<Ort::Session>(nullptr);
  std::vector<std::string> outputs_;
};

} // namespace detail

struct OnnxRuntime {
  [[nodiscard]] static detail::OnnxRuntimeSession open(const Model& model,
                                                       const SessionOptions& options = {}) {
    try {
      Ort::SessionOptions settings;
      settings.SetIntraOpNumThreads(static_cast<int>(options.threads));
      settings.SetGraphOptimizationLevel(options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
      return {model, settings};
    } catch (const Ort::Exception& error) {
      throw RunError("ONNX Runtime cannot load the model: " + detail::printable(error.what()));
    }
  }
};

} // namespace qfuse
