// Runs a ModelProto in ONNX Runtime, without the adapter and the measuring code that are under
// test.
#pragma once

#include "qfuse/runtime/runner.hpp"
#include "random/protos.hpp"

#include <onnxruntime_cxx_api.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace qfuse::testing::random_graphs {

/// What one output holds over all feeds.
struct Output {
  std::string name;
  std::vector<Shape> shapes{};
  std::vector<double> numbers{};
};

using Outputs = std::vector<Output>;

enum class Mode : std::uint8_t { as_written, optimized };

inline std::string to_string(Mode mode) {
  return mode == Mode::optimized ? "optimized" : "as written";
}

inline void append(Output& output, const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const auto type = static_cast<ElementType>(info.GetElementType());
  const Tensor tensor(type, info.GetShape(),
                      {static_cast<const std::byte*>(value.GetTensorRawData()),
                       info.GetElementCount() * detail::bit_width(type) / 8},
                      nullptr);
  const auto numbers = tensor.to_vector<double>();
  output.shapes.push_back(tensor.shape());
  output.numbers.insert(output.numbers.end(), numbers.begin(), numbers.end());
}

inline Outputs run(const onnx::ModelProto& model, const std::vector<Feed>& feeds, Mode mode) {
  static const auto* environment = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "judge");
  Outputs outputs;
  std::vector<const char*> output_names;
  for (const auto& output : model.graph().output()) {
    outputs.push_back({output.name()});
    output_names.push_back(output.name().c_str());
  }
  std::string stage = "load";
  try {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    options.SetGraphOptimizationLevel(mode == Mode::optimized ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
    const std::string bytes = model.SerializeAsString();
    Ort::Session session(*environment, bytes.data(), bytes.size(), options);
    stage = "run";
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    for (const Feed& feed : feeds) {
      std::vector<const char*> names;
      std::vector<Ort::Value> inputs;
      for (const auto& [name, tensor] : feed) {
        names.push_back(name.c_str());
        inputs.push_back(Ort::Value::CreateTensor(
            memory, const_cast<std::byte*>(tensor.bytes().data()), tensor.bytes().size(),
            tensor.shape().data(), tensor.shape().size(),
            static_cast<ONNXTensorElementDataType>(tensor.element_type())));
      }
      const auto values = session.Run(Ort::RunOptions{nullptr}, names.data(), inputs.data(),
                                      inputs.size(), output_names.data(), output_names.size());
      for (std::size_t index = 0; index < values.size(); ++index) {
        append(outputs[index], values[index]);
      }
    }
  } catch (const Ort::Exception& error) {
    throw std::runtime_error("does not " + stage + " " + to_string(mode) + ": " + error.what());
  }
  return outputs;
}

} // namespace qfuse::testing::random_graphs
