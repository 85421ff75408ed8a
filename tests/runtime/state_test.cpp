#include "qfuse/measure/energy.hpp"
#include "qfuse/runtime/checkpoint.hpp"
#include "qfuse/runtime/harness.hpp"

#include "support/chat.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

namespace qfuse::testing::state_test {

inline Model accumulator(const std::string& input, const std::string& output) {
  return model_from("g (float[N,2] x, float[1,N,2] " + input + ") => (float[N,2] y, float[1,N,2] " +
                    output + ") { y = Neg(x)  " + output + " = Add(x, " + input + ") }");
}

TEST_CASE("state is told by its names") {
  for (const auto& [input, output] : {std::pair{"state", "stateN"},
                                      {"h0", "hn"},
                                      {"c", "cn"},
                                      {"cached_len_3", "new_cached_len_3"},
                                      {"cache_last", "cache_last_next"},
                                      {"past_key_self_0", "present_key_self_0"},
                                      {"hidden_in", "hidden_out"}}) {
    CAPTURE(input);
    CHECK(detail::state_links(accumulator(input, output)).at(input) == 1);
  }
  for (const auto& [input, output] : {std::pair{"input_image", "output_image"},
                                      {"hidden_states", "hidden_states_out"},
                                      {"state_1", "state_2_out"}}) {
    CAPTURE(input);
    CHECK(detail::state_links(accumulator(input, output)).empty());
  }
  CHECK_FALSE(is_decoder(accumulator("state", "stateN")));
}

TEST_CASE("the user can say what is state, if the types fit") {
  Model model = accumulator("a", "b");
  CHECK_THROWS_WITH_AS(set_state(model, {{"a", "b"}}), doctest::Contains("no output"), OptionError);
  CHECK_THROWS_WITH_AS(set_state(model, {{"y", "a"}}), doctest::Contains("cannot be"), OptionError);
  set_state(model, {{"b", "a"}});
  CHECK(detail::state_links(model).at("a") == 1);
}

#ifdef QFUSE_HAS_ONNXRUNTIME
inline std::vector<Feed> feeds_for(const Model& model, const std::vector<Feed>& samples) {
  const OnnxRuntime runtime;
  std::vector<Feed> feeds;
  detail::Harness(model, runtime, samples).samples().read([&](const Feed& feed) {
    feeds.push_back(feed);
    return true;
  });
  return feeds;
}

TEST_CASE("a stream's samples follow each other, unless they bring their own state") {
  const Model model = accumulator("state", "stateN");
  const Tensor x({3, 2}, Floats{1, 2, 10, 20, 100, 200});
  const std::vector<Feed> feeds = feeds_for(model, {{{"x", x}}});
  REQUIRE(feeds.size() == 3);
  CHECK(feeds[0].at("state") == Tensor({1, 1, 2}, Floats{0, 0}));
  CHECK(feeds[2].at("state") == Tensor({1, 1, 2}, Floats{11, 22}));
  const Feed whole = {{"x", x}, {"state", x.reshaped({1, 3, 2})}};
  CHECK(feeds_for(model, {whole}) == std::vector{whole});
}

TEST_CASE("token ids alone are a decoder's samples") {
  const Model model = Chat().model();
  CHECK(writes_text(model));
  const Tensor ids({2, 3}, Ints{5, 6, 7, 8, 9, 10});
  std::vector<Feed> feeds = feeds_for(model, {{{"input_ids", ids}}});
  REQUIRE(feeds.size() == 2);
  CHECK(feeds[1].at("attention_mask") == Tensor({1, 3}, Ints{1, 1, 1}));
  CHECK(feeds[1].at("position_ids") == Tensor({1, 3}, Ints{0, 1, 2}));
  CHECK(feeds[1].at("past_key_values.1.value").shape() == Shape{1, 2, 0, 16});
  feeds = feeds_for(
      model, {{{"input_ids", ids}, {"attention_mask", Tensor({2, 3}, Ints{0, 1, 1, 1, 1, 1})}}});
  CHECK(feeds[0].at("position_ids") == Tensor({1, 3}, Ints{0, 0, 1}));
  CHECK_THROWS_WITH_AS(feeds_for(model, {{{"tokens", ids}}}), doctest::Contains("'input_ids'"),
                       DataError);
}

TEST_CASE("a merged decoder gets feeds for both its branches, from its encoder's samples") {
  const Model encoder = model_from("g (float[B,2,2] x) => (float[B,2,2] y) { y = Neg(x) }");
  const Model decoder = model_from(R"(
    g (int64[B,S] input_ids, float[B,E,2] encoder_hidden_states, float[B,P,2] past_self, float[B,Q,2] past_cross, bool[1] use_cache_branch)
    => (float[B,S,2] logits, float[B,T,2] present_self, float[C,R,2] present_cross)
    <float[2,2] table = {0, 9, 9, 0}, float[0,1,2] none = {}> {
    logits = Gather(table, input_ids)  present_self = Concat<axis = 1>(past_self, logits)
    present_cross = If(use_cache_branch) <then_branch = a () => (float[C,R,2] u) { u = Identity(none) },
                                          else_branch = b () => (float[C,R,2] v) { v = Abs(encoder_hidden_states) }> })");
  CHECK_FALSE(writes_text(decoder));
  const Tensor x({1, 2, 2}, Floats{1, 2, 3, 4});
  const std::vector<Feed> samples =
      decoder_samples(encoder, decoder, OnnxRuntime(), std::vector<Feed>{{{"x", x}}}, 1);
  // Each token all but decides that the other follows.
  CHECK(detail::columns_of(samples.at(0).at("input_ids"), 0, 4) ==
        Tensor({1, 4}, Ints{1, 0, 1, 0}));
  const std::vector<Feed> feeds = feeds_for(decoder, samples);
  REQUIRE(feeds.size() == 5);
  CHECK(feeds.front().at("use_cache_branch").at<int>(0) == 0);
  CHECK(feeds.back().at("use_cache_branch").at<int>(0) == 1);
  CHECK(feeds.back().at("past_self").shape() == Shape{1, 31, 2});
  CHECK(feeds.back().at("past_cross") == x);
}

TEST_CASE("a prompt that is run in steps gives the rows that it gives at once") {
  const Model model = Chat().model();
  const Feed prompt =
      feeds_for(model, {{{"input_ids", Tensor({1, 7}, Ints{3, 1, 4, 1, 5, 9, 2})}}}).front();
  const OnnxRuntime runtime;
  const detail::AnySession session = detail::SessionOpener(runtime).open(model);
  const Tensor stepped = detail::run_in_steps(session, detail::StateForm(model), prompt).front();
  REQUIRE(stepped.shape() == Shape{1, 7, Chat::words});
  CHECK(detail::energy_of(session(prompt).front(), stepped).db() > 90);
}

/// Counts the nodes of the models that it opens.
struct Counting {
  std::size_t* nodes;

  [[nodiscard]] auto open(const Model& model, const SessionOptions& options) const {
    *nodes += model.graph.nodes().size();
    return OnnxRuntime::open(model, options);
  }
};

TEST_CASE("passes from a checkpoint run each node once, if its tensors fit") {
  const Model model = model_from(R"(g (float[1] x) => (float[1] a, float[1] y) {
    a = Neg(x)  b = Add(a, a)  c = Mul(b, b)  y = Add(c, a) })");
  const std::vector<Feed> feeds = {{{"x", Tensor::list(Floats{1})}},
                                   {{"x", Tensor::list(Floats{2})}}};
  for (const auto& [allowance, runs] : {std::pair{100U, 4U}, {0U, 9U}}) {
    std::size_t nodes = 0;
    const Counting runner{&nodes};
    const detail::Harness harness(model, runner, feeds);
    detail::Checkpoint checkpoint(allowance);
    Floats seen;
    for (const std::size_t place : {1, 2, 3}) {
      checkpoint.collect(
          harness, model, {{{}, model.graph.nodes()[place].output().id()}},
          [&](const Collected& found) { seen.push_back(found.tensors.at(0).at<float>(0)); }, {});
    }
    CHECK(seen == Floats{-2, -4, 4, 16, 3, 14});
    CHECK(nodes == runs);
  }
}
#endif

} // namespace qfuse::testing::state_test
