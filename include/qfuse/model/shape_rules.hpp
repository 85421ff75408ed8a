// Lets onnx's inference ask the user for the types of custom operators.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/model/onnx.hpp"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <string>
#include <vector>

namespace qfuse::detail {

/// onnx's operators, and one more for each shape rule of a model.
class SchemasWithRules : public onnx::ISchemaRegistry {
public:
  /// Inference does not tell a schema which node it is at, so each gets its index as an attribute.
  SchemasWithRules(const Model& model, onnx::GraphProto& exported)
      : rules_(&model.envelope.shape_rules) {
    if (!rules_->empty()) {
      number_nodes(model.graph, exported);
      schema_.TypeAndShapeInferenceFunction([this](onnx::InferenceContext& at) { infer(at); });
    }
  }
  SchemasWithRules(const SchemasWithRules&) = delete;
  SchemasWithRules& operator=(const SchemasWithRules&) = delete;

  [[nodiscard]] const onnx::OpSchema* GetSchema(const std::string& type, const int version,
                                                const std::string& domain) const override {
    const bool has_rule = !rules_->empty() && rules_->contains(Op::named(domain, type).name());
    // Before opset 11, onnx takes an extent that one branch of an If has for that of both.
    // Runtimes do not hold a model to that. It also skips the axes of a Squeeze that are out of
    // order.
    const int least = (type == "If" || type == "Squeeze") && domain.empty() ? 11 : 1;
    return has_rule ? &schema_
                    : schema_registry().GetSchema(type, std::max(version, least), domain);
  }

  /// onnx swallows what an inference function throws.
  void rethrow() const {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
  }

private:
  static constexpr const char* index_name = "qfuse.node";

  void number_nodes(const Graph& graph, onnx::GraphProto& exported) {
    auto written = exported.mutable_node()->begin();
    for (const Node node : graph.nodes()) {
      auto source = written->mutable_attribute()->begin();
      for (const Attribute& attribute : node.attributes()) {
        if (attribute.body() != nullptr) {
          number_nodes(*attribute.body(), *source->mutable_g());
        }
        ++source;
      }
      if (rules_->contains(node.op().name())) {
        onnx::AttributeProto& index = *written->add_attribute();
        index.set_name(index_name);
        index.set_type(onnx::AttributeProto::INT);
        index.set_i(std::ssize(nodes_));
        nodes_.push_back(node);
      }
      ++written;
    }
  }

  void infer(onnx::InferenceContext& at) {
    // A node in a local function has no index.
    const onnx::AttributeProto* index = at.getAttribute(index_name);
    if (index == nullptr || failure_) {
      return;
    }
    const Node node = nodes_[static_cast<std::size_t>(index->i())];
    std::vector<Type> inputs;
    for (std::size_t port = 0; port < at.getNumInputs(); ++port) {
      const onnx::TypeProto* type = at.getInputType(port);
      inputs.push_back(type == nullptr ? Type{} : read_type(*type));
    }
    try {
      const std::vector<Type> outputs = rules_->find(node.op().name())->second(node, inputs);
      for (std::size_t port = 0; port < std::min(outputs.size(), at.getNumOutputs()); ++port) {
        if (outputs[port].element != ElementType::unknown) {
          write_type(outputs[port], *at.getOutputType(port));
        }
      }
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  const decltype(Envelope::shape_rules)* rules_;
  onnx::OpSchema schema_;
  std::vector<Node> nodes_;
  std::exception_ptr failure_;
};

} // namespace qfuse::detail
