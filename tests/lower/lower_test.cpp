#include "qfuse/targets/onnxruntime/lower/lower.hpp"

#include "lower/quantized_net.hpp"
#include "support/judge.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::lower_test {

constexpr double exactly = 300;
constexpr double within_a_step = 45;

/// Lowers, judges the result, and lists its operators.
std::string lowered(const Model& before, double least_db = within_a_step,
                    const LowerOptions& options = {}) {
  Model after = before;
  lower(after, options);
  CHECK(lower(after, options).rewrites.total() == 0);
  check_same(before, after, least_db);
  std::string list;
  for (const Node node : after.graph.nodes()) {
    const bool q = node.is("QuantizeLinear");
    detail::append_item(list, q ? "Q" : node.is("DequantizeLinear") ? "DQ" : node.op().type(), " ");
  }
  return list;
}

/// Why the one node that is left in float is.
std::string reason(const Model& before, const LowerOptions& options = {},
                   double least_db = exactly) {
  Model after = before;
  const LowerReport report = lower(after, options);
  check_same(before, after, least_db);
  check_same(before, after, 30, true);
  CHECK(lower(after, options).rewrites.total() == 0);
  REQUIRE(report.left_in_float.size() == 1);
  CHECK(node_named(after, report.left_in_float[0].name).op().name() == report.left_in_float[0].op);
  return report.left_in_float[0].reason;
}

bool says(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

TEST_CASE("Conv lowers in each type, and keeps its name") {
  for (const ElementType type : {ElementType::uint8, ElementType::int8}) {
    QuantizedNet net;
    net.type = type;
    const Value conv = net.quantized_conv(net.fake(net.input()));
    const Value weight = net.stored({4, 16, 1, 1}, 0, 0.01F, ElementType::uint8, {128});
    const Value last =
        net.op("Conv", {net.fake(net.relu(conv), 0.02F, 0), weight, net.weight({4})});
    Model model = net.finish({net.fake(last)});
    CHECK(lowered(model) == "Q QLinearConv QLinearConv DQ");
    CHECK(lower(model).left_in_float.empty());
    CHECK(node_named(model, conv.producer().name()).is("QLinearConv"));
  }
}

TEST_CASE("A result in the other 8-bit type is converted exactly") {
  QuantizedNet net;
  const Value conv = net.quantized_conv(net.fake(net.input()));
  net.type = ElementType::int8;
  CHECK(lowered(net.finish({net.fake(conv)})) == "Q QLinearConv DQ Q DQ");
}

TEST_CASE("Float weights behind Q/DQ and a Transpose are stored as integers") {
  QuantizedNet net;
  const std::vector<Value> params{net.constant(noise(net.random, {5}, 0.001F, 0.02F)),
                                  net.constant(Tensor::list(std::vector<std::int8_t>(5)))};
  const Value q =
      net.op("QuantizeLinear", {net.weight({5, 8}), params[0], params[1]}, {{"axis", 0}});
  const Value weight =
      net.op("Transpose", {net.op("DequantizeLinear", {q, params[0], params[1]}, {{"axis", 0}})});
  CHECK(lowered(net.finish({net.fake(net.op("MatMul", {net.fake(net.input({9, 8})), weight}))})) ==
        "Q QLinearMatMul DQ");
}

TEST_CASE("Weights that are tiny beside their bias get a scale at which it fits") {
  QuantizedNet net;
  net.type = ElementType::int8;
  const Value weight = net.stored({4, 16, 1, 1}, 0, 1e-9F, ElementType::uint8, {130});
  const Value y = net.op("Conv", {net.fake(net.input()), weight, net.weight({4})});
  CHECK(lowered(net.finish({net.fake(y)})) == "Q QLinearConv DQ");
}

TEST_CASE("Unsigned weights do not saturate") {
  QuantizedNet net;
  const Tensor full({16, 4}, std::vector<std::int8_t>(64, 127));
  const Value weight = net.op("DequantizeLinear", {net.constant(full), net.scalar(0.001F)});
  const Model model = net.finish({net.op("MatMul", {net.fake(net.input({4, 16})), weight})});
  CHECK(lowered(model, 100, {.unsigned_weights = true}) == "Q MatMulIntegerToFloat");
}

TEST_CASE("MatMul and Gemm lower with and without a Q after them, in either domain") {
  for (const ElementType type : {ElementType::uint8, ElementType::int8}) {
    QuantizedNet net;
    net.type = type;
    const auto matmul = [&](Value x) {
      return net.op("MatMul", {x, net.stored({8, 8}, 1, 0.01F, ElementType::int8, {1, -2, 0})});
    };
    const auto gemm = [&](Value x) {
      return net.op(
          "Gemm",
          {x, net.stored({8, 8}, 0, 0.01F, ElementType::int8, {1, -2, 0}), net.weight({1, 8})},
          {{"transA", 1}, {"transB", 1}, {"alpha", 1.5}, {"beta", 0.5}});
    };
    const Value y = net.fake(gemm(net.fake(matmul(net.fake(net.input({8, 8}))))));
    const Model model = net.finish({gemm(net.fake(matmul(y))), matmul(y)});
    const std::string list = lowered(model);
    CHECK(list.starts_with("Q QLinearMatMul QGemm"));
    CHECK((says(list, "MatMulIntegerToFloat") && !says(list, "DQ")));
    const std::string standard = lowered(model, within_a_step, {.standard_only = true});
    CHECK(
        (says(standard, "MatMulInteger") && !says(standard, "Gemm") && !says(standard, "ToFloat")));
  }
}

TEST_CASE("A layer that no kernel fits stays, and the report says why") {
  QuantizedNet net;
  const Value x = net.fake(net.input());
  const auto conv = [&](Value weight, Value bias = {}) {
    return net.finish({net.fake(net.op("Conv", {x, weight, bias}))});
  };
  const Shape shape{16, 16, 1, 1};
  SUBCASE("scales by input channel") {
    CHECK(says(reason(conv(net.stored(shape, 1, 0.01F))), "output channels"));
  }
  SUBCASE("zero points") {
    CHECK(
        says(reason(conv(net.stored(shape, 0, 0.01F, ElementType::int8, {1, 2}))), "zero points"));
  }
  SUBCASE("a float weight") { CHECK(says(reason(conv(net.weight(shape))), "not all")); }
  SUBCASE("a large bias") {
    const Value bias = net.constant(Tensor::list(Floats(16, 1e9F)));
    CHECK(says(reason(conv(net.stored(shape, 0, 0.01F), bias)), "32-bit"));
  }
  SUBCASE("a float use") {
    const Value y = net.quantized_conv(x);
    CHECK(says(reason(net.finish({net.fake(y), y})), "every use"));
  }
  SUBCASE("two scales") {
    const Value y = net.quantized_conv(x);
    CHECK(says(reason(net.finish({net.fake(y), net.fake(y, 0.1F)})), "same scale"));
  }
  SUBCASE("ConvTranspose") {
    const Value y = net.op("ConvTranspose", {x, net.stored(shape, 1, 0.01F)});
    CHECK(says(reason(net.finish({net.fake(y)})), "no integer form"));
  }
}

TEST_CASE("Arithmetic, activations, Concat and averages get their kernels") {
  QuantizedNet net;
  const Value x = net.fake(net.input());
  Value y = net.fake(net.op("Sigmoid", {x}), 0.0041F, 0);
  y = net.fake(net.op("Add", {net.fake(net.op("Mul", {x, y}), 0.023F), x}), 0.047F);
  y = net.fake(
      net.op("Concat", {net.fake(net.op("LeakyRelu", {y}), 0.029F, 9), x}, {{"axis", -3}}));
  y = net.fake(net.op("AveragePool", {y}, same_3x3), 0.017F);
  y = net.fake(net.op("GlobalAveragePool", {y}), 0.007F);
  y = net.fake(net.op("Softmax", {y}, {{"axis", 1}}), 1.0F / 256, 0);
  const Model model = net.finish({y});
  CHECK(lowered(model, 35) ==
        "Q QLinearSigmoid QLinearMul QLinearAdd QLinearLeakyRelu QLinearConcat "
        "QLinearAveragePool QLinearGlobalAveragePool QLinearSoftmax DQ");
  CHECK(!says(lowered(model, exactly, {.standard_only = true}), "QLinear"));
}

TEST_CASE("The int32 bias of a MatMul goes into its kernel") {
  QuantizedNet net;
  const Value product =
      net.op("MatMul", {net.fake(net.input({2, 5, 16})), net.stored({16, 8}, 1, 0.01F)});
  const Value bias = net.stored({8}, 0, 0.01F, ElementType::int32);
  Model model = net.finish({net.op("Add", {bias, product})});
  CHECK(lowered(model) == "Q MatMulIntegerToFloat");
  CHECK(lowered(model, within_a_step, {.standard_only = true}) == "Q MatMulInteger Cast Mul Add");
  CHECK(lower(model).left_in_float.empty());
}

TEST_CASE("What the runtime's channels-last pass gets wrong is kept from it") {
  // `axes` came with opset 18. An older onnx refuses such a model, and leaves the cubic case.
  const bool has_axes = detail::newest_opset() >= 18;
  for (int form = has_axes ? 0 : 3; form < 4; ++form) {
    CAPTURE(form);
    QuantizedNet net(has_axes ? 18 : 17);
    const Value x = net.fake(net.quantized_conv(net.fake(net.input())));
    const auto scales = [&](Floats numbers) {
      return net.constant(Tensor::list(std::move(numbers)));
    };
    const Attributes spatial{{"axes", Ints{2, 3}}};
    const Value y = form == 0   ? net.op("Pad", {x, net.ints({1, 0, 2, 1}), {}, net.ints({3, 2})})
                    : form == 1 ? net.op("Resize", {x, {}, scales({2, 1.5})}, spatial)
                    : form == 2
                        ? net.op("Resize", {x, {}, {}, net.ints({4, 12})}, spatial)
                        : net.op("Resize", {x, {}, scales({1, 1, 0.5, 0.5})}, {{"mode", "cubic"}});
    const Model before = net.finish({net.fake(net.quantized_conv(net.fake(y)))});
    for (const bool last : {false, true}) {
      Model after = before;
      lower(after, {.channels_last = last});
      CHECK(count(after, "Conv") == 0);
      CHECK(lower(after, {.channels_last = last}).rewrites.total() == 0);
      check_same(before, after, 40, true);
    }
  }
}

TEST_CASE("The runtime cannot carry a DQ into what a body captures") {
  const Model before = model_from(R"(g (float[4, 6] x) => (float[6, 4] y) {
    step = Constant<value = float {0.03}>()
    q = QuantizeLinear(x, step)
    r = DequantizeLinear(q, step)
    t = Transpose(r)
    m = ReduceMax<keepdims = 0>(x)
    c = Cast<to = 9>(m)
    y = If(c) <then_branch = a () => (float[6, 4] u) { u = Neg(t) },
               else_branch = b () => (float[6, 4] v) { v = Abs(t) }>
  })");
  Model after = before;
  CHECK(lower(after).rewrites.count("fence-kernel") == 1);
  CHECK(lower(after).rewrites.total() == 0);
  check_same(before, after, 100, true);
}

TEST_CASE("A mean over the spatial axes is a global pool") {
  QuantizedNet net;
  const Value mean =
      net.op("ReduceMean", {net.fake(net.input())}, {{"axes", Ints{-1, 2}}, {"keepdims", 0}});
  CHECK(lowered(net.finish({net.fake(mean, 0.003F)})) == "Q QLinearGlobalAveragePool Flatten DQ");
}

TEST_CASE("An operator stays where its kernel is missing or wrong") {
  QuantizedNet net;
  const Value x = net.fake(net.input());
  const auto quantized = [&](Value y, float step = 0.02F) {
    return net.finish({net.fake(y, step)});
  };
  SUBCASE("an overhanging window") {
    const Attributes overhang{{"kernel_shape", Ints{3, 3}},
                              {"strides", Ints{2, 2}},
                              {"ceil_mode", 1},
                              {"count_include_pad", 1}};
    CHECK(says(reason(quantized(net.op("AveragePool", {x}, overhang))), "ceil_mode"));
  }
  SUBCASE("a mean that is far smaller than its input") {
    CHECK(says(reason(quantized(net.op("GlobalAveragePool", {x}), 1e-7F)), "far apart"));
  }
  SUBCASE("DepthToSpace of int8") {
    net.type = ElementType::int8;
    const Value conv = net.fake(net.quantized_conv(net.fake(net.input({1, 16, 8, 8}, "y"))));
    const Value spread = net.fake(net.op("DepthToSpace", {conv}, {{"blocksize", 2}}));
    CHECK(says(reason(net.finish({net.fake(net.quantized_conv(spread, 4, 4))}), {}, 30),
               "no kernel"));
  }
  SUBCASE("a negative factor") {
    const Value rows = net.fake(net.input({4, 16}, "y"));
    const Value product =
        net.op("Gemm", {rows, net.stored({16, 8}, 1, 0.01F), net.weight({8})}, {{"alpha", -1.0}});
    CHECK(says(reason(quantized(product)), "positive"));
  }
  SUBCASE("a mean over channels") {
    CHECK(says(reason(quantized(net.op("ReduceMean", {x}, {{"axes", Ints{1}}}))), "spatial"));
  }
  SUBCASE("a fine Softmax") {
    CHECK(says(reason(quantized(net.op("Softmax", {x}), 1e-4F)), "overflow"));
  }
  SUBCASE("two types") {
    net.type = ElementType::int8;
    CHECK(says(reason(quantized(net.op("Add", {x, net.fake(net.input({1, 16, 8, 8}, "y"))}))),
               "mixes"));
  }
  SUBCASE("a bound between two steps") {
    CHECK(says(reason(quantized(net.op("Clip", {x, net.scalar(0.01F)}))), "bound"));
  }
  SUBCASE("a fill between two steps") {
    CHECK(says(reason(quantized(net.op("Pad", {x, net.ints(Ints(8, 1)), net.scalar(0.01F)}))),
               "fill"));
  }
  SUBCASE("movement that ends in float") {
    CHECK(says(reason(net.finish({net.op("MaxPool", {x}, halve)})), "nothing after"));
  }
}

TEST_CASE("Data movement, clamps and Pad need no pair of their own") {
  for (const ElementType type : {ElementType::uint8, ElementType::int8}) {
    QuantizedNet net;
    net.type = type;
    Value y = net.op("Clip", {net.fake(net.input()), net.scalar(-0.5F), net.scalar(2)});
    y = net.op("Pad", {net.op("MaxPool", {y}, halve), net.ints({0, 0, 1, 1, 0, 0, 1, 1}),
                       net.scalar(0.7F)});
    y = net.op("Concat", {y, y}, {{"axis", 1}});
    y = net.op("Reshape", {net.op("GlobalMaxPool", {y}), net.ints({4, 8})});
    CHECK(lowered(net.finish({net.fake(net.op("Transpose", {y}))}), exactly) ==
          "Q Clip MaxPool Pad Concat ReduceMax Reshape Transpose DQ");
  }
}

TEST_CASE("A layer finds its Q past a clamp and a pool, and a Shape does not hold it back") {
  QuantizedNet net;
  const Value y = net.op(
      "MaxPool", {net.relu(net.quantized_conv(net.fake(net.input({dynamic, 16, 8, 8}))))}, halve);
  const Value output = net.fake(net.op("Reshape", {y, net.op("Shape", {y})}));
  net.edit().set_type(output, {ElementType::float32, Shape{dynamic, 16, 4, 4}});
  CHECK(lowered(net.finish({output})) == "Q QLinearConv Clip MaxPool Shape Reshape DQ");
}

TEST_CASE("Before opset 12, MaxPool stays in float") {
  QuantizedNet net(11);
  CHECK(says(reason(net.finish({net.fake(net.op("MaxPool", {net.fake(net.input())}, halve))})),
             "opset 12"));
}

TEST_CASE("An average that feeds a Conv is held at its input's scale") {
  const auto build = [](bool pair) {
    QuantizedNet net;
    const Value pooled = net.op("AveragePool", {net.fake(net.input())}, same_3x3);
    const Value y = net.fake(net.quantized_conv(pair ? net.fake(pooled) : pooled), 0.01F);
    net.edit().rename(y, "y");
    return net.finish({y});
  };
  Model model = build(false);
  CHECK(lowered(model, 25) == "Q QLinearAveragePool QLinearConv DQ");
  Model reference = build(true);
  lower(model);
  lower(reference);
  check_same(reference, model, exactly);
}

TEST_CASE("An average is not rounded for a Conv that stays in float") {
  QuantizedNet net;
  Model model =
      net.finish({net.quantized_conv(net.op("AveragePool", {net.fake(net.input())}, halve))});
  CHECK(lower(model).rewrites.total() == 0);
}

TEST_CASE("Channels-last leaves one Transpose at each end, in 1-D to 3-D") {
  for (const std::size_t spatial : {1U, 2U, 3U}) {
    QuantizedNet net;
    Shape shape{2, 3, 6, 5, 4};
    shape.resize(spatial + 2);
    const Value x = net.fake(net.input(shape));
    const Attribute kernel{"kernel_shape", Ints(spatial, 2)};
    Value y = net.op("Add", {net.fake(net.quantized_conv(x, 4, 3, spatial)),
                             net.fake(net.quantized_conv(x, 4, 3, spatial))});
    y = net.op("MaxPool", {net.fake(y, 0.043F)}, {kernel, {"storage_order", 0}});
    y = net.fake(net.op("AveragePool", {y}, {kernel}), 0.037F);
    y = net.fake(net.op("Mul", {y, net.fake(net.op("GlobalAveragePool", {y}), 0.029F)}), 0.053F);
    CHECK(lowered(net.finish({y}), 40, {.channels_last = true}) ==
          "Q Transpose QLinearConv QLinearConv QLinearAdd NhwcMaxPool QLinearAveragePool "
          "QLinearGlobalAveragePool QLinearMul Transpose DQ");
  }
}

TEST_CASE("Channels-last leaves a float model alone, and needs ONNX Runtime's domain") {
  Net net;
  Model model = net.finish({net.op("MaxPool", {net.conv(net.input())}, halve)});
  CHECK(lower(model, {.channels_last = true}).rewrites.total() == 0);
  CHECK_THROWS_AS(lower(model, {.channels_last = true, .standard_only = true}), OptionError);
}

TEST_CASE("weights that could saturate without VNNI become unsigned, and a sum that overflows "
          "stays float") {
  const auto lowered = [](std::int64_t depth, std::int8_t weight,
                          const LowerOptions& options = {}) {
    QuantizedNet n;
    const Tensor integers({depth, 8},
                          std::vector<std::int8_t>(static_cast<std::size_t>(depth * 8), weight));
    const Value w = n.op("DequantizeLinear", {n.constant(integers), n.scalar(0.01F),
                                              n.constant(Tensor::scalar(std::int8_t{0}))});
    const Model source = n.finish({n.op("MatMul", {n.fake(n.input({4, depth})), w})});
    Model model = source;
    lower(model, options);
    if (options.saturates) {
      check_same(source, model, 60, true);
    }
    return node_named(model, "MatMul4").input(1).element_type();
  };
  CHECK(lowered(64, 64) == ElementType::int8);
  CHECK(lowered(64, 127) == ElementType::uint8);
  CHECK(lowered(64, 127, {.saturates = false}) == ElementType::int8);
  CHECK(lowered(140'000, 127) == ElementType::float32);
}

} // namespace qfuse::testing::lower_test
