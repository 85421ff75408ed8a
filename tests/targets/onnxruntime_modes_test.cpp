// The modes without samples, tables and recurrent layers, run as the runtime runs them by default.
#include "qfuse/emit/matrices.hpp"
#include "support/plans.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

namespace qfuse::testing::onnxruntime_modes_test {

inline double least_db(Mode mode) { return mode == Mode::int4 ? 14 : 28; }

inline double size_ratio(const Model& before, const Model& after) {
  return static_cast<double>(serialize(after).size()) /
         static_cast<double>(serialize(before).size());
}

/// The result is right, and the runtime runs on integers all the layers that are said to.
inline Quantized checked(const Model& model, const PlanOptions& options) {
  Quantized result = quantize_within(model, onnxruntime_cpu(), {-6, 6}, options);
  check_same(model, result.model, least_db(options.mode), true);
#ifdef QFUSE_HAS_ONNXRUNTIME
  CHECK(OnnxRuntime::integer_layers(result.model) ==
        result.quantized_layers - result.stored_layers);
#endif
  return result;
}

/// Rows between -limit and limit, from noise.
inline Value indices(Net& n, float limit) {
  const Value spread = n.op("Mul", {n.op("Tanh", {n.input({1, 16})}), n.scalar(limit - 1)});
  return n.op("Cast", {spread}, {{"to", static_cast<int>(ElementType::int64)}});
}

TEST_CASE("every form of a product has a kernel in each mode") {
  Net n;
  const Value x = n.input({16, 72});
  const Model model = n.finish(
      {n.op("Add", {n.linear(n.input({dynamic, 4, 72}, "z"), 72, 40), n.weight({40})}),
       n.op("Gemm", {x, n.weight({72, 33}), n.weight({16, 33})}, {{"alpha", 0.5}, {"beta", 2.0}}),
       n.op("Gemm", {x, n.weight({33, 72})}, {{"transB", 1}}),
       n.op("Gemm", {x, n.weight({72, 40}), n.input({16, 1}, "term")}, {{"alpha", -2.0}})});
  for (const Mode mode : {Mode::dynamic, Mode::int8_weights, Mode::int4}) {
    CAPTURE(to_string(mode));
    const Quantized result = checked(model, {.mode = mode});
    CHECK(result.layers == 4);
    CHECK(result.layers_by_mode == std::map<Mode, std::size_t>{{mode, 4}});
    CHECK(result.stored_layers == 0);
    CHECK(result.model.graph.opset() == 17);
    CHECK(node_named(result.model, "Gemm3"));
  }
}

TEST_CASE("a term that is broadcast does not become the bias of a dynamic product") {
  Net n;
  const Value x = n.input({1, 16, 32});
  checked(n.finish({n.op("Add", {n.linear(x, 32, 1), n.weight({8})}),
                    n.op("Add", {n.linear(x, 32, 8), n.weight({1, 1, 1, 8})})}),
          {.mode = Mode::dynamic});
}

TEST_CASE("the weights of a dynamic product cannot saturate without VNNI") {
  Net n;
  const Value x = n.input({4, 32});
  const Model model =
      n.finish({n.linear(x), n.op("Gemm", {x, n.weight({40, 32})}, {{"transB", 1}})});
  const Model result = quantize(model, onnxruntime_cpu(), {.mode = Mode::dynamic}).model;
  for (const char* name : {"MatMul1", "Gemm2"}) {
    const Value weight = node_named(result, name).input(1);
    const std::vector<std::int32_t> numbers = weight.constant()->to_vector<std::int32_t>();
    int largest = 0;
    for (auto i = static_cast<std::size_t>(weight.extent(1)); i < numbers.size(); ++i) {
      largest = std::max(largest, std::abs(numbers[i] + numbers[i - weight.extent(1)]));
    }
    CHECK(largest <= 128);
    CHECK(largest >= 126);
  }
}

TEST_CASE("block sizes") {
  Net n;
  const Model model = n.finish({n.linear(n.input({4, 192}), 192, 32)});
  const auto block_of = [&](Mode mode, std::int64_t asked) {
    const Model result = checked(model, {.mode = mode, .block_size = asked}).model;
    return node_named(result, "MatMul1").attribute<std::int64_t>("block_size", 0);
  };
  CHECK(block_of(Mode::int4, 0) == 32);
  CHECK(block_of(Mode::int8_weights, 0) == 64);
  CHECK(block_of(Mode::int4, 256) == 256);
  CHECK_THROWS_WITH_AS(block_of(Mode::int4, 512), doctest::Contains("blocks of 512"), OptionError);
  CHECK_THROWS_AS(block_of(Mode::int4, 48), OptionError);
  CHECK_THROWS_AS(block_of(Mode::dynamic, 32), OptionError);
}

TEST_CASE("4-bit blocks have zero points only for a size, and hold their peak of either sign") {
  Net n;
  Floats numbers(64 * 64);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    // Eighths of a peak that is 1 in even columns and -1 in odd ones. The first column is empty.
    const auto eighths = static_cast<float>(8 - static_cast<int>(i / 64 % 16));
    numbers[i] = i % 64 == 0 ? 0 : eighths / (i % 2 == 0 ? 8.0F : -8.0F);
  }
  const Model model =
      n.finish({n.op("MatMul", {n.input({4, 64}), n.constant({{64, 64}, numbers})})});
  const Model named = checked(model, {.mode = Mode::int4}).model;
  CHECK(node_named(named, "MatMul1").input_count() == 3);
  check_same(model, named, 35, true);
  const Model sized = quantize(model, QuantizeOptions{.size = saved_size(named) + 400}).model;
  CHECK(node_named(sized, "MatMul1").attribute<std::int64_t>("bits", 0) == 4);
  CHECK(node_named(sized, "MatMul1").input_count() == 4);
}

TEST_CASE("layers without a kernel store 8-bit weights that the runtime unpacks once") {
  Net n;
  const Value x = n.conv(n.input());
  const Value depthwise = n.op("Conv", {x, n.weight({16, 1, 8, 8})}, {{"group", 16}});
  const Model model = n.finish({n.op("ConvTranspose", {x, n.weight({16, 16, 3, 3})}), depthwise,
                                n.op("MatMul", {n.weight({256, 8}), x})});
  const Quantized result = checked(model, {.mode = Mode::dynamic});
  CHECK(result.stored_layers == 3);
  CHECK(size_ratio(model, result.model) < 0.45);
  CHECK(Decisions(model, onnxruntime_cpu(), {.mode = Mode::dynamic}).excluded_by(depthwise) ==
        "small-weight");
#ifdef QFUSE_HAS_ONNXRUNTIME
  CHECK(count_after_fusion(result.model, "Cast") == 0);
#endif
  Model simple = result.model;
  simplify(simple);
  CHECK(size_ratio(model, simple) < 0.45);
}

TEST_CASE("a Conv between static ones can keep its activations and its bias float") {
  Net n;
  const Model model = n.finish({n.conv(n.conv(n.conv(n.input())))});
  const Quantized result = quantize_within(model, onnxruntime_cpu(), {-6, 6},
                                           {.node_modes = {{"Conv2", Mode::int8_weights}}});
  check_same(model, result.model, 20, true);
  CHECK(result.stored_layers == 1);
  CHECK(node_named(result.model, "Conv2").input(2).constant() != nullptr);
#ifdef QFUSE_HAS_ONNXRUNTIME
  CHECK(OnnxRuntime::integer_layers(result.model) == 2);
#endif
}

TEST_CASE("recurrent layers") {
  Net n;
  const Value x = n.input({5, 1, 32});
  const Node lstm = n.node("LSTM", {x, n.weight({2, 64, 32}), n.weight({2, 64, 16})}, 3,
                           {{"hidden_size", 16}, {"direction", std::string("bidirectional")}});
  const Value gru =
      n.op("GRU", {x, n.weight({1, 48, 32}), n.weight({1, 48, 16})}, {{"hidden_size", 16}});
  const Model model = n.finish({lstm.output(0), lstm.output(2), gru});
  const Quantized scaled = checked(model, {.mode = Mode::dynamic});
  CHECK(count(scaled.model, "com.microsoft::DynamicQuantizeLSTM") == 1);
  CHECK(scaled.stored_layers == 1);
  const Quantized standard = checked(model, {});
  CHECK(standard.stored_layers == 2);
  CHECK(size_ratio(model, standard.model) < 0.4);
}

TEST_CASE("only the gathered rows of a table are dequantized") {
  Net n;
  const Value ids = indices(n, 512);
  const Value rows = n.op("Gather", {n.weight({512, 40}), ids});
  const Model model = n.finish({rows});
  for (const Mode mode : {Mode::int8, Mode::int4}) {
    const Quantized result = checked(model, {.mode = mode});
    CHECK(result.quantized_tables == 1);
    CHECK(result.warning.empty());
    CHECK(node_named(result.model, rows.producer().name()).input(0).element_type() ==
          ElementType::int8);
  }
  const Quantized narrow =
      checked(model, {.mode = Mode::int4, .node_modes = {{rows.producer().name(), Mode::int4}}});
  CHECK(count(narrow.model, "com.microsoft::GatherBlockQuantized") == 1);
}

TEST_CASE("small, narrow and masking tables stay float") {
  Net n;
  const Value ids = indices(n, 64);
  std::vector<float> mask(512 * 64);
  mask[7] = -1e9F;
  const Model model = n.finish({n.op("Gather", {n.weight({64, 32}), ids}),
                                n.op("Gather", {n.weight({8192, 4}), ids}),
                                n.op("Gather", {n.constant({{512, 64}, mask}), ids})});
  CHECK(quantize(model, Ranges(), onnxruntime_cpu()).quantized_tables == 0);
}

TEST_CASE("a tied table is stored once, however the exporter wrote it") {
  for (const int form : {0, 1, 2}) {
    Net n;
    const Value table = n.constant(noise(n.random, {400, 60}));
    const Value rows =
        n.op("Reshape", {n.op("Gather", {table, indices(n, 400)}), n.ints({16, 60})});
    const Model model = n.finish(
        {form == 0   ? n.op("Gemm", {rows, table}, {{"transB", 1}})
         : form == 1 ? n.op("MatMul", {rows, n.op("Transpose", {table})})
                     : n.op("MatMul", {rows, n.constant(detail::transposed(*table.constant()))})});
    for (const Mode mode : {Mode::int8, Mode::dynamic, Mode::int8_weights, Mode::int4}) {
      CAPTURE(form);
      CAPTURE(to_string(mode));
      Model result = checked(model, {.mode = mode}).model;
      CHECK(serialize(result).size() < 400 * 60 * 3 / 2);
      lower(result);
      CHECK(serialize(result).size() < 400 * 60 * 3 / 2);
    }
  }
}

TEST_CASE("a head that only starts like the table keeps its own numbers") {
  Net n;
  const Value table = n.constant(noise(n.random, {400, 64}));
  std::vector<float> other = table.constant()->to_vector<float>();
  std::reverse(other.begin() + 100 * 64, other.end());
  const Value rows = n.op("Gather", {table, indices(n, 400)});
  checked(
      n.finish({rows, n.op("MatMul", {rows, n.constant(detail::transposed({{400, 64}, other}))})}),
      {.mode = Mode::dynamic});
}

TEST_CASE("a weight that several layers read is packed once") {
  Net n;
  const Value weight = n.weight({128, 128});
  const Value once = n.op("MatMul", {n.input({4, 128}), weight});
  const Model model = n.finish({n.op("MatMul", {once, weight})});
  CHECK(size_ratio(model, checked(model, {.mode = Mode::int8_weights}).model) < 0.3);
}

TEST_CASE("an Einsum with a weight is a layer") {
  Net n;
  const auto einsum = [&](const char* equation, Value a, Value b) {
    return n.op("Einsum", {a, b}, {{"equation", std::string(equation)}});
  };
  const Value x = n.input({dynamic, 6, 32});
  const Value heads = einsum("bsd,dhk->bhsk", x, n.weight({32, 4, 8}));
  const Value joined = einsum("kdh, bhsk -> bsd", n.weight({8, 32, 4}), heads);
  const Model model = n.finish({einsum("...d,ed", joined, n.weight({24, 32})),
                                einsum("bhsk,hkd->bhsd", heads, n.weight({4, 8, 8})),
                                einsum("bsd,de->be", x, n.weight({32, 8}))});
  check_same(model, place(model, onnxruntime_cpu()).model);
  for (const Mode mode : {Mode::int8, Mode::dynamic}) {
    const Quantized result = quantize_within(model, onnxruntime_cpu(), {-6, 6}, {.mode = mode});
    check_same(model, result.model, 15, true);
    CHECK(result.quantized_layers == 3);
    CHECK(count(result.model, "Einsum") == 2);
  }
}

TEST_CASE("modes mix, and the summary counts no scale as a float weight") {
  Net n;
  const Value first = n.linear(n.input({4, 64}), 64, 64);
  const Value second = n.linear(n.relu(first), 64, 64);
  const Value third = n.linear(n.relu(second), 64, 64);
  const Model model = n.finish({n.linear(third, 64, 64)});
  const Calibrated result{
      checked(model, {.mode = Mode::int4,
                      .node_modes = {{"MatMul1", Mode::int8}, {"MatMul[35]", Mode::dynamic}},
                      .block_size = 16})};
  const Summary summary = summarize(result, onnxruntime_cpu());
  CHECK(summary.layers_by_mode ==
        std::map<Mode, std::size_t>{{Mode::int8, 1}, {Mode::dynamic, 2}, {Mode::int4, 1}});
  CHECK(summary.float_weights.empty());
  const Calibrated blocks{
      quantize(model, onnxruntime_cpu(), {.mode = Mode::int4, .block_size = 16})};
  CHECK(summarize(blocks, onnxruntime_cpu()).float_weights.empty());
}

TEST_CASE("a 4-bit table has whole bytes of zero points in a row, and every table states them") {
  for (const std::int64_t width : {32, 80, 96, 128}) {
    Net n;
    const Model model = n.finish({n.op("Gather", {n.weight({600, width}), indices(n, 600)})});
    const Quantized result =
        checked(model, {.mode = Mode::int4, .node_modes = {{"Gather", Mode::int4}}});
    const Node lookup = node_named(result.model, "Gather4");
    CHECK(lookup.input(2).extent(1) == 2 * lookup.input(3).extent(1));
  }
  Net n;
  const Value table = n.weight({300, 128});
  const Value rows = n.op("Gather", {table, indices(n, 300)});
  const Model tied = n.finish({n.op("MatMul", {rows, n.op("Transpose", {table})})});
  CHECK(node_named(checked(tied, {.mode = Mode::int8_weights}).model, "Gather4").input_count() ==
        4);
}

TEST_CASE("a stack of experts is stored in 8 bits") {
  Net n;
  const Value experts = n.op("Gather", {n.weight({8, 64, 64}), indices(n, 8)});
  const Model model = n.finish({n.op("MatMul", {n.input({1, 16, 1, 64}, "tokens"), experts})});
  CHECK(size_ratio(model, checked(model, {.mode = Mode::dynamic}).model) < 0.3);
}

TEST_CASE("the weights of the runtime's own embedding and attention are stored in 8 bits") {
  Net n;
  const Value ids = n.op("Cast", {n.op("Abs", {indices(n, 500)})},
                         {{"to", static_cast<int>(ElementType::int32)}});
  const Node embedded = n.node(
      "com.microsoft::EmbedLayerNormalization",
      {ids, {}, n.weight({500, 64}), n.weight({16, 64}), {}, n.weight({64}), n.weight({64})}, 2);
  const Value mixed =
      n.op("com.microsoft::Attention", {embedded.output(), n.weight({64, 192}), n.weight({192})},
           {{"num_heads", 4}});
  n.edit().set_type(mixed, {ElementType::float32, Shape{1, 16, 64}});
  const Model model = n.finish({mixed});
  CHECK(size_ratio(model, checked(model, {.mode = Mode::dynamic}).model) < 0.32);
}

TEST_CASE("a float16 Pad in front of a Conv is widened with it") {
  Net n(12);
  const Value x = n.input({dynamic, 32, 8, 8}, "x", ElementType::float16);
  const auto half = [&](const Tensor& tensor) {
    return n.constant(tensor.cast(ElementType::float16));
  };
  const Value padded = n.op("Pad", {n.op("Reshape", {x, n.op("Shape", {x})}),
                                    n.ints({0, 0, 1, 1, 0, 0, 1, 1}), half(Tensor::scalar(0.0F))});
  const Value y = n.op("Conv", {padded, half(noise(n.random, {32, 32, 3, 3}, 0.05F))});
  n.edit().set_type(y, {ElementType::float16, Shape{dynamic, 32, 8, 8}});
  checked(n.finish({y}), {.mode = Mode::dynamic});
}

TEST_CASE("as in ModelOpt, an entry can be an expression though a node has that name") {
  Net n;
  Value x = n.input({1, 16, 32});
  for (int i = 0; i < 11; ++i) {
    x = n.linear(x);
  }
  const Model model = n.finish({x});
  PlanOptions options{.nodes_to_exclude = {"MatMul1"}, .mode = Mode::dynamic};
  CHECK(quantize(model, onnxruntime_cpu(), options).quantized_layers == 10);
  options.always_regex = true;
  CHECK(quantize(model, onnxruntime_cpu(), options).quantized_layers == 8);
}

} // namespace qfuse::testing::onnxruntime_modes_test
