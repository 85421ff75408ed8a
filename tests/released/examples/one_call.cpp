// Quantizes a model for ONNX Runtime in one call.
//
//   one_call model.onnx samples.npz int8.onnx
#include <qfuse/adapters/onnxruntime.hpp>
#include <qfuse/adapters/sample_files.hpp>
#include <qfuse/qfuse.hpp>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: one_call MODEL SAMPLES OUT\n";
    return 2;
  }
  const auto result =
      qfuse::quantize(qfuse::load(argv[1]), qfuse::OnnxRuntime(), qfuse::SampleFiles(argv[2]));
  qfuse::save(result.model, argv[3]);
  std::cout << result.quantized_layers << " of " << result.layers << " layers quantized\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
