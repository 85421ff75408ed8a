#include "support/judge.hpp"
#include "support/protos.hpp"

#include "qfuse/model/files/save.hpp"
#include "qfuse/model/opsets/opset.hpp"
#include "qfuse/simplify/simplify.hpp"

namespace qfuse::testing::edited_test {

using namespace pattern;
using doctest::Contains;

inline Model relu(int opset = 17) {
  return model_from("g (float[N, 4] x) => (float[N, 4] y) { y = Relu(x) }", opset);
}

const auto outline_root = [](const auto& match, Editor& edit) { edit.outline(match, "my::F"); };

TEST_CASE("fusing keeps outputs at their ports when one between is left out") {
  auto proto = proto_from(R"(g (float[2, 4] x, float[4] w) => (float[2, 4] y, float[2, 1] inverse) {
    same = Identity(x)  y, mean, inverse = LayerNormalization(same, w) })");
  proto.mutable_graph()->mutable_node(1)->set_output(1, "");
  const Model before = from_proto(proto);
  using norm = op<"LayerNormalization", op<"Identity", as<"x">>, as<"w">>;
  Model fused = before;
  CHECK(rewrite(fused.graph, rule<"fuse", norm>([](const auto& match, Editor& edit) {
                  edit.fuse(match, "LayerNormalization", {match["x"_c], match["w"_c]});
                }))
            .total() == 1);
  CHECK(to_proto(fused).graph().node(0).output(1).empty());
  CHECK(to_proto(fused).graph().node(0).output(2) == "inverse");
  check_same(before, fused);
  Model outlined = before;
  CHECK(rewrite(outlined.graph, rule<"outline", norm>(outline_root)).total() == 1);
  check_same(before, outlined);
}

TEST_CASE("an outlined function is not raised to an opset that changes it") {
  Model model = model_from("g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax(x) }", 11);
  rewrite(model.graph, rule<"outline", op<"Softmax">>(outline_root));
  CHECK_THROWS_WITH_AS(detail::require_opset(model, 13), Contains("local function 'F'"),
                       ModelError);

  Model harmless = relu(11);
  rewrite(harmless.graph, rule<"outline", op<"Relu">>(outline_root));
  detail::require_opset(harmless, 13);
  check_same(relu(11), harmless);
}

TEST_CASE("a type given to an input or output is saved, and dynamic extents keep their names") {
  Model model = relu();
  for (const Shape& shape : {Shape{dynamic, 8}, Shape{dynamic, dynamic}, Shape{2, 4}, Shape{6}}) {
    const Type type{ElementType::float32, shape};
    edit_graph(model.graph, [&](Editor& edit) {
      edit.set_type(model.graph.inputs()[0], type);
      edit.set_type(model.graph.outputs()[0], type);
    });
    const auto graph = to_proto(model).graph();
    for (const auto& declared : {graph.input(0).type(), graph.output(0).type()}) {
      CHECK(detail::read_type(declared) == type);
      CHECK(declared.tensor_type().shape().dim(0).dim_param() == (shape[0] == dynamic ? "N" : ""));
    }
    check_valid(model);
  }
}

TEST_CASE("an output is saved with the type that a new node gives it") {
  Model model = relu();
  edit_graph(model.graph, [&](Editor& edit) {
    const Value y = model.graph.outputs()[0];
    edit.insert_after(y, "Cast", {}, {{"to", 10}});
    const Value extents = edit.add("Shape", {model.graph.inputs()[0]});
    edit.rename(extents, "extents");
    edit.add_output(extents);
  });
  const auto graph = to_proto(model).graph();
  CHECK(detail::read_type(graph.output(0).type()) == Type{ElementType::float16, Shape{dynamic, 4}});
  CHECK(graph.output(0).type().tensor_type().shape().dim(0).dim_param() == "N");
  CHECK(detail::read_type(graph.output(1).type()) == Type{ElementType::int64, Shape{2}});
  check_valid(model);
}

TEST_CASE("the output of a body is saved with the type that a new node gives it") {
  Model model = model_from(R"(g (bool c, float[2] x) => (float[2] y) {
    y = If(c) <then_branch = yes () => (float[2] p) { p = Neg(x) },
               else_branch = no () => (float[2] q) { q = Neg(x) }> })");
  const auto narrow = rule<"narrow", op<"Neg">>([](const auto& match, Editor& edit) {
    edit.insert_after(match.root().output(), "Cast", {}, {{"to", 10}});
  });
  CHECK(rewrite(model.graph, narrow, {.once = true}).total() == 2);
  edit_graph(model.graph, [&](Editor& edit) {
    edit.set_type(model.graph.outputs()[0], {ElementType::float16, Shape{2}});
  });
  check_valid(model);
}

TEST_CASE("a declaration that inference has overtaken is not saved") {
  Model model = model_from(R"(g (float[2, 3] x) => (float[1, 1] y) <float[2, 3] t> {
    t = Transpose<perm = [0, 1]>(x)  y = ReduceMax(t) })");
  CHECK(to_proto(model).graph().value_info_size() == 1);
  edit_graph(model.graph,
             [&](Editor& edit) { edit.set_attribute(model.graph.nodes()[0], {"perm", {1, 0}}); });
  infer_shapes(model);
  CHECK(to_proto(model).graph().value_info_size() == 0);
  check_valid(model);
}

TEST_CASE("a node that an edit made invalid is not saved") {
  const auto saved = [](const auto& change) {
    Model model = relu(13);
    edit_graph(model.graph, [&](Editor& edit) { change(edit, model.graph.nodes()[0]); });
    return serialize(model);
  };
  const auto two_outputs = [](Editor& edit, Node node) {
    edit.replace(node, edit.add_node("Abs", node.inputs(), 2));
  };
  const auto two_inputs = [](Editor& edit, Node node) { edit.set_input(node, 1, node.input(0)); };
  const auto stray = [](Editor& edit, Node node) { edit.set_attribute(node, {"alpha", 1.0}); };
  const auto too_new = [](Editor& edit, Node node) {
    edit.replace(node, edit.add("HardSwish", node.inputs()));
  };
  CHECK_THROWS_WITH_AS(saved(two_outputs), Contains("is not valid"), ModelError);
  CHECK_THROWS_WITH_AS(saved(two_inputs), Contains("is not valid"), ModelError);
  CHECK_THROWS_WITH_AS(saved(stray), Contains("is not valid"), ModelError);
  CHECK_THROWS_WITH_AS(saved(too_new), Contains("opset 13"), ModelError);
}

TEST_CASE("an operator that the file uses before its opset may be added again") {
  Model model = model_from("g (float[4] x) => (float[4] y) { y = HardSwish(x) }", 13);
  const Node node = model.graph.nodes()[0];
  edit_graph(model.graph,
             [&](Editor& edit) { edit.replace(node, edit.add(node.op(), node.inputs())); });
  CHECK(to_proto(model).graph().node(0).op_type() == "HardSwish");
}

TEST_CASE("a body gains no input or output") {
  Model model = model_from(R"(g (bool c, float[2] x) => (float[2] y) {
    y = If(c) <then_branch = yes () => (float[2] p) { r = Relu(x)  p = Neg(r) },
               else_branch = no () => (float[2] q) { q = Abs(x) }> })");
  const auto tap = rule<"tap", op<"Relu">>(
      [](const auto& match, Editor& edit) { edit.add_output(match.root().output()); });
  const auto feed = rule<"feed", op<"Abs">>([](const auto& match, Editor& edit) {
    edit.set_input(match.root(), 0, edit.add_input("more", {}));
  });
  const RewriteReport report = rewrite(model.graph, rules(tap, feed));
  CHECK(report.total() == 0);
  CHECK(report.refused.size() == 2);
}

TEST_CASE("an outlined name is not saved on a node that lacks the function") {
  const auto rebuild = rule<"rebuild", op<"my::F">>([](const auto& match, Editor& edit) {
    edit.replace(match.root(), edit.add(match.root().op(), match.root().inputs()));
  });
  const auto fuse = rule<"fuse", op<"Abs">>(
      [](const auto& match, Editor& edit) { edit.fuse(match, "my::F", match.root().inputs()); });
  const Model original = model_from(R"(g (bool c, float[2] x) => (float[2] y) { r = Relu(x)
    y = If(c) <then_branch = yes () => (float[2] p) { p = Neg(r) }, else_branch = no () => (float[2] q) { q = Abs(r) }> })");
  for (const bool in_body : {false, true}) {
    Model model = original;
    rewrite(model.graph, rule<"outline", op<"Relu">>(outline_root));
    CHECK((in_body ? rewrite(model.graph, fuse) : rewrite(model.graph, rebuild, {.once = true}))
              .total() == 1);
    CHECK_THROWS_WITH_AS(serialize(model), Contains("names an outlined function"), ModelError);
  }
  Model model = original;
  rewrite(model.graph, rule<"decline", op<"Relu">>([](const auto& match, Editor& edit) {
            return !edit.outline(match, "my::F");
          }));
  rewrite(model.graph, fuse);
  CHECK(to_proto(model).functions_size() == 0);
}

template <class Proto> void check_overloads(Proto proto) {
  if constexpr (requires { proto.graph().node(0).overload(); }) {
    proto.mutable_graph()->mutable_node(0)->set_overload("v1");
    auto& function = *proto.add_functions();
    function.set_domain("my");
    function.set_name("G");
    function.set_overload("v1");
    function.add_input("a");
    function.add_output("b");
    *function.mutable_opset_import() = proto.opset_import();
    *function.add_node() =
        proto_from("g (float[2] a) => (float[2] b) { b = Neg(a) }").graph().node(0);
    Model outlined = from_proto(proto);
    Model fused = outlined;
    rewrite(outlined.graph, rule<"outline", op<"my::G">>(outline_root));
    const Proto saved = to_proto(outlined);
    CHECK(saved.graph().node(0).overload().empty());
    CHECK(saved.functions(1).node(0).overload() == "v1");
    rewrite(fused.graph, rule<"inline", op<"my::G">>([](const auto& match, Editor& edit) {
              edit.fuse(match, "Neg", match.root().inputs());
            }));
    CHECK(Proto(to_proto(fused)).graph().node(0).overload().empty());
  } else {
    // To this onnx, field 8 of a node is an unknown one.
    const std::string overload = "\x42\x02v1";
    REQUIRE(proto.mutable_graph()->mutable_node(0)->MergeFromString(overload));
    CHECK(to_proto(from_proto(proto)).graph().node(0).SerializeAsString().ends_with(overload));
  }
}

TEST_CASE("an overload stays with its call") {
  check_overloads(proto_from("g (float[2] x) => (float[2] y) { y = my.G(x) }"));
}

TEST_CASE("what followed from an input's old shape is forgotten") {
  const std::string rest =
      R"( { t = Relu(x)  s = Shape(t)  f = Cast<to = 1>(s)  n = ReduceProd<keepdims = 0>(f)  y = Div(t, n) })";
  const Model wanted = model_from("g (float[N, 4] x) => (float[N, 4] y)" + rest);
  for (const bool inferred : {false, true}) {
    Model model = model_from("g (float[1, 4] x) => (float[1, 4] y) <float[1, 4] t>" + rest);
    edit_graph(model.graph, [&](Editor& edit) {
      edit.set_type(model.graph.inputs()[0], wanted.graph.inputs()[0].type());
    });
    if (inferred) {
      infer_shapes(model);
    }
    simplify(model);
    CHECK(count(model, "Shape") == 1);
    CHECK(to_proto(model).graph().value_info_size() == 0);
    CHECK(detail::read_type(to_proto(model).graph().output(0).type()) ==
          wanted.graph.outputs()[0].type());
    check_valid(model);
  }
}

TEST_CASE("an input that leads to a body can only be made more exact") {
  Model model = model_from(R"(g (bool c, float[N, 2] x) => (float[N, 2] y) {
    y = If(c) <then_branch = yes () => (float[N, 2] p) { p = Neg(x) },
               else_branch = no () => (float[N, 2] q) { q = Abs(x) }> })");
  const auto retype = [&](const Shape& shape) {
    edit_graph(model.graph, [&](Editor& edit) {
      edit.set_type(model.graph.inputs()[1], {ElementType::float32, shape});
    });
  };
  CHECK_THROWS_WITH_AS(retype({dynamic, 3}), Contains("more exact"), RewriteError);
  retype({5, 2});
  CHECK(model.graph.inputs()[1].extent(0) == 5);
  check_valid(model);
}

TEST_CASE("element types that do not fit an operator are not saved") {
  const Model original =
      model_from("g (float[2] x) => (float[2] y) { t = Neg(x)  u = Abs(t)  y = Sin(u) }");
  const auto saved = [&](const auto& change) {
    Model model = original;
    edit_graph(model.graph, [&](Editor& edit) {
      change(edit, model.graph.nodes()[0].output(), model.graph.outputs()[0]);
    });
    check_valid(parse(serialize(model)));
  };
  const auto by_double = [](Editor& edit, Value t, Value) {
    edit.insert_after(t, "Mul", {edit.add_constant(Tensor::scalar(2.0))});
  };
  const auto to_half = [](Editor& edit, Value t, Value) {
    edit.insert_after(t, "Cast", {}, {{"to", 10}});
  };
  const auto stated = [&](Editor& edit, Value t, Value y) {
    to_half(edit, t, y);
    edit.set_type(y, {ElementType::float16, y.shape()});
  };
  const auto untyped = [](Editor& edit, Value t, Value) {
    edit.add_output(edit.add("my::Thing", {t}));
  };
  CHECK_THROWS_WITH_AS(saved(by_double), Contains("float32 and float64"), ModelError);
  // An older onnx finds the stale output itself, and has its own words for it.
  CHECK_THROWS_AS(saved(to_half), ModelError);
  CHECK_THROWS_WITH_AS(saved(untyped), Contains("is not known"), ModelError);
  CHECK_NOTHROW(saved(stated));
}

TEST_CASE("outlining does not hide an invalid node") {
  Model model = relu();
  edit_graph(model.graph,
             [&](Editor& edit) { edit.set_attribute(model.graph.nodes()[0], {"alpha", 1.0}); });
  rewrite(model.graph, rule<"outline", op<"Relu">>(outline_root));
  CHECK_THROWS_WITH_AS(serialize(model), Contains("is not valid"), ModelError);
}

TEST_CASE("shapes pass through a long chain of bodies, which is inferred in parts") {
  std::string text = "g (float[2, 3] t0, bool c) => (float[M, N] y) <int64[2] s = {3, -1}> {";
  constexpr int count = 70;
  for (int i = 0; i < count; ++i) {
    const auto branch = [&](const std::string& name, const std::string& op) {
      const std::string result = name + std::to_string(i);
      return name + "_branch = " + name + " () => (float[?, ?] " + result + ") { " + result +
             " = " + op + "(t" + std::to_string(i) + ") }";
    };
    text += " t" + std::to_string(i + 1) + " = If(c) <" + branch("then", "Relu") + ", ";
    text += branch("else", "Neg") + ">";
  }
  const Model model = model_from(text + " r = Reshape(t70, s)  y = Relu(r) }");
  CHECK(model.graph.outputs().front().producer().input(0).shape() == Shape{3, 2});
  check_valid(model);
}

} // namespace qfuse::testing::edited_test
