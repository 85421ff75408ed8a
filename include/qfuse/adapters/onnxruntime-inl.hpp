// The definitions for onnxruntime.hpp.
#pragma once

#include "qfuse/adapters/onnxruntime.hpp"
#include "qfuse/adapters/onnxruntime_errors.hpp"
#include "qfuse/adapters/onnxruntime_models.hpp"
#include "qfuse/adapters/onnxruntime_values.hpp"

#include <onnxruntime_cxx_api.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#ifdef QFUSE_SEPARATE_ONNXRUNTIME
#define QFUSE_ADAPTER_INLINE
#else
#define QFUSE_ADAPTER_INLINE inline
#endif

namespace qfuse {
namespace detail {

inline Ort::Env& onnxruntime_environment() {
  // Errors arrive as exceptions, and the library prints nothing. Never destroyed, so that it
  // outlives every session.
  static auto* environment = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "qfuse");
  return *environment;
}

class OnnxRuntimeSession::Loaded {
public:
  Loaded(const Model& model, Ort::SessionOptions& options)
      : unnamed_(onnxruntime_errors::unnamed_nodes(model.graph)) {
    const LentModel lent(model, is_numeric);
    held_->weights = lent.weights;
    std::vector<Ort::Value>& values = held_->values;
    values.reserve(lent.weights.size());
    for (const Tensor& weight : lent.weights) {
      values.push_back(to_ort_value(weight));
    }
    if (!values.empty()) {
      options.AddExternalInitializers(lent.names, values);
    }

    held_->session =
        Ort::Session(onnxruntime_environment(), lent.bytes.data(), lent.bytes.size(), options);
    for (const Value output : model.graph.outputs()) {
      outputs_.push_back(output.name());
    }
  }

  std::vector<Tensor> run(const Feed& feed) {
    try {
      return run_or_throw(feed);
    } catch (const Ort::Exception& error) {
      throw RunError(onnxruntime_errors::cannot_run(error.what(), unnamed_));
    }
  }

private:
  struct Held {
    std::vector<Tensor> weights;
    std::vector<Ort::Value> values;
    Ort::Session session{nullptr};
  };

  struct Result {
    std::shared_ptr<Held> owner;
    Ort::Value value;
  };

  std::vector<Tensor> run_or_throw(const Feed& feed) {
    std::vector<const char*> input_names;
    std::vector<Ort::Value> inputs;
    for (const auto& [name, tensor] : feed) {
      input_names.push_back(name.c_str());
      inputs.push_back(to_ort_value(tensor));
    }
    std::vector<const char*> output_names;
    output_names.reserve(outputs_.size());
    for (const std::string& name : outputs_) {
      output_names.push_back(name.c_str());
    }
    std::vector<Tensor> results;
    for (Ort::Value& value :
         held_->session.Run(Ort::RunOptions{nullptr}, input_names.data(), inputs.data(),
                            inputs.size(), output_names.data(), output_names.size())) {
      results.push_back(wrap(std::move(value), feed));
    }
    return results;
  }

  Tensor wrap(Ort::Value value, const Feed& feed) {
    if (!value.HasValue() || !value.IsTensor()) {
      FlatElements elements;
      elements.add(value);
      return elements.tensor();
    }
    const auto result = std::make_shared<Result>(Result{held_, std::move(value)});
    Tensor tensor = from_ort_tensor(result->value, result);
    for (const auto& entry : feed) {
      // An input that is also an output comes back in the caller's own buffer.
      if (!tensor.bytes().empty() && entry.second.bytes().data() == tensor.bytes().data()) {
        return entry.second.reshaped(tensor.shape());
      }
    }
    return tensor;
  }

  std::shared_ptr<Held> held_ = std::make_shared<Held>();
  std::vector<std::string> outputs_;
  onnxruntime_errors::UnnamedNodes unnamed_;
};

QFUSE_ADAPTER_INLINE std::vector<Tensor> OnnxRuntimeSession::run(const Feed& feed) const {
  return loaded->run(feed);
}

inline Ort::SessionOptions onnxruntime_settings(const std::vector<std::filesystem::path>& libraries,
                                                bool may_saturate, const SessionOptions& options) {
  // The runtime logs through its environment while it loads a library.
  onnxruntime_environment();
  Ort::SessionOptions chosen;
  chosen.SetIntraOpNumThreads(static_cast<int>(options.threads));
  chosen.SetGraphOptimizationLevel(options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
  if (options.lean) {
    chosen.DisableCpuMemArena();
  }
  chosen.AddConfigEntry("session.x64quantprecision", may_saturate ? "0" : "1");
  for (const std::filesystem::path& library : libraries) {
    try {
      chosen.RegisterCustomOpsLibrary(library.c_str());
    } catch (const Ort::Exception& error) {
      throw RunError(onnxruntime_errors::cannot_register(error.what(), library.string()));
    }
  }
  return chosen;
}

inline OnnxRuntimeSession onnxruntime_load(const Model& model, Ort::SessionOptions& chosen) {
  try {
    return {std::make_shared<OnnxRuntimeSession::Loaded>(model, chosen)};
  } catch (const Ort::Exception& error) {
    throw RunError(onnxruntime_errors::cannot_load(error.what(), model));
  }
}

} // namespace detail

QFUSE_ADAPTER_INLINE
OnnxRuntimeWithOps::OnnxRuntimeWithOps(std::vector<std::filesystem::path> libraries)
    : libraries_(std::move(libraries)) {
  for (std::filesystem::path& library : libraries_) {
    // The loader would look for a bare name among the system's libraries.
    library = std::filesystem::current_path() / library;
  }
  static_cast<void>(detail::onnxruntime_settings(libraries_, may_saturate_, {}));
}

QFUSE_ADAPTER_INLINE detail::OnnxRuntimeSession
OnnxRuntimeWithOps::open(const Model& model, const SessionOptions& options) const {
  Ort::SessionOptions chosen = detail::onnxruntime_settings(libraries_, may_saturate_, options);
  return detail::onnxruntime_load(model, chosen);
}

QFUSE_ADAPTER_INLINE std::size_t OnnxRuntimeWithOps::integer_layers(const Model& model) const {
  return detail::count_integer_kernels([&](const std::filesystem::path& fused) {
    Ort::SessionOptions chosen = detail::onnxruntime_settings(libraries_, may_saturate_, {});
    // ORT_ENABLE_ALL would add only layout changes, and prepacking weights changes no node.
    chosen.SetGraphOptimizationLevel(ORT_ENABLE_EXTENDED);
    chosen.AddConfigEntry("session.disable_prepacking", "1");
    chosen.SetOptimizedModelFilePath(fused.c_str());
    chosen.AddConfigEntry("session.optimized_model_external_initializers_file_name", "weights");
    static_cast<void>(detail::onnxruntime_load(model, chosen));
  });
}

} // namespace qfuse

#undef QFUSE_ADAPTER_INLINE
