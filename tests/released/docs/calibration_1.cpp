#include <qfuse/adapters/onnxruntime.hpp>
#include <qfuse/adapters/sample_files.hpp>
#include <qfuse/qfuse.hpp>

#include <iostream>

int main() {
  const qfuse::Calibrated result =
      qfuse::quantize(qfuse::load("model.onnx"), qfuse::OnnxRuntime(), qfuse::SampleFiles("samples.npz"),
                      {.effort = qfuse::Effort::best, .min_sqnr = 25});
  for (const std::string& node : result.kept_float) {
    std::cout << node << " stays float\n";
  }
  qfuse::save(result.model, "model.quant.onnx");
}
