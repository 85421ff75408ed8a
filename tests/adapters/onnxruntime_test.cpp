#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"

#include "support/int8.hpp"
#include "support/net.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::onnxruntime_adapter_test {

using doctest::Contains;
using Strings = std::vector<std::string>;

Model with_import(onnx::ModelProto proto, const std::string& domain, int version) {
  auto& entry = *proto.add_opset_import();
  entry.set_domain(domain);
  entry.set_version(version);
  return from_proto(std::move(proto));
}

/// The message with which a model is refused.
std::string refusal(const Model& model, const Feed& feed = {}) {
  try {
    OnnxRuntime::open(model).run(feed);
  } catch (const RunError& error) {
    return error.what();
  }
  return "no refusal";
}

TEST_CASE("a model with a large weight that nothing reads runs") {
  auto proto = proto_from("g (float[2] x) => (float[2] y) { y = Relu(x) }");
  const Tensor weight({128, 128}, Floats(std::size_t{128} * 128, 1));
  auto& unread = *proto.mutable_graph()->add_initializer();
  unread.set_name("unread");
  detail::write_header(weight, unread);
  detail::write_data(weight, unread);
  CHECK(refusal(from_proto(std::move(proto)), {{"x", Tensor::list(Floats{1, 2})}}) == "no refusal");
}

TEST_CASE("integer layers are counted after the runtime's fusions, in bodies too") {
  Net net;
  const Model model = net.finish({net.conv(net.relu(net.conv(net.input(), 128)), 16, 128)});
  CHECK(OnnxRuntime::integer_layers(model) == 0);
  const Model quantized = quantize_int8(model, OnnxRuntime(), random_feeds(model)).model;
  REQUIRE(count(quantized, "QLinearConv") == 0);
  CHECK(OnnxRuntime().integer_layers(quantized) == 2);
  CHECK(OnnxRuntime::integer_layers(model_from(R"(
    g (uint8[2,2] x, bool c) => (int32[2,2] y) {
      y = If(c) <then_branch = t () => (int32[2,2] u) { u = MatMulInteger(x, x) },
                 else_branch = e () => (int32[2,2] v) { v = Cast<to = 6>(x) }> })")) == 1);
}

TEST_CASE("sequences, maps and optionals come back as all their numbers in order") {
  auto proto = proto_from(R"(
    g (float[2,2] x) => (float list, float maps, float some, float none, float empty) {
      n = Neg(x)
      list = SequenceConstruct(x, n)
      maps = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(x)
      some = Optional(n)
      none = Optional()
      empty = SequenceEmpty() })");
  auto& type = *proto.mutable_graph()->mutable_node(4)->add_attribute();
  type.set_name("type");
  type.set_type(onnx::AttributeProto::TYPE_PROTO);
  *type.mutable_tp() = proto.graph().input(0).type();
  for (auto& output : *proto.mutable_graph()->mutable_output()) {
    output.clear_type();
  }
  const auto results = OnnxRuntime::open(with_import(proto, "ai.onnx.ml", 1))
                           .run({{"x", Tensor({2, 2}, Floats{1, 2, 3, 4})}});
  CHECK(results.at(0) == Tensor::list(Floats{1, 2, 3, 4, -1, -2, -3, -4}));
  CHECK(results.at(1) == Tensor::list(Floats{1, 2, 3, 4}));
  CHECK(results.at(2).to_vector<float>() == Floats{-1, -2, -3, -4});
  CHECK(results.at(3) == Tensor::list(Floats{}));
  CHECK(results.at(4) == Tensor::list(Floats{}));
}

TEST_CASE("strings go in and come back whole") {
  const Strings words = {"", "na\xc3\xafve", std::string("a\0b", 3), std::string(300, 'x')};
  const Tensor given({2, 2}, words);
  const Model model = model_from("g (string[2,2] x) => (string[2,2] y) { y = Transpose(x) }");
  const Tensor result = OnnxRuntime::open(model).run({{"x", given}}).at(0);
  CHECK(result == Tensor({2, 2}, Strings{words[0], words[2], words[1], words[3]}));
  CHECK(result != given);
  CHECK(given.strings() == words);
  CHECK_THROWS_AS(Tensor({3}, words), ModelError);
  CHECK_THROWS_AS(static_cast<void>(given.reshaped({5}).strings()), ModelError);
}

TEST_CASE("what the runtime does not load is named, with a remedy") {
  const std::string relu = "g (float[2] x) => (float[2] y) { y = Relu(x) }";
  auto future = proto_from(relu);
  future.set_ir_version(99);
  const auto square = [](const std::string& type, const std::string& op) {
    return model_from("g (" + type + "[1,1,2,2] x) => (" + type + "[1,1,a,b] y) { y = " + op + "}");
  };
  const std::vector<std::pair<Model, std::string>> cases = {
      {from_proto(future), "IR version 99 is too new"},
      {with_import(proto_from(relu), "com.microsoft", 9), "opset 9 of domain 'com.microsoft' is"},
      {square("float", "my.Twice(x)"), "operator 'Twice' of domain 'my', which my"},
      {square("float", "Twice(x)"), "with --custom-ops"},
      {square("double", "Conv(x, x)"),
       "no kernel for Conv node 'y' on float64; export the model in"},
      {square("bfloat16", "MatMul(x, x)"), "no kernel for MatMul node 'y' on bfloat16"},
      {square("bfloat16", "Conv(x, x)"), "no kernel for Conv node 'y' on bfloat16"},
      {square("float", "MaxPool<kernel_shape = [1, 1], pads = [3, 3, 3, 3]>(x)"),
       "(Pad should be smaller than kernel)"},
  };
  for (const auto& [model, words] : cases) {
    const std::string message = refusal(model);
    CHECK(message == Contains(words.c_str()));
    CHECK(message.find('/') == std::string::npos);
  }
}

TEST_CASE("a failed run names the node and the cause, without the runtime's source") {
  const Feed feed = {{"x", Tensor({2, 3}, Floats(6))},
                     {"c", Tensor::scalar(1).cast(ElementType::boolean)}};
  const auto failure = [&](const std::string& nodes) {
    return refusal(model_from("g (float[a,b] x, bool c) => (float[d,e] y) {" + nodes + "}"), feed);
  };
  CHECK(failure("y = MatMul(x, x)") ==
        Contains("model: MatMul node 'y' fails (MatMul dimension mismatch); check"));
  CHECK(failure("s = Constant<value_ints = [5, 1]>() y = Reshape(x, s)") ==
        Contains("Reshape node 'y' fails (The input tensor cannot be reshaped"));
  CHECK(failure(R"(y = If(c) <
          then_branch = t () => (float[d,e] u) { z = Transpose(x) u = Add(x, z) },
          else_branch = e () => (float[d,e] v) { v = Relu(x) }>)") ==
        Contains("model: Add node 'u' fails (Attempting to broadcast"));
  CHECK(refusal(model_from("g (float[4] x) => (float[4] y) { y = Relu(x) }"),
                {{"x", feed.at("x")}}) == Contains("it refuses the inputs (Invalid rank"));
}

TEST_CASE("a library's operator is run, and without the library the error asks for it") {
  Net net;
  const Value doubled = net.op("my::Twice", {net.conv(net.input())});
  net.edit().set_type(doubled, {ElementType::float32, Shape{1, 16, 8, 8}});
  const Model model = net.finish({net.conv(doubled)});
  const auto feeds = random_feeds(model);
  CHECK_THROWS_WITH_AS(quantize_int8(model, OnnxRuntime(), feeds), Contains("--custom-ops"),
                       RunError);
  const Calibrated unjudged = quantize(model, OnnxRuntime(), feeds);
  CHECK(unjudged.check->obstacle.find("--custom-ops") != std::string::npos);
  CHECK(unjudged.stored_layers == 2);

  const OnnxRuntimeWithOps runner({QFUSE_TEST_OPERATORS});
  const Model twice = model_from("g (float[2] x) => (float[2] y) { y = my.Twice(x) }");
  CHECK(runner.open(twice).run({{"x", Tensor::list(Floats{1, -3})}}).at(0) ==
        Tensor::list(Floats{2, -6}));
  const Model quantized = quantize_int8(model, runner, feeds).model;
  CHECK(runner.integer_layers(quantized) == 2);
  CHECK(compare(model, quantized, runner, feeds).outputs.at(0).sqnr > 25);
}

TEST_CASE("a library that cannot be used is refused at once") {
  const detail::TemporaryFolder folder;
  const auto path = folder.path() / "ops.so";
  CHECK_THROWS_WITH_AS(OnnxRuntimeWithOps({path}), Contains("ops.so' (cannot open"), RunError);
  detail::write_file(path, std::string(100, 'x'));
  CHECK_THROWS_WITH_AS(OnnxRuntimeWithOps({path}), Contains("ops.so' (invalid ELF"), RunError);
}

} // namespace qfuse::testing::onnxruntime_adapter_test
#endif
