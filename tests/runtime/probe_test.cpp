#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#include "qfuse/runtime/probe.hpp"

#include "support/int8.hpp"
#include "support/net.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::probe_test {

std::vector<Tensor> probe(const Model& model, const std::vector<std::string>& names,
                          const Feed& feed) {
  std::vector<ValueId> ids;
  for (const std::string& name : names) {
    for (std::size_t id = 0; id < model.graph.id_limit(); ++id) {
      if (model.graph[static_cast<ValueId>(id)].name() == name) {
        ids.push_back(static_cast<ValueId>(id));
      }
    }
  }
  const OnnxRuntime runtime;
  return detail::Probe(detail::SessionOpener(runtime), model, detail::in_main_graph(ids))(feed);
}

TEST_CASE("a probe runs only what its values need, without unused operators and imports") {
  auto proto = proto_from(R"(g (float[2] x, float[2] z) => (float[2] y, float[2] b) {
    a = Neg(x)
    b = Relu(a)
    y = com.microsoft.Unknown(b, z) })");
  auto& too_new = *proto.add_opset_import();
  too_new.set_domain("com.microsoft");
  too_new.set_version(9);
  const Model model = from_proto(proto);
  const Tensor x = Tensor::list(Floats{1, -2});
  const Tensor a = Tensor::list(Floats{-1, 2});
  const Feed feed = {{"x", x}, {"z", a}};
  CHECK(probe(model, {"b", "x", "a", "a"}, feed) ==
        std::vector{Tensor::list(Floats{0, 2}), x, a, a});
  CHECK(probe(model, {"z"}, feed) == std::vector{a});
  CHECK_THROWS_AS(probe(model, {"y"}, feed), RunError);
}

struct RefusesToOptimize {
  [[nodiscard]] static auto open(const Model& model, const SessionOptions& options) {
    if (options.optimize) {
      throw RunError("a fusion went wrong");
    }
    return OnnxRuntime::open(model, options);
  }
};

TEST_CASE("a probe that the optimizer refuses runs as written") {
  const Model model = model_from("g (float[1] x) => (float[1] y) { a = Neg(x)  y = Relu(a) }");
  const RefusesToOptimize runner;
  const ValueId a = model.graph.nodes().front().output().id();
  const detail::Probe opened(detail::SessionOpener(runner), model, detail::in_main_graph({a}));
  CHECK(opened({{"x", Tensor::list(Floats{2})}}) == std::vector{Tensor::list(Floats{-2})});
}

TEST_CASE("a plugin after the last layer does not stop calibration") {
  Net net;
  const Value boxes = net.op("TRT::Plugin", {net.conv(net.relu(net.conv(net.input())))});
  net.edit().set_type(boxes, {ElementType::float32, Shape{1, 4}});
  const Model model = net.finish({boxes});
  CHECK(quantize_int8(model, OnnxRuntime(), random_feeds(model), {.target = tensorrt()})
            .quantized_layers == 2);
}

TEST_CASE("an optional input reaches the model, or is missing there") {
  auto proto = proto_from("g (float[2] o) => (bool y) { y = OptionalHasElement(o) }");
  auto& type = *proto.mutable_graph()->mutable_input(0)->mutable_type();
  const onnx::TypeProto tensor = type;
  *type.mutable_optional_type()->mutable_elem_type() = tensor;
  const Model model = from_proto(proto);
  CHECK(probe(model, {"y"}, {{"o", Tensor::list(Floats{1, 2})}}).at(0).at<int>(0) == 1);
  CHECK(probe(model, {"y"}, {}).at(0).at<int>(0) == 0);
}

} // namespace qfuse::testing::probe_test
#endif
