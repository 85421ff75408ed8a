#include "support/chat.hpp"
#include "support/judge.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#include "qfuse/runtime/state_form.hpp"
#endif

namespace qfuse::testing::decoder_test {

TEST_CASE("an If can be added whose branch computes a value again from another") {
  const Model before = model_from(R"(g (float[2] x, float[2] z, bool c) => (float[2] y) {
    a = Neg(x)  b = Abs(z)  y = Add(a, b) })");
  Model after = before;
  edit_graph(after.graph, [&](Editor& edit) {
    const Value x = after.graph.inputs().front();
    const Value y = after.graph.outputs().front();
    const auto direct = [&](Branch& branch) {
      const Value sum =
          branch.edit().add("Sub", {branch.outer(y.producer().input(1)), branch.outer(x)});
      branch.edit().set_type(sum, y.type());
      return std::vector{sum};
    };
    const auto again = [&](Branch& branch) {
      branch.substitute(x, branch.edit().add("Identity", {branch.outer(x)}));
      return std::vector{branch.recomputed(y)};
    };
    edit.replace(y, add_if(edit, after.graph.inputs().back(), direct, again).output());
  });
  CHECK(count(after, "Neg") == 0);
  CHECK(count(after, "Abs") == 1);
  check_same(before, after);
}

TEST_CASE("a model without a cache is no concern of fuse_decoder") {
  const Model before =
      model_from("g (float[2] x) => (float[4] y) { a = Identity(x)  y = Concat<axis = 0>(x, a) }");
  Model after = before;
  CHECK(fuse_decoder(after).total() == 0);
  CHECK(serialize(after) == serialize(before));
}

#ifdef QFUSE_HAS_ONNXRUNTIME
/// A prompt, a token, a passage and another token, each on the model's own cache. The first row of
/// the batch has so much padding on its left.
inline std::vector<Feed> conversation(const Model& model, std::int64_t batch,
                                      std::int64_t padding) {
  const detail::StateForm form(model);
  const auto session = OnnxRuntime::open(model, {.optimize = false});
  std::vector<Feed> feeds;
  Feed state;
  std::int64_t total = 0;
  for (const std::int64_t length : {3, 1, 2, 1}) {
    Ints ids(batch * length);
    std::iota(ids.begin(), ids.end(), 7 * (total += length));
    Ints mask(batch * total, 1);
    std::fill_n(mask.begin(), std::min(padding, total), 0);
    feeds.push_back(form.completed({{"input_ids", Tensor({batch, length}, ids)},
                                    {"attention_mask", Tensor({batch, total}, mask)}},
                                   state));
    state = form.state_after(feeds.back(), session.run(feeds.back()));
  }
  return feeds;
}

TEST_CASE("cached attention gives the same numbers for any batch, padding and length") {
  for (const Chat& chat : {Chat{}, Chat{.biases = true, .key_heads = 1},
                           Chat{.rotary = false, .key_heads = 4}, Chat{.window = 2}}) {
    CAPTURE(chat.key_heads);
    const Model before = chat.model();
    Model after = before;
    REQUIRE(fuse_decoder(after).count("cached-attention") == 2);
    CHECK(count(after, "If") == 2);
    CHECK(std::ranges::count_if(after.graph.nodes(), detail::is_weighted_layer) == 11);
    check_valid(after);
    for (const std::int64_t batch : {1, 3}) {
      // With 4, the first single token is padding too.
      for (const std::int64_t padding : {0, 2, 4}) {
        CHECK(sqnr_db(before, after, conversation(before, batch, padding), true) > 90);
      }
    }
  }
}

TEST_CASE("a single token takes the fused branch, whatever its position") {
  const Model before = Chat().model();
  Model after = before;
  fuse_decoder(after);
  Feed token = conversation(before, 2, 2).back();
  token["position_ids"] = Tensor({2, 1}, Ints{900, 0});
  CHECK(sqnr_db(before, after, {token}, true) > 90);
  edit_graph(after.graph, [&](Editor& edit) {
    const Value condition = after.graph.outputs().back().producer().input(0);
    edit.rename(condition, "is_fused");
    edit.add_output(condition);
  });
  CHECK(OnnxRuntime::open(after).run(token).back().at<int>(0) == 1);
}
#endif

} // namespace qfuse::testing::decoder_test
