#include "qfuse/adapters/boost_graph.hpp"
#include "support/sketch.hpp"
#include <boost/graph/topological_sort.hpp>

#include <boost/graph/graphviz.hpp>
#include <doctest/doctest.h>

#include <sstream>

namespace qfuse::testing::boost_graph_test {

using namespace pattern;

TEST_CASE("the dataflow has only live nodes, and Boost's algorithms work on it") {
  Sketch s;
  const Value gate = s.line(s.x, {"Neg", "Identity", "Sigmoid"}).output();
  Graph& graph = s.finish({s.op("Mul", {gate, gate}).output()});
  rewrite(graph, rule<"drop", op<"Identity">>(
                     [](const auto& match, Editor& edit) { edit.bypass(match.root()); }));
  const Dataflow view = dataflow(graph);
  std::vector<std::size_t> order;
  boost::topological_sort(view, std::back_inserter(order));
  CHECK(order == std::vector<std::size_t>{2, 1, 0});
  CHECK(view[*boost::out_edges(1, view).first].value == gate);
  std::ostringstream dot;
  boost::write_graphviz(dot, view, boost::make_label_writer(get(&DataflowVertex::label, view)));
  CHECK(dot.str() == "digraph G {\n0[label=Neg];\n1[label=Sigmoid];\n2[label=\"Mul y0\"];\n"
                     "0->1 ;\n1->2 ;\n1->2 ;\n}\n");
}

struct Instruction {
  std::string op;
  VertexFacts facts{};
};
struct Wire {
  std::size_t port;
};
using Ir = boost::adjacency_list<boost::listS, boost::listS, boost::directedS, Instruction, Wire>;

TEST_CASE("patterns match on a graph of the user's, and give its descriptors") {
  Ir ir;
  const auto add = [&](const Instruction& instruction,
                       const std::vector<Ir::vertex_descriptor>& inputs) {
    const auto vertex = boost::add_vertex(instruction, ir);
    for (std::size_t port = inputs.size(); port-- > 0;) {
      boost::add_edge(inputs[port], vertex, {port}, ir);
    }
    return vertex;
  };
  const auto x = add({""}, {});
  const auto w = add({"", {.constant = Tensor::scalar(2.0F)}}, {});
  const auto conv = add({"Conv", {.attributes = {{"group", 4}}}}, {x, w});
  const auto copy = add({"my::Copy"}, {conv});
  const auto relu = add({"Relu"}, {copy});

  using layer =
      chain<as<"conv", op<"Conv", as<"x">, splat<2>, attribute<"group", 4>>>,
            maybe<as<"bias", op<"Add">>>, through<as<"copies", op<"my::Copy">>>, op<"Relu">>;
  const auto ops = get(&Instruction::op, ir);
  const auto ports = get(&Wire::port, ir);
  const GraphMatcher matcher(ir, ops, ports, get(&Instruction::facts, ir));
  const auto found = matcher.match<layer>(relu).value();
  CHECK(found["conv"_c] == conv);
  CHECK(found["x"_c] == x);
  CHECK(found.result("x"_c) == 0);
  CHECK(found["bias"_c] == std::nullopt);
  CHECK(found["copies"_c] == std::vector{copy});
  CHECK_FALSE(matcher.match<layer>(x));
  CHECK(GraphMatcher(ir, ops, ports).why_not<layer>(relu) ==
        "step 1 wanted the constant 2, found an input");

  boost::add_edge(x, conv, {1}, ir);
  CHECK_THROWS_WITH_AS(GraphMatcher(ir, ops, ports), doctest::Contains("two edges"), ModelError);
  boost::remove_edge(x, conv, ir);
  boost::add_edge(relu, conv, {2}, ir);
  CHECK_THROWS_WITH_AS(GraphMatcher(ir, ops, ports), doctest::Contains("cycle"), ModelError);
}

} // namespace qfuse::testing::boost_graph_test
