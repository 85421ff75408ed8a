#include "qfuse/calibrate/cache.hpp"
#include "qfuse/calibrate/statistics_file.hpp"
#include "qfuse/pipeline/check.hpp"
#include "qfuse/qfuse.hpp"

#include "support/int8.hpp"
#include "support/judge.hpp"
#include "support/protos.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

namespace qfuse::testing::check_test {

inline bool warns(const Summary& summary, const std::string& word) {
  return std::ranges::any_of(summary.warnings, [&](const std::string& warning) {
    return warning.find(word) != std::string::npos;
  });
}

TEST_CASE("bisection finds each node at fault, and one of a pair") {
  using Places = std::set<std::size_t>;
  std::size_t trials = 0;
  const auto is_sound = [&](const Places& left) {
    ++trials;
    return left.contains(0) && left.contains(99) && (left.contains(40) || left.contains(41));
  };
  CHECK(detail::find_faulty(100, is_sound) == Places{0, 41, 99});
  CHECK(trials < 30);
  const auto all_float = [](const Places& left) { return left.size() == 100; };
  CHECK(detail::find_faulty(100, all_float).size() == 100);
}

TEST_CASE("a summary warns of a slow or degraded result, and of layers that run in float") {
  Net n;
  Calibrated result{{n.finish({n.conv(n.input())}), {}, 1, 1}};
  const auto summary = [&](double sqnr, std::size_t layers, CheckResult::Times times) {
    result.check = CheckResult{4, "", {{"y", sqnr}}, layers, times};
    result.check->worst = sqnr;
    return summarize(result, tensorrt());
  };
  CHECK(summary(30, 1, {2, 2, 1}).warnings.empty());
  CHECK(warns(summary(30, 1, {2, 2, 3}), "slower"));
  CHECK(warns(summary(30, 1, {4, 2, 3}), "simplify"));
  CHECK_FALSE(warns(summary(30, 1, {4, 2, 3}), "slower"));
  CHECK(warns(summary(5, 1, {2, 2, 1}), "--min-sqnr 20"));
  CHECK(warns(summary(30, 0, {2, 2, 1}), "only 0 of the 1"));
  const std::string json = to_json(summary(30, 1, {2, 2, 1}));
  for (const char* part : {R"("checked_feeds": 4)", R"("sqnr_db": 30)", R"("integer_layers": 1)",
                           R"("warnings": [])"}) {
    CHECK(json.find(part) != std::string::npos);
  }
}

TEST_CASE("a summary names the operators whose weights stay float") {
  Net n;
  const Value ids = n.input({1, 8}, "ids", ElementType::int64);
  const Value rows = n.op("Gather", {n.weight({96, 32}), ids});
  const Model model = n.finish({n.linear(rows)});
  const Calibrated result{quantize(model, Ranges{{rows.name(), {-1, 1}}}, tensorrt())};
  const Summary summary = summarize(result, tensorrt());
  REQUIRE(summary.float_weights.size() == 1);
  CHECK(summary.float_weights[0].op == "Gather");
  CHECK(summary.float_weights[0].share == doctest::Approx(0.75));
  CHECK(summary.bytes == serialize(result.model).size());
}

#ifdef QFUSE_HAS_ONNXRUNTIME

/// ONNX Runtime, with a fault wherever `is_faulty` holds of a model that it optimizes.
struct Faulty {
  enum class Kind : std::uint8_t { refuses, miscomputes };
  struct Session {
    detail::OnnxRuntimeSession inner;
    bool wrong;

    [[nodiscard]] std::vector<Tensor> run(const Feed& feed) const {
      std::vector<Tensor> outputs = inner.run(feed);
      if (wrong) {
        outputs[0] = Tensor(outputs[0].shape(), std::vector<float>(outputs[0].size()));
      }
      return outputs;
    }
  };

  std::function<bool(const Model&, const SessionOptions&)> is_faulty;
  Kind kind = Kind::refuses;

  [[nodiscard]] Session open(const Model& model, const SessionOptions& options) const {
    const bool faulty = is_faulty(model, options);
    if (faulty && kind == Kind::refuses) {
      throw RunError("no kernel");
    }
    return {OnnxRuntime::open(model, options), faulty};
  }
};

inline Model four_layers() {
  Net n;
  return n.finish({n.conv(n.relu(n.conv(n.relu(n.conv(n.relu(n.conv(n.input())))))))});
}

inline bool optimizes_second_layer(const Model& model, const SessionOptions& options) {
  return options.optimize && node_named(model, "Conv3").input(1).producer().is("DequantizeLinear");
}

TEST_CASE("the check measures what the runtime does") {
  const Model model = four_layers();
  const std::vector<Feed> feeds = random_feeds(model, 6);
  const Calibrated result = quantize_int8(model, OnnxRuntime(), feeds);
  const CheckResult& check = result.check.value();
  CHECK(check.feeds == 6);
  CHECK(check.integer_layers == 4);
  CHECK(check.at_fault.empty());
  CHECK(check.times.value().quantized_ms > 0);
  CHECK(check.outputs.at(0).sqnr.value() ==
        doctest::Approx(sqnr_db(model, result.model, feeds, true)).epsilon(1e-3));

  const Calibrated unchecked = quantize_int8(model, OnnxRuntime(), feeds, {.check = false});
  CHECK_FALSE(unchecked.check);
  CHECK(serialize(unchecked.model) == serialize(result.model));
  CHECK(serialize(quantize(model, result.ranges, OnnxRuntime(), feeds).model) ==
        serialize(result.model));

  const CheckResult foreign =
      *quantize_int8(model, OnnxRuntime(), feeds, {.target = tensorrt()}).check;
  CHECK(foreign.outputs.at(0).sqnr.value() > 25);
  CHECK_FALSE((foreign.times || foreign.integer_layers));
}

TEST_CASE("the node that a runtime gets wrong is found, and left float") {
  const Model model = four_layers();
  const std::vector<Feed> feeds = random_feeds(model);
  const Statistics statistics = calibrate(model, OnnxRuntime(), feeds);
  for (const Faulty::Kind kind : {Faulty::Kind::refuses, Faulty::Kind::miscomputes}) {
    const Faulty runner{optimizes_second_layer, kind};
    for (const Calibrated& result :
         {quantize_int8(model, runner, feeds), quantize(model, statistics, runner, feeds),
          quantize_int8(model, runner, feeds, {.effort = Effort::best})}) {
      CHECK(result.check.value().at_fault == std::vector<std::string>{"Conv3"});
      CHECK(result.quantized_layers == 3);
      CHECK(warns(summarize(result, onnxruntime_cpu()), "Conv3"));
      CHECK(sqnr_db(model, result.model, feeds, true) > 25);
    }
  }
}

TEST_CASE("a fault that no float node mends is an error") {
  Target target = onnxruntime_cpu();
  target.finish = [](Model& model) {
    edit_graph(model.graph, [&](Editor& edit) {
      edit.rename(edit.insert_before(model.graph.nodes().back(), 0, "Identity").producer(), "bad");
    });
  };
  const Faulty runner{[](const Model& model, const SessionOptions& options) {
    return options.optimize && node_named(model, "bad");
  }};
  const Model model = four_layers();
  CHECK_THROWS_WITH_AS(quantize_int8(model, runner, random_feeds(model), {.target = target}),
                       doctest::Contains("no kernel"), RunError);
}

TEST_CASE("a result that the runner cannot run is returned unchecked, with a warning") {
  const Model model = four_layers();
  const std::vector<Feed> feeds = random_feeds(model);
  const Faulty float_only{[](const Model& candidate, const SessionOptions&) {
    return count(candidate, "QuantizeLinear") != 0;
  }};
  Target custom = onnxruntime_cpu();
  custom.finish = [](Model& result) {
    edit_graph(result.graph, [&](Editor& edit) {
      edit.insert_before(result.graph.nodes().back(), 0, "npu::Tile");
    });
  };
  for (const Calibrated& result :
       {quantize_int8(model, float_only, feeds),
        quantize_int8(model, OnnxRuntime(), feeds, {.target = custom})}) {
    CHECK(result.quantized_layers == 4);
    CHECK(result.check.value().feeds == 0);
    CHECK(warns(summarize(result, custom), "not checked"));
  }
}

TEST_CASE("weights that the file lists as inputs are timed as such") {
  const Model model = model_from(R"(g (float[1,2] x, float[2,2] w) => (float[1,2] y)
    <float[2,2] w = {1, 2, 3, 4}> { y = MatMul(x, w) })");
  Feed feed = random_feeds(model).front();
  const Model listed = detail::as_in_file(model, feed);
  CHECK(listed.graph.inputs().size() == 2);
  CHECK(OnnxRuntime::open(listed).run(feed) == OnnxRuntime::open(model).run({{"x", feed["x"]}}));
}

TEST_CASE("what follows from a steady input stays float, from samples, statistics and caches") {
  Net n;
  const Value state = n.op("Tanh", {n.linear(n.input({1, 32}, "state"))});
  const Model model = n.finish({n.op("Add", {n.linear(n.input({1, 32})), n.linear(state)})});
  for (const float spread : {0.0F, 0.01F}) {
    std::vector<Feed> feeds = random_feeds(model);
    const Tensor start = noise(n.random, {1, 32}, spread);
    for (Feed& feed : feeds) {
      feed["state"] = start;
    }
    const Calibrated result = quantize_int8(model, OnnxRuntime(), feeds);
    CHECK(result.quantized_layers == 1);
    CHECK(sqnr_db(model, result.model, random_feeds(model), true) > 30);
    CHECK(summarize(result, onnxruntime_cpu()).float_nodes.size() == 1);

    Statistics merged;
    for (const Feed& feed : feeds) {
      merged.merge(detail::parse_statistics(
          detail::format_statistics(calibrate(model, OnnxRuntime(), std::vector{feed}))));
    }
    CHECK(serialize(quantize(model, merged).model) == serialize(result.model));
    const Ranges cached =
        detail::parse_calibration_cache(detail::format_calibration_cache(result.ranges));
    CHECK(quantize(model, cached, onnxruntime_cpu()).quantized_layers == 1);
  }
  CHECK(quantize_int8(model, OnnxRuntime(), random_feeds(model, 1)).quantized_layers == 3);
}

TEST_CASE("a float16 Transpose in front of a product is calibrated") {
  Net n;
  const Value x = n.input({1, 32, 16}, "x", ElementType::float16);
  const Value w = n.constant(noise(n.random, {32, 32}, 0.2F).cast(ElementType::float16));
  const Model model =
      n.finish({n.op("MatMul", {n.op("Transpose", {x}, {{"perm", Ints{0, 2, 1}}}), w})});
  const Calibrated result = quantize_int8(model, OnnxRuntime(), random_feeds(model));
  CHECK(result.check.value().integer_layers == 1);
  check_same(model, result.model, 25, true);
}

TEST_CASE("so is one that moves the batch") {
  Net n;
  const Value x = n.input({32, 32, 16}, "x", ElementType::float16);
  const Value w = n.constant(noise(n.random, {32, 32}, 0.2F).cast(ElementType::float16));
  const Model model =
      n.finish({n.op("MatMul", {n.op("Transpose", {x}, {{"perm", Ints{1, 2, 0}}}), w})});
  // With its optimizations on, ONNX Runtime crashes on this float model, which the check would run.
  const Calibrated result =
      quantize_int8(model, OnnxRuntime(), random_feeds(model), {.check = false});
  CHECK(OnnxRuntime::integer_layers(result.model) == 1);
}

TEST_CASE("statistics are collected up to a plugin, unless a layer follows it") {
  const auto model = [](const std::string& end) {
    return model_from(
        "g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 2, 3, 4}, float[1,2] p>"
        "{ h = MatMul(x, w)  p = my.Plugin(h) " +
        end + "}");
  };
  const Model last = model("y = Neg(p)");
  const std::vector<Feed> feeds = random_feeds(last);
  CHECK(quantize(last, calibrate(last, OnnxRuntime(), feeds)).quantized_layers == 1);
  CHECK_THROWS_AS(calibrate(model("y = MatMul(p, w)"), OnnxRuntime(), feeds), RunError);
}

TEST_CASE("a fill that only the samples show keeps a pool float") {
  Net n;
  const Value padded =
      n.op("Pad", {n.conv(n.input()), n.ints({0, 0, 1, 1, 0, 0, 1, 1}), n.scalar(-500)});
  const Value pool = n.op("MaxPool", {padded}, {{"kernel_shape", Ints{3, 3}}});
  const Model model = n.finish({n.conv(pool)});
  for (const Target& target : {tensorrt(), dla()}) {
    const Calibrated result =
        quantize_int8(model, OnnxRuntime(), random_feeds(model), {.target = target});
    CHECK(result.with_outliers == std::vector{pool.producer().name()});
    check_same(model, result.model, 25);
  }
}

#endif

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("without samples the result is run on drawn feeds, and NaN is mended") {
  Net n;
  const Value bands =
      n.op("MatMul", {n.op("Exp", {n.op("Mul", {n.input({1, 16, 32}), n.scalar(5)})}),
                      n.constant({{32, 32}, [] {
                                    Floats diagonal(1024);
                                    for (std::size_t i = 0; i < 32; ++i) {
                                      diagonal[i * 33] = 1;
                                    }
                                    return diagonal;
                                  }()})});
  const Model model = n.finish({n.op("Log", {bands}), n.linear(n.input({1, 16, 32}, "other"))});
  const Target careless = onnxruntime_cpu().remove("logarithm").remove("divisor");
  const Calibrated result =
      quantize(model, OnnxRuntime(), {.target = careless, .plan = {.mode = Mode::dynamic}});
  CHECK(result.check->drawn_feeds == 2);
  CHECK(result.check->at_fault == std::vector{bands.producer().name()});
  CHECK(result.quantized_layers == 1);
  check_same(model, result.model, 30, true);
  CHECK_THROWS_WITH_AS(
      quantize(model, OnnxRuntime(), QuantizeOptions{.plan = {.mode = Mode::int8}}),
      doctest::Contains("needs samples"), OptionError);
}
#endif

} // namespace qfuse::testing::check_test
