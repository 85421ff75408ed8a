#include <qfuse/adapters/onnxruntime.hpp>
#include <qfuse/adapters/sample_files.hpp>
#include <qfuse/adapters/yaml.hpp>
#include <qfuse/qfuse.hpp>

int main() {
  qfuse::SearchOptions search{.schemes_per_pattern = 30, .time_budget = std::chrono::minutes(5)};
  search.checkpoint = [](const qfuse::TuningState& state) { qfuse::save(state, "state.yaml"); };
  if (std::filesystem::exists("state.yaml")) {
    search.state = qfuse::load_tuning_state("state.yaml");
  }
  const qfuse::Tuned tuned = qfuse::autotune(qfuse::load("model.onnx"), qfuse::OnnxRuntime(),
                                             qfuse::SampleFiles("samples.npz"), {}, search);
  qfuse::save(tuned.model, "tuned.onnx");
  qfuse::save(tuned.cache, "cache.yaml");
}
