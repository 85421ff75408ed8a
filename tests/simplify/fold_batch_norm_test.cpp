#include "qfuse/simplify/fold_batch_norm.hpp"

#include "support/judge.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::fold_batch_norm_test {

/// Folds, judges the result, and returns it.
Model folded(const Model& before, std::size_t rewrites, bool scale_and_bias = false) {
  Model after = before;
  const auto fold =
      scale_and_bias ? detail::fold_scale_and_bias<Model> : detail::fold_batch_norm<Model>;
  CHECK(fold(after).total() == rewrites);
  CHECK(fold(after).total() == 0);
  if (rewrites != 0) {
    check_same(before, after);
  }
  return after;
}

TEST_CASE("BatchNormalization folds into a Conv, which keeps its name and takes the result's") {
  Net net;
  const Model after = folded(net.finish({net.relu(net.batch_norm(net.conv(net.input())))}), 1);
  CHECK(node_named(after, "Conv1").output().name() == "batchNormalization2");
}

TEST_CASE("BatchNormalization folds into grouped Conv and ConvTranspose without a bias") {
  Net net;
  const Value x = net.input();
  const Value conv = net.op("Conv", {x, net.weight({8, 4, 3, 3})}, {{"group", 4}});
  const Value up = net.op("ConvTranspose", {x, net.weight({16, 3, 2, 2})}, {{"group", 4}});
  folded(net.finish({net.batch_norm(conv, 8), net.batch_norm(up, 12)}), 2);
}

TEST_CASE("BatchNormalization folds into a Gemm with alpha, beta and any bias") {
  for (const Shape& bias : {Shape{5}, Shape{1}, Shape{1, 5}, Shape{3, 5}}) {
    for (const int transposed : {0, 1}) {
      Net net;
      const Value weight = net.weight(transposed != 0 ? Shape{5, 4} : Shape{4, 5});
      const Value gemm = net.op("Gemm", {net.input({3, 4}), weight, net.weight(bias)},
                                {{"alpha", 0.5}, {"beta", 3.0}, {"transB", transposed}});
      folded(net.finish({net.batch_norm(gemm, 5)}), 1);
    }
  }
}

TEST_CASE("Folding leaves a shared weight as it is for its other readers") {
  Net net;
  const Value x = net.input();
  const Value weight = net.weight({16, 16, 1, 1});
  folded(net.finish({net.batch_norm(net.op("Conv", {x, weight})), net.op("Conv", {x, weight})}), 1);
}

TEST_CASE("BatchNormalization stays where folding would be wrong") {
  Net net;
  const Value conv = net.conv(net.input());
  const Value norm = net.batch_norm(conv);
  std::vector<Value> outputs{norm};
  SUBCASE("the layer's result is used") { outputs.push_back(conv); }
  SUBCASE("it is training") {
    outputs = {net.node("BatchNormalization", norm.producer().inputs(), 3, {{"training_mode", 1}})
                   .output()};
  }
  SUBCASE("a variance is negative") {
    net.edit().set_input(norm.producer(), 4, net.constant(Tensor::list(Floats(16, -1))));
  }
  SUBCASE("the bias is an input") {
    net.edit().set_input(conv.producer(), 2, net.input({16}, "b"));
  }
  folded(net.finish(outputs), 0);
}

TEST_CASE("Scales, shifts and BatchNormalization fold in any order") {
  Net net;
  Value y = net.op("Add", {net.weight({16, 1, 1}), net.conv(net.input())});
  y = net.op("Mul", {net.batch_norm(net.op("Mul", {y, net.scalar(2)})), net.weight({1, 16, 1, 1})});
  const Model result = folded(net.finish({y}), 4, true);
  CHECK(result.graph.nodes().size() == 1);
}

TEST_CASE("A constant that varies along another axis, or adds one, is no bias") {
  for (const Shape& shape : {Shape{8}, Shape{8, 1}, Shape{8, 1, 1, 1}, Shape{1, 1, 8, 1, 1}}) {
    Net net;
    folded(net.finish({net.op("Add", {net.conv(net.input(), 8), net.weight(shape)})}), 0, true);
  }
}

TEST_CASE("MatMul and Add become Gemm for matrices only") {
  Net net;
  const Value flat = net.op("Add", {net.linear(net.input({2, 32})), net.weight({32})});
  const Value deep = net.op("Add", {net.linear(net.input({2, 32, 32}, "y")), net.weight({32})});
  const Model after = folded(net.finish({net.relu(flat), deep}), 1, true);
  CHECK(node_named(after, "MatMul1").is("Gemm"));
  CHECK(node_named(after, "MatMul1").output().name() == "add2");
}

TEST_CASE("Gemm's alpha and beta fold to 1") {
  Net net;
  const Value y = net.op("Gemm", {net.input({3, 4}), net.weight({4, 5}), net.weight({5})},
                         {{"alpha", 0.5}, {"beta", 3.0}});
  const Model result = folded(net.finish({y}), 1, true);
  CHECK(result.graph.nodes()[0].attributes().empty());
}

} // namespace qfuse::testing::fold_batch_norm_test
