#include "../../examples/npu.hpp"
#include "support/int8.hpp"
#include "support/plans.hpp"
#include "support/protos.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

namespace qfuse::testing::specs_test {

using namespace builtin;

/// Quantizes each layer, and gives one input of the first a spec.
inline Target with_spec(std::size_t port, const Spec& spec, const Format& format = {}) {
  Target target = basic_target("t", format);
  target.add(Stage::place, rule<"layer", linear_op>([=](const auto& match, Planner& plan) {
               if (match.root().input(0).is_graph_input()) {
                 plan.set_spec(match.root(), port, spec);
               }
               return plan.quantize(match.root());
             }));
  return target;
}

inline Model product() {
  Net n;
  return n.finish({n.linear(n.input({4, 32}))});
}

inline Node dq_of(const Model& model, const std::string& node, std::size_t port) {
  return node_named(model, node).input(port).producer();
}

TEST_CASE("a spec that Q and DQ cannot express is refused by its tensor's name") {
  const auto refused = [](std::size_t port, const Spec& spec, const char* words) {
    CHECK_THROWS_WITH_AS(quantize_within(product(), with_spec(port, spec)),
                         doctest::Contains(words), OptionError);
  };
  refused(0, {.axis = 1}, "'x': only a constant");
  refused(0, {.type = ElementType::int64}, "int64");
  refused(0, {.source = Spec::Source::fixed}, "empty");
  refused(0, {.source = Spec::Source::derived}, "bias");
  refused(0, {.source = Spec::Source::run_time}, "uint8");
  refused(1, {.axis = 2}, "one of its axes");
  refused(1, {.block_size = 8}, "one of its axes");
}

TEST_CASE("a fixed range needs no calibration, and a scale can be a power of two") {
  const Spec fixed{.power_of_two = true, .source = Spec::Source::fixed, .range = {-5, 5}};
  const Model result = quantize(product(), Ranges(), with_spec(0, fixed)).model;
  CHECK(dq_of(result, "MatMul1", 0).input(1).constant()->at<float>(0) == 0.0625F);
  check_same(product(), result, 30);
  const Placement placed = place(product(), with_spec(0, fixed));
  CHECK(to_table(placed).find("x: int8, symmetric, power of two, fixed to [-5") !=
        std::string::npos);
  CHECK(to_json(placed).find(R"("type": "int8")") != std::string::npos);
}

TEST_CASE("parameters can be found at run time") {
  const Spec spec{.type = ElementType::uint8, .symmetric = false, .source = Spec::Source::run_time};
  const Model result = quantize(product(), Ranges(), with_spec(0, spec, {.saturates = true})).model;
  CHECK(count(result, "DynamicQuantizeLinear") == 1);
  check_same(product(), result, 38, true);
}

TEST_CASE("a float16 bias stays float where its scale would underflow") {
  Net n(std::min<std::int64_t>(detail::newest_opset(), 19));
  const auto half = [&](const Shape& shape, float spread) {
    return n.constant(noise(n.random, shape, spread).cast(ElementType::float16));
  };
  const Value x = n.input({4, 32}, "x", ElementType::float16);
  const Value y = n.op("Gemm", {x, half({32, 32}, 0.01F), half({32}, 1)});
  const Model model = n.finish({y});
  Target target = with_spec(0, {}, {.integer_bias = true});
  target.prepare = nullptr;
  if (detail::newest_opset() < 19) {
    CHECK_THROWS_AS(quantize(model, Ranges{{"x", {-1, 1}}}, target), ModelError);
    return;
  }
  const Model small = quantize(model, Ranges{{"x", {-0.01F, 0.01F}}}, target).model;
  CHECK(node_named(small, "Gemm1").input(2).constant() != nullptr);
  const Model large = quantize(model, Ranges{{"x", {-200, 200}}}, target).model;
  CHECK(dq_of(large, "Gemm1", 2).is("DequantizeLinear"));
}

TEST_CASE("a custom operator's weight and axis come from the table") {
  Net n;
  const Value y = n.op("my::Dense", {n.input({4, 32}), n.weight({8}), n.weight({32, 8})});
  n.edit().set_type(y, {ElementType::float32, Shape{4, 8}});
  Target target = tensorrt();
  target.remove("graph-output");
  target.operators().add("my::Dense", {OpClass::linear, 2, 1});
  const Model result = quantize_within(n.finish({y}), target).model;
  CHECK(dq_of(result, "Dense1", 0).is("DequantizeLinear"));
  CHECK(node_named(result, "Dense1").input(1).constant() != nullptr);
  CHECK(dq_of(result, "Dense1", 2).attribute<std::int64_t>("axis", 0) == 1);
  CHECK(dq_of(result, "Dense1", 2).input(1).constant()->size() == 8);
}

TEST_CASE("a plan can hold one for a body") {
  const Model model = model_from(R"(g (float[1,2] x) => (float[1,2] y)
    <float[2,2] w = {1, 0.5, -0.5, 1}, float z = {0}> {
    m = ReduceMean<keepdims = 0>(x)  c = Greater(m, z)
    y = If(c) <then_branch = yes () => (float[1,2] p) { p = MatMul(x, w) },
               else_branch = no () => (float[1,2] q) { q = Abs(x) }> })");
  const Node choice = model.graph.nodes().back();
  const NodeId layer = choice.attributes().front().body()->nodes().front().id();
  Plan plan;
  plan.bodies[{{choice.id(), "then_branch"}}].nodes[layer].inputs = {{0, {}}, {1, {}}};
  const Model result = apply_plan(model, plan, basic_target("t"), {{"x", {-4, 4}}});
  CHECK(result.graph.nodes().back().attributes().front().body()->nodes().size() == 4);
  check_same(model, result, 30);
  plan.bodies = {{{{choice.id(), "body"}}, {}}};
  CHECK_THROWS_AS(apply_plan(model, plan, basic_target("t"), {}), OptionError);
}

// The other types need opset 21, which the dependencies that come with ONNX Runtime have.
#ifdef QFUSE_HAS_ONNXRUNTIME

TEST_CASE("weights take every type and granularity") {
  using enum ElementType;
  const std::vector<std::pair<Spec, double>> cases = {
      {{.type = uint8, .symmetric = false, .axis = -1}, 38},
      {{.type = int16}, 70},
      {{.type = uint16, .symmetric = false}, 70},
      {{.type = int4, .axis = 1}, 17},
      {{.type = uint4, .symmetric = false, .axis = 0, .block_size = 12}, 21},
      {{.type = float8e4m3fn, .axis = 1}, 28},
      {{.power_of_two = true}, 30}};
  for (const auto& [spec, least_db] : cases) {
    CAPTURE(detail::to_text(spec));
    for (const bool float_weights : {false, true}) {
      const Format format{.activations = int16, .float_weights = float_weights};
      const Model result = quantize_within(product(), with_spec(1, spec, format)).model;
      CHECK(dq_of(result, "MatMul1", 1).input(2).element_type() == spec.type);
      check_same(product(), result, least_db);
    }
  }
}

TEST_CASE("each method suits its range to the spec") {
  const Model model = product();
  const std::vector<Feed> feeds = random_feeds(model, 32);
  const auto peak = [&](ElementType type, Method method) {
    const QuantizeOptions options{.target = with_spec(0, {.type = type}), .method = method};
    return quantize_int8(model, OnnxRuntime(), feeds, options).ranges.at("x").max;
  };
  const float extreme = peak(ElementType::int8, Method::max);
  for (const Method method : {Method::mse, Method::entropy}) {
    // These few numbers get all the margin that there is.
    CHECK(peak(ElementType::int16, method) == (method == Method::mse ? 2 : 1) * extreme);
    CHECK(peak(ElementType::float8e4m3fn, method) == extreme);
  }
  CHECK(peak(ElementType::int4, Method::mse) < 0.95F * peak(ElementType::int8, Method::mse));
}

TEST_CASE("the NPU's int16 layer gains, and the inserter converts around it") {
  Net n;
  // One large input leaves the others few of int8's steps, and the first layer ignores it.
  std::vector<float> gains(32, 1);
  gains.front() = 400;
  std::vector<float> weights = noise(n.random, {32, 32}, 0.2F).to_vector<float>();
  std::fill_n(weights.begin(), 32, 0.0F);
  const Value x = n.op("Mul", {n.input({4, 32}), n.constant(Tensor::list(gains))});
  const Value wide = n.op("Gemm", {x, n.constant({{32, 32}, weights}), n.weight({32})});
  const Value gate = n.op("Sigmoid", {n.linear(n.relu(wide))});
  const Value last = n.linear(gate);
  const Model model = n.finish({last});
  const std::vector<Feed> feeds = random_feeds(model, 16);
  const Calibrated searched = quantize(model, OnnxRuntime(), feeds, {.target = npu::target()});
  const Model& mixed = searched.model;
  check_valid(mixed);
  CHECK(searched.layers_by_mode == std::map<Mode, std::size_t>{{Mode::int8, 2}, {Mode::int16, 1}});
  const Model plain = quantize_int8(model, OnnxRuntime(), feeds, {.target = npu::target()}).model;
  CHECK(sqnr_db(model, mixed, feeds) > sqnr_db(model, plain, feeds) + 8);
  CHECK(dq_of(mixed, wide.producer().name(), 0).input(2).element_type() == ElementType::int16);
  CHECK(dq_of(mixed, wide.producer().name(), 2).input(0).element_type() == ElementType::int32);
  CHECK(dq_of(mixed, last.producer().name(), 0).input(1).constant()->at<float>(0) == 0x1p-7F);
  const Node reader = dq_of(mixed, gate.producer().input(0).producer().name(), 0);
  CHECK(reader.input(2).element_type() == ElementType::int8);

  for (const Node node : mixed.graph.nodes()) {
    for (const float scale : node.is("DequantizeLinear")
                                 ? node.input(1).constant()->to_vector<float>()
                                 : std::vector<float>()) {
      CHECK(scale == std::exp2(std::round(std::log2(scale))));
    }
  }
}

TEST_CASE("the autotuner and the best effort keep the specs") {
  Net n;
  const Value first = n.conv(n.input());
  const Model model = n.finish({n.conv(n.relu(first))});
  const std::vector<Feed> feeds = random_feeds(model, 8);
  const QuantizeOptions options{.target = with_spec(0, {.type = ElementType::int16})};
  const auto more_is_faster = [](const Model& trial) {
    return 10.0 - static_cast<double>(count(trial, "DequantizeLinear"));
  };
  QuantizeOptions best = options;
  best.effort = Effort::best;
  for (const Model& result : {autotune(model, OnnxRuntime(), feeds, more_is_faster, options).model,
                              quantize_int8(model, OnnxRuntime(), feeds, best).model}) {
    CHECK(dq_of(result, "Conv1", 0).input(2).element_type() == ElementType::int16);
    check_same(model, result, 30);
  }
}

#endif

} // namespace qfuse::testing::specs_test
