#include "qfuse/autotune/points.hpp"
#include "qfuse/autotune/sweeps.hpp"
#include "qfuse/qfuse.hpp"
#include "support/judge.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::points_test {

using namespace detail::tuning;
using Kind = InsertionPoint::Kind;
using Names = std::vector<std::string>;

struct Fixture {
  Target target;
  PlanOptions options;
  SearchSpace space;
  RegionTree tree = find_regions(space.graph());
  std::vector<RegionPattern> patterns = find_patterns(tree);
  Setting none = Setting(space.switches().size());

  explicit Fixture(const Model& model, Target chosen = tensorrt(), PlanOptions given = {})
      : target(std::move(chosen)), options(std::move(given)),
        space(place(model, target, options), target, options) {}

  [[nodiscard]] PatternPoints points(std::size_t number) const {
    return {space, tree, patterns.at(number)};
  }

  /// As in "Conv1:0".
  [[nodiscard]] Names edges(const Setting& setting) const {
    Names names;
    for (const auto& [node, own] : space.plan(setting).nodes) {
      for (const auto& input : own.inputs) {
        names.push_back(space.graph()[node].name() + ":" + std::to_string(input.first));
      }
    }
    std::sort(names.begin(), names.end());
    return names;
  }

  [[nodiscard]] Names valid_edges() const {
    Setting setting = none;
    for (std::size_t number = 0; number < patterns.size(); ++number) {
      const PatternPoints pattern = points(number);
      setting = pattern.apply({pattern.offered().begin(), pattern.offered().end()}, setting);
    }
    return edges(setting);
  }

  [[nodiscard]] Model build(const Setting& setting) const {
    Ranges ranges;
    for (const ValueId value : space.measured()) {
      ranges[space.prepared().graph[value].name()] = {-6, 6};
    }
    return apply_plan(space.prepared(), space.plan(setting), target, ranges);
  }
};

TEST_CASE("a search never quantizes a tensor that holds a fill") {
  Net net;
  const Value padded =
      net.op("Pad", {net.conv(net.input()), net.ints({0, 0, 1, 1, 0, 0, 1, 1}), net.scalar(-3e4F)});
  const Value pooled = net.op("MaxPool", {padded}, {{"kernel_shape", Ints{3, 3}}});
  const std::string edge = pooled.producer().name() + ":0";
  const Names edges = Fixture(net.finish({net.conv(pooled)})).valid_edges();
  CHECK_FALSE(edges.empty());
  CHECK(std::ranges::count(edges, edge) == 0);
}

/// Conv1 and Relu2, then Conv3, Add4, Relu5 and Conv6.
Model residual() {
  Net net;
  const Value x = net.relu(net.conv(net.input()));
  return net.finish({net.conv(net.relu(net.op("Add", {net.conv(x), x})))});
}

TEST_CASE("a Conv's parameters and the inside of its kernel are no points") {
  Net net;
  const Value x = net.relu(net.batch_norm(net.conv(net.input())));
  CHECK(Fixture(net.finish({net.relu(net.batch_norm(x))})).valid_edges() ==
        Names{"BatchNormalization4:0", "Conv1:0", "Conv1:1", "Relu5:0"});
}

TEST_CASE("masks, copies, reductions, integers and tiny tensors are no points") {
  Net net;
  const Value x = net.input();
  const Value masked = net.op("Where", {net.op("Greater", {x, net.scalar(0)}), x, net.scalar(0)});
  const Value mean = net.op("ReduceMean", {net.op("Transpose", {masked})});
  const Value tiny = net.op("Exp", {mean});
  const Value whole = net.op("Neg", {net.input({4, 4}, "n", ElementType::int32)});
  CHECK(Fixture(net.finish({tiny, whole, net.op("Tanh", {masked})})).valid_edges() ==
        Names{"Tanh7:0"});
}

TEST_CASE("the user's exclusions hold, and the rules' guesses at speed do not") {
  Net net;
  const Model model = net.finish({net.conv(net.conv(net.input({1, 3, 8, 8}), 3, 3), 3, 3)});
  const Fixture fixture(model, tensorrt(), {.nodes_to_exclude = {"Conv1"}});
  CHECK(!detail::quantizes_anything(fixture.space.rule_plan()));
  CHECK(fixture.valid_edges() == Names{"Conv2:0", "Conv2:1"});
}

TEST_CASE("an output reaches every valid reader, and they share one pair") {
  const Fixture fixture(residual());
  const Setting setting = fixture.points(0).apply({{Kind::node_output, 1, 0}}, fixture.none);
  CHECK(fixture.edges(setting) == Names{"Add4:1", "Conv3:0", "Conv3:1"});
  const Model model = fixture.build(setting);
  CHECK(node_named(model, "Add4").input(1) == node_named(model, "Conv3").input(0));
  check_same(residual(), model, 20);
}

TEST_CASE("a scheme replaces what is inside its regions, and points out of range are skipped") {
  const Fixture fixture(residual());
  const Points scheme = {{Kind::node_input, 1, 0},
                         {Kind::node_input, 99, 0},
                         {Kind::node_input, 0, 2},
                         {Kind::child_input, 0, 0}};
  const Setting setting = fixture.points(1).apply(scheme, fixture.space.rule_setting());
  CHECK(fixture.edges(setting) == Names{"Add4:0", "Conv1:0", "Conv1:1"});
  CHECK(fixture.points(1).scheme_of(setting) == Points{{Kind::node_input, 1, 0}});
}

TEST_CASE("a child's input reaches only that child, and its output all readers") {
  Net net;
  const Value x = net.input();
  Value y = x;
  for (int node = 0; node < 10; ++node) {
    y = net.op("Tanh", {y});
  }
  const Fixture fixture(net.finish({net.op("Sub", {y, x})}));
  const PatternPoints composite = fixture.points(2);
  CHECK(composite.is_composite());
  CHECK(fixture.edges(composite.apply({{Kind::child_input, 1, 0}}, fixture.none)) ==
        Names{"Tanh1:0"});
  CHECK(fixture.edges(composite.apply({{Kind::child_output, 1, 0}}, fixture.none)) ==
        Names{"Sub11:0"});
}

TEST_CASE("for ONNX Runtime a point stands for a group that fuses") {
  const Fixture fixture(residual(), onnxruntime_cpu());
  CHECK(fixture.points(1).offered().size() == 3);
  const Model model =
      fixture.build(fixture.points(0).apply({{Kind::node_input, 0, 0}}, fixture.none));
  CHECK(node_named(model, "Conv1").output().use(0).node.is("QuantizeLinear"));
  check_same(residual(), model, 20, true);
#ifdef QFUSE_HAS_ONNXRUNTIME
  CHECK(count_after_fusion(model, "QLinearConv") == 1);
#endif
}

TEST_CASE("every setting finds its ranges, and gives a valid model") {
  Net net;
  const Value pooled = net.op("MaxPool", {net.relu(net.conv(net.input()))}, halve);
  const Model model = net.finish({net.op("Add", {net.conv(pooled), pooled})});
  const Fixture fixture(model, onnxruntime_cpu());
  REQUIRE(fixture.none.size() >= 3);
  for (unsigned bits = 0; bits < 1U << fixture.none.size(); ++bits) {
    Setting setting;
    while (setting.size() < fixture.none.size()) {
      setting.push_back((bits >> setting.size() & 1U) != 0);
    }
    check_same(model, fixture.build(setting), 15, true);
  }
}

TEST_CASE("a Q/DQ model's placement is imported by its nodes, or else by its float tensors") {
  const Fixture fixture(residual());
  const Setting setting = fixture.points(1).apply({{Kind::node_input, 0, 0}}, fixture.none);
  Model quantized = fixture.build(setting);
  CHECK(imported_setting(fixture.space, quantized.graph) == setting);
  edit_graph(quantized.graph,
             [&](Editor& edit) { edit.rename(node_named(quantized, "Add4"), "other"); });
  CHECK(fixture.edges(imported_setting(fixture.space, quantized.graph)) ==
        Names{"Add4:1", "Conv3:0", "Conv3:1"});
  CHECK_THROWS_AS(imported_setting(fixture.space, residual().graph), DataError);
}

TEST_CASE("sweeps cover each switch once") {
  const Fixture fixture(residual());
  for (const auto& groups :
       {switches_by_kind(fixture.space), switches_by_depth(fixture.space, fixture.tree.order())}) {
    std::vector<int> times(fixture.none.size());
    for (const SwitchGroup& group : groups) {
      for (const std::size_t i : group) {
        ++times.at(i);
      }
    }
    CHECK(times == std::vector(times.size(), 1));
  }
}

} // namespace qfuse::testing::points_test
