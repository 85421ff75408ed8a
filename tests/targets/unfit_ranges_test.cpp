#include "support/plans.hpp"

namespace qfuse::testing::unfit_ranges_test {

inline std::vector<Target> all_targets() { return {onnxruntime_cpu(), tensorrt(), dla()}; }

inline bool reads_dq(const Model& result, Value output, std::size_t port = 0) {
  return node_named(result, output.producer().name()).input(port).producer().is("DequantizeLinear");
}

/// Every tensor has the range of the test models, except those that are given.
inline Quantized with_ranges(const Model& model, const Target& target, Ranges ranges) {
  for (const Node node : model.graph.nodes()) {
    for (const Value value : {node.input(0), node.input(1), node.output()}) {
      ranges.emplace(value.name(), Range{-6, 6});
    }
  }
  return quantize(model, ranges, target);
}

TEST_CASE("what holds a fill value is never quantized") {
  for (const Target& target : all_targets()) {
    CAPTURE(target.name());
    Net n;
    const Value y = n.conv(n.input());
    const Value padded = n.op("Pad", {y, n.ints({0, 0, 1, 1, 0, 0, 1, 1}), n.scalar(-1e9F)});
    const Value masked = n.op("Where", {n.op("Greater", {y, n.scalar(-9)}), y, n.scalar(-1e4F)});
    const Attributes window = {{"kernel_shape", Ints{3, 3}}};
    const Value first = n.op("MaxPool", {padded}, window);
    const Value second =
        n.op("MaxPool", {n.op("Transpose", {masked}, {{"perm", Ints{0, 1, 3, 2}}})}, window);
    const Value after = n.conv(first);
    const Decisions d(n.finish({after, n.conv(second)}), target);
    CHECK(d.excluded_by(first) == "reads-fill");
    CHECK(d.excluded_by(second) == "reads-fill");
    CHECK(d.ports(after) == "01");
  }
}

TEST_CASE("probabilities reach a logarithm unrounded") {
  for (const Target& target : all_targets()) {
    CAPTURE(target.name());
    Net n;
    const Value shares = n.op("Sigmoid", {n.op("Mul", {n.conv(n.input()), n.scalar(3)})});
    const Value flat = n.op("Flatten", {n.op("Add", {shares, n.scalar(1e-9F)})});
    const Model model = n.finish({n.op("Log", {flat}), n.conv(shares)});
    CHECK(Decisions(model, target).excluded_by(flat) == "logarithm");
    check_same(model, quantize_within(model, target, {-20, 20}).model, 12);
  }
}

TEST_CASE("dla leaves a divisor float, but not the operand of log(1 + x)") {
  Net n;
  const Value y = n.conv(n.input());
  const Value root = n.op("Sqrt", {n.op("Add", {n.op("Abs", {y}), n.scalar(1e-5F)})});
  const Value offset = n.op("Add", {n.op("Exp", {y}), n.scalar(1)});
  const Decisions d(n.finish({n.op("Div", {y, root}), n.op("Log", {offset}), n.conv(y)}), dla());
  CHECK(d.excluded_by(root) == "divisor");
  CHECK(d.ports(offset.producer().input(0)) == "0");
}

TEST_CASE("a tensor with an empty range gets no scale") {
  for (const Target& target : all_targets()) {
    CAPTURE(target.name());
    Net n;
    const Value seen = n.conv(n.input());
    const Value unseen = n.conv(n.input({1, 16, 8, 8}, "state"));
    const Model model = n.finish({n.conv(n.op("Add", {seen, n.relu(unseen)}))});
    const Quantized result = with_ranges(model, target, {{"state", {}}});
    CHECK(result.quantized_layers == 2);
    CHECK_FALSE(reads_dq(result.model, unseen));
    check_same(model, result.model, 18, target.format().run_optimized);
  }
}

TEST_CASE("scores that are joined with coordinates keep their precision") {
  for (const Target& target : all_targets()) {
    CAPTURE(target.name());
    Net n;
    const Value x = n.input();
    const Value boxes = n.op("Mul", {n.conv(x), n.scalar(100)});
    const Value scores = n.op("Sigmoid", {n.conv(x)});
    const Value joined = n.op("Concat", {boxes, scores}, {{"axis", 1}});
    const Value turned = n.op("Transpose", {joined}, {{"perm", Ints{0, 1, 3, 2}}});
    const Value picked = n.op("Slice", {turned, n.ints({16}), n.ints({32}), n.ints({1})});
    const Value layer = n.conv(joined, 16, 32);
    const Model model = n.finish({picked, layer});
    const Range wide{-600, 600};
    const Quantized result = with_ranges(model, target,
                                         {{boxes.name(), wide},
                                          {scores.name(), {0, 1}},
                                          {joined.name(), wide},
                                          {turned.name(), wide},
                                          {layer.name(), wide}});
    CHECK_FALSE(reads_dq(result.model, layer));
    check_same(model, result.model, 25, target.format().run_optimized);
  }
}

TEST_CASE("for tensorrt, a Conv that came quantized keeps its backbone and its residual Add") {
  Net n;
  const auto round_trip = [&](Value x, float step) {
    const Value scale = n.scalar(step);
    const Value zero = n.constant(Tensor::scalar<std::int8_t>(0));
    return n.op("DequantizeLinear", {n.op("QuantizeLinear", {x, scale, zero}), scale, zero});
  };
  const Value x = round_trip(n.input(), 0.04F);
  const Value weight = round_trip(n.weight({16, 16, 3, 3}), 0.003F);
  const Value normalized = n.batch_norm(n.op("Conv", {x, weight}, same_3x3));
  const Value sum = n.op("Add", {normalized, x});
  const Decisions d(n.finish({n.conv(n.relu(sum))}), tensorrt());
  for (const Value value : {normalized, sum}) {
    CHECK(d.is_fused(value));
    CHECK(d.ports(value).empty());
  }
}

TEST_CASE("a float64 model is named as such") {
  Net n;
  const Value x = n.input({4, 32}, "x", ElementType::float64);
  const Value w = n.constant(noise(n.random, {32, 32}).cast(ElementType::float64));
  const Model model = n.finish({n.op("MatMul", {x, w})});
  CHECK(quantize(model, Ranges(), onnxruntime_cpu()).warning.find("float64") != std::string::npos);
}

} // namespace qfuse::testing::unfit_ranges_test
