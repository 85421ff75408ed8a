#include "qfuse/adapters/eigen.hpp"
#include "qfuse/measure/budget.hpp"
#include "qfuse/steps/rescaling.hpp"

#include "support/judge.hpp"
#include "support/protos.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::automatic_test {

TEST_CASE("moves come in the order of the noise that they remove for their cost") {
  // The first layer's middle form lies above its hull, and the last one's second form is free.
  const std::vector<std::vector<detail::Candidate>> layers = {
      {{1, 8}, {2, 7.5}, {3, 0}}, {{1, 1e30}, {2, 0}}, {{1, 2}, {1, 1}}};
  const std::vector<detail::Move> moves = detail::best_first(layers);
  std::vector<std::pair<std::size_t, std::size_t>> order;
  for (const detail::Move& move : moves) {
    order.emplace_back(move.layer, move.to);
  }
  CHECK(order == decltype(order){{1, 1}, {2, 1}, {0, 2}});
  CHECK(detail::noise_left(layers, moves) == std::vector{1e30, 10.0, 9.0, 1.0});
}

TEST_CASE("scaling rows changes no result, and keeps the outputs' names") {
  for (const std::int64_t opset :
       {std::int64_t{13}, std::min<std::int64_t>(18, detail::newest_opset())}) {
    Net net(opset);
    const Value x = net.op("Mul", {net.input({3, 32}), net.constant({{3, 1}, Floats{1, 0, 1e6F}})});
    const Value plain = net.linear(x);
    const Value biased = net.op("Gemm", {x, net.weight({8, 32}), net.weight({8})}, {{"transB", 1}});
    const Model model = net.finish({plain, biased});
    Model scaled = model;
    detail::scale_rows(scaled.graph, {WeightMatrix(scaled.graph[plain.producer().id()]),
                                      WeightMatrix(scaled.graph[biased.producer().id()])});
    CHECK(count(scaled, "ReduceMax") == 1);
    check_same(model, scaled);
  }
}

TEST_CASE(
    "scales fold into a normalization behind a Reshape and into SwiGLU, but not past a residual") {
  Net net;
  const Value normal =
      net.op("LayerNormalization", {net.input({2, 3, 32}), net.weight({32}), net.weight({32})});
  const Value first =
      net.op("Gemm", {net.op("Reshape", {normal, net.ints({6, 32})}), net.weight({32, 32})});
  const Value gated = net.op("Mul", {net.op("Tanh", {net.linear(first)}), net.linear(first)});
  const Value down = net.linear(gated);
  const Value last = net.linear(down);
  const Model model = net.finish({net.op("Add", {net.op("Tanh", {down}), last})});
  std::vector<double> scales(32, 0.25);
  scales[3] = 7;
  Model even = model;
  const auto space_of = [&](Value result) {
    return detail::free_space(even.graph, {WeightMatrix(even.graph[result.producer().id()])},
                              [](Node) { return true; });
  };
  CHECK(!space_of(last));
  for (const Value result : {first, down}) {
    REQUIRE(space_of(result));
    detail::equalize::fold_into(even.graph, detail::TiedTables(even.graph), *space_of(result),
                                scales);
  }
  CHECK(even.graph.nodes().size() == model.graph.nodes().size());
  check_same(model, even);
}

#ifdef QFUSE_HAS_ONNXRUNTIME

const OnnxRuntime runtime;

QuantizeOptions with_cost(std::function<double(const Model&)> cost) {
  Target target = onnxruntime_cpu();
  target.cost = std::move(cost);
  return {.target = target, .rounding = gptq()};
}

/// Any integer kernel halves the time.
const QuantizeOptions automatic = with_cost([](const Model& model) {
  const std::string bytes = serialize(model);
  const auto has = [&](const char* op) { return bytes.find(op) != std::string::npos; };
  return has("QuantizeLinear") || has("MatMulNBits") ? 1.0 : 2.0;
});

/// Ones, but for the first.
Value loud_first(Net& net, const Shape& shape, float gain) {
  Floats scales(static_cast<std::size_t>(detail::element_count(shape).value()), 1);
  scales[0] = gain;
  return net.constant({shape, scales});
}

const LayerChoice& choice_for(const Calibrated& result, Value output) {
  const auto found =
      std::ranges::find(result.choices, output.producer().name(), &LayerChoice::node);
  REQUIRE(found != result.choices.end());
  return *found;
}

double dynamic_db(const Model& model, const std::vector<Feed>& feeds) {
  return sqnr_db(model, quantize(model, onnxruntime_cpu(), {.mode = Mode::dynamic}).model, feeds,
                 true);
}

TEST_CASE("auto scales the rows of an input with one outlier token, and says why") {
  Net net;
  const Value loud = net.op("Mul", {net.input({1, 64, 256}), loud_first(net, {64, 1}, 500)});
  const Value product = net.linear(loud, 256, 256);
  const Model model =
      net.finish({net.op("LayerNormalization", {product, loud_first(net, {256}, 1)})});
  const std::vector<Feed> feeds = random_feeds(model, 2);
  const Calibrated result = quantize(model, runtime, feeds, automatic);
  check_valid(result.model);
  CHECK(choice_for(result, product).reason.find("row scales") != std::string::npos);
  const std::vector<Feed> unseen = random_feeds(model, 2, 99);
  CHECK(dynamic_db(model, unseen) < 10);
  CHECK(sqnr_db(model, result.model, unseen, true) > 30);
  CHECK(to_json(summarize(result, onnxruntime_cpu())).find("row scales") != std::string::npos);
  CHECK(to_table(place(model, runtime, feeds, automatic)).find("row scales") != std::string::npos);
  const Comparison found = compare(model, result.model, runtime, unseen);
  REQUIRE(found.layers.size() == 1);
  CHECK(found.layers[0].sqnr > 30);
}

TEST_CASE("auto keeps a huge channel of one token in float, since a later node cancels it") {
  Net net;
  const Value x = net.input({32, 64});
  const Value huge = net.op("Mul", {x, loud_first(net, {32, 64}, 3000)});
  const Value weight = net.weight({64, 64});
  const Value product = net.op("Gemm", {huge, weight, net.weight({64})}, {{"transB", 1}});
  const Value part = net.op("Gemm", {net.op("Sub", {huge, x}), weight}, {{"transB", 1}});
  const Model model = net.finish({net.op("Sub", {product, part})});
  QuantizeOptions options = automatic;
  options.plan.nodes_to_exclude = {part.producer().name()};
  const Calibrated result = quantize(model, runtime, random_feeds(model), options);
  check_valid(result.model);
  CHECK(choice_for(result, product).reason.find("1 of its channels") != std::string::npos);
  CHECK(sqnr_db(model, result.model, random_feeds(model, 4, 99), true) > 30);
}

TEST_CASE("auto moves an outlier channel into a tied table, which is still stored once") {
  Net net;
  Floats numbers = noise(net.random, {600, 32}).to_vector<float>();
  for (std::size_t i = 0; i < numbers.size(); i += 32) {
    numbers[i] /= 100;
  }
  const Value table = net.constant({{600, 32}, numbers});
  const Value ids = net.op("ArgMax", {net.input({16, 600})}, {{"axis", 1}, {"keepdims", 0}});
  const Value rows = net.linear(net.op("Gather", {table, ids}));
  const Value loud = net.op("Mul", {rows, loud_first(net, {32}, 100)});
  const Value scores = net.op("MatMul", {loud, net.op("Transpose", {table})});
  const Model model = net.finish({scores});
  QuantizeOptions options = automatic;
  options.plan.nodes_to_exclude = {rows.producer().name()};
  const Calibrated result = quantize(model, runtime, random_feeds(model), options);
  CHECK(choice_for(result, rows).mode == Mode::floating);
  CHECK(choice_for(result, scores).reason.find("channel scales") != std::string::npos);
  CHECK(summarize(result, onnxruntime_cpu()).bytes < 2 * numbers.size());
  const std::vector<Feed> unseen = random_feeds(model, 4, 99);
  CHECK(sqnr_db(model, result.model, unseen, true) > dynamic_db(model, unseen) + 10);
}

/// Three convolutions. The last reads an image with one outlier pixel, whose results are then
/// dropped.
Model with_loud_pixel() {
  Net net;
  const Value hidden = net.conv(net.relu(net.conv(net.input())));
  const Value loud = net.op("Mul", {net.op("Tanh", {hidden}), loud_first(net, {8, 8}, 300)});
  return net.finish(
      {net.op("Slice", {net.conv(loud), net.ints({2}), net.ints({8}), net.ints({2})})});
}

TEST_CASE("a convolution that cannot bear 8-bit activations still gets 8-bit weights") {
  const Model model = with_loud_pixel();
  const std::vector<Feed> feeds = random_feeds(model);
  for (const QuantizeOptions& options :
       {automatic, QuantizeOptions{.plan = {.mode = Mode::int8}, .min_sqnr = 25}}) {
    const Calibrated result = quantize(model, runtime, feeds, options);
    CHECK(result.layers_by_mode ==
          std::map<Mode, std::size_t>{{Mode::int8, 2}, {Mode::int8_weights, 1}});
    CHECK(sqnr_db(model, result.model, feeds, true) >= 25);
  }
  // No 8-bit weight reaches this floor.
  CHECK(quantize(model, runtime, feeds, {.min_sqnr = 80}).quantized_layers == 0);
}

TEST_CASE("auto stores the weights of a region in which integers are no faster") {
  Net net;
  const Value last = net.conv(net.relu(net.conv(net.relu(net.conv(net.input())))));
  const Model model = net.finish({net.linear(net.op("Flatten", {last}), 1024, 8)});
  const std::vector<Feed> feeds = random_feeds(model);
  // Integers save time only in the one layer, if there is one.
  const auto fast_in = [](const std::string& name) {
    return with_cost([name](const Model& candidate) {
      double cost = 10 + static_cast<double>(count(candidate, "MatMulInteger"));
      for (const Node node : candidate.graph.nodes()) {
        if (node.is("Conv") && node.input(1).producer().is("DequantizeLinear")) {
          cost += node.name() == name ? -2 : 1;
        }
      }
      return cost;
    });
  };
  const Calibrated none = quantize(model, runtime, feeds, fast_in(""));
  CHECK(none.stored_layers == 4);
  CHECK(none.check->integer_layers == 0);
  CHECK(count_after_fusion(none.model, "Cast") == 0);
  CHECK(serialize(none.model).size() < serialize(model).size() / 3);
  CHECK(sqnr_db(model, none.model, feeds, true) > 35);
  const Calibrated one = quantize(model, runtime, feeds, fast_in("Conv3"));
  CHECK(one.check->integer_layers == 1);
  CHECK(std::ranges::find(one.choices, "Conv3", &LayerChoice::node)->mode == Mode::int8);
  // Whatever the target's table decides, every weight has 8 bits.
  CHECK(quantize(model, runtime, feeds, with_cost({})).quantized_layers == 4);
}

TEST_CASE("the best effort gives 8 bits to the 4-bit layer that makes the noise") {
  Net net;
  const Value x = net.input({16, 32});
  std::vector<Value> terms;
  for (int i = 0; i < 11; ++i) {
    terms.push_back(net.linear(x));
  }
  const std::string loudest = terms[4].producer().name();
  terms[4] = net.op("Mul", {terms[4], net.scalar(30)});
  const Model model = net.finish({net.op("Sum", terms)});
  const Calibrated result =
      quantize(model, runtime, random_feeds(model),
               {.plan = {.mode = Mode::int4, .block_size = 16}, .effort = Effort::best});
  CHECK(result.layers_by_mode.at(Mode::int4) == 10);
  CHECK(node_named(result.model, loudest).attribute<std::int64_t>("bits", 0) == 8);
  CHECK(node_named(result.model, loudest).attribute<std::int64_t>("block_size", 0) == 32);
}

TEST_CASE("auto measures layers in bodies, and stores the weights of those that never run") {
  onnx::ModelProto proto = proto_from(R"(g (float[16, 64] x, bool c) => (float[16, 64] y) {
    y = If(c) <then_branch = yes () => (float[16, 64] p) { loud = Mul(x, scales)  p = MatMul(loud, w) },
               else_branch = no () => (float[16, 64] q) { q = MatMul(x, v) }> })");
  std::mt19937 random(1);
  const auto add_weight = [&](const std::string& name, const Shape& shape, float first_row) {
    onnx::TensorProto& tensor = *proto.mutable_graph()->add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(onnx::TensorProto::FLOAT);
    tensor.mutable_dims()->Add(shape.begin(), shape.end());
    const Floats numbers = noise(random, shape).to_vector<float>();
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      tensor.add_float_data(numbers[i] * (i < numbers.size() / 64 ? first_row : 1));
    }
  };
  add_weight("scales", {64}, 500);
  add_weight("w", {64, 64}, 0.002F);
  add_weight("v", {64, 64}, 1);
  const Model model = from_proto(std::move(proto));
  const auto feeds_for = [&](bool branch) {
    std::vector<Feed> feeds = random_feeds(model);
    for (Feed& feed : feeds) {
      feed["c"] = Tensor::scalar(branch ? 1.0F : 0.0F).cast(ElementType::boolean);
    }
    return feeds;
  };
  const Calibrated result = quantize(model, runtime, feeds_for(true), automatic);
  check_valid(result.model);
  CHECK(result.quantized_layers == 2);
  const auto unreached = std::ranges::find(result.choices, "q", &LayerChoice::node);
  REQUIRE(unreached != result.choices.end());
  CHECK(unreached->mode == Mode::int8_weights);
  CHECK(sqnr_db(model, result.model, feeds_for(true), true) >
        dynamic_db(model, feeds_for(true)) + 10);
  CHECK(sqnr_db(model, result.model, feeds_for(false), true) > 35);
}

TEST_CASE("from stored statistics, auto is int8") {
  const Model model = with_loud_pixel();
  const Statistics statistics = calibrate(model, runtime, random_feeds(model));
  CHECK(serialize(quantize(model, statistics).model) ==
        serialize(quantize(model, statistics, {.plan = {.mode = Mode::int8}}).model));
}

TEST_CASE("without samples, auto finds outlier channels and keeps a batch's rows apart") {
  Net net;
  const Value loud = net.op("Mul", {net.input({dynamic, 64, 256}), loud_first(net, {256}, 100)});
  Floats weights = noise(net.random, {256, 1024}, 0.06F).to_vector<float>();
  std::ranges::for_each(std::span(weights).first(1024), [](float& weight) { weight /= 100; });
  const Model model = net.finish({net.op("MatMul", {loud, net.constant({{256, 1024}, weights})})});
  const Calibrated result = quantize(model, runtime);
  CHECK(result.check->drawn_feeds != 0);
  CHECK(result.quantized_layers - result.stored_layers == 1);

  Floats numbers = noise(net.random, {2, 64, 256}).to_vector<float>();
  const Feed alone{{"x", Tensor({1, 64, 256}, Floats(numbers.begin(), numbers.begin() + 16384))}};
  CHECK(sqnr_db(model, result.model, {alone}, true) > 30);
  std::ranges::for_each(std::span(numbers).last(16384), [](float& x) { x = 1e3F * std::fabs(x); });
  const auto session = OnnxRuntime::open(result.model);
  Floats in_batch = session.run({{"x", Tensor({2, 64, 256}, numbers)}})[0].to_vector<float>();
  in_batch.resize(in_batch.size() / 2);
  CHECK(in_batch == session.run(alone)[0].to_vector<float>());
  // With no runner either, it rounds only the weights.
  CHECK(quantize(model, onnxruntime_cpu()).layers_by_mode.at(Mode::int8_weights) == 1);
}

#endif

} // namespace qfuse::testing::automatic_test
