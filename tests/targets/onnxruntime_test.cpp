#include "support/plans.hpp"

namespace qfuse::testing::onnxruntime_test {

inline void check_fused([[maybe_unused]] const Model& model,
                        [[maybe_unused]] const std::string& type,
                        [[maybe_unused]] std::size_t expected) {
#ifdef QFUSE_HAS_ONNXRUNTIME
  CHECK(count_after_fusion(model, type) == expected);
#endif
}

inline Model checked(const Model& model, const PlanOptions& options = {}, double least_db = 18) {
  Model result = quantize_within(model, onnxruntime_cpu(), {-6, 6}, options).model;
  check_same(model, result, least_db, true);
  return result;
}

TEST_CASE("a residual block runs on integers from end to end") {
  Net n;
  const Value skip = n.op("MaxPool", {n.relu(n.batch_norm(n.conv(n.input())))}, halve);
  const Value sum = n.relu(n.op("Add", {n.conv(skip), skip}));
  const Value features = n.op("Flatten", {n.op("GlobalAveragePool", {sum})});
  const Model result = checked(n.finish({n.op("Add", {n.linear(features, 16, 8), n.weight({8})})}));
  CHECK(count(result, "BatchNormalization") + count(result, "Relu") == 0);
  check_fused(result, "QLinearConv", 2);
  check_fused(result, "QLinearAdd", 1);
  check_fused(result, "QGemm", 1);
  check_fused(result, "QuantizeLinear", 1);
}

TEST_CASE("an operator that no layer follows stays float") {
  Net n;
  const Value y = n.conv(n.input());
  const Value sum = n.op("Add", {y, n.conv(y)});
  const Value pool = n.op("MaxPool", {y}, halve);
  const Decisions d(n.finish({sum, pool}), onnxruntime_cpu());
  CHECK(d.has_quantized_output(y));
  CHECK(d.ports(sum).empty());
  CHECK(d.ports(pool).empty());
}

TEST_CASE("a product's result is quantized only for another layer") {
  Net n;
  const Value hidden = n.linear(n.input({1, 16, 32}));
  const Value last = n.linear(n.relu(hidden));
  const Model model = n.finish({last});
  const Decisions d(model, onnxruntime_cpu());
  CHECK(d.has_quantized_output(hidden));
  CHECK_FALSE(d.has_quantized_output(last));
  check_fused(checked(model), "MatMul", 0);
}

TEST_CASE("a gate joins an integer Mul") {
  Net n;
  const Value y = n.conv(n.input());
  const Value gated = n.op("Mul", {n.op("HardSigmoid", {y}), y});
  const Value other = n.op("Mul", {n.op("Tanh", {y}), y});
  const Model model = n.finish({n.conv(gated), n.conv(other)});
  const Decisions d(model, onnxruntime_cpu());
  CHECK(d.ports(gated) == "01");
  CHECK(d.ports(other).empty());
  check_fused(checked(model), "QLinearMul", 1);
}

TEST_CASE("Concat shares a scale with rectified inputs alone") {
  for (const bool rectified : {true, false}) {
    Net n;
    const Value x = n.input();
    const Value joined = n.op(
        "Concat", {n.relu(n.conv(x)), rectified ? n.relu(n.conv(x)) : n.conv(x)}, {{"axis", 1}});
    const Model model = n.finish({n.conv(joined, 16, 32)});
    CHECK(shared_scales(Decisions(model, onnxruntime_cpu()).placed.plan) == (rectified ? 2 : 0));
    check_fused(checked(model), "QLinearConv", 3);
  }
}

TEST_CASE("a Clip is dropped only if Q clamps as it does") {
  for (const float low : {0.0F, 0.5F}) {
    Net n;
    const Model result =
        checked(n.finish({n.conv(n.op("Clip", {n.conv(n.input()), n.scalar(low), n.scalar(2)}))}));
    CHECK(count(result, "Clip") == (low == 0 ? 0 : 1));
    check_fused(result, "QLinearConv", 2);
  }
}

TEST_CASE("an excluded Conv between quantized ones stays float at run time") {
  Net n;
  const Value middle = n.conv(n.conv(n.input()));
  const Model model = n.finish({n.conv(middle)});
  const Model result = checked(model, {.nodes_to_exclude = {middle.producer().name()}});
  CHECK(count(result, "Sum") == 1);
  check_fused(result, "QLinearConv", 2);
  CHECK(count(checked(model), "Sum") == 0);
}

TEST_CASE("a pool that ONNX Runtime would get wrong on integers stays float") {
  for (const int include_padding : {0, 1}) {
    Net n;
    const Attributes window = {{"kernel_shape", Ints{3, 3}},
                               {"strides", Ints{2, 2}},
                               {"pads", Ints{1, 1, 1, 1}},
                               {"ceil_mode", 1},
                               {"count_include_pad", include_padding}};
    const Model result =
        checked(n.finish({n.conv(n.op("AveragePool", {n.conv(n.input())}, window))}));
    CHECK(count(result, "Sum") == include_padding);
    check_fused(result, "AveragePool", static_cast<std::size_t>(include_padding));
  }
}

TEST_CASE("layers without an integer kernel, and signal filters, stay float") {
  Net n;
  const Value x = n.input({1, 1, 32, 32});
  const Value up = n.op("ConvTranspose", {x, n.weight({1, 8, 2, 2})});
  const Value square = n.op("MatMul", {x, x});
  const Value filter = n.op("Conv", {x, n.weight({8, 1, 1, 17})});
  const Value stem = n.op("Conv", {x, n.weight({8, 1, 7, 7})});
  const Decisions d(n.finish({up, square, filter, stem}), onnxruntime_cpu());
  CHECK(d.excluded_by(up) == "no-integer-kernel");
  CHECK(d.excluded_by(square) == "no-integer-kernel");
  CHECK(d.excluded_by(filter) == "signal-filter");
  CHECK(d.ports(stem) == "01");
}

TEST_CASE("float16 layers run as integer kernels between two casts") {
  Net n;
  const auto conv = [&](Value x) {
    return n.op(
        "Conv",
        {x, n.constant(noise(n.random, {16, 16, 3, 3}, 1.0F / 12).cast(ElementType::float16))},
        same_3x3);
  };
  const Model result =
      checked(n.finish({conv(n.relu(conv(n.input({1, 16, 8, 8}, "x", ElementType::float16))))}));
  CHECK(count(result, "Cast") == 2);
  check_fused(result, "QLinearConv", 2);
}

} // namespace qfuse::testing::onnxruntime_test
