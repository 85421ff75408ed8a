#include "support/judge.hpp"
#include "support/protos.hpp"

#include "qfuse/model/files/save.hpp"

#include <sys/resource.h>

namespace qfuse::testing::sparse_test {

enum class Form : std::uint8_t { initializer, constant };

/// y = x w, where w has the values 1, 2, ... at these indices.
onnx::ModelProto with_weight(Form form, const Shape& shape, const Tensor& indices) {
  auto proto = proto_from("g (float[16, 64] x) => (float[16, 64] y) { y = MatMul(x, w) }");
  onnx::SparseTensorProto sparse;
  sparse.mutable_dims()->Add(shape.begin(), shape.end());
  Floats numbers;
  while (std::ssize(numbers) < indices.shape()[0]) {
    numbers.push_back(static_cast<float>(numbers.size() + 1));
  }
  for (const auto& [tensor, part] : {std::pair{Tensor::list(numbers), sparse.mutable_values()},
                                     std::pair{indices, sparse.mutable_indices()}}) {
    detail::write_header(tensor, *part);
    detail::write_data(tensor, *part);
  }
  sparse.mutable_values()->set_name("w");
  if (form == Form::initializer) {
    *proto.mutable_graph()->add_sparse_initializer() = sparse;
    return proto;
  }
  auto& node = *proto.mutable_graph()->add_node();
  node.set_op_type("Constant");
  node.add_output("w");
  auto& attribute = *node.add_attribute();
  attribute.set_name("sparse_value");
  attribute.set_type(onnx::AttributeProto::SPARSE_TENSOR);
  *attribute.mutable_sparse_tensor() = sparse;
  return proto;
}

Tensor diagonal(bool coordinates) {
  Ints numbers;
  for (std::int64_t i = 0; i < 64; ++i) {
    numbers.insert(numbers.end(), coordinates ? 2 : 1, coordinates ? i : i * 65);
  }
  return {coordinates ? Shape{64, 2} : Shape{64}, numbers};
}

const Tensor* weight_of(const Model& model) {
  return model.graph.outputs()[0].producer().input(1).constant();
}

TEST_CASE("the zeros of a sparse weight take no memory") {
  const auto peak_kib = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  auto proto = with_weight(Form::initializer, {64, 1 << 22}, diagonal(true)); // 1 GiB if dense.
  proto.mutable_graph()->mutable_output(0)->mutable_type()->mutable_tensor_type()->clear_shape();
  const auto before = peak_kib();
  const Model model = from_proto(proto);
  REQUIRE(weight_of(model) != nullptr);
  CHECK(peak_kib() - before < 256 * 1024);
}

TEST_CASE("a sparse weight is a constant, and is saved no larger than it came") {
  Floats dense(std::size_t{64} * 64);
  for (std::size_t i = 0; i < 64; ++i) {
    dense[i * 65] = static_cast<float>(i + 1);
  }
  for (const Form form : {Form::initializer, Form::constant}) {
    for (const bool coordinates : {false, true}) {
      const auto proto = with_weight(form, {64, 64}, diagonal(coordinates));
      const Model model = from_proto(proto);
      REQUIRE(weight_of(model) != nullptr);
      CHECK(*weight_of(model) == Tensor({64, 64}, dense));
      const std::string saved = serialize(model);
      CHECK(saved.size() <= proto.ByteSizeLong());
      CHECK(*weight_of(parse(saved)) == *weight_of(model));
      check_valid(model);
    }
  }
}

TEST_CASE("a sparse weight is quantized for every target") {
  const Model model = from_proto(with_weight(Form::initializer, {64, 64}, diagonal(false)));
  for (const Target& target : {onnxruntime_cpu(), tensorrt()}) {
    const Quantized result = quantize(model, Ranges{{"x", {-3, 3}}, {"y", {-200, 200}}}, target);
    CHECK(result.quantized_layers == 1);
    CHECK(serialize(result.model).find("sparse_value") == std::string::npos);
    check_same(model, result.model, 25, target.format().run_optimized);
  }
}

TEST_CASE("sparse indices must fit, and a huge shape takes no memory") {
  for (const Tensor& indices : {Tensor::list(Ints{4096}), Tensor::list(Ints{-1}),
                                Tensor({1, 2}, Ints{0, 64}), Tensor({1, 3}, Ints{0, 0, 0})}) {
    CHECK_THROWS_WITH_AS(from_proto(with_weight(Form::initializer, {64, 64}, indices)),
                         doctest::Contains("sparse tensor 'w'"), ModelError);
  }
  const auto huge = with_weight(Form::initializer, {64, std::int64_t{1} << 33}, diagonal(false));
  const Model model = from_proto(huge);
  CHECK(weight_of(model) == nullptr);
  CHECK(to_proto(model).graph().sparse_initializer_size() == 1);
}

} // namespace qfuse::testing::sparse_test
