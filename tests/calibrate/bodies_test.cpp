// Layers inside If, Loop, Scan and local functions.
#include "support/int8.hpp"
#include "support/plans.hpp"
#include "support/protos.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"

namespace qfuse::testing::bodies_test {

/// A graph with the input x and the output y, both 1 x 32, and a weight w of 32 x 32.
inline Model with_weight(const std::string& nodes, const std::string& functions = "") {
  std::mt19937 random(3);
  std::string numbers;
  for (const float number : noise(random, {32, 32}, 0.18F).to_vector<float>()) {
    detail::append_item(numbers, std::to_string(number));
  }
  return model_from(
      "g (float[1,32] x) => (float[1,32] y) <float[32,32] w = {" + numbers +
      "}, float zero = {0}, float far = {1000.0}, int64 two = {2}, int64 one = {1}> {" + nodes +
      "}" + functions);
}

/// Both branches call their input t, and its range differs widely between them.
inline Model branches(const std::string& threshold) {
  return with_weight("m = ReduceMean<keepdims = 0>(x)  c = Greater(m, " + threshold + R"()
    y = If(c) <then_branch = yes () => (float[1,32] p) { t = Mul(x, far)  u = MatMul(t, w)
                                                         p = Div(u, far) },
               else_branch = no () => (float[1,32] q) { t = Tanh(x)  q = MatMul(t, w) }>)");
}

inline Calibrated checked(const Model& model, const QuantizeOptions& options = {}) {
  Calibrated result = quantize_int8(model, OnnxRuntime(), random_feeds(model, 32), options);
  check_same(model, result.model, options.plan.mode == Mode::int4 ? 12 : 25, true);
  CHECK(result.check->at_fault.empty());
  CHECK(result.check->integer_layers == result.quantized_layers);
  return result;
}

TEST_CASE("branches have their own ranges, and share one stored weight") {
  const Model model = branches("zero");
  for (const Mode mode : {Mode::int8, Mode::dynamic, Mode::int8_weights}) {
    const Calibrated result = checked(model, {.plan = {.mode = mode}});
    CHECK(result.layers_by_mode == std::map<Mode, std::size_t>{{mode, 2}});
    const std::vector<Value> shared = detail::operands_of(result.model.graph.nodes().back());
    CHECK(std::ranges::count_if(shared, [](Value value) {
            return value.constant() != nullptr && value.constant()->bytes().size() >= 1024;
          }) == 1);
    CHECK(summarize(result, onnxruntime_cpu()).float_weights.empty());
  }
  CHECK(to_json(place(model, onnxruntime_cpu())).find(R"("body": "y.else_branch")") !=
        std::string::npos);
}

TEST_CASE("statistics reach into bodies, and ranges of the main graph alone leave them float") {
  const Model model = branches("zero");
  const Statistics statistics = calibrate(model, OnnxRuntime(), random_feeds(model, 32));
  CHECK(serialize(quantize(model, statistics).model) == serialize(checked(model).model));
  CHECK(quantize(model, Ranges(), onnxruntime_cpu()).quantized_layers == 0);
}

TEST_CASE("a branch that no sample reaches gets no static scale") {
  const Model model = branches("far");
  CHECK(checked(model).layers_by_mode ==
        std::map<Mode, std::size_t>{{Mode::int8, 1}, {Mode::dynamic, 1}});
  Target plain = onnxruntime_cpu();
  plain.format().dynamic_if_unreached = false;
  const Summary summary = summarize(checked(model, {.target = plain}), plain);
  CHECK(summary.float_nodes.at(0).nodes == std::vector<std::string>{"u"});
  CHECK(summary.float_weights.at(0).reason == "rule 'unknown-range'");
}

TEST_CASE("the user's lists and a floor reach into bodies") {
  const Model model = branches("zero");
  CHECK(checked(model, {.plan = {.nodes_to_exclude = {"u"}}}).quantized_layers == 1);
  CHECK(checked(model, {.plan = {.nodes_to_quantize = {"q"}}}).quantized_layers == 1);
  CHECK(checked(model, {.plan = {.op_types_to_exclude = {"If"}}}).quantized_layers == 0);
  CHECK(checked(model, {.min_sqnr = 80}).quantized_layers == 0);
  CHECK(checked(model, {.plan = {.node_modes = {{"y", Mode::dynamic}}}}).layers_by_mode ==
        std::map<Mode, std::size_t>{{Mode::dynamic, 2}});
}

TEST_CASE("an If in a Loop with a scanned output") {
  const Model model = with_weight(R"(go = Less(one, two)
    last, all = Loop(two, go, x) <body = b (int64 i, bool in, float[1,32] s)
                                       => (bool out, float[1,32] h, float[1,32] each) {
      out = Identity(in)  c = Less(i, one)
      h = If(c) <then_branch = yes () => (float[1,32] p) { p = MatMul(s, w) },
                 else_branch = no () => (float[1,32] q) { v = Transpose(w)  q = MatMul(s, v) }>
      each = MatMul(h, w) }>
    mean = ReduceMean<axes = [0], keepdims = 0>(all)  y = Add(last, mean))");
  for (const Mode mode : {Mode::int8, Mode::int4}) {
    CHECK(checked(model, {.plan = {.mode = mode}}).layers_by_mode ==
          std::map<Mode, std::size_t>{{mode, 3}});
  }
}

TEST_CASE("a Scan with axes of its own") {
  const Model model = with_weight(R"(y = Scan(x) <num_scan_inputs = 1, scan_output_axes = [0],
    body = b (float[32] row) => (float[32] h) { h = MatMul(row, w) }>)");
  CHECK(checked(model).layers_by_mode == std::map<Mode, std::size_t>{{Mode::int8, 1}});
}

TEST_CASE("functions are inlined if they hold layers, and a call's name means its nodes") {
  const std::string header = "\n<domain: \"my\", opset_import: [\"\" : 17]>\n";
  const Model dense = with_weight("h = my.Dense(x, w)  y = my.Dense(h, w)",
                                  header + "Dense (a, b) => (c) { p = MatMul(a, b)  c = Tanh(p) }");
  CHECK(checked(dense).quantized_layers == 2);
  CHECK(checked(dense, {.plan = {.nodes_to_exclude = {"h"}}}).quantized_layers == 1);
  CHECK(checked(dense, {.plan = {.nodes_to_exclude = {"y/p"}}}).quantized_layers == 1);
  CHECK(checked(dense, {.plan = {.op_types_to_exclude = {"Dense"}}}).quantized_layers == 0);
  CHECK(checked(dense, {.plan = {.op_types_to_quantize = {"MatMul"}}}).quantized_layers == 2);
  const Model other =
      with_weight("h = MatMul(x, w)  y = my.Act(h)", header + "Act (a) => (c) { c = Tanh(a) }");
  CHECK(count(checked(other).model, "my::Act") == 1);
}

TEST_CASE("calibration passes over the values of an If inside a Scan") {
  const Model model = model_from(R"(g (float[3, 2, 2] x, bool c) => (float[3, 2, 2] y)
    <float[2, 2] w = {1, 2, 3, 4}> {
    y = Scan(x) <num_scan_inputs = 1, body = step (float[2, 2] row) => (float[2, 2] out) {
      out = If(c) <then_branch = yes () => (float[2, 2] p) { t = Tanh(row)  p = MatMul(t, w) },
                   else_branch = no () => (float[2, 2] q) { q = Neg(row) }> }> })");
  CHECK(calibrate(model, OnnxRuntime(), random_feeds(model)).feeds == 4);
}

} // namespace qfuse::testing::bodies_test
#endif
