#include "qfuse/model/onnx.hpp"
#include "support/judge.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::text_test {

TEST_CASE("a model goes to text and back with its weights") {
  Net n;
  const Value half = n.constant(noise(n.random, {16, 1, 1}).cast(ElementType::float16));
  const Value scaled = n.op("Mul", {n.conv(n.input()), n.op("Cast", {half}, {{"to", 1}})});
  const Model model = n.finish({n.op("Reshape", {scaled, n.ints({1, -1})})});
  check_same(model, from_text(to_text(model)), 300);
  const Model plain = from_text(
      "g (float[N, 2] x) => (float[N, 2] y) <float[2] w = {0.1, -3}> { y = Mul(x, w) }", 13);
  CHECK(plain.graph.opset() == 13);
  const Model again = from_text(to_text(plain));
  CHECK(again.graph.opset() == 13);
  CHECK(*again.graph.nodes().front().input(1).constant() == Tensor::list(Floats{0.1F, -3}));
}

TEST_CASE("text that is no model is an error") {
  for (const char* text : {"", "g (float[2] x) => (float[2] y) { y = Relu(x", "<ir_version: x>",
                           "g (float[2] x) => (float[2] y) { y = Relu(z) }",
                           "g (float[99999999999999999999] x) => (float[2] y) { y = Relu(x) }"}) {
    CHECK_THROWS_AS(from_text(text), ModelError);
  }
}

TEST_CASE("a shape rule carries inference through a custom operator, also after edits") {
  Model model = from_text(R"(g (float[2, 3] x) => (float[?, ?] y) {
    a = my.ops.Repeat<times = 2>(x) b = Relu(a) c = my.ops.Repeat<times = 5>(b) d = Transpose(c)
    y = Neg(d) })");
  const auto before_output = [&] { return model.graph.outputs()[0].producer().input(0); };
  CHECK(before_output().rank() == dynamic);
  set_shape_rule(model, "my.ops::Repeat", [](Node node, std::vector<Type> inputs) {
    inputs[0].shape.value()[1] *= node.attribute_or("times", 1);
    return inputs;
  });
  CHECK(before_output().shape() == Shape{30, 2});
  edit_graph(model.graph, [&](Editor& edit) {
    edit.insert_before(model.graph.outputs()[0].producer(), 0, "my.ops::Repeat");
  });
  infer_shapes(model);
  CHECK(before_output().shape() == Shape{30, 2});

  const auto failing = [](Node, const std::vector<Type>&) -> std::vector<Type> {
    throw DataError("no");
  };
  CHECK_THROWS_AS(set_shape_rule(model, "my.ops::Repeat", failing), DataError);
  CHECK_THROWS_AS(set_shape_rule(model, "Relu", failing), OptionError);
}

TEST_CASE("the table of attributes has those of the linked onnx, with their defaults") {
  std::string wrong;
  std::size_t checked = 0;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    const Op op = Op::named(schema.domain(), schema.Name());
    if (!op.is_standard()) {
      continue;
    }
    Graph graph(schema.SinceVersion());
    edit_graph(graph, [&](Editor& edit) { edit.add_output(edit.add(op, {})); });
    const Node node = graph.nodes().front();
    for (const auto& [name, attribute] : schema.attributes()) {
      const onnx::AttributeProto& given = attribute.default_value;
      bool right = std::ranges::any_of(detail::standard_attributes_named(name),
                                       [&](const auto& row) { return op.name() == row.op; });
      if (schema.SinceVersion() >= 7) {
        right = right && (!given.has_i() || parameter_of<std::int64_t>(node, name) == given.i()) &&
                (!given.has_f() || parameter_of<float>(node, name) == given.f()) &&
                (!given.has_s() || parameter_of<std::string>(node, name) == given.s());
      }
      wrong += right ? "" : schema.Name() + "." + name + " ";
      ++checked;
    }
  }
  CHECK(wrong == "");
  CHECK(checked > 400);
}

TEST_CASE("the table of signatures allows what the linked onnx does") {
  std::string wrong;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    const Op op = Op::named(schema.domain(), schema.Name());
    const detail::OpSignature& known = detail::standard_signatures[detail::OpAccess::id(op)];
    const auto capped = [](int count) { return std::min<int>(count, detail::OpSignature::many); };
    const bool has_become_input =
        known.parameters_since != 0 && schema.SinceVersion() >= known.parameters_since;
    const bool right = known.since <= schema.SinceVersion() &&
                       known.least_inputs <= schema.min_input() &&
                       known.most_inputs >= capped(schema.max_input()) &&
                       known.most_outputs >= capped(schema.max_output()) &&
                       (!has_become_input || schema.max_input() > 1);
    wrong += right ? "" : schema.Name() + " ";
  }
  CHECK(wrong == "");
}

TEST_CASE("a definition gives a custom operator its shapes, and is not saved") {
  Model model = from_text(R"(<ir_version: 8, opset_import: ["" : 17, "my" : 1]>
    g (float[2, 3] x) => (float[3, 4] y) { t = my.Turn(x) y = Neg(t) })");
  const std::string both =
      R"(<domain: "my", opset_import: ["" : 17]> Twice (a) => (b) { b = Concat<axis = 0>(a, a) }
    <domain: "my", opset_import: ["" : 17, "my" : 1]> Turn (a) => (b) { c = my.Twice(a) b = Transpose(c) })";
  define_operators(model, both);
  CHECK(model.graph.nodes().front().output().shape() == Shape{3, 4});
  CHECK(to_proto(model).functions_size() == 0);

  CHECK_THROWS_AS(define_operators(model, both), OptionError);
  CHECK_THROWS_AS(define_operators(model, "Plain (a) => (b) { b = Neg(a) }"), OptionError);
  CHECK_THROWS_AS(define_operators(model, "Broken (a"), ModelError);
  CHECK_THROWS_AS(define_operators(model, R"(<domain: "my"> Own (a) => (b) { b = my.Own(a) })"),
                  ModelError);
}

TEST_CASE("constants add, multiply and broadcast in their own type") {
  const Tensor row = Tensor::list(Floats{1, 4});
  const Tensor column({2, 1}, Floats{10, 20});
  CHECK((row + column) / 2 == Tensor({2, 2}, Floats{5.5, 7, 10.5, 12}));
  CHECK(1 - -square_root(row) * row == Tensor::list(Floats{2, 9}));
  CHECK(Tensor::list({7, -7}) / 2 == Tensor::list({3, -3}));
  CHECK((row.cast(ElementType::float16) * 2).element_type() == ElementType::float16);
  CHECK_THROWS_AS(row + Tensor::list({1, 2}), ModelError);
  CHECK_THROWS_AS(row + Tensor::list(Floats{1, 2, 3}), ModelError);
  CHECK_THROWS_AS(Tensor::list({1}) / 0, ModelError);
  CHECK_THROWS_AS(Tensor::scalar<std::uint8_t>(200) * 2, ModelError);
  CHECK_THROWS_AS(Value{} + 1, ModelError);
}

} // namespace qfuse::testing::text_test
