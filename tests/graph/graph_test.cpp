#include "support/sketch.hpp"

#include <boost/graph/topological_sort.hpp>
#include <doctest/doctest.h>

namespace qfuse::testing::graph_test {

TEST_CASE("an operator's identity covers its domain") {
  CHECK(Op("Conv") == Op::named("ai.onnx", "Conv"));
  CHECK(Op("com.microsoft::Conv") == Op::named("com.microsoft", "Conv"));
  CHECK_FALSE(Op("com.microsoft::Conv") == Op("Conv"));
  CHECK_FALSE(Op("a::Conv") == Op("b::Conv"));
  CHECK(Op("a.b::Conv").domain() == "a.b");
  CHECK(Op("::Private").type() == "Private");
  CHECK(Op("::Private") == Op::named("", "Private"));
  CHECK(std::is_sorted(detail::standard_ops.begin(), detail::standard_ops.end()));
}

TEST_CASE("operands keep their ports when one value is read twice") {
  Sketch s;
  const Node square = s.op("Mul", {s.x, s.x});
  const Node other = s.op("Neg", {s.x});
  s.edit.set_input(square, 0, other.output());
  s.finish({square.output()});
  CHECK(square.input(0) == other.output());
  CHECK(square.input(1) == s.x);
  CHECK_FALSE(square.input(2));
  CHECK(ops_of(s.graph) == "Neg Mul");
  CHECK(is_sound(s.graph));
}

TEST_CASE("a copy keeps ids and orders, and is independent") {
  Sketch s;
  const Node sum = s.op("Sum", {s.x, s.constant(1), s.x});
  s.edit.set_input(sum, 0, s.line(s.x, {"Neg"}).output());
  Graph copy = s.finish({sum.output()});
  CHECK(dump(copy) == dump(s.graph));
  edit_graph(copy, [&](Editor& edit) { edit.bypass(copy[sum.input(0).producer().id()]); });
  CHECK(ops_of(copy) == "Sum");
  CHECK(ops_of(s.graph) == "Neg Sum");
  CHECK(is_sound(copy));
}

TEST_CASE("Boost.Graph's algorithms run on the adjacency list") {
  Sketch s;
  const Node last = s.line(s.x, {"Neg", "Abs"});
  std::vector<std::size_t> order;
  boost::topological_sort(s.finish({last.output()}).adjacency(), std::back_inserter(order));
  std::erase_if(order, [&](std::size_t id) { return !s.graph[static_cast<NodeId>(id)]; });
  REQUIRE(order.size() == 2);
  CHECK(static_cast<NodeId>(order.front()) == last.id());

  const Graph copy = s.graph;
  const auto& adjacency = copy.adjacency();
  const auto vertex = [](auto handle) { return static_cast<std::size_t>(handle.id()); };
  CHECK(boost::edge(vertex(last.input(0)), vertex(last), adjacency).second);
  CHECK_FALSE(boost::edge(vertex(s.x), vertex(last), adjacency).second);
  CHECK(boost::source(*boost::in_edges(vertex(last), adjacency).first, adjacency) ==
        vertex(last.input(0)));
  CHECK(std::distance(boost::edges(adjacency).first, boost::edges(adjacency).second) == 5);
}

TEST_CASE("a null handle answers with nothing") {
  CHECK_FALSE(Value{}.producer());
  CHECK(Value{}.use_count() == 0);
  CHECK(Value{}.extent(0) == dynamic);
  CHECK_FALSE(Node{}.output());
  CHECK(Node{}.inputs().empty());
}

TEST_CASE("float16 survives a round trip, and rounds to even") {
  using detail::Float16;
  int wrong = 0;
  for (std::uint16_t bits = 0; bits <= 0x7c00; ++bits) {
    wrong += Float16::from(Float16{bits}.value()).bits != bits ? 1 : 0;
  }
  CHECK(wrong == 0);
  CHECK(Float16::from(2049).value() == 2048);
  CHECK(Float16::from(2051).value() == 2052);
  CHECK(Float16::from(-1e9F).value() == -INFINITY);
}

TEST_CASE("a tensor refuses data that does not fit, and converts with saturation") {
  CHECK_THROWS_AS(Tensor(Shape{2, 2}, Floats{1, 2, 3}), ModelError);
  CHECK_THROWS_AS(Tensor(Shape{std::int64_t{1} << 62, 4}, Floats{}), ModelError);
  const Tensor tensor = Tensor::list(Floats{-1000, 2.5, NAN});
  CHECK(tensor.to_vector<std::int8_t>() == std::vector<std::int8_t>{-128, 2, 0});
  CHECK_THROWS_AS(static_cast<void>(tensor.view<double>()), ModelError);
  CHECK_THROWS_AS(static_cast<void>(tensor.at<float>(3)), ModelError);
}

TEST_CASE("names stay text") {
  CHECK(detail::printable("a\n\x1b[0m\xff \xc3\xa9") == "a\\u000a\\u001b[0m\\u00ff \xc3\xa9");
  // Cut short, followed by ASCII, overlong, a surrogate, and past U+10FFFF.
  CHECK(detail::printable("\xe2\x82") == R"(\u00e2\u0082)");
  CHECK(detail::printable("\xe2(\xa1") == R"(\u00e2(\u00a1)");
  CHECK(detail::printable("\xe0\x80\xaf") == R"(\u00e0\u0080\u00af)");
  CHECK(detail::printable("\xed\xa0\x80") == R"(\u00ed\u00a0\u0080)");
  CHECK(detail::printable("\xf4\x90\x80\x80") == R"(\u00f4\u0090\u0080\u0080)");
  CHECK(detail::printable("\xf0\x9f\x98\x80\xe2\x80\xa8") == "\xf0\x9f\x98\x80\\u2028");
}

} // namespace qfuse::testing::graph_test
