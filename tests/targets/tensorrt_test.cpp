#include "support/plans.hpp"

namespace qfuse::testing::tensorrt_test {

inline Decisions decide(Net& n, const std::vector<Value>& outputs,
                        const PlanOptions& options = {}) {
  return {n.finish(outputs), tensorrt(), options};
}

TEST_CASE(
    "a backbone runs through constant scale, bias, BatchNormalization, Relu, copies and MaxPool") {
  for (const bool normalized : {false, true}) {
    Net n;
    Value x = n.conv(n.input());
    x = normalized ? x : n.op("Mul", {n.weight({16, 1, 1}), x});
    x = n.op("Add", {x, n.weight({16, 1, 1})});
    x = normalized ? n.batch_norm(x) : x;
    const Value pool =
        n.op("MaxPool", {n.op("Reshape", {n.relu(x), n.ints({1, 16, 4, 16})})}, halve);
    const Decisions d = decide(n, {n.conv(pool)});
    CHECK(d.is_fused(pool));
    CHECK(quantized_inputs(d.placed.plan) == 4);
  }
}

TEST_CASE("AveragePool, and MaxPool without Relu, are no backbone and need a quantized neighbour") {
  Net n;
  const Value x = n.input();
  const Value average = n.op("AveragePool", {n.relu(n.conv(x))}, halve);
  const Value bare = n.op("MaxPool", {n.conv(x)}, halve);
  const Value leading = n.op("MaxPool", {x}, halve);
  const Value lonely = n.op("MaxPool", {x}, halve);
  const Decisions d = decide(
      n, {n.relu(average), n.relu(bare), n.conv(n.op("Identity", {leading})), n.relu(lonely)});
  CHECK(d.ports(average) == "0");
  CHECK(d.ports(bare) == "0");
  CHECK(d.ports(leading) == "0");
  CHECK(d.ports(lonely).empty());
}

TEST_CASE("a gate fuses after Conv, and is quantized otherwise") {
  Net n;
  const Value normed = n.batch_norm(n.conv(n.input()));
  const Value silu = n.op("Mul", {normed, n.op("Sigmoid", {normed})});
  const Value y = n.conv(silu);
  const Value hard = n.op("Mul", {y, n.op("HardSigmoid", {y})});
  const Decisions d = decide(n, {n.conv(hard)});
  CHECK(d.is_fused(silu));
  CHECK(d.ports(hard) == "01");
}

TEST_CASE("only the skip of a residual Add is quantized") {
  Net n;
  const Value skip = n.relu(n.conv(n.input()));
  const Value identity = n.op("Add", {skip, n.conv(skip)});
  const Value fork = n.relu(identity);
  const Value projected = n.op("Add", {n.conv(n.relu(n.conv(fork))), n.conv(fork)});
  const Value tie = n.op("Add", {n.conv(projected), n.conv(projected)});
  const Decisions d = decide(n, {tie});
  CHECK(d.ports(identity) == "0");
  CHECK_FALSE(d.is_fused(fork));
  CHECK(d.ports(projected) == "1");
  CHECK(d.ports(tie) == "0");
}

TEST_CASE("an Add of two values from one Conv is not residual") {
  Net n;
  const Value y = n.conv(n.input());
  const Value same = n.op("Add", {y, n.relu(y)});
  const Value z = n.conv(same);
  const Value ancestor = n.op("Add", {z, n.op("Tanh", {z})});
  const Decisions d = decide(n, {n.conv(ancestor)});
  CHECK(d.ports(same).empty());
  CHECK(d.ports(ancestor).empty());
  CHECK(d.is_fused(ancestor));
}

TEST_CASE("an Add that joins a partition's result to another value leads a pointwise kernel") {
  Net n;
  const Value x = n.input({1, 16, 32});
  const Value joined = n.op("Add", {n.linear(x), x});
  const Value plain = n.op("Add", {x, n.relu(x)});
  const Decisions d = decide(n, {n.relu(joined), n.relu(plain)});
  CHECK(d.ports(joined) == "01");
  CHECK(d.ports(plain).empty());
}

TEST_CASE("the residual stream of a transformer stays float") {
  Net n;
  const Value stream = n.relu(n.input({1, 16, 32}));
  const Value first = n.op("Add", {n.linear(n.relu(stream)), stream});
  const Value second = n.op("Add", {first, n.linear(n.relu(first))});
  const Decisions d = decide(n, {n.relu(second)});
  CHECK(d.ports(first) == "0");
  CHECK(d.ports(second) == "1");
}

TEST_CASE("an activation has no Q/DQ in front, and does not hide a quantized node from a pool") {
  Net n;
  const Value clip = n.op("Clip", {n.conv(n.input())});
  const Value after_clip = n.op("GlobalAveragePool", {clip});
  const Value after_sum = n.op("GlobalAveragePool", {n.relu(n.op("Add", {n.conv(clip), clip}))});
  const Decisions d = decide(n, {n.relu(after_clip), n.relu(after_sum)});
  CHECK(d.ports(clip).empty());
  CHECK(d.ports(after_clip) == "0");
  CHECK(d.ports(after_sum) == "0");
}

TEST_CASE("a mean reads the pair that its input has, and asks for none") {
  Net n;
  const Value x = n.relu(n.input());
  const Value y = n.conv(x);
  const Value shared = n.op("ReduceMean", {x});
  const Value alone = n.op("ReduceMean", {y});
  const Decisions d = decide(n, {n.relu(shared), n.relu(alone)});
  CHECK(d.ports(shared) == "0");
  CHECK(d.ports(alone).empty());
}

TEST_CASE("GELU and LayerNorm stay whole") {
  Net n;
  const Value x = n.linear(n.input({1, 16, 32}));
  const Value gate = n.op("Add", {n.op("Erf", {n.op("Div", {x, n.scalar(1.41F)})}), n.scalar(1)});
  const Value gelu = n.op("Mul", {x, gate});
  const Value y = n.op("Mul", {gelu, n.scalar(0.5F)});
  const Attributes last = {{"axes", Ints{-1}}};
  const Value centred = n.op("Sub", {y, n.op("ReduceMean", {y}, last)});
  const Value variance = n.op("ReduceMean", {n.op("Pow", {centred, n.scalar(2)})}, last);
  const Value normed =
      n.op("Div", {centred, n.op("Sqrt", {n.op("Add", {variance, n.scalar(1e-5F)})})});
  const Value other = n.op("Mul", {x, n.op("Add", {n.op("Tanh", {x}), n.scalar(1)})});
  const Value unlike = n.op("Div", {centred, n.op("Sqrt", {variance})});
  const Decisions d = decide(n, {n.linear(normed), n.linear(other), n.linear(unlike)});
  CHECK(d.excluded_by(gelu) == "gelu");
  CHECK(d.excluded_by(centred) == "layer-norm");
  CHECK(d.excluded_by(other).empty());
  CHECK(d.excluded_by(unlike) == "divisor");
}

TEST_CASE("LayerNormalization is quantized only after a partition") {
  Net n;
  const Value x = n.input({1, 16, 32});
  const auto norm = [&](Value v) { return n.op("LayerNormalization", {v, n.weight({32})}); };
  const Value after = norm(n.op("Identity", {n.linear(x)}));
  const Value first = norm(x);
  const Decisions d = decide(n, {n.relu(after), n.relu(first)});
  CHECK(d.ports(after) == "0");
  CHECK(d.ports(first).empty());
}

TEST_CASE("attention stays float in INT8") {
  const auto verdict = [](std::int64_t length, bool masked) {
    Net n;
    const Value x = n.input({1, dynamic, 32});
    const Value scores = n.op("MatMul", {x, n.op("Transpose", {x}, {{"perm", Ints{0, 2, 1}}})});
    const Value adjusted = masked ? n.op("Add", {scores, n.input({1, 1, 1}, "mask")})
                                  : n.op("Div", {scores, n.scalar(4)});
    const Value mixed = n.op("MatMul", {n.op("Softmax", {adjusted}), x});
    const Decisions d = decide(n, {mixed}, {.shapes = {{"x", {1, length, 32}}}});
    return d.excluded_by(scores) + "," + d.excluded_by(mixed) + "," + d.excluded_by(adjusted);
  };
  CHECK(verdict(512, false) == "attention,attention,");
  CHECK(verdict(513, false) == "long-attention,long-attention,");
  CHECK(verdict(64, true) == "masked-attention,masked-attention,attention-mask");
}

TEST_CASE("small products and matrix-vector products stay float") {
  const auto verdict = [](const Shape& shape, std::int64_t columns,
                          const InputShapes& shapes = {}) {
    Net n;
    const Value y = n.linear(n.input(shape), shape.back(), columns);
    return decide(n, {y}, {.shapes = shapes}).excluded_by(y);
  };
  CHECK(verdict({2, 16}, 16).empty());
  CHECK(verdict({2, 15}, 16) == "small-product");
  CHECK(verdict({2, 16}, 15) == "small-product");
  CHECK(verdict({1, 16}, 16) == "gemv");
  CHECK(verdict({1, 1, 16}, 16).empty());
  CHECK(verdict({dynamic, 16}, 16).empty());
  CHECK(verdict({dynamic, 16}, 16, {{"x", {1, 16}}}) == "gemv");
  CHECK_THROWS_AS(verdict({dynamic, 16}, 16, {{"x", {1, 17}}}), OptionError);
  CHECK_THROWS_AS(verdict({dynamic, 16}, 16, {{"z", {1, 16}}}), OptionError);
}

TEST_CASE("narrow Convs stay float, with the exceptions that TensorRT has kernels for") {
  const auto narrow = [](const Shape& weight, std::int64_t groups, bool first) {
    Net n;
    const Value x = n.input({1, weight[1] * groups, 8, 8});
    const Value y = n.op("Conv", {first ? x : n.relu(x), n.weight(weight)}, {{"group", groups}});
    return decide(n, {y}).excluded_by(y) == "narrow-conv";
  };
  CHECK(narrow({8, 3, 3, 3}, 1, false));
  CHECK_FALSE(narrow({8, 3, 3, 3}, 1, true));
  CHECK_FALSE(narrow({16, 3, 3, 3}, 1, false));
  CHECK(narrow({16, 3, 1, 3}, 1, false));
  CHECK(narrow({20, 3, 3, 3}, 1, true));
  CHECK_FALSE(narrow({8, 1, 3, 3}, 8, false));
  CHECK(narrow({8, 1, 1, 3}, 8, false));
  CHECK(narrow({12, 1, 3, 3}, 12, false));
}

TEST_CASE("leftovers are quantized unless they give a graph output") {
  Net n;
  const Value inner = n.op("HardSwish", {n.input()});
  const Value last = n.op("HardSwish", {inner});
  const Decisions d = decide(n, {last, n.conv(n.input({1, 16, 8, 8}, "other"))});
  CHECK(d.ports(inner) == "0");
  CHECK(d.excluded_by(last) == "graph-output");
}

TEST_CASE("a Concat shares its scale with the inputs that are quantized too") {
  Net n;
  const Value x = n.input();
  const Value y = n.conv(x);
  const Value joined = n.op("Concat", {x, y}, {{"axis", 1}});
  const Model model = n.finish({n.conv(joined, 16, 32)});
  const Quantized result =
      quantize(model, Ranges{{"x", {-3, 3}}, {joined.name(), {-5, 1}}}, tensorrt());
  CHECK(shared_scales(result.plan) == 1);
  CHECK(node_named(result.model, "x/Q").input(1).constant()->at<float>(0) ==
        doctest::Approx(5.0 / 127));
  check_same(model, result.model, 25);
}

TEST_CASE("DLA quantizes every operator but masks and shape arithmetic") {
  Net n;
  const Value narrow = n.conv(n.input({1, 4, 8, 8}), 4, 4);
  const Value active = n.relu(narrow);
  const Value mask = n.op("Abs", {active});
  const Value extents = n.op("Cast", {n.op("Shape", {n.input({dynamic, 2}, "z")})}, {{"to", 1}});
  const Value doubled = n.op("Neg", {n.op("Unsqueeze", {extents, n.ints({0})})});
  const Decisions d(n.finish({mask, doubled}), dla());
  CHECK(d.ports(narrow) == "01");
  CHECK(d.ports(active) == "0");
  CHECK(d.excluded_by(mask) == "mask");
  CHECK(d.ports(doubled).empty());
}

TEST_CASE("integer operators are refused") {
  Net n;
  const Value x = n.input({16, 16}, "x", ElementType::uint8);
  CHECK_THROWS_WITH_AS(decide(n, {n.op("MatMulInteger", {x, x})}),
                       doctest::Contains("MatMulInteger"), ModelError);
}

} // namespace qfuse::testing::tensorrt_test
