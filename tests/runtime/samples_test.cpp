#include "qfuse/runtime/harness.hpp"

#include "support/net.hpp"
#include "support/protos.hpp"

#include <doctest/doctest.h>

#include <numeric>

namespace qfuse::testing::samples_test {

using doctest::Contains;

Tensor counting(const Shape& shape, float first = 0) {
  Floats numbers(static_cast<std::size_t>(detail::element_count(shape).value()));
  std::iota(numbers.begin(), numbers.end(), first);
  return {shape, numbers};
}

Model taking(const InputShapes& inputs, ElementType type = ElementType::float32) {
  Net net;
  std::vector<Value> outputs;
  for (const auto& [name, shape] : inputs) {
    outputs.push_back(net.op("Identity", {net.input(shape, name, type)}));
  }
  return net.finish(outputs);
}

std::vector<Feed> recut(const Model& model, const std::vector<Feed>& feeds,
                        const InputShapes& shapes = {}) {
  std::vector<Feed> result;
  detail::Samples(feeds, model, shapes).read([&](const Feed& feed) {
    result.push_back(feed);
    return true;
  });
  return result;
}

std::vector<Feed> of_x(const std::vector<Tensor>& tensors) {
  std::vector<Feed> feeds;
  for (const Tensor& tensor : tensors) {
    feeds.push_back({{"x", tensor}});
  }
  return feeds;
}

TEST_CASE("joined, stacked and bare samples all become feeds of one sample") {
  const auto single = of_x({counting({1, 3}), counting({1, 3}, 3)});
  for (const Model& model : {taking({{"x", {dynamic, 3}}}), taking({{"x", {1, 3}}})}) {
    CHECK(recut(model, of_x({counting({2, 3})})) == single);
    CHECK(recut(model, of_x({counting({2, 1, 3})})) == single);
    CHECK(recut(model, of_x({counting({1, 2, 3}).cast(ElementType::uint8)})) == single);
    CHECK(recut(model, of_x({counting({3}), counting({0, 3}), counting({3}, 3)})) == single);
  }
}

TEST_CASE("a fixed batch, the model's or a given shape's, is filled across feeds") {
  const auto ragged = of_x({counting({1, 3}), counting({3, 3}, 3)});
  const auto pairs = of_x({counting({2, 3}), counting({2, 3}, 6)});
  CHECK(recut(taking({{"x", {2, 3}}}), ragged) == pairs);
  CHECK(recut(taking({{"x", {dynamic, dynamic}}}), ragged, {{"x", {2, 3}}}) == pairs);
  CHECK_THROWS_WITH(recut(taking({{"x", {3, 3}}}), ragged), Contains("whole batches of 3"));
}

TEST_CASE("a state with its batch further in, and a lone vector, are not cut; a scalar repeats") {
  const Model recurrent = taking({{"x", {dynamic, 3}}, {"state", {2, dynamic, 2}}, {"rate", {}}});
  const Feed whole = {
      {"x", counting({4, 3})}, {"state", counting({2, 4, 2})}, {"rate", counting({})}};
  CHECK(recut(recurrent, {whole}) == std::vector{whole});
  const Feed stacked = {
      {"x", counting({4, 1, 3})}, {"state", counting({4, 2, 1, 2})}, {"rate", counting({}, 8)}};
  CHECK(recut(recurrent, {stacked}).at(3) == Feed{{"x", counting({1, 3}, 9)},
                                                  {"state", counting({2, 1, 2}, 12)},
                                                  {"rate", counting({}, 8)}});
  CHECK(recut(taking({{"x", {dynamic}}}), of_x({counting({5})})) == of_x({counting({5})}));
}

TEST_CASE("bad samples are refused with their cause") {
  const Model image = taking({{"x", {1, 3, 4, 4}}});
  const Model row = taking({{"x", {1, 1}}});
  const auto two = [](double second) { return of_x({Tensor({2, 1}, std::vector{1.0, second})}); };
  CHECK_THROWS_WITH_AS(recut(image, of_x({counting({2, 4, 4, 3})})), Contains("channels-last"),
                       DataError);
  CHECK_THROWS_WITH(recut(image, {{{"y", counting({1})}}}), Contains("no samples for input 'x'"));
  CHECK_THROWS_WITH(recut(image, {}), Contains("no samples"));
  CHECK_THROWS_WITH(recut(row, two(NAN)), Contains("sample 1 of input 'x' holds NaN"));
  CHECK_THROWS_WITH(recut(row, two(1e300)), Contains("float32 cannot hold"));
  CHECK_THROWS_WITH(recut(taking({{"x", {1, 1}}}, ElementType::int64), two(0.5)),
                    Contains("int64 cannot hold"));
  CHECK_THROWS_WITH(recut(taking({{"x", {1, 1}}, {"y", {1, 1}}}),
                          {{{"x", counting({2, 1})}, {"y", counting({3, 1})}}}),
                    Contains("2 for 'x', 3 for 'y'"));
}

TEST_CASE("strings are cut and gathered like numbers, and never converted") {
  const auto words = [](const Shape& shape, const std::vector<std::string>& strings) {
    return Tensor(shape, strings);
  };
  const auto ragged = of_x({words({1, 1}, {"a"}), words({3, 1}, {"bb", "", "dddd"})});
  CHECK(recut(taking({{"x", {2, 1}}}, ElementType::string), ragged) ==
        of_x({words({2, 1}, {"a", "bb"}), words({2, 1}, {"", "dddd"})}));
  CHECK_THROWS_WITH(recut(taking({{"x", {1, 1}}}), ragged), Contains("give it real numbers"));
  CHECK_THROWS_WITH(recut(taking({{"x", {1, 1}}}, ElementType::string), of_x({counting({1, 1})})),
                    Contains("give it strings"));
}

TEST_CASE("an empty cache fits, by its own shape or a given one, and serves every feed") {
  const Model decoder = taking({{"x", {dynamic, 3}}, {"past", {dynamic, dynamic, 2}}});
  const Feed second = {{"x", counting({1, 3}, 3)}, {"past", counting({1, 0, 2})}};
  for (const Shape& past : {Shape{2, 0, 2}, Shape{1, 0, 2}}) {
    const std::vector<Feed> feeds = {{{"x", counting({2, 3})}, {"past", counting(past)}}};
    CHECK(recut(decoder, feeds).at(1) == second);
    CHECK(recut(decoder, feeds, {{"x", {1, 3}}, {"past", {1, 0, 2}}}).at(1) == second);
  }
  const InputShapes time_first = {{"x", {1, 3}}, {"past", {0, 1, 2}}};
  const Feed step = {{"x", counting({1, 3})}, {"past", counting({0, 1, 2})}};
  CHECK(recut(decoder, {step}, time_first) == std::vector{step});
  CHECK_THROWS_WITH(
      recut(decoder, {{{"x", counting({1, 3})}, {"past", counting({4, 1, 2})}}}, time_first),
      Contains("'past' have shape [4, 1, 2]"));
}

TEST_CASE("minus infinity may mask, but not reach a layer as data") {
  const auto with = [](const std::string& nodes, float number = -INFINITY) {
    const Model model =
        model_from("g (float[2,2] x, float[2,2] m, bool c) => (float[2,2] y) {" + nodes + "}");
    const Tensor yes = Tensor::scalar(1).cast(ElementType::boolean);
    const Tensor mask({2, 2}, Floats{0, number, 0, 0});
    return recut(model, {{{"x", counting({2, 2})}, {"m", mask}, {"c", yes}}}).at(0).at("m") == mask;
  };
  const auto in_body = [](const std::string& nodes) {
    return "p = If(c) <then_branch = t () => (float[2,2] u) {" + nodes +
           "}, else_branch = e () => (float[2,2] v) { v = Relu(x) }> y = MatMul(p, x)";
  };
  const std::string masking = "t = Transpose(m) s = Add(x, t) p = Softmax(s) y = MatMul(p, x)";
  CHECK(with(masking));
  CHECK(with("b = IsInf(m) w = Where(b, x, x) y = MatMul(w, x)"));
  CHECK(with(in_body("s = Add(x, m) u = Softmax(s)")));
  CHECK_THROWS_WITH(with(masking, NAN), Contains("holds NaN"));
  CHECK_THROWS_WITH(with(masking, INFINITY), Contains("holds an infinity"));
  for (const std::string& nodes :
       {std::string("s = Add(x, m) p = Softmax(s) y = MatMul(p, s)"), in_body("u = Add(x, m)")}) {
    CHECK_THROWS_WITH_AS(with(nodes), Contains("would reach MatMul node 'y' as data"), DataError);
  }
  CHECK_THROWS_WITH(with(in_body("u = MatMul(x, m)")), Contains("MatMul node 'u'"));
}

TEST_CASE("an optional input may be given or left out; a sequence is refused by name") {
  auto proto = proto_from("g (float[1,3] x, float[1,3] o) => (float[1,3] y) { y = Relu(x) }");
  auto& type = *proto.mutable_graph()->mutable_input(1)->mutable_type();
  const onnx::TypeProto tensor = type;
  *type.mutable_optional_type()->mutable_elem_type() = tensor;
  const Feed given = {{"x", counting({2, 3})}, {"o", counting({2, 3}).cast(ElementType::int8)}};
  const std::vector<Feed> feeds = recut(from_proto(proto), {given, {{"x", counting({1, 3})}}});
  CHECK(feeds.at(1) == Feed{{"x", counting({1, 3}, 3)}, {"o", counting({1, 3}, 3)}});
  CHECK(feeds.at(2) == Feed{{"x", counting({1, 3})}});
  *type.mutable_sequence_type()->mutable_elem_type() = tensor;
  CHECK_THROWS_WITH_AS(recut(from_proto(proto), {given}), Contains("input 'o' is a sequence"),
                       DataError);
}

struct NoRunner {
  struct Session {
    static std::vector<Tensor> run(const Feed& /*feed*/) { return {}; }
  };
  static Session open(const Model& /*model*/, const SessionOptions& /*options*/) { return {}; }
};

TEST_CASE("threads see each feed once, and pass on a failure or an interrupt") {
  const Model model = taking({{"x", {1, 1}}});
  const auto feeds = of_x({counting({50, 1})});
  const NoRunner runner;
  const detail::Harness harness(model, runner, feeds, {}, 3);
  Floats seen(50, -1);
  CHECK(harness.pass("", [&](std::size_t, std::size_t index, const Feed& feed) {
    seen[index] += 1 + feed.at("x").at<float>(0);
  }) == 50);
  CHECK(seen == counting({50}).to_vector<float>());
  const auto fail = [](std::size_t, std::size_t index, const Feed&) {
    if (index == 20) {
      throw RunError("failed");
    }
  };
  CHECK_THROWS_AS(harness.pass("", fail), RunError);
  const detail::Harness stopped(
      model, runner, feeds, {}, 3,
      [](std::string_view, std::size_t done, std::size_t) { return done < 9; });
  CHECK_THROWS_AS(stopped.pass("", fail), Interrupted);
}

} // namespace qfuse::testing::samples_test
