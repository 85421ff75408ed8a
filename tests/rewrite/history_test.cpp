// What edits record beside the dataflow: which nodes they changed, and where things came from.
#include "support/sketch.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::history_test {

using namespace pattern;
using detail::Edited;

/// x -> Conv -> Relu -> Neg, as if it had been read from a file.
struct Loaded : Sketch {
  Node neg = line(x, {"Conv", "Relu", "Neg"});
  Node relu = neg.input(0).producer();
  Node conv = relu.input(0).producer();

  Loaded() {
    for (const Node node : finish({neg.output()}).nodes()) {
      vertex(node).edited = Edited::no;
    }
  }

  detail::Vertex& vertex(const detail::Handle& handle) {
    return detail::storage_of(graph).at(detail::Access::id(handle));
  }

  void mark_widened(Value value) {
    vertex(value).details->derivation = std::make_shared<const detail::Derivation>(
        detail::Derivation{detail::Derivation::Kind::widened, "source"});
  }
};

/// Also for a node that has been removed.
const detail::Vertex& in(const Graph& graph, const detail::Handle& handle) {
  return detail::storage_of(graph).at(detail::Access::id(handle));
}

constexpr auto fuse_conv =
    rule<"fuse", chain<as<"conv", op<"Conv">>, op<"Relu">>>([](const auto& match, Editor& edit) {
      edit.fuse(match, "x::ConvRelu", match["conv"_c].inputs());
    });

TEST_CASE("an edit that is declined, refused or throws leaves no trace") {
  using Change = void (*)(Loaded&, Editor&);
  const std::vector<Change> changes = {
      [](Loaded& s, Editor& edit) { edit.set_input(s.neg, 0, s.x); },
      [](Loaded& s, Editor& edit) { edit.set_input(s.neg, 2, s.x); },
      [](Loaded& s, Editor& edit) { edit.set_attribute(s.conv, {"group", 2}); },
      [](Loaded& s, Editor& edit) { edit.set_type(s.x, {ElementType::int8}); },
      [](Loaded& s, Editor& edit) { edit.insert_before(s.relu, 0, "Abs"); },
      [](Loaded& s, Editor& edit) { edit.insert_after(s.neg.output(), "Abs"); },
      [](Loaded& s, Editor& edit) { edit.note_folded(s.relu, s.conv); },
      [](Loaded& s, Editor& edit) { edit.bypass(s.relu); },
      [](Loaded& s, Editor& edit) { edit.replace(s.relu, edit.add("Abs", {s.x})); },
  };
  for (std::size_t index = 0; index < changes.size(); ++index) {
    CAPTURE(index);
    Loaded s;
    s.mark_widened(s.relu.output());
    const std::string before = dump(s.graph);
    const auto attempt = [&](const std::function<bool(Editor&)>& ending) {
      return edit_graph(s.graph, [&](Editor& edit) {
        changes[index](s, edit);
        return ending(edit);
      });
    };
    const auto make_cycle = [&](Editor& edit) {
      edit.set_input(s.conv, 0, s.conv.output());
      return true;
    };
    CHECK_FALSE(attempt([](Editor&) { return false; }));
    CHECK(dump(s.graph) == before);
    CHECK_THROWS_AS(attempt(make_cycle), RewriteError);
    CHECK(dump(s.graph) == before);
    CHECK_THROWS_AS(attempt([](Editor&) -> bool { throw std::domain_error("no"); }),
                    std::domain_error);
    CHECK(dump(s.graph) == before);
    CHECK(attempt([](Editor&) { return true; }));
    CHECK(dump(s.graph) != before);
  }
}

TEST_CASE("set_input marks its node only if the input changes") {
  Loaded s;
  edit_graph(s.graph, [&](Editor& edit) { edit.set_input(s.neg, 0, s.relu.output()); });
  CHECK(s.vertex(s.neg).edited == Edited::no);
  edit_graph(s.graph, [&](Editor& edit) { edit.set_input(s.neg, 0, s.x); });
  CHECK(s.vertex(s.neg).edited == Edited::changed);
}

TEST_CASE("a node that failed to be added does not pass for one of the file's") {
  Loaded s;
  const Sketch other;
  const detail::Id added = s.graph.id_limit();
  CHECK_THROWS_AS(edit_graph(s.graph, [&](Editor& edit) { edit.add("Gelu", {other.x}); }),
                  RewriteError);
  CHECK(detail::storage_of(s.graph).at(added).edited == Edited::added);
}

TEST_CASE("fused nodes know where they went, and the new one where it came from, in copies too") {
  Loaded s;
  REQUIRE(rewrite(s.graph, fuse_conv).total() == 1);
  const Node fused = s.neg.input(0).producer();
  const Graph copy = s.graph;
  for (const Graph* graph : {&std::as_const(s.graph), &copy}) {
    CHECK(in(*graph, s.conv).details->folded_into == detail::Access::id(fused));
    CHECK(in(*graph, s.relu).details->folded_into == detail::Access::id(fused));
    CHECK(in(*graph, fused).origin == detail::Access::id(s.relu));
    CHECK(in(*graph, s.neg).origin == detail::nothing);
  }
}

TEST_CASE("a refused fusion folds nothing") {
  Loaded s;
  s.finish({s.conv.output()});
  const std::string before = dump(s.graph);
  CHECK(rewrite(s.graph, fuse_conv).refused.contains("fuse"));
  CHECK(dump(s.graph) == before);
}

TEST_CASE("a new node's origin is the node that it replaces, or else the root of the match") {
  Loaded s;
  const auto replace_conv =
      rule<"replace", op<"Relu", as<"conv", op<"Conv">>>>([](const auto& match, Editor& edit) {
        const Node conv = match["conv"_c];
        edit.replace(conv, edit.add("Abs", {edit.add("Sin", conv.inputs())}));
      });
  REQUIRE(rewrite(s.graph, replace_conv).total() == 1);
  const Node abs = s.relu.input(0).producer();
  CHECK(s.vertex(abs).origin == detail::Access::id(s.conv));
  CHECK(s.vertex(abs.input(0).producer()).origin == detail::Access::id(s.relu));
}

TEST_CASE("a derivation passes to an equal value and into copies, but not to a computed value") {
  Loaded s;
  s.mark_widened(s.relu.output());
  REQUIRE(rewrite(s.graph, fuse_conv).total() == 1);
  const Value fused = s.neg.input(0);
  edit_graph(s.graph, [&](Editor& edit) { edit.insert_after(fused, "Abs"); });
  const Graph copy = s.graph;
  REQUIRE(in(copy, fused).details->derivation != nullptr);
  CHECK(in(copy, fused).details->derivation->source == "source");
  CHECK(in(copy, s.neg.input(0)).details->derivation == nullptr);
}

TEST_CASE("recording the same provenance again is no change, so such rules converge") {
  Loaded s;
  const Node identity = s.line(s.x, {"Identity"});
  s.finish({identity.output()});
  s.mark_widened(identity.output());
  const auto drop = rule<"drop", op<"Identity", as<"x">>>(
      [](const auto& match, Editor& edit) { edit.replace(match.root(), match["x"_c]); });
  const auto note = rule<"note", op<"Relu">>(
      [&s](const auto& match, Editor& edit) { edit.note_folded(match.root(), s.conv); });
  const RewriteReport report = rewrite(s.graph, rules(drop, note));
  CHECK(report.count("drop") == 1);
  CHECK(report.count("note") == 1);
}

} // namespace qfuse::testing::history_test
