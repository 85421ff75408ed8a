// Quantizes the Fashion-MNIST model in a folder, and measures it before and after.
#include <qfuse/adapters/sample_files.hpp>
#include <qfuse/qfuse.hpp>
#ifdef QFUSE_HAS_ONNXRUNTIME
#include <qfuse/adapters/onnxruntime.hpp>
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <vector>

namespace demo {

using namespace qfuse;

inline double kilobytes(const Model& model) {
  return static_cast<double>(serialize(model).size()) / 1000;
}

#ifdef QFUSE_HAS_ONNXRUNTIME
/// The rows of an array, each as a batch of one.
inline std::vector<Tensor> read_rows(const std::filesystem::path& path, ElementType type,
                                     const Shape& row) {
  std::vector<Tensor> rows;
  SampleFiles(path).read({{"row", Type{type, row}}}, [&](const Feed& feed) {
    rows.push_back(feed.at("row").cast(type));
    return true;
  });
  return rows;
}

struct Score {
  std::size_t right = 0;
  std::vector<double> milliseconds;

  template <Session S> void add(S& session, const Tensor& image, std::int64_t label) {
    const Feed feed = {{"image", image}};
    const auto start = std::chrono::steady_clock::now();
    const std::vector<Tensor> outputs = session.run(feed);
    const std::chrono::duration<double, std::milli> taken =
        std::chrono::steady_clock::now() - start;
    milliseconds.push_back(taken.count());
    const auto logits = outputs.at(0).view<float>();
    right += std::max_element(logits.begin(), logits.end()) - logits.begin() == label ? 1U : 0U;
  }

  void print(const char* name, const Model& model) {
    std::sort(milliseconds.begin(), milliseconds.end());
    std::printf("%-6s %7.2f%% %7.0f kB %7.3f ms\n", name,
                100.0 * static_cast<double>(right) / static_cast<double>(milliseconds.size()),
                kilobytes(model), milliseconds[milliseconds.size() / 2]);
  }
};

inline void run(const std::filesystem::path& folder) {
  const Model model = load(folder / "fashion.onnx");
  const auto result = quantize(model, OnnxRuntime(), SampleFiles(folder / "calibration.npy"));
  std::printf("%zu of %zu layers quantized for ONNX Runtime\n\n", result.quantized_layers,
              result.layers);

  const auto images = read_rows(folder / "test_images.npy", ElementType::float32, {1, 1, 28, 28});
  const auto labels = read_rows(folder / "test_labels.npy", ElementType::int64, {1});
  auto before = OnnxRuntime::open(model);
  auto after = OnnxRuntime::open(result.model);
  std::array<Score, 2> scores;
  // In turns, so that whatever else the machine does slows both alike.
  for (std::size_t i = 0; i < images.size(); ++i) {
    scores[0].add(before, images[i], labels.at(i).at<std::int64_t>(0));
    scores[1].add(after, images[i], labels.at(i).at<std::int64_t>(0));
  }
  std::printf("       accuracy       size    latency\n");
  scores[0].print("float", model);
  scores[1].print("int8", result.model);
  std::printf("\nOn %zu test images; median latency of one image on one thread.\n", images.size());
}
#else
inline void run(const std::filesystem::path& folder) {
  const Model model = load(folder / "fashion.onnx");
  const auto result =
      quantize(model, load_calibration_cache(folder / "ranges.cache"), onnxruntime_cpu());
  std::printf("%zu of %zu layers quantized from stored ranges: %.0f kB -> %.0f kB\n"
              "This build has no ONNX Runtime, so accuracy and latency are not measured.\n",
              result.quantized_layers, result.layers, kilobytes(model), kilobytes(result.model));
}
#endif

} // namespace demo

int main(int argc, char** argv) try {
  demo::run(argc > 1 ? argv[1] : "examples/demo");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
