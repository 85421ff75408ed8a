// What no target and no mode may round.
#include "support/plans.hpp"
#include "support/protos.hpp"

namespace qfuse::testing::fragile_test {

using Use = std::function<Value(Net&, Value)>;

inline std::vector<Use> fragile_uses() {
  const auto unary = [](Op op) { return [op](Net& n, Value x) { return n.op(op, {x}); }; };
  return {unary("Log"),
          unary("Reciprocal"),
          unary("Sqrt"),
          unary("Sin"),
          unary("Cos"),
          unary("Floor"),
          [](Net& n, Value x) { return n.op("Div", {n.scalar(1), n.op("Transpose", {x})}); },
          [](Net& n, Value x) { return n.op("Pow", {x, n.scalar(-0.5F)}); },
          [](Net& n, Value x) { return n.op("Round", {n.op("Mul", {x, n.scalar(9)})}); },
          [](Net& n, Value x) { return n.op("Greater", {x, n.scalar(0)}); },
          [](Net& n, Value x) { return n.op("Cast", {x}, {{"to", 7}}); }};
}

TEST_CASE("the layer or the table in front of a fragile operator stays float, in every mode") {
  for (const Target& target : {onnxruntime_cpu(), tensorrt(), dla()}) {
    for (const Mode mode : target.modes()) {
      for (const Use& use : fragile_uses()) {
        Net n;
        const Value before = n.linear(n.input({1, 64, 64}), 64, 64);
        const Value last = n.linear(n.op("Tanh", {before}), 64, 64);
        const Value rows =
            n.op("Gather", {n.weight({512, 64}), n.input({1, 8}, "ids", ElementType::int64)});
        const Value result = use(n, last);
        CAPTURE(target.name() + " " + to_string(mode) + " " + result.name());
        const Decisions d(n.finish({result, use(n, rows)}), target, {.mode = mode});
        CHECK(d.ports(last) + d.ports(rows) == "");
        CHECK(d.ports(before).ends_with('1'));
      }
    }
  }
}

TEST_CASE("the way to a logarithm goes through a filter bank and a power to the transform") {
  Net n;
  const Value spectrum = n.linear(n.input({1, 16, 64}), 64, 64);
  const Value bands = n.op(
      "MatMul", {n.op("Mul", {spectrum, spectrum}), n.constant({{64, 32}, Floats(2048, 0.1F)})});
  const Value after = n.linear(n.op("Log", {n.op("Add", {bands, n.scalar(1e-9F)})}));
  const Decisions d(n.finish({after}), onnxruntime_cpu(), {.mode = Mode::dynamic});
  CHECK(d.excluded_by(spectrum) == "logarithm");
  CHECK(d.excluded_by(bands) == "logarithm");
  CHECK(d.ports(after) == "01");
}

TEST_CASE("a normalization, a snake and a hand-written Relu leave their layers quantized") {
  Net n;
  const Value x = n.input({1, 16, 32});
  const std::array layers = {n.linear(x), n.linear(x), n.linear(x)};
  const Value power =
      n.op("ReduceMean", {n.op("Pow", {layers[0], n.scalar(2)})}, {{"axes", Ints{2}}});
  const Value normed =
      n.op("Div", {layers[0], n.op("Sqrt", {n.op("Add", {power, n.scalar(1e-6F)})})});
  const Value snake =
      n.op("Add", {layers[1], n.op("Sin", {n.op("Mul", {layers[1], n.scalar(2)})})});
  const Value relu =
      n.op("Where", {n.op("Greater", {layers[2], n.scalar(0)}), layers[2], n.scalar(0)});
  const Decisions d(n.finish({normed, snake, relu}), onnxruntime_cpu(), {.mode = Mode::dynamic});
  for (const Value layer : layers) {
    CHECK(d.ports(layer) == "01");
  }
}

TEST_CASE("fragility crosses the border of a body, both ways") {
  const auto layers_in = [](const std::string& nodes) {
    const Model model = model_from(
        "g (float[4, 2] x, bool c) => (float[4, 2] y) <float[2, 2] w = {1, -2, 3, 4}> {" + nodes +
        "}");
    return quantize(model, onnxruntime_cpu(), {.mode = Mode::dynamic}).quantized_layers;
  };
  const auto branches = [](const std::string& call) {
    return "If(c) <then_branch = t () => (float[4, 2] a) { a = " + call +
           " }, else_branch = e () => (float[4, 2] b) { b = " + call + " }>";
  };
  CHECK(layers_in("p = MatMul(x, w) y = " + branches("Tanh(p)")) == 1);
  CHECK(layers_in("p = MatMul(x, w) y = " + branches("Log(p)")) == 0);
  CHECK(layers_in("p = MatMul(x, w) y = " + branches("Sin(p)")) == 0);
  CHECK(layers_in("p = " + branches("MatMul(x, w)") + " y = Tanh(p)") == 2);
  CHECK(layers_in("p = " + branches("MatMul(x, w)") + " y = Log(p)") == 0);
}

TEST_CASE("a sum that could overflow 32 bits does not run on integers") {
  constexpr std::int64_t depth = 140'000;
  Net n;
  const Value x = n.input({2, depth});
  const Value even = n.op("MatMul", {x, n.constant({{depth, 2}, Floats(2 * depth, 1)})});
  const Value mixed = n.linear(x, depth, 2);
  const Model model = n.finish({even, mixed});
  const Decisions fixed(model, onnxruntime_cpu());
  CHECK(fixed.excluded_by(even) == "deep-sum");
  CHECK(fixed.ports(mixed) == "01");
  const Quantized result = quantize(model, onnxruntime_cpu(), {.mode = Mode::dynamic});
  CHECK(result.layers_by_mode.at(Mode::int8_weights) == 1);
  CHECK(result.layers_by_mode.at(Mode::dynamic) == 1);
}

TEST_CASE("where no layer is quantized, nothing is") {
  Net n;
  const Value y = n.conv(n.input());
  const Value gated = n.op("Mul", {y, n.op("Sigmoid", {y})});
  const Model model = n.finish({n.op("Neg", {n.op("HardSwish", {gated})})});
  for (const Target& target : {tensorrt(), dla()}) {
    const Quantized excluded =
        quantize_within(model, target, {-6, 6}, {.op_types_to_exclude = {"Conv"}});
    CHECK(count(excluded.model, "QuantizeLinear") == 0);
    Ranges ranges{{"x", {}}};
    for (const Node node : model.graph.nodes()) {
      ranges[node.output().name()] = {-6, 6};
    }
    CHECK(count(quantize(model, ranges, target).model, "QuantizeLinear") == 0);
  }
}

} // namespace qfuse::testing::fragile_test
