#include "support/sketch.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::rewrite_test {

using namespace pattern;

constexpr auto drop_identity = rule<"drop", op<"Identity">>(
    [](const auto& match, Editor& edit) { edit.bypass(match.root()); });

constexpr auto fuse_conv =
    rule<"fuse", chain<as<"conv", op<"Conv">>, op<"Relu">>>([](const auto& match, Editor& edit) {
      edit.fuse(match, "x::ConvRelu", match["conv"_c].inputs());
    });

TEST_CASE("a match is fused into one node that keeps the output's name") {
  Sketch s;
  s.finish({s.line(s.x, {"Conv", "Identity", "Relu"}).output()});
  const RewriteReport report = rewrite(s.graph, rules(fuse_conv, rules(drop_identity)));
  CHECK(ops_of(s.graph) == "x::ConvRelu");
  CHECK(s.graph.outputs()[0].name() == "y0");
  CHECK(report.count("fuse") == 1);
  CHECK(report.total() == 2);
}

TEST_CASE("a rule that would drop a value used outside its match does not fire") {
  for (const bool as_output : {false, true}) {
    Sketch s;
    const Node relu = s.line(s.x, {"Conv", "Relu"});
    s.finish({relu.output(), as_output ? relu.input(0) : s.line(relu.input(0), {"Neg"}).output()});
    const std::string before = dump(s.graph);
    CHECK(rewrite(s.graph, fuse_conv).total() == 0);
    CHECK(dump(s.graph) == before);
  }
}

TEST_CASE("a rule that declines or throws leaves the graph as it was") {
  for (const bool throws : {false, true}) {
    Sketch s;
    s.finish({s.line(s.x, {"Neg", "Relu"}).output()});
    const std::string before = dump(s.graph);
    const auto fickle = rule<"fickle", op<"Neg">>([throws](const auto& match, Editor& edit) {
      edit.set_attribute(match.root(), {"a", 1});
      edit.rename(match.root().output(), "renamed");
      edit.insert_after(match.root().output(), "Add", {edit.add_constant(Tensor::scalar(1.0F))});
      edit.bypass(match.root());
      return throws ? throw std::domain_error("no") : false;
    });
    if (throws) {
      CHECK_THROWS_AS(rewrite(s.graph, fickle), std::domain_error);
    } else {
      CHECK(rewrite(s.graph, fickle).total() == 0);
    }
    CHECK(dump(s.graph) == before);
  }
}

TEST_CASE("rules that do not converge are named, and the others are not") {
  Sketch s;
  s.finish({s.line(s.x, {"Identity", "Neg"}).output()});
  const auto becomes = [](Op op) {
    return [op](const auto& match, Editor& edit) {
      edit.replace(match.root(), edit.add(op, match.root().inputs()));
    };
  };
  const auto endless = rules(drop_identity, rule<"ping", op<"Neg">>(becomes("Abs")),
                             rule<"pong", op<"Abs">>(becomes("Neg")));
  CHECK_THROWS_WITH_AS(rewrite(s.graph, endless), doctest::Contains("still fire: 'ping', 'pong'"),
                       RewriteError);
  CHECK(is_sound(s.graph));
  CHECK(rewrite(s.graph, endless, {.once = true}).total() == 1);
}

TEST_CASE("the fixed point takes in matches that a distant change makes possible") {
  Sketch s;
  s.finish({s.line(s.x, {"Neg", "Abs", "Abs", "Abs", "Identity", "Relu"}).output()});
  const auto far = rule<"far", forward<op<"Neg">, through<op<"Abs">>, op<"Relu">>>(
      [](const auto& match, Editor& edit) { edit.fuse(match, "x::All", match.root().inputs()); });
  rewrite(s.graph, rules(far, drop_identity));
  CHECK(ops_of(s.graph) == "x::All");
}

TEST_CASE("graph outputs keep their names") {
  Sketch s;
  const Node neg = s.line(s.x, {"Neg"});
  const Node twice = s.line(s.x, {"Abs"});
  s.finish({s.line(s.x, {"Identity"}).output(), s.line(neg.output(), {"Identity"}).output(),
            twice.output()});
  CHECK(rewrite(s.graph, drop_identity).total() == 1);
  edit_graph(s.graph, [&](Editor& edit) { edit.replace(twice, neg.output()); });
  std::string names;
  for (const Value output : s.graph.outputs()) {
    names += output.name() + "=" + std::string(output.producer().op().name()) + " ";
  }
  CHECK(names == "y0=Identity y1=Neg y2=Identity ");
  CHECK(s.x.name() == "x");
}

TEST_CASE("insertion before one input and after all uses") {
  Sketch s;
  const Node neg = s.line(s.x, {"Neg"});
  const Node add = s.op("Add", {neg.output(), neg.output()});
  s.finish({add.output(), neg.output()});
  edit_graph(s.graph, [&](Editor& edit) {
    edit.insert_before(add, 1, "Abs");
    edit.insert_after(neg.output(), "Relu");
  });
  CHECK(ops_of(s.graph) == "Neg Relu Abs Add");
  CHECK(neg.output().use_count() == 1);
  CHECK(s.graph.outputs()[1].producer().is("Relu"));
  CHECK(s.graph.outputs()[1].name() == "y1");
}

TEST_CASE("cycles, foreign values and absent values are refused") {
  Sketch s;
  const Node last = s.line(s.x, {"Neg", "Abs"});
  const Node first = last.input(0).producer();
  s.finish({last.output()});
  const Sketch other;
  const auto attempt = [&](Node node, Value input) {
    edit_graph(s.graph, [&](Editor& edit) { edit.set_input(node, 0, input); });
  };
  CHECK_THROWS_WITH_AS(attempt(first, last.output()), doctest::Contains("cycle"), RewriteError);
  CHECK_THROWS_WITH_AS(attempt(first, other.x), doctest::Contains("another graph"), RewriteError);
  CHECK_THROWS_WITH_AS(attempt({}, s.x), doctest::Contains("absent"), RewriteError);
  CHECK(first.input(0) == s.x);
}

} // namespace qfuse::testing::rewrite_test
