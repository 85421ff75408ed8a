#include "support/judge.hpp"

#include "qfuse/model/files/load.hpp"
#include "qfuse/model/files/save.hpp"
#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"

#include <onnxruntime_cxx_api.h>
#endif

#include <doctest/doctest.h>
#include <onnx/checker.h>

#include <cstdio>

namespace qfuse::testing {

void check_valid(const Model& model) {
  auto proto = detail::parse_proto(serialize(model));
  CHECK_NOTHROW(onnx::checker::check_model(proto));
  CHECK_NOTHROW(onnx::shape_inference::InferShapes(proto, onnx::OpSchemaRegistry::Instance(),
                                                   onnx::ShapeInferenceOptions(true, 1)));
}

static std::string interface_of(const Model& model) {
  std::string text;
  const auto proto = to_proto(model);
  for (const auto* values : {&proto.graph().input(), &proto.graph().output()}) {
    for (const auto& value : *values) {
      text += value.name() + ":" + to_string(detail::read_type(value.type()).element) + " ";
    }
  }
  return text;
}

#ifndef QFUSE_HAS_ONNXRUNTIME
/// Says at the end of the run how many comparisons were left out.
static struct SkippedComparisons {
  std::size_t count = 0;

  ~SkippedComparisons() {
    if (count != 0) {
      std::printf("NOT CHECKED: %zu comparisons of models' outputs need ONNX Runtime, which this "
                  "build lacks\n",
                  count);
    }
  }
} skipped;
#endif

void check_same(const Model& before, const Model& after, [[maybe_unused]] double least_db,
                [[maybe_unused]] bool optimize) {
  check_valid(after);
  CHECK(interface_of(after) == interface_of(before));
#ifdef QFUSE_HAS_ONNXRUNTIME
  CHECK(sqnr_db(before, after, random_feeds(before), optimize) >= least_db);
#else
  ++skipped.count;
#endif
}

#ifdef QFUSE_HAS_ONNXRUNTIME
double sqnr_db(const Model& before, const Model& after, const std::vector<Feed>& feeds,
               bool optimize) {
  auto reference = OnnxRuntime::open(before, {.optimize = false});
  auto candidate = OnnxRuntime::open(after, {.optimize = optimize});
  std::vector<std::pair<double, double>> energy(before.graph.outputs().size(), {1e-20, 1e-40});
  for (const Feed& feed : feeds) {
    const auto wanted = reference.run(feed);
    const auto found = candidate.run(feed);
    for (std::size_t output = 0; output < energy.size(); ++output) {
      REQUIRE(to_string(found[output].shape()) == to_string(wanted[output].shape()));
      const auto a = wanted[output].to_vector<double>();
      const auto b = found[output].to_vector<double>();
      // NaN agrees with NaN, so an output of nothing else would pass whatever was done to it.
      CHECK((a.empty() || !std::ranges::all_of(a, [](double x) { return std::isnan(x); })));
      for (std::size_t i = 0; i < a.size(); ++i) {
        const bool same = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
        energy[output].first += std::isfinite(a[i]) ? a[i] * a[i] : 0;
        energy[output].second += same ? 0 : (a[i] - b[i]) * (a[i] - b[i]);
      }
    }
  }
  double worst = 400;
  for (const auto& [signal, error] : energy) {
    worst = std::isnan(error) ? -400 : std::min(worst, 10 * std::log10(signal / error));
  }
  return worst;
}

std::size_t count_after_fusion(const Model& model, const std::string& type) {
  const detail::TemporaryFolder folder;
  const auto path = folder.path() / "fused.onnx";
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  options.SetGraphOptimizationLevel(ORT_ENABLE_EXTENDED);
  options.SetOptimizedModelFilePath(path.c_str());
  const std::string bytes = serialize(model);
  // The runtime has one environment, which the adapter then shares.
  static const Ort::Env environment(ORT_LOGGING_LEVEL_FATAL, "qfuse");
  const Ort::Session session(environment, bytes.data(), bytes.size(), options);
  const auto fused = detail::parse_proto(detail::MappedFile(path).text());
  return static_cast<std::size_t>(
      std::count_if(fused.graph().node().begin(), fused.graph().node().end(),
                    [&](const auto& node) { return node.op_type() == type; }));
}
#endif

} // namespace qfuse::testing
