// Qualcomm's NPU, as written. tests/qnn compiles and runs such models.
#include "support/judge.hpp"
#include "support/plans.hpp"

#include <limits>

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

namespace qfuse::testing::qnn_test {

constexpr float infinity = std::numeric_limits<float>::infinity();

TEST_CASE("the NPU gets every operator quantized, and the CPU what that lacks") {
  Net n;
  const Value conv = n.conv(n.input());
  const Value relu = n.relu(conv);
  const Value scaled = n.op("Mul", {n.op("MaxPool", {relu}, halve), n.scalar(3)});
  const Value lower = n.op("Trilu", {scaled});
  const Value turned = n.op("Transpose", {lower});
  const Model model = n.finish({turned});
  const Decisions d(model, qnn());
  CHECK(d.ports(conv) == "01");
  CHECK(d.is_fused(relu));
  CHECK(d.ports(scaled) == "01");
  CHECK(d.has_quantized_output(scaled));
  CHECK(d.excluded_by(lower) == "cpu-only");
  CHECK(d.ports(turned) == "");

  const Quantized result = quantize_within(model, qnn(), {-12, 12});
  CHECK(count(result.model, "Relu") == 0);
  const Summary summary = summarize({result}, qnn());
  CHECK(summary.float_nodes.at(0).reason.starts_with("on the CPU"));
  CHECK(summary.float_nodes.at(0).nodes == std::vector{lower.producer().name()});
  check_same(model, result.model, 20);
}

TEST_CASE("the NPU needs static shapes, and a known architecture") {
  Net n;
  const Model model = n.finish({n.conv(n.input({dynamic, 16, 8, 8}))});
  CHECK_THROWS_WITH_AS(place(model, qnn()), doctest::Contains("needs static shapes"), OptionError);
  const Placement placed = place(model, qnn(), {.shapes = {{"x", {2, 16, 8, 8}}}});
  const Model saved = parse(serialize(placed.model));
  CHECK(saved.graph.inputs().at(0).shape() == Shape{2, 16, 8, 8});
  CHECK(saved.graph.outputs().at(0).shape() == Shape{2, 16, 8, 8});
  CHECK_THROWS_AS(qnn(70), OptionError);
}

TEST_CASE("what the NPU lacks becomes what it has") {
  const auto check_gone = [](Op op, const std::function<Value(Net&, Value)>& make) {
    Net n;
    const Model model = n.finish({make(n, n.op("Tanh", {n.input({1, 16, 4, 4})}))});
    CAPTURE(std::string(op.type()));
    const Placement placed = place(model, qnn());
    CHECK(std::ranges::none_of(placed.model.graph.nodes(), [op](Node node) {
      return node.is(op) && node.input(0).constant() == nullptr;
    }));
    CHECK(to_table(placed).find("cpu-only") == std::string::npos);
    check_same(model, placed.model, 90);
  };
  check_gone("Selu", [](Net& n, Value x) { return n.op("Selu", {x}); });
  check_gone("Softsign", [](Net& n, Value x) { return n.op("Softsign", {x}); });
  check_gone("Mean", [](Net& n, Value x) { return n.op("Mean", {x, n.relu(x), n.scalar(2)}); });
  check_gone("BatchNormalization", [](Net& n, Value x) { return n.batch_norm(x); });
  check_gone("InstanceNormalization", [](Net& n, Value x) {
    return n.op("InstanceNormalization", {x, n.weight({16}), n.weight({16})});
  });
  check_gone("MatMul", [](Net& n, Value x) {
    return n.relu(n.op("Add", {n.op("MatMul", {x, n.weight({4, 8})}), n.weight({8})}));
  });
  check_gone("HardSigmoid", [](Net& n, Value x) {
    return n.op("Mul", {x, n.op("HardSigmoid", {x}, {{"alpha", 1.0F / 6}})});
  });
  check_gone("Div", [](Net& n, Value x) {
    const Value length = n.op("ReduceL2", {x}, {{"axes", Ints{-1}}});
    return n.op("Div", {x, n.op("Clip", {length, n.scalar(1e-12F)})});
  });
  check_gone("Resize",
             [](Net& n, Value x) { return n.op("Resize", {x, {}, {}, n.ints({1, 16, 7, 3})}); });
  check_gone("Resize", [](Net& n, Value x) {
    return n.op("Resize", {x, {}, n.constant(Tensor::list(Floats{1, 1, 2, 1.6F}))},
                {{"nearest_mode", "floor"}});
  });
  check_gone("Resize", [](Net& n, Value x) {
    const Value rows = n.op("Reshape", {x, n.ints({1, 16, 16})});
    return n.op("Resize", {rows, {}, n.constant(Tensor::list(Floats{1, 1, 2}))});
  });
  check_gone("MatMul", [](Net& n, Value x) {
    const Value wide = n.op("Tanh", {n.op("Reshape", {x, n.ints({2, 2, 4, 4, 4})})});
    return n.op("MatMul", {wide, n.weight({4, 8})});
  });
  check_gone("DepthToSpace", [](Net& n, Value x) {
    const Value parts = n.op("Reshape", {x, n.ints({1, 4, 2, 2, 4, 4})});
    return n.op("Reshape", {n.op("Transpose", {parts}, {{"perm", Ints{0, 1, 4, 2, 5, 3}}}),
                            n.ints({1, 4, 8, 8})});
  });
}

TEST_CASE("a float node between integer ones is kept from the runtime's own quantizing") {
  Net n;
  const Value sums =
      n.op("CumSum", {n.conv(n.input()), n.constant(Tensor::scalar(std::int64_t{1}))});
  const Value exact = n.conv(n.op("Tanh", {sums}));
  const Model model = n.finish({n.conv(exact)});
  const Model result =
      quantize_within(model, qnn(), {-24, 24}, {.nodes_to_exclude = {exact.producer().name()}})
          .model;
  CHECK(node_named(result, sums.producer().name()).input(0).producer().is("Max"));
  CHECK(node_named(result, exact.producer().name()).input(0).producer().is("Max"));
}

/// Attention over eight tokens, of which a token is kept where its first number is positive.
inline Model attention(const std::function<Value(Net&, Value scores, Value keep)>& weigh,
                       float spread = 1) {
  Net n;
  const Value x = n.input({1, 8, 32});
  const Value keys = n.op("Transpose", {n.linear(x)}, {{"perm", Ints{0, 2, 1}}});
  const Value scores = n.op("Mul", {n.op("MatMul", {n.linear(x), keys}), n.scalar(spread / 6)});
  const Value keep = n.op("Greater", {n.input({1, 8, 8}, "m"), n.scalar(0.8F)});
  return n.finish({n.op("MatMul", {weigh(n, scores, keep), n.linear(x)})});
}

TEST_CASE("a mask becomes a number that a scale holds, however large the scores are") {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  const auto softmax = [](Net& n, Value x) { return n.op("Softmax", {x}); };
  const auto additive = [](Net& n, Value keep, float fill) {
    return n.op("Where", {keep, n.scalar(0), n.scalar(fill)});
  };
  const auto dropped = [](Net& n, Value keep) {
    return n.op("Sub", {n.scalar(1), n.op("Cast", {keep}, {{"to", 1}})});
  };
  const std::vector<std::function<Value(Net&, Value, Value)>> forms = {
      [&](Net& n, Value s, Value keep) {
        return softmax(n, n.op("Add", {s, n.op("Mul", {dropped(n, keep), n.scalar(lowest)})}));
      },
      [&](Net& n, Value s, Value keep) {
        return softmax(n, n.op("Where", {n.op("Not", {keep}), n.scalar(lowest), s}));
      },
      [&](Net& n, Value s, Value keep) {
        const Value biased = n.op("Add", {n.weight({8, 8}), additive(n, keep, lowest)});
        return softmax(n, n.op("Max", {n.op("Add", {s, biased}), n.scalar(lowest)}));
      },
      [&](Net& n, Value s, Value keep) {
        const Value x = dropped(n, keep);
        const Value mask = n.op("Where", {n.op("Cast", {x}, {{"to", 9}}), n.scalar(lowest), x});
        return softmax(n, n.op("Reshape", {n.op("Add", {s, mask}), n.ints({8, 8})}));
      },
      [&](Net& n, Value s, Value keep) {
        const Value p = softmax(n, n.op("Add", {s, additive(n, keep, -infinity)}));
        return n.op("Where", {n.op("IsNaN", {p}), n.scalar(0), p});
      }};
  for (std::size_t form = 0; form < forms.size(); ++form) {
    for (const float spread : {1.0F, 300.0F}) {
      CAPTURE(form);
      const Model model = attention(forms[form], spread);
      const Placement placed = place(model, qnn());
      check_same(model, placed.model, 80);
      CHECK(count(placed.model, "IsNaN") == 0);
      for (const Node node : placed.model.graph.nodes()) {
        CHECK((!node.is("Softmax") || placed.plan.of(node.id()).is_quantized()));
        if (node.is("ReduceMin")) {
          const Value masked = node.output().use(0).node.output().use(0).node.output();
          CHECK(placed.plan.of(masked.id()).ties.size() == 1);
        }
      }
    }
  }
}

TEST_CASE("a fill that anything but a Softmax may see stays as it is") {
  Net n;
  const Value keep = n.op("Greater", {n.input({8, 8}, "m"), n.scalar(0)});
  const Value masked = n.op("Where", {keep, n.op("Tanh", {n.input({8, 8})}), n.scalar(-1e9F)});
  const Model model = n.finish({n.op("Softmax", {masked}), n.op("LogSoftmax", {masked})});
  CHECK(count(place(model, qnn()).model, "ReduceMin") == 0);
}

#ifdef QFUSE_HAS_ONNXRUNTIME
/// The type of the integers that a node reads at a port, and then writes, as in "uint8 uint8".
inline std::string widths(const Model& model, Value output, std::size_t port = 0) {
  const Node node = node_named(model, output.producer().name());
  return to_string(node.input(port).producer().input(0).element_type()) + " " +
         to_string(node.output().use(0).node.output().element_type());
}

TEST_CASE("a node reads and writes one width, and one between two of 16 bits has 16") {
  Net n;
  std::vector<Value> layers = {n.input()};
  for (int i = 0; i < 4; ++i) {
    layers.push_back(
        n.conv(n.op("Transpose", {n.relu(layers.back())}, {{"perm", Ints{0, 1, 3, 2}}})));
  }
  const Model model = n.finish({layers.back()});
  const auto wide = [&](std::size_t i) {
    return PlanOptions::NodeMode{layers[i].producer().name(), Mode::int16};
  };
  const Model result =
      quantize_within(model, qnn(), {-6, 6}, {.mode = Mode::int8, .node_modes = {wide(1), wide(3)}})
          .model;
  CHECK(widths(result, layers[1]) == "uint16 uint16");
  CHECK(widths(result, layers[2]) == "uint16 uint16");
  CHECK(widths(result, layers[4]) == "uint8 uint8");
  check_same(model, result, 25);
}

TEST_CASE("the second operand of a 16-bit product suits the architecture") {
  Net n;
  const Value product = n.op("MatMul", {n.input({2, 8, 8}), n.input({2, 8, 8}, "y")});
  const Model model = n.finish({product});
  const auto on = [&](int architecture) {
    return widths(quantize_within(model, qnn(architecture), {-9, 9}, {.mode = Mode::int16}).model,
                  product, 1);
  };
  CHECK(on(68) == "uint8 uint16");
  CHECK(on(73) == "int16 uint16");
}

TEST_CASE("the search gives 16 bits where they are needed, at the shapes of the samples") {
  Net n;
  const Value x = n.input({dynamic, 16, 8, 8});
  const Value plain = n.conv(x);
  const Value offset = n.op("Add", {plain, n.constant(noise(n.random, {8, 8}, 300))});
  const Value small =
      n.op("Sub", {n.op("Abs", {offset}), n.op("Abs", {n.op("Sub", {offset, plain})})});
  const Model model = n.finish({n.conv(n.relu(n.conv(small)))});
  std::vector<Feed> feeds = random_feeds(model, 16);
  const Calibrated result = quantize(model, OnnxRuntime(), feeds, {.target = qnn()});
  CHECK(result.model.graph.inputs().at(0).shape() == Shape{1, 16, 8, 8});
  CHECK(result.quantized_layers == 3);
  CHECK(result.layers_by_mode.at(Mode::int8) >= 2);
  CHECK(widths(result.model, small) == "uint16 uint16");
  CHECK(sqnr_db(model, result.model, random_feeds(model, 4, 7)) > 19);
  CHECK_FALSE(result.check.value().on_device);
}

TEST_CASE("samples of several shapes are refused for the NPU") {
  Net n;
  const Model model = n.finish({n.linear(n.input({1, dynamic, 32}))});
  const std::vector<Feed> feeds = {{{"x", noise(n.random, {1, 4, 32})}},
                                   {{"x", noise(n.random, {1, 5, 32})}}};
  CHECK_THROWS_WITH_AS(quantize(model, OnnxRuntime(), feeds, {.target = qnn()}),
                       doctest::Contains("pad them"), DataError);
}

TEST_CASE("a size gives the NPU 4-bit weights under static activations") {
  Net n;
  const Value first = n.conv(n.input({1, 64, 8, 8}), 64, 64);
  const Model model = n.finish({n.conv(n.relu(first), 64, 64)});
  const std::vector<Feed> feeds = random_feeds(model, 8);
  const Calibrated result = quantize(model, OnnxRuntime(), feeds, {.target = qnn(), .size = 45000});
  CHECK(saved_size(result.model) <= 45000);
  CHECK(widths(result.model, first, 1) == "int4 uint8");
  CHECK(sqnr_db(model, result.model, feeds) > 12);
}

/// Its device gives zeros.
struct BrokenDevice : OnnxRuntime {
  [[nodiscard]] std::optional<Compiled> compile(const Model& /*model*/) const {
    return Compiled{"a toy", {"Conv1"}, [](const Feed& /*feed*/) {
                      return std::vector{Tensor({1, 16, 8, 8}, Floats(1024))};
                    }};
  }
};

TEST_CASE("the check reports what the target's own compiler makes of a result") {
  Net n;
  const Model model = n.finish({n.conv(n.input())});
  const Calibrated result =
      quantize(model, BrokenDevice(), random_feeds(model, 8), {.target = qnn()});
  const CheckResult::OnDevice own = result.check.value().on_device.value();
  CHECK(own.on_cpu == std::vector<std::string>{"Conv1"});
  CHECK(own.worst.value() == doctest::Approx(0));
  CHECK(summarize(result, qnn()).warnings.at(0).find("in a toy") != std::string::npos);
}
#endif

} // namespace qfuse::testing::qnn_test
