#include "qfuse/engine.hpp"

#include <doctest/doctest.h>

#include <set>

namespace qfuse::testing::in_place_test {

using namespace pattern;

using x = as<"x">;

struct Instruction {
  Op op{};
  std::string name{};
  VertexFacts facts{};
};

struct Plain {
  static Op op(const Instruction& vertex) { return vertex.op; }
  static EdgePorts ports(EdgePorts edge) { return edge; }
  static EdgePorts edge(EdgePorts ports) { return ports; }
  static Instruction vertex(Node node, const std::vector<const Instruction*>& replaced) {
    Instruction made{node.op(), "", {node.attributes(), node.output().type()}};
    for (const Instruction* old : replaced) {
      made.name += old->name;
    }
    return made;
  }
};

struct Full : Plain {
  static VertexFacts facts(const Instruction& vertex) { return vertex.facts; }
  static Instruction leaf(Value value) { return {{}, "new", {.constant = *value.constant()}}; }
  static void update(Instruction& vertex, Node node) {
    vertex.facts.attributes = node.attributes();
  }
};

template <class Vertices, class Direction> struct Program {
  using Ir = boost::adjacency_list<boost::listS, Vertices, Direction, Instruction, EdgePorts>;
  using Vertex = typename Ir::vertex_descriptor;
  Ir ir;

  Vertex add(Op op, const std::string& name, const std::vector<Vertex>& inputs = {},
             const VertexFacts& facts = {}) {
    const Vertex added = add_vertex({op, name, facts}, ir);
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      add_edge(inputs[port], added, {port}, ir);
    }
    return added;
  }

  /// As in "a>b:0", with the result after a dot if it is not the first.
  [[nodiscard]] std::string edges_text() const {
    std::multiset<std::string> all;
    for (auto [at, end] = edges(ir); at != end; ++at) {
      all.insert(ir[source(*at, ir)].name +
                 (ir[*at].output == 0 ? "" : "." + std::to_string(ir[*at].output)) + ">" +
                 ir[target(*at, ir)].name + ":" + std::to_string(ir[*at].input));
    }
    std::string text = std::to_string(num_vertices(ir));
    for (const std::string& each : all) {
      text += " " + each;
    }
    return text;
  }
};

using Listed = Program<boost::listS, boost::bidirectionalS>;

template <class P> void fuses_in_place() {
  P p;
  const auto end = p.add("Exp", "e");
  const auto input = p.add({}, "x");
  const auto shared = p.add("Sigmoid", "t", {input});
  add_edge(p.add("Mul", "m", {input, p.add("Sigmoid", "s", {input})}), end, p.ir);
  p.add("Add", "a", {p.add("Mul", "n", {input, shared}), shared});
  const RewriteReport report =
      rewrite(p.ir, Plain{}, rule<"swish", op<"Mul", x, op<"Sigmoid", x>>, op<"my::Square", x, x>>);
  CHECK(report.total() == 1);
  CHECK(report.refused.size() == 1);
  CHECK(p.edges_text() == "6 n>a:0 sm>e:0 t>a:1 t>n:1 x>n:0 x>sm:0 x>sm:1 x>t:0");
  CHECK(p.ir[end].name == "e");
}

TEST_CASE("rules rewrite a user's graph in place, whatever its containers and its order") {
  fuses_in_place<Listed>();
  fuses_in_place<Program<boost::listS, boost::directedS>>();
  fuses_in_place<Program<boost::vecS, boost::directedS>>();
  fuses_in_place<Program<boost::vecS, boost::bidirectionalS>>();
}

TEST_CASE("a capture knows its result, every result has a type, and constants come and go") {
  Listed p;
  const Type half{ElementType::float16, Shape{2}};
  const auto split =
      p.add("Split", "s", {p.add({}, "x")}, {.type = {ElementType::float32}, .more_types = {half}});
  const auto sum = p.add("Div", "d", {}, {.type = half});
  add_edge(split, sum, {0, 1}, p.ir);
  add_edge(p.add({}, "c", {}, {.constant = Tensor::scalar(2.0F)}), sum, {1}, p.ir);
  using halved =
      op<"Div", as<"x", all_of<output<1, op<"Split">>, element<ElementType::float16>>>, splat<2>>;
  CHECK(rewrite(p.ir, Full{}, rule<"halve", halved, op<"Mul", x, splat<0.5>>>).total() == 1);
  CHECK(p.edges_text() == "4 new>d:1 s.1>d:0 x>s:0");
}

TEST_CASE("what the traits cannot say, or an action that throws, leaves the graph as it was") {
  Listed p;
  const auto pool = p.add("MaxPool", "p", {p.add("Neg", "n", {p.add({}, "x")})});
  const std::string before = p.edges_text();
  constexpr auto drop = rule<"drop", op<"Neg", x>, x>;
  const auto ceiling = rule<"ceil", op<"MaxPool", none_of<has_attribute<"ceil_mode">>>>(
      [](const auto& match, Editor& edit) { edit.set_attribute(match.root(), {"ceil_mode", 1}); });
  const auto throwing =
      rule<"throw", op<"MaxPool">>([](const auto&, Editor&) { throw DataError("no"); });
  using three = all_of<splat<3>, element<ElementType::int64>>;
  CHECK_THROWS_AS(rewrite(p.ir, Plain{}, rules(drop, ceiling)), RewriteError);
  CHECK_THROWS_AS(rewrite(p.ir, Plain{}, rules(drop, throwing)), DataError);
  CHECK_THROWS_AS(rewrite(p.ir, Plain{}, rule<"constant", op<"Neg", x>, op<"Mul", x, three>>),
                  RewriteError);
  CHECK(p.edges_text() == before);

  rewrite(p.ir, Full{}, rules(drop, ceiling));
  CHECK(p.edges_text() == "2 x>p:0");
  CHECK(p.ir[pool].facts.attributes == Attributes{{"ceil_mode", 1}});
}

TEST_CASE("an output that becomes a value with other readers is not lost") {
  Listed p;
  const auto exp = p.add("Exp", "e", {p.add({}, "x")});
  p.add("Abs", "a", {exp});
  p.add("Neg", "n", {exp});
  rewrite(p.ir, Plain{}, rule<"abs", op<"Abs", as<"x", op<"Exp">>>, x>);
  CHECK(p.edges_text() == "4 e>:0 e>n:0 x>e:0");
}

} // namespace qfuse::testing::in_place_test
