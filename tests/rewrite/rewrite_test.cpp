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

TEST_CASE("the report says why a rule was refused") {
  Sketch s;
  const Node relu = s.line(s.x, {"Conv", "Relu"});
  s.finish({relu.output(), relu.input(0)});
  CHECK(rewrite(s.graph, fuse_conv).refused.at("fuse") ==
        "it would drop a value that is still used: 'y1' is an output of the graph");
}

TEST_CASE("replacing an Identity that an output needs comes to rest") {
  Sketch s;
  const Node identity = s.line(s.x, {"Identity"});
  const Node neg = s.line(identity.output(), {"Neg"});
  s.finish({identity.output(), neg.output()});
  const auto drop = rule<"drop", op<"Identity", as<"x">>>(
      [](const auto& match, Editor& edit) { edit.replace(match.root(), match["x"_c]); });
  CHECK(rewrite(s.graph, drop).total() == 1);
  CHECK(neg.input(0) == s.x);
  CHECK(s.graph.outputs()[0] == identity.output());
}

TEST_CASE("a fused node has its outputs in the order of the pattern") {
  using siblings = all_of<op<"Tanh">, forward<any, op<"Sin">>, forward<any, op<"Cos">>>;
  const auto fuse = rule<"sin-cos", siblings>([](const auto& match, Editor& edit) {
    return edit.fuse(match, "x::SinCos", match.root().inputs());
  });
  for (const bool sine_first : {false, true}) {
    Sketch s;
    const Value t = s.line(s.x, {"Tanh"}).output();
    const Value first = s.line(t, {sine_first ? Op("Sin") : Op("Cos")}).output();
    const Value second = s.line(t, {sine_first ? Op("Cos") : Op("Sin")}).output();
    s.finish({sine_first ? first : second, sine_first ? second : first});
    REQUIRE(rewrite(s.graph, fuse).total() == 1);
    CHECK(s.graph.nodes()[0].outputs() == s.graph.outputs());
  }
}

TEST_CASE("a step that only tests its node is fused with the rest") {
  Sketch s;
  s.finish({s.op("Relu", {s.op("Elu", {s.line(s.x, {"Abs"}).output()}, {{"alpha", 1.0}}).output()})
                .output()});
  using run = chain<op<"Abs", as<"x">>, has_attribute<"alpha">, op<"Relu">>;
  rewrite(s.graph, rule<"run", run>([](const auto& match, Editor& edit) {
            edit.fuse(match, "x::Run", {match["x"_c]});
          }));
  REQUIRE(ops_of(s.graph) == "x::Run");
  CHECK(s.graph.nodes()[0].output_count() == 1);
}

TEST_CASE("an edit outside a rule can decline too") {
  Sketch s;
  const Node transpose = s.line(s.x, {"Transpose"});
  s.finish({transpose.output()});
  for (const bool accepted : {false, true}) {
    CHECK(edit_graph(s.graph, [&](Editor& edit) {
            edit.set_attribute(transpose, {"perm", {1, 0}});
            return accepted;
          }) == accepted);
    CHECK(transpose.attribute<Ints>("perm", {}) == (accepted ? Ints{1, 0} : Ints{}));
  }
}

TEST_CASE("handles into two graphs differ, and absent ones do not") {
  const Sketch a;
  const Sketch b;
  CHECK(a.x.id() == b.x.id());
  CHECK(a.x != b.x);
  CHECK(a.x.producer() == b.x.producer());
}

TEST_CASE("inputs and outputs can swap names, but not share one") {
  Sketch s;
  const Value y = s.line(s.x, {"Neg"}).output();
  s.finish({y, y});
  CHECK_THROWS_WITH_AS(edit_graph(s.graph, [&](Editor& edit) { edit.rename(y, "x"); }),
                       doctest::Contains("one name"), RewriteError);
  CHECK_THROWS_AS(edit_graph(s.graph, [&](Editor& edit) { edit.add_input(y.name(), {}); }),
                  RewriteError);
  edit_graph(s.graph, [&](Editor& edit) {
    edit.rename(s.x, y.name());
    edit.rename(y, "x");
  });
  CHECK(y.name() == "x");
}

TEST_CASE("a replacement of another type or shape is refused") {
  const auto replaces = [](Type type) {
    Graph graph;
    Value old;
    Value with;
    edit_graph(graph, [&](Editor& edit) {
      old = edit.add("Neg", {edit.add_input("x", {ElementType::float32, Shape{dynamic, 3}})});
      edit.set_type(old, {ElementType::float32, Shape{dynamic, 3}});
      edit.add_output(edit.add("Abs", {old}));
      with = edit.add_input("other", std::move(type));
    });
    edit_graph(graph, [&](Editor& edit) { edit.replace(old, with); });
  };
  CHECK_NOTHROW(replaces({ElementType::float32, Shape{2, dynamic}}));
  CHECK_THROWS_WITH_AS(replaces({ElementType::float32, Shape{2, 4}}),
                       doctest::Contains("float32[2, 4]"), RewriteError);
  CHECK_THROWS_AS(replaces({ElementType::float32, Shape{3}}), RewriteError);
  CHECK_THROWS_AS(replaces({ElementType::int64}), RewriteError);
}

TEST_CASE("a rewrite that would not end can be interrupted") {
  Sketch s;
  s.finish({s.line(s.x, {"Relu"}).output()});
  const auto again = rule<"again", op<"Relu">>([](const auto& match, Editor& edit) {
    edit.replace(match.root(), edit.add("Relu", match.root().inputs()));
  });
  const Interruptible stoppable([](std::string_view, std::size_t, std::size_t) { return false; });
  CHECK_THROWS_AS(rewrite(s.graph, again, {.max_rewrites = SIZE_MAX}), Interrupted);
}

} // namespace qfuse::testing::rewrite_test
