#include <qfuse/adapters/onnxruntime.hpp>
#include <qfuse/qfuse.hpp>

double top1_accuracy(const qfuse::Model& candidate);

qfuse::Model within_one_point(const qfuse::Model& model, const std::vector<qfuse::Feed>& samples) {
  return qfuse::quantize(model, qfuse::OnnxRuntime(), samples,
                         {.min_sqnr = top1_accuracy(model) - 0.01, .metric = top1_accuracy})
      .model;
}
