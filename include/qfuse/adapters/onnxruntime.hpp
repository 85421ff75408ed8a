// ONNX Runtime's CPU provider as a Runner. Opt-in: link qfuse::onnxruntime.
#pragma once

#include "qfuse/calibrate/runner.hpp"
#include "qfuse/model/save.hpp"

#include <onnxruntime_cxx_api.h>

#include <cstddef>
#include <memory>
#include <string>
#include <unordered_set>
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
  OnnxRuntimeSession(const Model& model, Ort::SessionOptions& options) {
    Exporter exported = export_model(model);
    lend_weights(exported, options);
    const std::string bytes = Encoding(exported).bytes();
    loaded_->session = Ort::Session(onnxruntime_environment(), bytes.data(), bytes.size(), options);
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
  struct Loaded {
    std::vector<Tensor> weights;
    Ort::Session session{nullptr};
  };

  struct Result {
    std::shared_ptr<Loaded> owner;
    Ort::Value value;
  };

  static Ort::Value refer_to(const Tensor& tensor) {
    return Ort::Value::CreateTensor(
        Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
        const_cast<std::byte*>(tensor.bytes().data()), tensor.bytes().size(), tensor.shape().data(),
        tensor.shape().size(), static_cast<ONNXTensorElementDataType>(tensor.element_type()));
  }

  /// Hands over the main graph's large weights where they lie, which saves two copies of each and
  /// lifts the limit of 2 GB.
  void lend_weights(Exporter& exported, Ort::SessionOptions& options) {
    std::unordered_set<const onnx::TensorProto*> outermost;
    for (const auto& initializer : exported.proto.graph().initializer()) {
      outermost.insert(&initializer);
    }
    std::vector<std::string> names;
    std::vector<Ort::Value> values;
    std::erase_if(exported.pending, [&](const PendingData& data) {
      if (!outermost.contains(data.proto) || data.tensor->bytes().size() < 1U << 14U ||
          !is_numeric(data.tensor->element_type())) {
        return false;
      }
      data.proto->set_data_location(onnx::TensorProto::EXTERNAL);
      auto& place = *data.proto->add_external_data();
      place.set_key("location");
      place.set_value("lent");
      names.push_back(data.proto->name());
      values.push_back(refer_to(loaded_->weights.emplace_back(*data.tensor)));
      return true;
    });
    if (!names.empty()) {
      options.AddExternalInitializers(names, values);
    }
  }

  std::vector<Tensor> run_or_throw(const Feed& feed) {
    std::vector<const char*> input_names;
    std::vector<Ort::Value> inputs;
    for (const auto& [name, tensor] : feed) {
      input_names.push_back(name.c_str());
      inputs.push_back(refer_to(tensor));
    }
    std::vector<const char*> output_names;
    output_names.reserve(outputs_.size());
    for (const std::string& name : outputs_) {
      output_names.push_back(name.c_str());
    }
    std::vector<Tensor> results;
    for (Ort::Value& value :
         loaded_->session.Run(Ort::RunOptions{nullptr}, input_names.data(), inputs.data(),
                              inputs.size(), output_names.data(), output_names.size())) {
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
            std::make_shared<Result>(Result{loaded_, std::move(value)})};
  }

  std::shared_ptr<Loaded> loaded_ = std::make_shared<Loaded>();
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
