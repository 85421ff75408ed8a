#include "qfuse/autotune/regions_text.hpp"
#include "support/net.hpp"

#include <doctest/doctest.h>

#include <numeric>

namespace qfuse::testing::regions_test {

using namespace detail::tuning;
using Nodes = std::vector<std::size_t>;

/// The nodes of each leaf, after a check that every node is in exactly one.
std::vector<Nodes> leaves(const RegionTree& tree) {
  std::vector<Nodes> found;
  for (const RegionId id : tree.family(RegionTree::root)) {
    if (tree[id].type == Region::Type::leaf) {
      found.push_back(tree[id].nodes);
    }
  }
  Nodes all(tree.order().size());
  std::iota(all.begin(), all.end(), 0);
  CHECK(tree.all_nodes(RegionTree::root) == all);
  std::sort(found.begin(), found.end());
  return found;
}

Value repeated(Net& net, Op op, Value x, int times) {
  for (; times > 0; --times) {
    x = net.op(op, {x});
  }
  return x;
}

TEST_CASE("a region has one parent, and no cycle can be made") {
  const Graph graph;
  RegionTree tree(graph);
  const RegionId outer = tree.add(Region::Type::composite);
  const RegionId other = tree.add(Region::Type::composite, {1});
  const RegionId leaf = tree.add(Region::Type::leaf, {2, 0});
  tree.adopt(RegionTree::root, outer);
  tree.adopt(outer, leaf);
  CHECK(tree[RegionTree::root].level == 2);
  CHECK_THROWS_AS(tree.adopt(leaf, outer), RewriteError);
  CHECK_THROWS_AS(tree.adopt(leaf, leaf), RewriteError);
  CHECK_THROWS_AS(tree.merge(leaf, outer), RewriteError);

  tree.adopt(other, leaf);
  CHECK(tree[outer].children.empty());
  CHECK(tree[leaf].parent == other);

  tree.merge(outer, other);
  CHECK(tree[leaf].parent == outer);
  CHECK(tree.all_nodes(outer) == Nodes{0, 1, 2});
  CHECK(tree.all_nodes(other).empty());
}

TEST_CASE("residual blocks are leaves that share a pattern") {
  Net net;
  Value x = net.relu(net.input());
  x = net.op("Neg", {x});
  x = net.conv(x);
  const Value first = x;
  for (int block = 0; block < 3; ++block) {
    x = net.relu(net.op("Add", {net.conv(x), x}));
  }
  const Model model = net.finish({x});
  const RegionTree tree = find_regions(model.graph);
  CHECK(leaves(tree) == std::vector<Nodes>{{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {9, 10, 11}});
  const std::vector<RegionPattern> patterns = find_patterns(tree);
  REQUIRE(patterns.size() == 3);
  CHECK(patterns[2].regions.size() == 2);
  CHECK(patterns[2].signature ==
        "Conv[kernel_shape=3x3,pads=1x1x1x1]->Add<external:Relu,internal:Conv>->Relu");
  CHECK(tree.boundary(patterns[1].regions[0]).inputs == std::vector{model.graph[first.id()]});
}

TEST_CASE("a fork shares a leaf with its branches only if they rejoin soon") {
  const auto first_leaf = [](int branch) {
    Net net;
    const Value fork = net.relu(net.input());
    const Value join = net.op("Add", {repeated(net, "Neg", fork, branch), fork});
    const Model model = net.finish({repeated(net, "Exp", join, 4)});
    return leaves(find_regions(model.graph)).front();
  };
  CHECK(first_leaf(2) == Nodes{0, 1, 2, 3, 4, 5});
  CHECK(first_leaf(10) == Nodes{0});
}

TEST_CASE("chains that meet do not overlap") {
  Net net;
  const Value x = net.input();
  const Value left = net.relu(x);
  const Value right = net.op("Neg", {x});
  const Model model = net.finish({net.relu(net.op("Add", {left, right}))});
  CHECK(leaves(find_regions(model.graph)) == std::vector<Nodes>{{0, 2, 3}, {1}});
}

TEST_CASE("a large leaf becomes a composite of pieces with at most three layers") {
  Net net;
  Value x = net.input();
  for (int layer = 0; layer < 7; ++layer) {
    x = net.relu(net.op("Conv", {x, net.weight({16, 16, 1, 1})}));
  }
  const Model model = net.finish({x});
  const RegionTree tree = find_regions(model.graph);
  CHECK(leaves(tree) == std::vector<Nodes>{{0, 1, 2, 3, 4, 5}, {6, 7, 8, 9, 10, 11}, {12, 13}});
  const std::string six = "Conv->Relu->Conv->Relu->Conv->Relu";
  const std::vector<RegionPattern> patterns = find_patterns(tree);
  REQUIRE(patterns.size() == 3);
  CHECK(patterns.back().signature == "COMPOSITE(Conv->Relu+" + six + "+" + six + ")");
  CHECK(detail::describe_regions(model.graph).find("COMPOSITE of pattern 3: 14 nodes") !=
        std::string::npos);
}

TEST_CASE("refinement sets a fork and its branches apart from the join") {
  Net net;
  const Value fork = net.relu(net.input());
  const Value join = net.op("Add", {repeated(net, "Neg", fork, 7), fork});
  const Model model = net.finish({net.relu(join)});
  CHECK(leaves(find_regions(model.graph)) ==
        std::vector<Nodes>{{0}, {1, 2, 3, 4, 5, 6, 7}, {8, 9}});
}

TEST_CASE("a boundary is in the order of first use, and has unread outputs and no absent inputs") {
  Net net(13);
  const Value z = net.input({1, 16}, "z");
  const Value a = net.input({1, 16}, "a");
  const Value clipped = net.op("Clip", {net.op("Sub", {z, a}), Value(), net.scalar(6)});
  const Node split = net.node("Split", {clipped}, 2, {{"axis", 1}});
  const Model model = net.finish({split.output(1)});
  const Boundary boundary = find_regions(model.graph).boundary(RegionTree::root);
  CHECK(boundary.inputs == std::vector{model.graph[z.id()], model.graph[a.id()]});
  CHECK(boundary.outputs == model.graph[split.id()].outputs());
}

TEST_CASE("signatures sort keys, round floats and stay printable") {
  Net net;
  const Value x =
      net.op("my::Odd", {net.input()},
             {{"z", 0.000012345F}, {"mode", std::string("a\n\xff")}, {"f", Floats{0.5F, 2}}});
  const Model model = net.finish({net.op("Mul", {x, net.scalar(2)})});
  CHECK(find_patterns(find_regions(model.graph)).front().signature ==
        "Odd[f=0.5x2,mode=a\\u000a\\u00ff,z=1.234e-05]->Mul<external:input-or-constant,internal:"
        "Odd>");
}

TEST_CASE("random graphs, long chains and wide forks are covered once") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Net net(17, seed);
    std::vector<Value> values = {net.input()};
    for (int node = 0; node < 60; ++node) {
      const Value other =
          values[values.size() - 1 - net.random() % std::min<std::size_t>(values.size(), 6)];
      values.push_back(net.random() % 4 == 0 ? net.op("Add", {values.back(), other})
                                             : net.relu(values.back()));
    }
    const Model model = net.finish({values.back()});
    CHECK(leaves(find_regions(model.graph)).size() > 1);
  }
  Net net;
  const Value fork = repeated(net, "Neg", net.input(), 1000);
  std::vector<Value> branches(500);
  std::generate(branches.begin(), branches.end(), [&] { return net.relu(fork); });
  const Model model = net.finish({net.op("Sum", branches)});
  CHECK(leaves(find_regions(model.graph)).size() == 100 + 500);
}

} // namespace qfuse::testing::regions_test
