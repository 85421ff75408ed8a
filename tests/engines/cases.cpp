// qfuse-engine-cases DEMO_FOLDER OUT_FOLDER FIRST_SEED COUNT: writes models for TensorRT's builder,
// and in cases.tsv what judge.py is to expect of each.
#include "qfuse/adapters/onnxruntime.hpp"
#include "qfuse/adapters/sample_files.hpp"
#include "random/generator.hpp"
#include "support/net.hpp"

#include <array>
#include <fstream>
#include <iostream>
#include <limits>
#include <string>

namespace qfuse::testing::engine_cases {
namespace {

struct Setting {
  const char* name;
  Mode mode;
  ElementType rest;
};

constexpr std::array<Setting, 5> settings = {{{"int8", Mode::int8, ElementType::float32},
                                              {"int8-fp16", Mode::int8, ElementType::float16},
                                              {"fp8-fp16", Mode::fp8, ElementType::float16},
                                              {"int8-bf16", Mode::int8, ElementType::bfloat16},
                                              {"int4-fp16", Mode::int4, ElementType::float16}}};

/// Each backbone of the rules, then a residual block, squeeze-and-excitation, a Concat and a head.
Model backbones() {
  Net n;
  const auto conv = [&](Value x) { return n.conv(x, 32, 32); };
  Value x = n.op("MaxPool", {n.relu(n.conv(n.input({1, 3, 32, 32}), 32, 3))}, halve);
  x = n.relu(n.op("Add", {n.op("Mul", {conv(x), n.weight({32, 1, 1})}), n.weight({32, 1, 1})}));
  x = n.op("MaxPool", {n.relu(n.batch_norm(conv(x), 32))}, halve);
  x = n.batch_norm(conv(x), 32);
  x = n.op("Mul", {x, n.op("Sigmoid", {x})});
  x = n.relu(n.op("Add", {conv(n.relu(conv(x))), x}));
  x = n.op("Conv", {x, n.weight({32, 1, 3, 3})}, {{"group", 32}, {"pads", Ints{1, 1, 1, 1}}});
  const Value squeezed = n.op("Conv", {n.op("GlobalAveragePool", {x}), n.weight({32, 32, 1, 1})});
  x = n.op("Mul", {x, n.op("HardSigmoid", {squeezed})});
  x = n.conv(n.op("Concat", {n.relu(conv(x)), x}, {{"axis", 1}}), 32, 64);
  x = n.op("Resize", {x, {}, n.constant(Tensor::list(Floats{1, 1, 2, 2}))});
  x = n.op("Conv", {x, n.weight({32, 32, 7, 7}), Value{}});
  return n.finish({conv(n.op("ConvTranspose", {x, n.weight({32, 32, 2, 2})}))});
}

/// A masked transformer block.
Model transformer() {
  Net n;
  const auto norm = [&](Value x) {
    return n.op("LayerNormalization", {x, n.constant(noise(n.random, {128}, 0.2F, 1))});
  };
  const Value x = n.input({1, 64, 128});
  const Value normed = norm(x);
  const auto heads = [&](Ints order) {
    const Value split = n.op("Reshape", {n.linear(normed, 128, 128), n.ints({1, 64, 2, 64})});
    return n.op("Transpose", {split}, {{"perm", std::move(order)}});
  };
  const Value hidden = n.op("Less", {n.input({1, 1, 1, 64}, "mask"), n.scalar(0)});
  const Value mask =
      n.op("Where", {hidden, n.scalar(std::numeric_limits<float>::lowest()), n.scalar(0)});
  const Value query = heads({0, 2, 1, 3});
  const Value scores = n.op("Div", {n.op("MatMul", {query, heads({0, 2, 3, 1})}), n.scalar(8)});
  const Value shares = n.op("Softmax", {n.op("Add", {scores, mask})});
  const Value mixed = n.op("Transpose", {n.op("MatMul", {shares, heads({0, 2, 1, 3})})},
                           {{"perm", Ints{0, 2, 1, 3}}});
  const Value joined = n.op("Reshape", {mixed, n.ints({1, 64, 128})});
  const Value sum = n.op("Add", {x, n.linear(joined, 128, 128)});
  return n.finish({n.op("Add", {sum, n.linear(n.relu(n.linear(norm(sum), 128, 256)), 256, 128)})});
}

class Writer {
public:
  explicit Writer(std::filesystem::path folder)
      : folder_(std::move(folder)), list_(folder_ / "cases.tsv") {}

  /// A line has the float model, the result, its setting, the input shapes and the quantized
  /// layers.
  void add(const std::string& name, const Model& model, const std::vector<Feed>& feeds,
           const Setting& setting) {
    Target target = tensorrt();
    target.format().high_precision = setting.rest;
    const Calibrated result = quantize(
        model, OnnxRuntime(), feeds,
        {.target = target, .plan = {.mode = setting.mode}, .min_sqnr = no_floor, .threads = 1});
    const std::string file = name + "." + setting.name + ".onnx";
    save(model, folder_ / (name + ".onnx"));
    save(result.model, folder_ / file);
    list_ << name << ".onnx\t" << file << '\t' << setting.name << '\t';
    for (const Value input : model.graph.inputs()) {
      list_ << to_string(feeds.front().at(input.name()).shape()) << ';';
    }
    for (const Node node : result.model.graph.nodes()) {
      using dequantized = pattern::op<"DequantizeLinear">;
      if (match<
              pattern::all_of<pattern::linear_op, pattern::any_op<pattern::input<1, dequantized>>>>(
              node)) {
        list_ << '\t' << node.op().type() << ' ' << node.name();
      }
    }
    list_ << '\n';
  }

private:
  std::filesystem::path folder_;
  std::ofstream list_;
};

void write(const std::filesystem::path& demo, Writer writer, unsigned first, unsigned count) {
  const Model fashion = load(demo / "fashion.onnx");
  const Feed picture = first_sample(fashion, OnnxRuntime(), SampleFiles(demo / "calibration.npy"));
  const Model convs = backbones();
  const Model block = transformer();
  for (const Setting& setting : settings) {
    writer.add("demo", fashion, {picture}, setting);
    writer.add("backbones", convs, random_feeds(convs), setting);
    writer.add("transformer", block, random_feeds(block), setting);
  }
  for (unsigned seed = first; seed < first + count; ++seed) {
    const random_graphs::Specimen specimen = random_graphs::generate(seed, 21);
    Model model;
    try {
      model = from_proto(specimen.model);
      OnnxRuntime().open(model, {}).run(specimen.feeds.front());
    } catch (const Error&) {
      continue; // A few are not valid.
    }
    const std::string name = "random" + std::to_string(seed);
    writer.add(name, model, specimen.feeds, settings[0]);
    writer.add(name, model, specimen.feeds, settings[1 + seed % 2]);
  }
}

} // namespace
} // namespace qfuse::testing::engine_cases

int main(int argc, char** argv) {
  namespace cases = qfuse::testing::engine_cases;
  const std::vector<std::string> words(argv, argv + argc);
  try {
    cases::write(words.at(1), cases::Writer(words.at(2)),
                 static_cast<unsigned>(std::stoul(words.at(3))),
                 static_cast<unsigned>(std::stoul(words.at(4))));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "qfuse-engine-cases: " << error.what() << '\n';
    return 1;
  }
}
