#include "qfuse/simplify/fold_constants.hpp"

#include "qfuse/model/files/load.hpp"
#include "qfuse/model/files/save.hpp"
#include "support/judge.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

#include <limits>

namespace qfuse::testing::fold_constants_test {

/// Folds, judges the result, and says how many nodes are left.
std::size_t nodes_left(const Model& before, double least_db = 130) {
  Model after = before;
  detail::fold_constants(after);
  CHECK(detail::fold_constants(after).total() == 0);
  check_same(before, after, least_db);
  return after.graph.nodes().size();
}

Value integer(Net& net, std::int64_t number) { return net.constant(Tensor::scalar(number)); }
Value to_float(Net& net, Value x) { return net.op("Cast", {x}, {{"to", 1}}); }

TEST_CASE("Data movement on constants folds") {
  Net net;
  const Value w = net.weight({2, 1, 3, 4});
  const Node halves = net.node("Split", {w, net.ints({1, 3})}, 2, {{"axis", -1}});
  CHECK(nodes_left(net.finish({
            net.op("Reshape", {net.op("Identity", {w}), net.ints({0, -1, 2})}),
            net.op("Flatten", {w}, {{"axis", -1}}),
            net.op("Squeeze", {w}),
            net.op("Unsqueeze", {w, net.ints({-1, 0})}),
            net.op("Transpose", {w}),
            net.op("Transpose", {w}, {{"perm", Ints{2, 0, 3, 1}}}),
            net.op("Concat", {w, net.weight({2, 1, 2, 4})}, {{"axis", -2}}),
            net.op("Slice", {w, net.ints({-1, 1}), net.ints({-99, 99}), net.ints({3, 2}),
                             net.ints({-2, 1})}),
            net.op("Gather", {w, net.constant(Tensor({2, 1}, Ints{-1, 0}))}, {{"axis", 2}}),
            net.op("Expand", {w, net.ints({2, 1, 5, 1, 1})}),
            net.op("Tile", {w, net.ints({2, 3, 1, 2})}),
            net.op("ConstantOfShape", {net.ints({2, 3})}, {{"value", Tensor::list(Floats{2})}}),
            halves.output(0),
            halves.output(1),
        })) == 0);
}

TEST_CASE("Lists that old opsets give as attributes are read") {
  Net net(9);
  const Value row = net.op("Slice", {net.weight({3, 4})}, {{"starts", Ints{1}}, {"ends", Ints{2}}});
  const Value flat = net.op("Squeeze", {row}, {{"axes", Ints{0}}});
  CHECK(nodes_left(net.finish({net.op("Unsqueeze", {flat}, {{"axes", Ints{1}}})})) == 0);
}

TEST_CASE("Arithmetic on constants folds") {
  Net net;
  const Value a = net.weight({3, 1});
  const Value b = net.weight({4});
  const Value whole = net.ints({7, -7, 9});
  std::vector<Value> outputs;
  for (const Op op : std::initializer_list<Op>{"Add", "Sub", "Mul", "Div", "Min", "Max"}) {
    outputs.push_back(net.op(op, {a, b}));
    outputs.push_back(to_float(net, net.op(op, {whole, integer(net, -2)})));
  }
  for (const Op op : std::initializer_list<Op>{"Neg", "Floor", "Ceil", "Sqrt", "Reciprocal"}) {
    outputs.push_back(net.op(op, {net.op("Add", {net.op("Abs", {b}), net.scalar(1)})}));
  }
  outputs.push_back(net.op("Pow", {a, net.scalar(2)}));
  outputs.push_back(net.op("Where", {net.op("Not", {net.op("Less", {a, b})}), a, b}));
  outputs.push_back(to_float(net, net.op("Mod", {whole, integer(net, 4)})));
  outputs.push_back(to_float(net, net.op("ReduceProd", {net.ints({2, 3})})));
  outputs.push_back(
      to_float(net, net.op("Range", {integer(net, 9), integer(net, 2), integer(net, -3)})));
  CHECK(nodes_left(net.finish(outputs)) == 0);
}

TEST_CASE("Static extents fold, and so do the shapes that follow from them") {
  Net net;
  const Value x = net.input({2, 6});
  const Value half = net.op("Div", {net.op("Size", {x}), net.ints({2})});
  const Value y = net.op("Reshape", {x, net.op("Concat", {half, net.ints({2})}, {{"axis", 0}})});
  CHECK(nodes_left(net.finish({net.op("Reshape", {x, net.op("Shape", {y})})})) == 1);
}

TEST_CASE("Of a dynamic shape, only the static extents fold") {
  Net net;
  const Value shape = net.op("Shape", {net.input({dynamic, 6})});
  Model model = net.finish(
      {net.op("Gather", {shape, integer(net, 0)}), net.op("Gather", {shape, integer(net, 1)})});
  CHECK(detail::fold_constants(model).count("fold-extent") == 1);
  CHECK(model.graph.outputs()[0].constant() == nullptr);
  CHECK(model.graph.outputs()[1].constant()->at<std::int64_t>(0) == 6);
}

TEST_CASE("An extent that onnx infers but a runtime does not give is not folded") {
  Net net;
  const Attributes overhang{{"kernel_shape", Ints{1}}, {"strides", Ints{2}}, {"ceil_mode", 1}};
  const Value pooled = net.relu(net.op("MaxPool", {net.input({1, 1, 4})}, overhang));
  const Value sure = net.op("MaxPool", {net.input({1, 1, 5}, "y")}, overhang);
  CHECK(nodes_left(net.finish({net.op("Shape", {pooled}), net.op("Shape", {sure})})) == 3);
}

/// Makes a graph's only output that of an If on "x", with `body` as both branches.
void choose(detail::onnx::GraphProto& graph, const detail::onnx::GraphProto& body,
            const std::string& name) {
  auto& choice = *graph.add_node();
  choice.set_op_type("If");
  choice.add_input("x");
  choice.add_output(name);
  for (const char* branch : {"then_branch", "else_branch"}) {
    auto& attribute = *choice.add_attribute();
    attribute.set_name(branch);
    attribute.set_type(detail::onnx::AttributeProto::GRAPH);
    *attribute.mutable_g() = body;
  }
  graph.clear_output();
  *graph.add_output() = body.output(0);
  graph.mutable_output(0)->set_name(name);
}

TEST_CASE("A body folds its own constants, and copies no weight from outside") {
  Net branch;
  const Value own =
      branch.op("Transpose", {branch.edit().add_constant(noise(branch.random, {32, 32}), "own")});
  const Value outer = branch.op("Transpose", {branch.input({32, 32}, "c1")});
  auto body = to_proto(branch.finish({branch.op("Add", {outer, own})})).graph();
  body.clear_input();
  std::size_t folds = 2;
  SUBCASE("one level") {}
  SUBCASE("two levels") {
    detail::onnx::GraphProto middle;
    middle.set_name("middle");
    choose(middle, body, "inner");
    body = middle;
    folds = 4;
  }
  Net net;
  net.input({}, "x", ElementType::boolean);
  auto proto = to_proto(net.finish({net.weight({32, 32})}));
  choose(*proto.mutable_graph(), body, "chosen");
  const Model before = from_proto(proto);
  Model after = before;
  CHECK(detail::fold_constants(after).total() == folds);
  check_same(before, after);
}

TEST_CASE("Reductions, products and logic on constants fold") {
  Net net;
  const Value w = net.weight({3, 4, 5});
  std::vector<Value> outputs;
  for (const Op op : std::initializer_list<Op>{"ReduceSumSquare", "ReduceMean", "ReduceL1",
                                               "ReduceL2", "ReduceMax", "ReduceMin"}) {
    outputs.push_back(net.op(op, {w}, {{"axes", Ints{-1, 0}}, {"keepdims", 0}}));
    outputs.push_back(net.op(op, {w}, {{"axes", Ints{1}}}));
  }
  outputs.push_back(net.op("ReduceSum", {w, net.ints({1})}));
  outputs.push_back(net.op("LpNormalization", {w}, {{"axis", 1}, {"p", 1}}));
  outputs.push_back(net.op("MatMul", {w, net.weight({5, 2})}));
  outputs.push_back(net.op("MatMul", {w, net.weight({5})}));
  outputs.push_back(net.op("Clip", {w, {}, net.scalar(0.1F)}));
  const Value low = net.op("LessOrEqual", {w, net.scalar(0.1F)});
  const Value high = net.op("GreaterOrEqual", {w, net.scalar(-0.1F)});
  for (const Op op : std::initializer_list<Op>{"And", "Or", "Xor"}) {
    outputs.push_back(to_float(net, net.op(op, {low, high})));
  }
  CHECK(nodes_left(net.finish(outputs), 120) == 0);
}

TEST_CASE("Normalized weights become constants") {
  for (const ElementType type : {ElementType::float32, ElementType::float16}) {
    Net net;
    const auto stored = [&](const Shape& shape, float spread, float centre = 0) {
      return net.constant(noise(net.random, shape, spread, centre).cast(type));
    };
    // Larger than what a fold may add.
    const Shape shape{600, 500};
    const Value v = stored(shape, 0.04F);
    const auto by_norm = [&](Value norm) {
      return net.op("Mul", {net.op("Div", {v, norm}), stored({600, 1}, 0.1F, 1)});
    };
    const Value norm = net.op("ReduceL2", {v}, {{"axes", Ints{1}}});
    const Value squares = net.op("Pow", {stored(shape, 0.04F), stored({}, 0, 2)});
    const Value floored = net.op("Clip", {norm, stored({}, 0, 1e-4F)});
    const Value u = stored(shape, 0.04F, 0.01F);
    const Value sigma =
        net.op("MatMul", {stored({600}, 0, 0.04F), net.op("MatMul", {u, stored({500}, 0, 0.04F)})});
    const Value x = net.input({1, 600}, "x", type);
    std::vector<Value> outputs;
    for (const Value weight :
         {by_norm(norm), by_norm(net.op("Sqrt", {net.op("ReduceSum", {squares, net.ints({1})})})),
          by_norm(net.op("Expand", {floored, net.ints(shape)})), net.op("Div", {u, sigma}),
          net.op("LpNormalization", {stored(shape, 0.04F)})}) {
      outputs.push_back(net.op("MatMul", {x, weight}));
    }
    CHECK(nodes_left(net.finish(outputs), type == ElementType::float16 ? 55 : 110) == 5);
  }
}

TEST_CASE("Arithmetic in float16 stays where it would overflow, or leads to no layer") {
  Net net;
  const auto half = [&](const Shape& shape, float centre) {
    return net.constant(noise(net.random, shape, 0.1F, centre).cast(ElementType::float16));
  };
  const Value large = net.op("Mul", {half({4, 4}, 300), half({}, 300)});
  const Value x = net.input({1, 4}, "x", ElementType::float16);
  Model model = net.finish({net.op("MatMul", {x, net.op("Div", {large, half({}, 300)})}),
                            net.op("Mul", {half({4}, 1), half({}, 1)})});
  CHECK(detail::fold_constants(model).total() == 0);
}

TEST_CASE("Identity does not copy a weight") {
  Net net;
  const Value w = net.weight({32, 32});
  Model model = net.finish(
      {net.op("MatMul", {net.op("MatMul", {net.input({1, 32}), w}), net.op("Identity", {w})})});
  detail::fold_constants(model);
  CHECK(model.graph[w.id()].use_count() == 2);
}

TEST_CASE("What is too large, undefined or quantized is not folded") {
  Net net;
  const Value step = net.scalar(0.1F);
  const Value most = net.ints({std::numeric_limits<std::int64_t>::max()});
  Model model = net.finish({
      net.op("ConstantOfShape", {net.ints({1 << 20, 1 << 20})}),
      net.op("Expand", {step, net.ints({1 << 30})}),
      net.op("Range", {integer(net, 0), integer(net, 1LL << 50), integer(net, 1)}),
      net.op("Div", {net.ints({1}), net.ints({0})}),
      net.op("Sub", {most, net.ints({1})}),
      net.op("Cast", {net.scalar(1e20F)}, {{"to", 6}}),
      net.op("Gather", {net.weight({3}), integer(net, 3)}),
      net.op("Reshape", {net.weight({3}), net.ints({2})}),
      net.op("DequantizeLinear", {net.op("QuantizeLinear", {net.weight({3}), step}), step}),
  });
  CHECK(detail::fold_constants(model).total() == 0);
}

TEST_CASE("A list of one that folding makes a constant becomes the scalar that onnx wants") {
  const Model before = model_from(R"(g (float[6] x) => (float[6] y) {
    zero = Constant<value = int64 {0}>()  one = Constant<value = int64 {1}>()
    count = Size(x)  many = Greater(count, one)
    end = If(many) <then_branch = a () => (int64[1] p) { p = Constant<value = int64[1] {6}>() },
                    else_branch = b () => (int64[1] q) { q = Shape(x) }>
    steps = Range(zero, end, one)  terms = Cast<to = 1>(steps)  y = Add(x, terms) })");
  Model after = before;
  CHECK(detail::fold_constants(after).count("fold-scalar") == 1);
  CHECK(detail::fold_constants(after).total() == 0);
  check_same(before, after, 100, true);
}

TEST_CASE("folding has one budget for the whole model, and a smaller one before quantizing") {
  Net n;
  Value x = n.input({1, 1, 32});
  for (int i = 0; i < 20; ++i) {
    const Value fill = n.op("Expand", {n.scalar(static_cast<float>(i)), n.ints({8000, 1, 32})});
    x = n.op("ReduceMean", {n.op("Add", {x, fill})}, {{"axes", Ints{0}}});
  }
  const Model source = n.finish({n.linear(x, 32, 256)});
  Model model = source;
  simplify(model);
  simplify(model);
  CHECK(count(model, "Expand") == 18);
  const Model small = quantize(source, onnxruntime_cpu(), {.mode = Mode::dynamic}).model;
  CHECK(saved_size(small) < saved_size(source) / 2);
}

} // namespace qfuse::testing::fold_constants_test
