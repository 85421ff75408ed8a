// Builds small models with seeded weights, and samples for them.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/qfuse.hpp"
#include "qfuse/rewrite/transaction.hpp"

#include <cmath>
#include <random>
#include <string>
#include <vector>

namespace qfuse::testing {

inline const Attributes same_3x3 = {{"kernel_shape", Ints{3, 3}}, {"pads", Ints{1, 1, 1, 1}}};
inline const Attributes halve = {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}};

/// Normal noise that is the same with every standard library.
inline Tensor noise(std::mt19937& random, const Shape& shape, float spread = 1, float centre = 0) {
  std::vector<float> elements(static_cast<std::size_t>(detail::element_count(shape).value()));
  for (float& element : elements) {
    float sum = -1.5F;
    for (int i = 0; i < 3; ++i) {
      sum += static_cast<float>(random() >> 8U) * 0x1p-24F;
    }
    element = centre + 2 * sum * spread;
  }
  return {shape, std::move(elements)};
}

/// Nodes are named "Conv1", "Relu2" and so on, and their outputs "conv1", "relu2".
class Net {
public:
  explicit Net(std::int64_t opset = 17, unsigned seed = 1) : random(seed), model_{Graph(opset)} {}

  std::mt19937 random;

  Editor& edit() { return edit_; }

  Value input(const Shape& shape = {1, 16, 8, 8}, const std::string& name = "x",
              ElementType type = ElementType::float32) {
    return edit_.add_input(name, {type, shape});
  }

  Value constant(Tensor tensor) {
    return edit_.add_constant(std::move(tensor), "c" + std::to_string(++constants_));
  }
  Value scalar(float number) { return constant(Tensor::scalar(number)); }
  Value ints(Ints numbers) { return constant(Tensor::list(std::move(numbers))); }

  /// Scaled so that a layer with this weight keeps about unit variance.
  Value weight(const Shape& shape) {
    const std::int64_t count = detail::element_count(shape).value();
    const std::int64_t fan_in = shape.size() > 2 ? count / shape[0] : shape[0];
    return constant(noise(random, shape, 1 / std::sqrt(static_cast<float>(fan_in))));
  }

  Node node(Op op, const std::vector<Value>& inputs, std::size_t outputs,
            Attributes attributes = {}) {
    const Node added = edit_.add_node(op, inputs, outputs, std::move(attributes));
    std::string name = std::string(op.type()) + std::to_string(++nodes_);
    edit_.rename(added, name);
    name[0] = static_cast<char>(name[0] | 0x20);
    for (std::size_t port = 0; port < outputs; ++port) {
      edit_.rename(added.output(port), port == 0 ? name : name + "." + std::to_string(port));
    }
    return added;
  }

  Value op(Op op, const std::vector<Value>& inputs, Attributes attributes = {}) {
    return node(op, inputs, 1, std::move(attributes)).output();
  }

  Value conv(Value x, std::int64_t out = 16, std::int64_t in = 16) {
    return op("Conv", {x, weight({out, in, 3, 3}), weight({out})}, same_3x3);
  }
  Value relu(Value x) { return op("Relu", {x}); }
  Value linear(Value x, std::int64_t in = 32, std::int64_t out = 32) {
    return op("MatMul", {x, weight({in, out})});
  }
  Value batch_norm(Value x, std::int64_t channels = 16) {
    const auto near_one = [&] { return constant(noise(random, {channels}, 0.2F, 1)); };
    return op("BatchNormalization",
              {x, near_one(), weight({channels}), weight({channels}), near_one()},
              {{"epsilon", 0.1}});
  }

  /// Drops what the outputs do not need, and infers shapes. Handles stay usable: their ids hold in
  /// the model.
  Model finish(const std::vector<Value>& outputs) {
    for (const Value output : outputs) {
      edit_.add_output(output);
    }
    edit_.commit();
    infer_shapes(model_);
    return model_;
  }

private:
  Model model_;
  detail::Transaction edit_{model_.graph};
  int nodes_ = 0;
  int constants_ = 0;
};

/// Noise for each input of a model. A dynamic extent is 1.
inline std::vector<Feed> random_feeds(const Model& model, std::size_t count = 4,
                                      unsigned seed = 7) {
  std::mt19937 random(seed);
  std::vector<Feed> feeds(count);
  for (Feed& feed : feeds) {
    for (const Value input : model.graph.inputs()) {
      Shape shape = input.shape().value();
      std::replace(shape.begin(), shape.end(), dynamic, std::int64_t{1});
      feed[input.name()] = noise(random, shape).cast(input.element_type());
    }
  }
  return feeds;
}

inline std::size_t count(const Model& model, Op op) {
  const auto nodes = model.graph.nodes();
  return static_cast<std::size_t>(
      std::count_if(nodes.begin(), nodes.end(), [&](Node node) { return node.is(op); }));
}

/// The node with a name, or null.
inline Node node_named(const Model& model, const std::string& name) {
  const auto nodes = model.graph.nodes();
  const auto found =
      std::find_if(nodes.begin(), nodes.end(), [&](Node node) { return node.name() == name; });
  return found == nodes.end() ? Node{} : *found;
}

} // namespace qfuse::testing
