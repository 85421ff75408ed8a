// The floor for calibration: ONNX Runtime alone loads a model and runs its samples on one thread.
#include "qfuse/adapters/sample_files.hpp"
#include "qfuse/qfuse.hpp"

#include <onnxruntime_cxx_api.h>

#include <cstddef>
#include <iostream>
#include <string>
#include <vector>

namespace {

qfuse::InputTypes input_types(const Ort::Session& session) {
  qfuse::InputTypes inputs;
  for (const std::string& name : session.GetInputNames()) {
    const Ort::TypeInfo type = session.GetInputTypeInfo(inputs.size());
    inputs.emplace_back(name, qfuse::Type{.shape = type.GetTensorTypeAndShapeInfo().GetShape()});
  }
  return inputs;
}

void run(Ort::Session& session, const qfuse::Feed& feed) {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Ort::IoBinding binding(session);
  for (const auto& [name, tensor] : feed) {
    binding.BindInput(name.c_str(),
                      Ort::Value::CreateTensor(
                          memory, const_cast<std::byte*>(tensor.bytes().data()),
                          tensor.bytes().size(), tensor.shape().data(), tensor.shape().size(),
                          static_cast<ONNXTensorElementDataType>(tensor.element_type())));
  }
  for (const std::string& name : session.GetOutputNames()) {
    binding.BindOutput(name.c_str(), memory);
  }
  session.Run(Ort::RunOptions(), binding);
}

} // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: plain_inference MODEL SAMPLES\n";
    return 2;
  }
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(environment, argv[1], options);
  qfuse::SampleFiles(argv[2]).read(input_types(session), [&](const qfuse::Feed& feed) {
    run(session, feed);
    return true;
  });
}
