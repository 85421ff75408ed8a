#include "support/chat.hpp"
#include "support/judge.hpp"

#include <doctest/doctest.h>

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

namespace qfuse::testing::size_test {

TEST_CASE("a size is kept without a runner, or refused with the least that can be had") {
  Net n;
  const Model model = n.finish({n.op(
      "MatMul", {n.op("MatMul", {n.input({1, 256}), n.weight({256, 256})}), n.weight({256, 64})})});
  const Calibrated result = quantize(model, QuantizeOptions{.size = 60000});
  CHECK(saved_size(result.model) <= 60000);
  CHECK(result.layers_by_mode ==
        std::map<Mode, std::size_t>{{Mode::int8_weights, 1}, {Mode::int4, 1}});
  check_same(model, result.model, 15);
  Model simple = result.model;
  simplify(simple, {all_passes()});
  check_same(model, simple, 15);
  CHECK_THROWS_WITH_AS(quantize(model, QuantizeOptions{.size = 40000}),
                       doctest::Contains("the least is 4"), OptionError);
  CHECK_THROWS_AS(quantize(model, QuantizeOptions{.plan = {.mode = Mode::int4}, .size = 60000}),
                  OptionError);
}

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("a config for onnxruntime-genai is read off the graph") {
  const ModelConfig config =
      parse_config({R"({"eos_token_id": [2, 7], "pad_token_id": null})", "not JSON",
                    R"({"eos_token_id": 3, "n_positions": 64, "n_head": -1})"});
  CHECK(config.end_tokens == Ints{2, 7});
  CHECK_FALSE(config.heads);
  const std::string text = genai_config(Chat().model(), "m.onnx", config).value_or("");
  for (const char* part :
       {"\"head_size\": 16", "\"num_hidden_layers\": 2", "\"num_key_value_heads\": 2",
        "\"vocab_size\": 320", "\"context_length\": 64", "\"position_ids\"",
        "\"past_present_share_buffer\": false"}) {
    CHECK_MESSAGE(text.find(part) != std::string::npos, part);
  }
  CHECK_FALSE(genai_config(Chat{.past = "past"}.model(), "m.onnx", config));
  CHECK_FALSE(genai_config(Chat().model(), "m.onnx", {}));
}

inline double divergence(const Calibrated& result) {
  return result.check.value().outputs.at(0).distribution.value().kl_divergence;
}

TEST_CASE("a decoder needs no data, and is judged by its logits and timed by the token") {
  const Calibrated result = quantize(Chat().model(), OnnxRuntime());
  const CheckResult& check = result.check.value();
  CHECK((check.own_text && check.held_out));
  CHECK(check.outputs.size() == 1);
  CHECK(divergence(result) < 0.01);
  CHECK(check.times.value().quantized_token_ms > 0);
  CHECK(result.layers_by_mode == std::map<Mode, std::size_t>{{Mode::int8_weights, 15}});
  CHECK(serialize(quantize(Chat().model(), OnnxRuntime(), {.threads = 1}).model) ==
        serialize(result.model));
}

TEST_CASE("more bytes give a decoder less divergence, and few are left unused") {
  Model model = Chat().model();
  fuse_decoder(model);
  double last = 1e9;
  for (const std::size_t size : {76000U, 104000U}) {
    const Calibrated result = quantize(model, OnnxRuntime(), {.size = size});
    CHECK(saved_size(result.model) <= size);
    CHECK(saved_size(result.model) > size - 3000);
    CHECK(divergence(result) < 0.8 * std::exchange(last, divergence(result)));
  }
}

TEST_CASE("the least size that a refusal names can be had") {
  std::string said;
  try {
    quantize(Chat().model(), OnnxRuntime(), {.size = 1});
  } catch (const OptionError& error) {
    said = error.what();
  }
  const std::size_t least = std::stoul(said.substr(said.find("least is ") + 9));
  CHECK(saved_size(quantize(Chat().model(), OnnxRuntime(), {.size = least}).model) <= least);
}

TEST_CASE("own text adds to a few samples, which alone judge") {
  Ints ids(80);
  std::iota(ids.begin(), ids.end(), 0);
  const std::vector<Feed> samples = {{{"input_ids", Tensor({8, 10}, ids)}}};
  const OnnxRuntime runtime;
  Context context(Chat().model(), runtime, samples, {.plan = {.mode = Mode::int4}});
  Draft draft = context.first_draft();
  CHECK(context.feeds() == 6 + 32);
  const CheckResult check = context.check(draft).value();
  CHECK((check.feeds == 2 && !check.own_text));
}

TEST_CASE("channel scales keep the float model's numbers, and lessen the noise of 4 bits") {
  Model model = Chat().model();
  fuse_decoder(model);
  const OnnxRuntime runtime;
  Context context(model, {runtime}, {.plan = {.mode = Mode::int4}});
  Draft draft = context.first_draft();
  context.run(steps::four_bit_head(), draft);
  const Draft before = draft;
  context.run(steps::scale_channels(), draft);
  CHECK(context.gain(before, draft) > 1);
  const std::vector<Feed> samples = {{{"input_ids", Tensor({1, 6}, Ints{3, 1, 4, 1, 5, 9})}}};
  CHECK(compare(model, draft.model(), runtime, samples).outputs.at(0).sqnr > 90);
  // Half a byte a weight and 2.5 for each block of 32, with the table stored once.
  CHECK(saved_size(context.build(draft)) < 94208 * 37 / 64 + 18000);
}
#endif

} // namespace qfuse::testing::size_test
