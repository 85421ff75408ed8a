#include "support/judge.hpp"
#include "support/protos.hpp"

#include "qfuse/model/files/save.hpp"
#include "qfuse/rewrite/rewrite.hpp"

namespace qfuse::testing::round_trip_test {

using namespace pattern;

const char* const branches = R"(g (float[2] x) => (float[2] y) <float[2] w = {1.0, 2.0}> {
  n = Neg(x)
  a = Identity(n)
  m = ReduceMean<keepdims = 0>(x)
  zero = Constant<value_float = 0.0>()
  c = Greater(m, zero)
  y = If(c) <then_branch = yes () => (float[2] p) { b = Identity(a)  p = Add(b, w) },
             else_branch = no () => (float[2] q) { q = Identity(a) }>
})";

constexpr auto drop_identity = rule<"drop", op<"Identity">>(
    [](const auto& match, Editor& edit) { edit.bypass(match.root()); });

TEST_CASE("what no rule touches survives") {
  auto proto = proto_from(R"(g (float[N, 2] x) => (float[N, 2] y) <float[2] unused = {1.0, 2.0}> {
    a = my.Thing<names = ["p", "q"]>(x)
    y = Relu(a)
  })");
  proto.set_producer_name("someone");
  proto.add_metadata_props()->set_key("licence");
  proto.mutable_graph()->set_doc_string("graph");
  proto.mutable_graph()->mutable_node(1)->set_doc_string("node");
  proto.mutable_graph()->mutable_initializer(0)->set_doc_string("tensor");
  const auto after = detail::parse_proto(serialize(from_proto(proto)));
  CHECK(after.producer_name() == "someone");
  CHECK(after.metadata_props(0).key() == "licence");
  CHECK(after.graph().doc_string() == "graph");
  CHECK(after.graph().node(1).doc_string() == "node");
  CHECK(after.graph().initializer(0).doc_string() == "tensor");
  CHECK(after.graph().node(0).domain() == "my");
  CHECK(after.graph().node(0).attribute(0).strings(1) == "q");
  CHECK(after.graph().input(0).type().tensor_type().shape().dim(0).dim_param() == "N");
  CHECK(serialize(from_proto(after)) == serialize(parse(serialize(from_proto(after)))));
}

TEST_CASE("unsorted nodes and IR version 3 become a valid model") {
  auto proto = proto_from("g (float[2] w, float[2] x) => (float[2] y) <float[2] w = {1.0, 2.0}> {"
                          "y = Relu(a)  a = Add(x, w) }",
                          8);
  proto.set_ir_version(3);
  const Model model = from_proto(proto);
  CHECK(model.graph.inputs().size() == 1);
  CHECK(model.graph.nodes().front().input(1).constant()->at<float>(1) == 2);
  check_valid(model);
}

TEST_CASE("a stale declared shape is not believed") {
  const Model model =
      model_from("g (float[N] x) => (float[N] y) <float[1] a> { a = Neg(x)  y = Abs(a) }");
  CHECK(model.graph.nodes().front().output().extent(0) == dynamic);
}

TEST_CASE("element types are found past an unknown operator") {
  const Model model = model_from("g (float[2] x) => (float[2] y) <float[2] w = {1.0, 2.0}> {"
                                 "a = my.Thing(x)  b = Add(a, w)  y = my.Thing(b) }");
  CHECK(model.graph.nodes()[1].input(0).element_type() == ElementType::float32);
  CHECK(model.graph.nodes()[1].output().element_type() == ElementType::float32);
}

TEST_CASE("what a body reads counts as used, and rules run inside bodies") {
  const Model before = model_from(branches);
  CHECK(before.graph.nodes()[1].output().use_count() == 1);
  Model after = before;
  CHECK(rewrite(after.graph, drop_identity).total() == 2);
  const auto proto = to_proto(after);
  const auto& owner = proto.graph().node(proto.graph().node_size() - 1);
  CHECK(owner.attribute(0).g().node(0).input(0) == "n");
  CHECK(owner.attribute(1).g().node(0).op_type() == "Identity");
  check_same(before, after);
  after = before;
  CHECK(rewrite(after.graph, drop_identity, {.bodies = false}).total() == 1);
}

TEST_CASE("a body is not given to another node, which would lack what it captures") {
  Model model = model_from(branches);
  const Node owner = model.graph.nodes().back();
  const auto copy = [&](Editor& edit) { edit.add("If", owner.inputs(), owner.attributes()); };
  const auto graft = [&](Editor& edit) {
    edit.set_attribute(model.graph.nodes()[0], owner.attributes()[0]);
  };
  CHECK_THROWS_AS(edit_graph(model.graph, copy), RewriteError);
  CHECK_THROWS_AS(edit_graph(model.graph, graft), RewriteError);
}

TEST_CASE("a body is not taken from its node, which would go on holding what it captures") {
  Model model = model_from(branches);
  const Node owner = model.graph.nodes().back();
  const std::string before = serialize(model);
  const auto remove = [&](Editor& edit) { edit.remove_attribute(owner, "else_branch"); };
  const auto overwrite = [&](Editor& edit) { edit.set_attribute(owner, {"else_branch", 1}); };
  CHECK_THROWS_AS(edit_graph(model.graph, remove), RewriteError);
  CHECK_THROWS_AS(edit_graph(model.graph, overwrite), RewriteError);
  CHECK(serialize(model) == before);
}

TEST_CASE("names are made unique again after an edit") {
  Net n;
  Model model = n.finish({n.relu(n.relu(n.relu(n.input())))});
  detail::settle_names(model.graph);
  const std::vector<Node> nodes = model.graph.nodes();
  edit_graph(model.graph,
             [&](Editor& edit) { edit.rename(nodes[1].output(), nodes[0].output().name()); });
  detail::settle_names(model.graph);
  CHECK(nodes[0].output().name() != nodes[1].output().name());
}

TEST_CASE("nodes that share a name in the file are saved with names of their own") {
  Net n;
  auto proto = to_proto(n.finish({n.relu(n.relu(n.input()))}));
  for (auto& node : *proto.mutable_graph()->mutable_node()) {
    node.set_name("counterpart");
  }
  const auto saved = to_proto(from_proto(proto));
  CHECK(saved.graph().node(0).name() == "counterpart");
  CHECK(saved.graph().node(1).name() == "counterpart_1");
}

TEST_CASE("rules run inside Loop and Scan") {
  const Model before =
      model_from(R"(g (float[3, 2] x) => (float[3, 2] y, float[3, 2] z) <int64 n = {2}> {
    yes = Constant<value = bool {1}>()
    y = Loop(n, yes, x) <body = b (int64 i, bool go, float[3, 2] s) => (bool on, float[3, 2] t) {
      on = Identity(go)  u = Identity(s)  t = Add(u, x) }>
    z = Scan(x) <num_scan_inputs = 1, body = c (float[2] row) => (float[2] out) {
      v = Identity(row)  out = Neg(v) }>
  })");
  Model after = before;
  CHECK(rewrite(after.graph, drop_identity).total() == 2);
  check_same(before, after);
}

TEST_CASE("matches move into local functions, one for each distinct body") {
  Net n;
  const Value strided =
      n.op("Conv", {n.relu(n.conv(n.relu(n.conv(n.input())))), n.weight({16, 16, 2, 2})}, halve);
  const Model before = n.finish({n.relu(strided)});
  Model after = before;
  rewrite(after.graph,
          rule<"outline", chain<op<"Conv">, op<"Relu">>>(
              [](const auto& match, Editor& edit) { edit.outline(match, "my::Block"); }));
  CHECK(count(after, "my::Block") == 3);
  CHECK(to_proto(after).functions_size() == 2);
  check_same(before, after);
  check_same(before, parse(serialize(after)));
}

TEST_CASE("external data is written beside the model, and read back") {
  const detail::TemporaryFolder folder;
  const auto path = folder.path() / "model.onnx";
  for (const unsigned seed : {1U, 2U}) {
    Net n(17, seed);
    const Model model = n.finish({n.conv(n.input())});
    save(model, path, {.external_data = true});
    CHECK(std::filesystem::file_size(path) < 1000);
    CHECK(serialize(load(path)) == serialize(model));
    CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1 + seed);
  }
  const Model loaded = load(path);
  for (const auto& source : loaded.envelope.sources) {
    CHECK_THROWS_WITH_AS(save(loaded, source), doctest::Contains("it is the input"), FileError);
  }
  save(loaded, path, {.overwrite_source = true});
  CHECK(serialize(load(path)) == serialize(loaded));
}

TEST_CASE("writing again leaves a copy of the earlier model whole, and a private model private") {
  namespace fs = std::filesystem;
  const detail::TemporaryFolder folder;
  const auto path = folder.path() / "model.onnx";
  const auto seeded = [](unsigned seed) {
    Net n(17, seed);
    return n.finish({n.conv(n.input())});
  };
  save(seeded(1), path, {.external_data = true});
  fs::copy_file(path, folder.path() / "kept.onnx");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  save(seeded(2), path, {.external_data = true});
  CHECK(serialize(load(folder.path() / "kept.onnx")) == serialize(seeded(1)));
  const Model second = load(path);
  for (const fs::path& file : source_files(second)) {
    CHECK(fs::status(file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  }
  Model guarded = seeded(3);
  protect(guarded, {path});
  CHECK_THROWS_WITH_AS(save(guarded, path), doctest::Contains("one of the inputs"), FileError);
}

} // namespace qfuse::testing::round_trip_test
