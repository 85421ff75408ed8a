#include "support/sketch.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::language_test {

using namespace pattern;

TEST_CASE("op<> names a class of operators, in any domain") {
  Sketch s;
  using either = op<"Relu|a::Relu">;
  CHECK(match<either>(s.op("Relu", {s.x})));
  CHECK(match<either>(s.op("a::Relu", {s.x})));
  CHECK_FALSE(match<either>(s.op("b::Relu", {s.x})));
  CHECK_FALSE(match<either>(Node{}));
}

TEST_CASE("listed operands are all of them, unless more_inputs follows") {
  Sketch s;
  const Value w = s.constant(1);
  const Node biased = s.op("Conv", {s.x, w, w});
  const Node bare = s.op("Conv", {s.x, w, {}});
  CHECK_FALSE(match<op<"Conv", any, constant>>(biased));
  CHECK(match<op<"Conv", any, constant>>(bare));
  CHECK(match<op<"Conv", any, more_inputs>>(biased));
  using optional_bias = op<"Conv", graph_input, any, absent_or<as<"bias", constant>>>;
  CHECK(match<optional_bias>(biased).value()["bias"_c] == w);
  CHECK(match<optional_bias>(bare).value()["bias"_c] == std::nullopt);
}

TEST_CASE("a name that stands twice is one value") {
  Sketch s;
  using silu = op<"Mul", either_order<as<"x">, op<"Sigmoid", as<"x">>>>;
  const Value gate = s.line(s.x, {"Sigmoid"}).output();
  CHECK(match<silu>(s.op("Mul", {s.x, gate})).value()["x"_c] == s.x);
  CHECK(match<silu>(s.op("Mul", {gate, s.x})));
  CHECK_FALSE(match<silu>(s.op("Mul", {gate, s.constant(1)})));
}

TEST_CASE("a capture's type follows from the pattern") {
  using all =
      Match<chain<as<"one", op<"Conv", as<"value">, more_inputs>>, maybe<as<"maybe", op<"Neg">>>,
                  through<as<"run", op<"Reshape">>>, op<"Relu">>>;
  CHECK(std::is_same_v<decltype(std::declval<all>()["one"_c]), Node>);
  CHECK(std::is_same_v<decltype(std::declval<all>()["value"_c]), Value>);
  CHECK(std::is_same_v<decltype(std::declval<all>()["maybe"_c]), std::optional<Node>>);
  CHECK(std::is_same_v<decltype(std::declval<all>()["run"_c]), std::vector<Node>>);
}

TEST_CASE("a match that fails at its last step has allocated nothing") {
  Sketch s;
  using pooled = chain<op<"Conv">, through<as<"run", op<"Neg">>>, op<"MaxPool">>;
  constexpr unsigned as_a_rule = detail::mode::collects | detail::mode::records;
  for (const Op first : {Op("Relu"), Op("Conv")}) {
    const Node last = s.line(s.x, {first, "Neg", "Neg", "MaxPool"});
    detail::MatchState<pooled, detail::NoEnvironment> state{};
    std::vector<detail::Id> nodes;
    state.nodes = &nodes;
    detail::IdRange range;
    state.ranges = &range;
    const detail::MatchContext<decltype(state), as_a_rule> context{{&detail::storage_of(s.graph)},
                                                                   &state};
    const bool matched =
        pooled::match(context, context.cursor(detail::Access::id(last.output())), detail::accept);
    CHECK(matched == (first == "Conv"));
    CHECK((nodes.capacity() != 0) == matched);
    CHECK(range.mapped(std::identity()).empty() != matched);
  }
}

TEST_CASE("alternatives and optional steps are tried again after a later failure") {
  Sketch s;
  const Node root = s.line(s.x, {"Neg", "Relu"});
  CHECK(
      match<chain<op<"Neg">, maybe<as<"extra", op<"Neg">>>, op<"Relu">>>(root).value()["extra"_c] ==
      std::nullopt);
  using retried = op<"Add", one_of<as<"a", op<"Relu">>, op<"Relu", as<"a">>>, as<"a">>;
  CHECK(match<retried>(s.op("Add", {root.output(), root.input(0)})).value()["a"_c] ==
        root.input(0));
}

TEST_CASE("ranges stand in the order of the data, in both directions") {
  Sketch s;
  const Node last = s.line(s.x, {"Conv", "Reshape", "Flatten", "Reshape", "Relu"});
  const std::vector<Node> nodes = s.finish({last.output()}).nodes();
  const std::vector<Node> two = {nodes[1], nodes[2]};
  using copy = as<"run", op<"Reshape|Flatten">>;
  using end = chain<op<"Reshape">, op<"Relu">>;
  CHECK(match<chain<op<"Conv">, through<copy>, end>>(last).value()["run"_c] == two);
  CHECK(match<chain<op<"Conv">, repeat<1, 3, copy>, end>>(last).value()["run"_c] == two);
  CHECK(match<forward<op<"Conv">, through<copy>, end>>(nodes[0]).value()["run"_c] == two);
  CHECK(match<forward<op<"Conv">, repeat<1, 3, copy>, end>>(nodes[0]).value()["run"_c] == two);
  CHECK_FALSE(match<chain<op<"Conv">, repeat<0, 2, copy>, op<"Relu">>>(last));
}

TEST_CASE("a wildcard runs through 100,000 nodes on the default stack") {
  Sketch s;
  const Node first = s.line(s.x, {"Conv"});
  const Node last =
      s.line(s.line(first.output(), std::vector<Op>(100'000, Op("Identity"))).output(), {"Relu"});
  CHECK(match<chain<op<"Conv">, through<op<"Identity">>, op<"Relu">>>(last));
  CHECK(match<forward<op<"Conv">, through<op<"Identity">>, op<"Relu">>>(first));
  CHECK_FALSE(match<forward<op<"Conv">, through<op<"Identity">>, op<"Abs">>>(first));
}

TEST_CASE("outputs of one node are told apart") {
  Sketch s;
  const Node split = s.edit.add_node("Split", {s.x}, 2);
  using second = op<"Relu", output<1, op<"Split">>>;
  CHECK_FALSE(match<second>(s.op("Relu", {split.output(0)})));
  CHECK(match<second>(s.op("Relu", {split.output(1)})));
  s.op("Abs", {split.output(1)});
  CHECK(match<forward<op<"Split">, op<"Abs">>>(split));
}

TEST_CASE("variadic inputs") {
  Sketch s;
  const Node a = s.line(s.x, {"Relu"});
  const Node b = s.line(s.x, {"Relu"});
  using all = op<"Concat", every_input<as<"parts", op<"Relu">>>>;
  CHECK(match<all>(s.op("Concat", {b.output(), a.output()})).value()["parts"_c] ==
        std::vector{b, a});
  const Node mixed = s.op("Concat", {a.output(), s.x});
  CHECK_FALSE(match<all>(mixed));
  CHECK(match<op<"Concat", some_input<graph_input>>>(mixed));
  CHECK_FALSE(match<op<"Concat", some_input<constant>>>(mixed));
}

TEST_CASE("look-ahead, negation and single use") {
  Sketch s;
  const Node conv = s.line(s.x, {"Conv"});
  const Node add = s.op("Add", {s.x, conv.output()});
  CHECK(match<all_of<single_use<op<"Conv">>, only_read_by<op<"Add">>>>(conv));
  CHECK_FALSE(match<read_by<op<"Add", previous, any>>>(conv));
  CHECK_FALSE(match<none_of<read_by<op<"Add">>>>(conv));
  using different = op<"Add", as<"a">, none_of<as<"a">>>;
  CHECK(match<different>(add));
  CHECK_FALSE(match<different>(s.op("Add", {s.x, s.x})));
  s.finish({add.output(), conv.output()});
  CHECK_FALSE(match<single_use<op<"Conv">>>(conv));
  CHECK_FALSE(match<only_read_by<op<"Add">>>(conv));
  CHECK(match<all_of<graph_output, feeds<op<"Add", any, previous>>>>(conv));
}

TEST_CASE("every use and some use look past the nodes on the way") {
  Sketch s;
  const Node conv = s.line(s.x, {"Conv"});
  const Node relu = s.op("Relu", {conv.output()});
  const Node joined = s.op("Concat", {relu.output(), conv.output()});
  const Node near = s.op("Exp", {relu.output()});
  const Node far = s.op("Exp", {joined.output()});
  using way = op<"Relu|Concat">;
  using all_exp = every_use<way, as<"ends", op<"Exp">>>;
  CHECK(match<all_exp>(conv).value()["ends"_c] == std::vector{near, far});
  CHECK_FALSE(match<every_use<op<"Relu">, op<"Exp">>>(conv));
  CHECK(match<some_use<op<"Relu">, as<"end", op<"Exp">>>>(conv).value()["end"_c] == near);
  CHECK_FALSE(match<some_use<way, op<"Log">>>(conv));
  CHECK(why_not<some_use<way, op<"Log">>>(conv));
  s.finish({near.output(), joined.output(), far.output()});
  CHECK_FALSE(match<all_exp>(conv));
}

TEST_CASE("a look ahead gives up after 256 uses") {
  Sketch s;
  const Node first = s.line(s.x, {"Conv"});
  Node last = first;
  std::vector<Node> steps;
  for (int i = 0; i < 300; ++i) {
    steps.push_back(last = s.op("Relu", {last.output()}));
  }
  s.finish({s.op("Exp", {last.output()}).output()});
  CHECK_FALSE(match<every_use<op<"Relu">, op<"Exp">>>(first));
  CHECK(match<every_use<op<"Relu">, op<"Exp">>>(steps[50]));
}

inline bool is_named(Node node, const std::string& name) { return node.name() == name; }
inline bool is_less(Value a, Value b) {
  return a.constant()->at<float>(0) < b.constant()->at<float>(0);
}

TEST_CASE("predicates on attributes, constants, types and captures") {
  Sketch s;
  const Node node = s.op("Pad", {s.x, s.constant(0.1F)},
                         {{"mode", "edge"}, {"perm", Ints{1, 0}}, {"alpha", 0.1}, {"n", 2}});
  CHECK(match<
        any_op<attribute<"mode", "edge">, attribute<"perm", ints<1, 0>>, attribute<"alpha", 0.1>,
               attribute<"n", 2>, default_attribute<"group", 1>, has_attribute<"n">>>(node));
  CHECK_FALSE(match<one_of<attribute<"mode", "edg">, attribute<"perm", ints<1>>,
                           attribute<"group", 1>, default_attribute<"n", 1>>>(node));
  CHECK(match<
        op<"Pad", all_of<element<ElementType::float32>, rank<2>, shape<dynamic, 4>>, splat<0.1>>>(
      node));
  CHECK_FALSE(match<one_of<input<0, one_of<element<ElementType::int8>, rank<3, 9>, shape<4, 4>>>,
                           input<1, splat<0.2>>>>(node));
  s.edit.rename(node, "pad");
  CHECK(match<where<is_named>>(node, std::string("pad")));
  CHECK_FALSE(match<where<is_named>>(node, std::string("other")));
  using ordered = such_that<op<"Add", either_order<as<"low", constant>, as<"high", constant>>>,
                            is_less, "low", "high">;
  const Node add = s.op("Add", {s.constant(2), s.constant(1)});
  CHECK(match<ordered>(add).value()["low"_c] == add.input(1));
}

TEST_CASE("why_not tells of the attempt that came furthest") {
  Sketch s;
  using pooled =
      chain<op<"Conv", default_attribute<"group", 1>>, single_use<op<"Relu">>, op<"MaxPool">>;
  CHECK(why_not<pooled>(s.line(s.x, {"Conv", "Relu", "MaxPool"})) == std::nullopt);
  CHECK(why_not<pooled>(s.line(s.x, {"Conv", "Relu", "AveragePool"})) ==
        "step 3 wanted MaxPool, found AveragePool");
  CHECK(why_not<pooled>(s.line(s.x, {"Relu", "MaxPool"})) == "step 1 wanted Conv, found an input");
  const Node pool = s.line(s.op("Conv", {s.x}, {{"group", 4}}).output(), {"Relu", "MaxPool"});
  CHECK(why_not<pooled>(pool) == "step 1 wanted group = 1, found 4");
  s.op("Neg", {pool.input(0)});
  CHECK(why_not<pooled>(pool) == "step 2 wanted a single use, found 2 uses");
  CHECK(why_not<one_of<op<"Abs">, op<"Neg">>>(pool) == "wanted Abs or Neg, found MaxPool");
  CHECK(why_not<forward<op<"MaxPool">, op<"Neg">>>(pool) == "step 2 wanted a reader, found none");
}

TEST_CASE("previous is one value however often it is written") {
  Sketch s;
  const Value t = s.line(s.x, {"Tanh"}).output();
  const Value gate = s.line(t, {"Sigmoid"}).output();
  using gated = op<"Mul", either_order<previous, op<"Sigmoid", previous>>>;
  using differs = op<"Add", previous, none_of<previous>>;
  for (const Value factor : {t, s.x}) {
    const Node mul = s.op("Mul", {gate, factor});
    CHECK(match<chain<op<"Tanh">, gated>>(mul).has_value() == (factor == t));
    CHECK(match<chain<gated>>(mul).has_value() == (factor == t));
    CHECK(match<gated>(mul).has_value() == (factor == t));
    CHECK(match<chain<op<"Tanh">, differs>>(s.op("Add", {t, factor})).has_value() == (factor != t));
  }
}

TEST_CASE("an alternative that fails leaves nothing of previous behind") {
  Sketch s;
  const Node neg = s.line(s.x, {"Neg"});
  const Node add = s.op("Add", {neg.output(), s.x});
  CHECK(match<read_by<one_of<op<"Add", input<1, previous>, input<0, constant>>, op<"Add">>>>(neg));
  using either = op<"Add", one_of<every_input<previous>, input<1, previous>>>;
  CHECK(match<chain<graph_input, either>>(add));
}

TEST_CASE("a name for an operator is one value too, unless it stands inside output<>") {
  Sketch s;
  const Node split = s.edit.add_node("Split", {s.x}, 2);
  const Value gate = s.line(split.output(1), {"Sigmoid"}).output();
  const Node glu = s.op("Mul", {split.output(0), gate});
  const Node silu = s.op("Mul", {split.output(1), gate});
  using source = as<"source", any_op<>>;
  using same = op<"Mul", source, op<"Sigmoid", source>>;
  CHECK_FALSE(match<same>(glu));
  CHECK(match<same>(silu).value()["source"_c] == split);
  using halves = op<"Mul", output<0, source>, op<"Sigmoid", as<"half", output<1, source>>>>;
  CHECK(match<halves>(glu).value()["source"_c] == split);
  CHECK(match<halves>(glu).value()["half"_c] == split.output(1));
}

TEST_CASE("why_not tells numbers apart, and numbers steps within steps") {
  Sketch s;
  const Node elu = s.op("Elu", {s.constant(1.4142F)}, {{"alpha", 0.1000001}, {"axis", 1}});
  CHECK(why_not<op<"Elu", attribute<"alpha", 0.1>>>(elu) == "wanted alpha = 0.1, found 0.1000001");
  CHECK(why_not<any_op<attribute<"axis", 1.0>>>(elu) == "wanted axis = 1.0, found 1");
  CHECK(why_not<op<"Elu", splat<1.41421356>>>(elu) ==
        "wanted the constant 1.41421356, found 1.4142");
  CHECK(why_not<chain<op<"Abs">, chain<op<"Neg">, op<"Elu">>>>(elu) ==
        "step 2.1 wanted Neg, found a constant");
}

struct Limit {
  float most;
};

bool is_within(Value constant, const Limit& limit) {
  return constant.constant()->at<float>(0) <= limit.most;
}

bool is_in_small_graph(Node /*node*/, const Editor& edit) {
  return edit.graph().nodes().size() < 3;
}

TEST_CASE("such_that<> passes the environment to a predicate that takes it, and backtracks") {
  Sketch s;
  using small = such_that<op<"Add", either_order<as<"c", constant>, any>>, is_within, "c">;
  const Node add = s.op("Add", {s.constant(5), s.constant(2)});
  CHECK(match<small>(add, Limit{9}).value()["c"_c] == add.input(0));
  CHECK(match<small>(add, Limit{3}).value()["c"_c] == add.input(1));
  CHECK_FALSE(match<small>(add, Limit{1}));
  CHECK(why_not<small>(add, Limit{1}).value().find("a predicate on 'c'") != std::string::npos);
}

TEST_CASE("in a rule, the environment of such_that<> is the editor") {
  const auto grow = rule<"grow", such_that<as<"n", op<"Neg">>, is_in_small_graph, "n">>(
      [](const auto& match, Editor& edit) { edit.insert_before(match.root(), 0, "Abs"); });
  Sketch s;
  rewrite(s.finish({s.line(s.x, {"Neg"}).output()}), grow);
  CHECK(ops_of(s.graph) == "Abs Abs Neg");
}

} // namespace qfuse::testing::language_test
