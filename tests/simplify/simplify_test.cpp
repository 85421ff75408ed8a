#include "qfuse/simplify/simplify.hpp"

#include "qfuse/model/files/load.hpp"
#include "qfuse/model/files/save.hpp"
#include "support/judge.hpp"

#include <doctest/doctest.h>

#include <limits>

namespace qfuse::testing::simplify_test {

const Attributes to_last = {{"perm", Ints{0, 2, 3, 1}}};
const Attributes to_first = {{"perm", Ints{0, 3, 1, 2}}};
constexpr std::int64_t far = std::numeric_limits<std::int64_t>::max();

Model simplified(const Model& before, std::vector<Pass> passes) {
  const SimplifyOptions options{std::move(passes)};
  Model after = before;
  simplify(after, options);
  CHECK(simplify(after, options).total() == 0);
  check_same(before, after);
  return after;
}

std::size_t rewrites(Model model, Pass pass) { return simplify(model, {{pass}}).total(); }

std::size_t transposes_left(const Model& model) {
  return count(simplified(model, {Pass::cancel_transposes}), "Transpose");
}

TEST_CASE("Passes are found by name") {
  CHECK(pass_named("drop-no-ops") == Pass::drop_no_ops);
  CHECK(pass_named("pool-to-reduce") == Pass::pool_to_reduce);
  CHECK_THROWS_AS(pass_named("fold"), OptionError);
}

TEST_CASE("Passes run until none finds more") {
  Net net;
  const Value norm = net.batch_norm(net.op("Identity", {net.conv(net.input())}));
  const Model result = simplified(net.finish({norm}), SimplifyOptions{}.passes);
  CHECK(result.graph.nodes().size() == 1);
}

TEST_CASE("A pool over its whole map becomes one reduction, in the form of the opset") {
  for (const std::int64_t opset :
       {std::int64_t{9}, std::min<std::int64_t>(18, detail::newest_opset())}) {
    Net net(opset);
    const Value x = net.input({dynamic, 3, 4, 5});
    const Attribute kernel{"kernel_shape", Ints{4, 5}};
    const Model after = simplified(
        net.finish(
            {net.op("GlobalAveragePool", {x}), net.op("GlobalMaxPool", {net.input({1, 2, 7}, "y")}),
             net.op("AveragePool", {x}, {kernel, {"strides", Ints{2, 9}}}),
             net.node("MaxPool", {x}, 2, {kernel}).output(),
             net.op("MaxPool", {x}, {kernel, {"auto_pad", "SAME_UPPER"}, {"strides", Ints{4, 5}}}),
             net.op("LpPool", {x}, {kernel, {"p", 1}}), net.op("GlobalLpPool", {x})}),
        {Pass::pool_to_reduce});
    CHECK(after.graph.nodes().size() == 7);
    for (const Node node : after.graph.nodes()) {
      CHECK(node.op().type().starts_with("Reduce"));
      CHECK(node.input_count() == (opset < 18 ? 1 : 2));
    }
  }
}

TEST_CASE("A channels-last pool reduces the middle axes") {
  Net net;
  const Value x = net.op("QuantizeLinear", {net.input({1, 4, 5, 3}), net.scalar(0.01F)});
  const Value pool = net.op("com.microsoft::NhwcMaxPool", {x}, {{"kernel_shape", Ints{4, 5}}});
  net.edit().set_type(pool, {ElementType::uint8, Shape{1, 1, 1, 3}});
  CHECK(count(simplified(net.finish({pool}), {Pass::pool_to_reduce}), "ReduceMax") == 1);
}

TEST_CASE("A pool that slides, skips, gives indices or has another norm stays") {
  Net net;
  const Value x = net.input({1, 3, 4, 4});
  const Attribute kernel{"kernel_shape", Ints{4, 4}};
  const Attribute pads{"pads", Ints{0, 0, 3, 0}};
  CHECK(rewrites(net.finish({net.op("MaxPool", {x}, {{"kernel_shape", Ints{4, 2}}}),
                             net.op("MaxPool", {x}, {kernel, pads}),
                             net.op("MaxPool", {x}, {kernel, pads, {"dilations", Ints{2, 1}}}),
                             net.op("MaxPool", {x}, {kernel, {"auto_pad", "SAME_LOWER"}}),
                             net.op("MaxPool", {net.input({1, 3, dynamic, 4}, "y")}, {kernel}),
                             net.node("MaxPool", {x}, 2, {kernel}).output(1),
                             net.op("GlobalLpPool", {x}, {{"p", 3}})}),
                 Pass::pool_to_reduce) == 0);
}

TEST_CASE("Nodes that change nothing are dropped, and the output keeps its name") {
  Net net;
  Value y = net.op("Identity", {net.relu(net.input({dynamic, 3, 1, 1}))});
  y = net.op("ReduceMean", {net.op("Dropout", {y})}, {{"axes", Ints{2, -1}}});
  y = net.op("ReduceSum", {y}, {{"noop_with_empty_axes", 1}});
  y = net.op("Reshape", {y, net.ints({-1, 3, 0, 1})});
  y = net.op("Transpose", {y}, {{"perm", Ints{0, 1, 2, 3}}});
  y = net.op("Pad", {y, net.ints(Ints(8, 0))});
  y = net.op("Slice", {y, net.ints({0, -3}), net.ints({far, 3})});
  y = net.op("Concat", {net.op("Cast", {y}, {{"to", 1}})}, {{"axis", 0}});
  const Model result = simplified(net.finish({y}), {Pass::drop_no_ops});
  CHECK(result.graph.nodes().size() == 1);
}

TEST_CASE("Nodes that only look idle stay") {
  Net net;
  const Value x = net.input({dynamic, 3, 1, 1});
  const Attribute axes{"axes", Ints{2, 3}};
  const Value training = net.constant(Tensor::scalar(1.0F).cast(ElementType::boolean));
  CHECK(rewrites(
            net.finish(
                {net.op("Identity", {x}), net.op("ReduceL2", {x}, {axes}),
                 net.op("ReduceMax", {x}, {axes, {"keepdims", 0}}), net.op("ReduceSum", {x}),
                 net.op("ReduceMin", {x}, {{"axes", Ints{0}}}),
                 net.op("Dropout", {x, net.scalar(0.5F), training}),
                 net.node("Dropout", {x}, 2).output(1),
                 net.op("Reshape", {x, net.ints({-1, 1, 3, 1})}),
                 net.op("Transpose", {x}, {{"perm", Ints{1, 0, 2, 3}}}),
                 net.op("Pad", {x, net.ints({0, 1, 0, 0, 0, -1, 0, 0})}),
                 net.op("Slice", {x, net.ints({0}), net.ints({1000})}),
                 net.op("Slice", {x, net.ints({0}), net.ints({far}), net.ints({1}), net.ints({2})}),
                 net.op("Cast", {x}, {{"to", 11}}), net.op("Concat", {x, x}, {{"axis", 0}})}),
            Pass::drop_no_ops) == 0);
}

TEST_CASE("Dead nodes and unused constants of a file are dropped") {
  Net net;
  auto proto =
      to_proto(net.finish({net.conv(net.input()), net.conv(net.input({1, 16, 8, 8}, "y"))}));
  proto.mutable_graph()->mutable_output()->RemoveLast();
  auto& unused = *proto.mutable_graph()->add_initializer();
  unused = proto.graph().initializer(0);
  unused.set_name("unused");
  Model model = from_proto(proto);
  const RewriteReport report = simplify(model, {{Pass::drop_no_ops}});
  CHECK(report.count("drop-dead-node") == 1);
  CHECK(report.count("drop-unused-constant") == 1);
  CHECK(to_proto(model).graph().initializer_size() == 2);
}

TEST_CASE("Transposes in a row merge, and one that others read stays") {
  Net net;
  const Value last = net.op("Transpose", {net.relu(net.input({2, 3, 4, 5}))}, to_last);
  const Value twice = net.op("Transpose", {last}, to_last);
  const Value back = net.op("Transpose", {last}, to_first);
  CHECK(transposes_left(net.finish({twice, back, last})) == 2);
}

TEST_CASE("Equal Transposes of one value become one") {
  Net net;
  const Value x = net.input({2, 3, 4, 5});
  const auto flat = [&](const Attributes& perm) {
    return net.op("Flatten", {net.op("Transpose", {x}, perm)});
  };
  CHECK(transposes_left(net.finish({flat(to_last), flat(to_first), flat(to_last)})) == 2);
}

TEST_CASE("Transposes cancel across operators with axes, forks and joins") {
  Net net;
  const Value x = net.op("Transpose", {net.input({2, 4, 6, 3})}, to_first);
  Value y = net.op("Mul", {net.op("Add", {net.relu(x), x}), net.weight({3, 1, 1})});
  y = net.op("Softmax", {net.op("Concat", {y, x}, {{"axis", 1}})});
  y = net.op("Pad", {net.node("Split", {y}, 2, {{"axis", -1}}).output(1),
                     net.ints({0, 1, 2, 0, 0, 0, 1, 3})});
  y = net.op("Tile",
             {net.op("Slice", {y, net.ints({1, 2}), net.ints({2, 5})}), net.ints({1, 2, 1, 3})});
  y = net.op("Resize", {y, {}, net.constant(Tensor::list(Floats{1, 1, 2, 1.5F}))},
             {{"mode", "linear"}});
  const Value scale = net.constant(noise(net.random, {6}, 0.001F, 0.01F));
  y = net.op("DequantizeLinear", {net.op("QuantizeLinear", {y, scale}), scale});
  CHECK(transposes_left(
            net.finish({net.op("Transpose", {net.op("ReduceSum", {y, net.ints({2})})}, to_last),
                        net.op("ReduceMax", {y}, {{"axes", Ints{2, 3}}, {"keepdims", 0}})})) == 0);
}

TEST_CASE("The part of a region that gains changes, though the whole would not") {
  Net net;
  const Value inner = net.relu(net.op("Transpose", {net.input({2, 4, 5, 3})}, to_first));
  const Value sum = net.op("Add", {inner, net.input({2, 3, 4, 5}, "y")});
  CHECK(transposes_left(net.finish({net.op("Transpose", {inner}, to_last), sum})) == 1);
}

TEST_CASE("Transposes stay at barriers, and where nothing is gained") {
  Net net(11);
  const Value x = net.op("Transpose", {net.input({3, 3, 3, 3})}, to_first);
  Value y;
  SUBCASE("Softmax before opset 13") { y = net.op("Softmax", {x}); }
  SUBCASE("MatMul") { y = net.linear(x, 3, 3); }
  SUBCASE("an operand of lower rank") { y = net.op("Add", {x, net.input({3}, "y")}); }
  SUBCASE("cubic Resize") {
    y = net.op(
        "Resize",
        {x, net.constant(Tensor::list(Floats{})), net.constant(Tensor::list(Floats{1, 1, 2, 2}))},
        {{"mode", "cubic"}});
  }
  SUBCASE("a value meets its own transpose") {
    y = net.op("Add", {net.relu(x), net.op("Transpose", {net.relu(x)}, to_first)});
  }
  CHECK(rewrites(net.finish({net.op("Transpose", {y}, to_last)}), Pass::cancel_transposes) == 0);
}

TEST_CASE("Transposes cancel across a long chain") {
  Net net;
  Value y = net.op("Transpose", {net.input({1, 2, 3, 4})}, to_last);
  for (int i = 0; i < 2000; ++i) {
    y = net.relu(y);
  }
  Model model = net.finish({net.op("Transpose", {y}, to_first)});
  CHECK(simplify(model, {{Pass::cancel_transposes}}).total() == 1);
  CHECK(count(model, "Transpose") == 0);
}

} // namespace qfuse::testing::simplify_test
