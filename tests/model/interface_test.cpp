// What a model shows to its callers and to the operators that run its bodies.
#include "support/judge.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::interface_test {

/// Lists these initializers of the graph as inputs too.
inline Model with_defaults(const std::string& graph, const std::vector<std::string>& names) {
  onnx::ModelProto proto = proto_from(graph);
  for (const onnx::TensorProto& tensor : proto.graph().initializer()) {
    if (std::ranges::count(names, tensor.name()) != 0) {
      onnx::ValueInfoProto& input = *proto.mutable_graph()->add_input();
      input.set_name(tensor.name());
      const Shape shape(tensor.dims().begin(), tensor.dims().end());
      detail::write_type({static_cast<ElementType>(tensor.data_type()), shape},
                         *input.mutable_type());
    }
  }
  return from_proto(proto);
}

inline std::string inputs_of(const Model& model) {
  std::string names;
  for (const Value input : model.graph.inputs()) {
    detail::append_item(names, input.name(), " ");
  }
  return names;
}

inline const std::string layer = R"(g (float[N, 2] x) => (float[?] y)
  <float gain = {3}, float[2, 2] w = {1, 2, 3, 4}, float[2] shift = {5, 6}, int64[1] flat = {-1}> {
    a = Mul(x, gain) p = MatMul(a, w) s = Sub(p, shift) y = Reshape(s, flat) })";

TEST_CASE("an input with a default value stays an input, unless it is plainly a weight") {
  CHECK(inputs_of(with_defaults(layer, {"gain"})) == "x gain");
  CHECK(inputs_of(with_defaults(layer, {"w", "shift"})) == "x shift");
  // An exporter that lists every initializer means none of them, but a lone number may be a
  // setting.
  CHECK(inputs_of(with_defaults(layer, {"gain", "w", "shift", "flat"})) == "x gain");
  CHECK(inputs_of(with_defaults(R"(g (float[N, 2] x) => (float[N, 2] y)
    <float[2, 2] adapter = {0, 0, 0, 0}> { y = MatMul(x, adapter) })",
                                {"adapter"})) == "x adapter");
}

TEST_CASE("no rule relies on a default value, and it is saved") {
  const Model source = with_defaults(layer, {"gain", "flat"});
  Model model = source;
  simplify(model, {all_passes()});
  const Model saved = parse(serialize(model));
  CHECK(inputs_of(saved) == "x gain flat");
  CHECK(*saved.graph.inputs()[1].default_value() == Tensor::scalar(3.0F));
  check_valid(saved);
#ifdef QFUSE_HAS_ONNXRUNTIME
  const Tensor x({1, 2}, Floats{1, 2});
  const std::vector<Feed> feeds = {{{"x", x}}, {{"x", x}, {"gain", Tensor::scalar(-7.0F)}}};
  CHECK(sqnr_db(source, saved, feeds, true) > 100);
#endif
}

TEST_CASE("the body of a custom operator keeps its names, and the types of what it captures") {
  Model model = model_from(R"(g (int32[N] ids) => (int32[N] y) <float[3] table = {1, 2, 3}> {
    y = my.Search<decoder = d (int32[M] ids) => (float[M] logits) { logits = Gather(table, ids) }>(ids) })");
  simplify(model);
  const onnx::ModelProto proto = to_proto(model);
  const onnx::GraphProto& body = proto.graph().node(0).attribute(0).g();
  CHECK(body.input(0).name() == "ids");
  CHECK(body.output(0).name() == "logits");
  REQUIRE(body.value_info_size() == 1);
  CHECK(body.value_info(0).name() == "table");
}

TEST_CASE("two branches that use one name do not share its contents") {
  const Model model = model_from(R"(g (float[2, 3] a, float[4, 5, 6] b, bool c) => (float[?] y) {
    y = If(c) <then_branch = t () => (float[?] r) { s = Shape(a) o = ConstantOfShape(s) r = ReduceSum<keepdims = 0>(o) },
               else_branch = e () => (float[?] r) { s = Shape(b) o = ConstantOfShape(s) r = ReduceSum<keepdims = 0>(o) }> })");
  for (const Attribute& branch : model.graph.nodes().front().attributes()) {
    const std::vector<Node> nodes = branch.body()->nodes();
    CHECK_FALSE(detail::contradicts(nodes[1].output().type(), nodes[0].input(0).type()));
  }
}

TEST_CASE("nested calls past the limit are refused at once") {
  std::string text = R"(<ir_version: 8, opset_import: ["" : 17, "my" : 1]>
    g (float[2] x) => (float[2] y) { y = my.F30(x) }
    <domain: "my", opset_import: ["" : 17]> F0 (a) => (b) { b = Neg(a) })";
  for (int level = 1; level <= 30; ++level) {
    const std::string inner = "my.F" + std::to_string(level - 1);
    text += R"( <domain: "my", opset_import: ["my" : 1]> F)" + std::to_string(level) +
            " (a) => (b) { m = " + inner + "(a) b = " + inner + "(m) }";
  }
  CHECK_THROWS_WITH_AS(from_text(text), doctest::Contains("limit"), ModelError);
}

TEST_CASE("an If of an old opset has only the extents that both its branches have") {
  const Model model = from_text(R"(g (float[N, 3] a, float[1, M] b, bool c) => (float[?, ?] y) {
    z = If(c) <then_branch = t () => (float[?, ?] r) { r = Neg(a) },
               else_branch = e () => (float[?, ?] s) { s = Neg(b) }>
    y = Relu(z) })",
                                10);
  CHECK(model.graph.nodes().front().output().shape() == Shape{dynamic, dynamic});
}

} // namespace qfuse::testing::interface_test
