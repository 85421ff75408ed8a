// Some nodes of a model, run as a model of their own.
#pragma once

#include "qfuse/runtime/probe.hpp"

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace qfuse::detail {

/// Opening one takes time by its own size, and not by the model's.
class Excerpt {
public:
  /// `nodes` come producers first, and make `outputs`. Throws `RunError` if one has a body.
  Excerpt(const std::function<AnySession(const Model&)>& open, const Model& model,
          const std::vector<Node>& nodes, const std::vector<ValueId>& outputs)
      : output_count_(outputs.size()) {
    Model part{Graph(), {model.envelope.unparsed, {}}};
    storage_of(part.graph).opsets = storage_of(model.graph).opsets;
    edit_graph(part.graph, [&](Editor& edit) {
      for (const Node node : nodes) {
        add(edit, node);
      }
      for (const ValueId output : outputs) {
        edit.add_output(copies_.at(output));
      }
    });
    copies_.clear();
    drop_unused_imports(part);
    session_ = open(part);
  }

  /// What the nodes read from outside, but for constants.
  [[nodiscard]] const std::vector<ValueId>& inputs() const { return inputs_; }

  [[nodiscard]] std::vector<Tensor>
  operator()(const std::function<Tensor(ValueId)>& tensor_of) const {
    Feed feed;
    for (const ValueId input : inputs_) {
      feed[name_of(input)] = tensor_of(input);
    }
    return checked_outputs(session_(feed), output_count_);
  }

private:
  static std::string name_of(ValueId id) { return "v" + std::to_string(static_cast<Id>(id)); }

  Value copy_of(Editor& edit, Value value) {
    if (!value) {
      return {};
    }
    Value& copy = copies_[value.id()];
    if (!copy && value.constant() != nullptr) {
      copy = edit.add_constant(*value.constant(), name_of(value.id()));
    } else if (!copy) {
      if (value.element_type() == ElementType::unknown) {
        throw RunError(in_quotes(value.name()) + " is not known to be a tensor");
      }
      copy = edit.add_input(name_of(value.id()), {value.element_type()});
      inputs_.push_back(value.id());
    }
    return copy;
  }

  void add(Editor& edit, Node node) {
    if (has_body(node)) {
      throw RunError(describe(node) + " cannot run apart from its model");
    }
    std::vector<Value> inputs = node.inputs();
    for (Value& input : inputs) {
      input = copy_of(edit, input);
    }
    const Node copy = edit.add_node(node.op(), inputs, node.output_count(), node.attributes());
    for (std::size_t port = 0; port < node.output_count(); ++port) {
      if (const Value output = node.output(port)) {
        edit.rename(copy.output(port), name_of(output.id()));
        edit.set_type(copy.output(port), {output.element_type()});
        copies_[output.id()] = copy.output(port);
      }
    }
  }

  std::size_t output_count_;
  std::map<ValueId, Value> copies_;
  std::vector<ValueId> inputs_;
  AnySession session_;
};

} // namespace qfuse::detail
