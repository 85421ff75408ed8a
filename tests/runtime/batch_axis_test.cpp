#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#include "qfuse/runtime/harness.hpp"

#include "support/net.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::batch_axis_test {

/// A model of `x`, [axis, 1, 8], and a weight `w`, [8, 8], whose output is `y`.
Model model_of(const std::string& nodes, const std::string& axis = "rows") {
  auto proto = proto_from("g (float[" + axis + ",1,8] x) => (float y) {" + nodes + "}");
  proto.mutable_graph()->mutable_output(0)->mutable_type()->mutable_tensor_type()->clear_shape();
  std::mt19937 random(1);
  for (const auto& [name, shape] : InputShapes{{"w", {8, 8}}, {"kernel", {8, 8, 3}}}) {
    const Tensor weight = noise(random, shape, 0.3F);
    auto& initializer = *proto.mutable_graph()->add_initializer();
    initializer.set_name(name);
    detail::write_header(weight, initializer);
    detail::write_data(weight, initializer);
  }
  return from_proto(std::move(proto));
}

Feed rows(std::int64_t count) {
  std::mt19937 random(2);
  return {{"x", noise(random, {count, 1, 8})}};
}

bool is_cut(const Model& model, const Feed& feed = rows(16)) {
  return detail::first_feed(OnnxRuntime(), std::vector{feed}, model, {}).at("x").shape()[0] == 1;
}

const std::string steps = "t = Transpose<perm = [1, 2, 0]>(x) ";
const std::string attention =
    "t = Transpose<perm = [1, 0, 2]>(x) k = Transpose<perm = [1, 2, 0]>(x)"
    " s = MatMul(t, k) p = Softmax(s) y = MatMul(p, t)";

TEST_CASE("a real batch is cut, wherever the model moves it") {
  CHECK(is_cut(model_of("y = MatMul(x, w)")));
  CHECK(is_cut(model_of("t = Transpose<perm = [1, 2, 0]>(x) y = MatMul(w, t)")));
  CHECK(is_cut(model_of("h = MatMul(x, w) y = Squeeze(h)")));
  CHECK(is_cut(model_of("v = MatMul(w, w) y = MatMul(x, v)")));
  CHECK(is_cut(model_of("h = MatMul(x, w) y = ReduceMean(h)", "batch_size")));
}

TEST_CASE("time is not cut, whatever mixes the steps and whatever the axis is called") {
  for (const char* axis : {"time", "batch"}) {
    CHECK_FALSE(is_cut(model_of(steps + "y = Conv<pads = [1, 1]>(t, kernel)", axis)));
    CHECK_FALSE(is_cut(model_of(attention, axis)));
  }
  CHECK_FALSE(is_cut(model_of(steps + "y = Conv<pads = [4, 4], dilations = [4]>(t, kernel)")));
  CHECK_FALSE(is_cut(model_of("h = MatMul(x, w) y = Softmax<axis = 0>(h)")));
  CHECK_FALSE(is_cut(model_of("h = MatMul(x, w) y = ReduceMean<axes = [0]>(h)")));
}

TEST_CASE("rows of silence do not hide that a model mixes them") {
  Floats numbers = rows(16).at("x").to_vector<float>();
  std::fill_n(numbers.begin(), 12 * 8, 0);
  const Model model = model_of(steps + "y = Conv<pads = [1, 1]>(t, kernel)");
  CHECK_FALSE(is_cut(model, {{"x", Tensor({16, 1, 8}, numbers)}}));
}

TEST_CASE("a model that fails on one row gets all, and one that takes only one gets that") {
  CHECK_FALSE(is_cut(model_of(steps + "y = Conv(t, kernel)")));
  CHECK(is_cut(model_of("s = Constant<value_ints = [1, 8]>() r = Reshape(x, s) y = MatMul(r, w)")));
  // As in a U-Net, a single step broadcasts, and several must be a multiple of the stride.
  CHECK_FALSE(is_cut(model_of(steps + R"(d = Conv<pads = [1, 1], strides = [16]>(t, kernel)
    s = Constant<value_ints = [1, 1, 16]>() u = Tile(d, s) y = Add(t, u))")));
}

TEST_CASE("a model that would slice all of one row away never gets one") {
  // ONNX Runtime's TopK divides by zero on an empty tensor.
  CHECK_FALSE(is_cut(model_of(R"(a = Constant<value_ints = [1]>() b = Constant<value_ints = [-1]>()
    z = Constant<value_ints = [0]>() s = Slice(x, a, b, z) t, i = TopK<axis = 1>(s, a)
    y = MatMul(t, w))")));
}

TEST_CASE("random operators do not decide whether there is a batch") {
  const std::string noisy = "n = RandomNormalLike<scale = 0.01>(x) z = Add(x, n) ";
  CHECK(is_cut(model_of(noisy + "y = MatMul(z, w)")));
  CHECK_FALSE(is_cut(
      model_of(noisy + "t = Transpose<perm = [1, 2, 0]>(z) y = Conv<pads = [1, 1]>(t, kernel)")));
}

TEST_CASE("the layers decide if the runner cannot get to the end") {
  const std::string end = " u = my.Unknown(h) y = MatMul(u, w)";
  CHECK(is_cut(model_of("h = MatMul(x, w)" + end)));
  CHECK_FALSE(is_cut(model_of(steps + "h = Conv<pads = [1, 1]>(t, kernel)" + end)));
}

struct CountingRunner {
  std::size_t* opened;

  [[nodiscard]] auto open(const Model& model, const SessionOptions& options) const {
    ++*opened;
    return OnnxRuntime::open(model, options);
  }
};

TEST_CASE("the test runs once, only if a feed would be cut, and grouping changes nothing") {
  const Model model = model_of("h = MatMul(x, w) y = Relu(h)");
  const detail::Pieces single = detail::Pieces::rows_of(rows(4).at("x"));
  const detail::Pieces pairs(rows(4).at("x"), {2, 1, 8});
  std::size_t opened = 0;
  const Statistics apart = calibrate(
      model, CountingRunner{&opened},
      std::vector<Feed>{
          {{"x", single[0]}}, {{"x", single[1]}}, {{"x", single[2]}}, {{"x", single[3]}}});
  CHECK(std::exchange(opened, 0) == 1);
  CHECK(calibrate(model, CountingRunner{&opened},
                  std::vector<Feed>{{{"x", pairs[0]}}, {{"x", pairs[1]}}}) == apart);
  CHECK(opened == 2);
}

} // namespace qfuse::testing::batch_axis_test
#endif
