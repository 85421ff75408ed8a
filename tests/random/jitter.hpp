// Puts noise into a model wherever a correct rewrite may round differently. How far the outputs
// then move tells what such a rewrite may do to them, also where the graph has a jump or a pole.
#pragma once

#include "random/protos.hpp"

#include <onnx/shape_inference/implementation.h>

#include <map>
#include <set>
#include <string>
#include <utility>

namespace qfuse::testing::random_graphs {

/// Adds noise to the main graph: up to one step in front of each QuantizeLinear, and up to
/// `level` times a tensor's largest magnitude around layers and in front of jumps and pools.
/// With `everywhere`, it also goes in front of every other operator.
class Jitter {
public:
  static onnx::ModelProto applied(onnx::ModelProto model, float level, bool everywhere, int seed) {
    onnx::shape_inference::InferShapes(model);
    Jitter jitter(*model.mutable_graph(), level, seed);
    jitter.everywhere_ = everywhere;
    const auto nodes = model.graph().node();
    model.mutable_graph()->clear_node();
    model.mutable_graph()->clear_value_info();
    for (const onnx::NodeProto& node : nodes) {
      jitter.copy(node);
    }
    return model;
  }

private:
  Jitter(onnx::GraphProto& graph, float level, int seed)
      : graph_(&graph), level_(level), count_(seed * 1000) {
    for (const auto* infos : {&graph.input(), &graph.value_info(), &graph.output()}) {
      for (const auto& info : *infos) {
        types_[info.name()] = static_cast<ElementType>(info.type().tensor_type().elem_type());
      }
    }
    for (const auto& input : graph.input()) {
      varying_.insert(input.name());
    }
  }

  void copy(onnx::NodeProto node) {
    static const std::set<std::string> sums = {"Conv",
                                               "ConvTranspose",
                                               "Gemm",
                                               "MatMul",
                                               "AveragePool",
                                               "GlobalAveragePool",
                                               "BatchNormalization"};
    static const std::set<std::string> jumps = {
        "Floor",           "Ceil",    "Round",  "Sign",   "Cast",    "Shrink",
        "ThresholdedRelu", "Hardmax", "ArgMax", "ArgMin", "Greater", "GreaterOrEqual",
        "LessOrEqual",     "Less",    "MaxPool"};
    const std::string op = node.op_type();
    bool varies = op == "If" || op == "Loop" || op == "Scan";
    for (std::string& input : *node.mutable_input()) {
      varies = varies || varying_.contains(input);
      if (is_activation(input) && op == "QuantizeLinear") {
        input = noisy(input, add("Cast", {node.input(1)}, {{"to", ElementType::float32}}));
      } else if (is_activation(input) && (everywhere_ || sums.contains(op) || jumps.contains(op))) {
        input = noisy(input, amplitude(input));
      }
    }
    if (varies && op != "Shape" && op != "Size") {
      varying_.insert(node.output().begin(), node.output().end());
    }
    const std::string result = node.output(0);
    if (!sums.contains(op) || !is_activation(result)) {
      *graph_->add_node() = node;
      return;
    }
    const std::string clean = result + "/clean";
    node.set_output(0, clean);
    types_[clean] = types_[result];
    *graph_->add_node() = node;
    const std::string moved = noisy(clean, amplitude(clean));
    *graph_->add_node() = node_proto("Identity", {moved}, {result});
  }

  [[nodiscard]] bool is_activation(const std::string& name) const {
    const auto type = types_.find(name);
    return varying_.contains(name) && type != types_.end() && detail::is_floating(type->second);
  }

  std::string add(const std::string& op, const std::vector<std::string>& inputs,
                  const Settings& settings = {}) {
    const std::string name = "jitter" + std::to_string(++count_);
    *graph_->add_node() = node_proto(op, inputs, {name}, settings);
    return name;
  }

  std::string number(float value) {
    return add("Constant", {}, {{"value", Tensor::scalar(value)}});
  }

  std::string amplitude(const std::string& value) {
    const std::string wide = add("Cast", {value}, {{"to", ElementType::float32}});
    return add("Mul", {add("ReduceMax", {add("Abs", {wide})}, {{"keepdims", 0}}), number(level_)});
  }

  /// The noise is a fast wave, since the runtime has no random operators at the newest opsets.
  std::string noisy(const std::string& value, const std::string& size) {
    const std::string wide = add("Cast", {value}, {{"to", ElementType::float32}});
    const auto phase = static_cast<float>(count_);
    const std::string angle = add("Mul", {wide, number(1000 + phase)});
    const std::string unit = add("Sin", {add("Add", {angle, number(phase)})});
    return add("Cast", {add("Add", {wide, add("Mul", {unit, size})})}, {{"to", types_[value]}});
  }

  onnx::GraphProto* graph_;
  float level_;
  bool everywhere_ = false;
  int count_;
  std::map<std::string, ElementType> types_;
  /// Values that depend on the contents of the inputs, unlike weights and shapes.
  std::set<std::string> varying_;
};

} // namespace qfuse::testing::random_graphs
