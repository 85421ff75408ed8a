// A step of one's own. It rounds each weight so that the errors, times their inputs' means, cancel.
#include <qfuse/adapters/onnxruntime.hpp>
#include <qfuse/adapters/sample_files.hpp>
#include <qfuse/qfuse.hpp>

#include <iostream>

inline void round_by_inputs(qfuse::Draft& draft, qfuse::Context& context) {
  auto layers = context.layers(draft);
  std::erase_if(layers, [](const auto& each) { return !each.form || each.weights.groups() > 1; });
  context.for_each_input(draft, layers, [&](const qfuse::Layer& layer, const qfuse::Matrix& rows) {
    const qfuse::Matrix weights = layer.weights.matrix();
    qfuse::WeightGrid grid = layer.grid(weights);
    std::vector<float> drift(weights.width); // The mean error of each output so far.
    for (std::size_t k = 0; k < weights.height(); ++k) {
      float mean = 0;
      for (std::size_t t = 0; t < rows.height(); ++t) {
        mean += rows.row(t)[k] / static_cast<float>(rows.height());
      }
      for (std::size_t j = 0; j < weights.width; ++j) {
        const float most = grid.scales()[j] / 2;
        float weight = weights.row(k)[j] - std::clamp(drift[j] * mean, -most, most);
        grid.round(k, j, {&weight, 1});
        drift[j] += mean * (weight - weights.row(k)[j]);
      }
    }
    draft.set_integers(layer, layer.integers({grid}), "by-inputs");
  });
}

int main(int argc, char** argv) {                              // NOLINT(bugprone-exception-escape)
  const std::vector<std::string> words(argv + 1, argv + argc); // MODEL SAMPLES
  qfuse::QuantizeOptions options{.plan = {.mode = qfuse::Mode::int8}};
  options.pipeline = qfuse::default_pipeline(qfuse::onnxruntime_cpu(), options);
  options.pipeline->insert_after("calibrate",
                                 {"by-inputs", qfuse::Needs::samples, round_by_inputs});
  const auto result = qfuse::quantize(qfuse::load(words.at(0)), qfuse::OnnxRuntime(),
                                      qfuse::SampleFiles(words.at(1)), options);
  std::cout << result.check.value().outputs.at(0).sqnr.value() << " dB\n";
}
