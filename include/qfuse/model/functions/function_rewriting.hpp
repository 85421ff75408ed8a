// Changes the bodies of local functions: each becomes a model of its own, and is written back.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/files/save.hpp"
#include "qfuse/model/functions/function_table.hpp"
#include "qfuse/rewrite/report.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// What a node computes may depend on the call. A rule would take an attribute that it cannot read
/// for its default, so such a node is given to rules as an operator of this domain, which no
/// pattern names.
inline constexpr std::string_view unbound_domain = "qfuse.unbound";

/// The importer keeps an attribute of no type as bytes, so a reference's type is parked in `i`.
inline void hide_if_unbound(onnx::NodeProto& node, const std::set<std::string>& optional_inputs) {
  bool unbound =
      std::any_of(node.input().begin(), node.input().end(),
                  [&](const std::string& name) { return optional_inputs.contains(name); });
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (!attribute.ref_attr_name().empty()) {
      attribute.set_i(attribute.type());
      attribute.clear_type();
      unbound = true;
    }
  }
  if (unbound) {
    node.set_op_type(node.domain() + "/" + node.op_type());
    node.set_domain(std::string(unbound_domain));
  }
}

/// The operator that a node had before it was hidden.
inline Op revealed(Op op) {
  const std::size_t border = op.type().rfind('/');
  return op.domain() == unbound_domain
             ? Op::named(op.type().substr(0, border), op.type().substr(border + 1))
             : op;
}

inline void reveal(onnx::NodeProto& node) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (!attribute.ref_attr_name().empty()) {
      attribute.set_type(static_cast<onnx::AttributeProto::AttributeType>(attribute.i()));
      attribute.clear_i();
    }
  }
  if (node.domain() == unbound_domain) {
    const Op op = revealed(Op::named(node.domain(), node.op_type()));
    node.set_domain(std::string(op.domain()));
    node.set_op_type(std::string(op.type()));
  }
}

/// What holds of both types.
inline Type common_type(Type a, const Type& b) {
  if (a.element != b.element) {
    return {};
  }
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) {
    return {a.element};
  }
  std::transform(a.shape->begin(), a.shape->end(), b.shape->begin(), a.shape->begin(),
                 [](std::int64_t x, std::int64_t y) { return x == y ? x : dynamic; });
  return a;
}

/// A function has no initializers, so they become Constant nodes.
template <std::same_as<onnx::FunctionProto> F> void set_body(F& function, onnx::GraphProto& graph) {
  function.clear_node();
  const auto add_constant = [&](const std::string& name) -> onnx::AttributeProto& {
    onnx::NodeProto& node = *function.add_node();
    node.set_op_type("Constant");
    node.add_output(name);
    return *node.add_attribute();
  };
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
    onnx::AttributeProto& value = add_constant(tensor.name());
    value.set_name("value");
    value.set_type(onnx::AttributeProto::TENSOR);
    *value.mutable_t() = std::move(tensor);
  }
  for (onnx::SparseTensorProto& tensor : *graph.mutable_sparse_initializer()) {
    onnx::AttributeProto& value = add_constant(tensor.values().name());
    value.set_name("sparse_value");
    value.set_type(onnx::AttributeProto::SPARSE_TENSOR);
    *value.mutable_sparse_tensor() = std::move(tensor);
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    *function.add_node() = std::move(node);
  }
  if constexpr (requires { function.value_info(); }) {
    *function.mutable_value_info() = graph.value_info();
  }
  each_node_proto(function, [](onnx::NodeProto& node) { reveal(node); });
}

class FunctionRewriter {
public:
  FunctionRewriter(Model& model, FunctionTable& functions)
      : model_(&model), functions_(&functions), parameters_(functions.size()) {}

  RewriteReport run(const std::function<RewriteReport(Graph&)>& change) && {
    RewriteReport report;
    note_calls(model_->graph, {});
    for (const std::size_t index : functions_->callers_first()) {
      const std::set<std::string> optional = optional_inputs(index);
      Model body = open(index, optional);
      note_calls(body.graph, optional);
      RewriteReport found = change(body.graph);
      if (found.total() != 0) {
        infer_shapes(body);
        note_calls(body.graph, optional);
        if (const std::string conflict = store(index, body); !conflict.empty()) {
          for (const auto& fired : std::exchange(found.fired, {})) {
            found.refused[fired.first] = conflict;
          }
        }
      }
      report += found;
    }
    return report;
  }

private:
  /// What the calls of a function pass for one of its inputs.
  struct Parameter {
    /// Nothing until a call passes a value.
    std::optional<Type> type;
    bool optional = false;
  };

  void note_calls(const Graph& graph, const std::set<std::string>& optional) {
    each_nested_node(graph, [&](Node call) {
      const Vertex& vertex = Access::vertex(call);
      if (call.op().is_standard()) {
        return;
      }
      const auto callee =
          functions_->find(revealed(call.op()), parsed<onnx::NodeProto>(vertex.details->unparsed));
      if (!callee) {
        return;
      }
      std::vector<Parameter>& parameters = parameters_[*callee];
      parameters.resize(static_cast<std::size_t>(functions_->at(*callee).input_size()));
      for (std::size_t port = 0; port < parameters.size(); ++port) {
        const Value input = call.input(port);
        Parameter& known = parameters[port];
        known.optional = known.optional || !input || optional.contains(input.name());
        if (input) {
          known.type = common_type(known.type.value_or(input.type()), input.type());
        }
      }
    });
  }

  std::set<std::string> optional_inputs(std::size_t index) {
    std::set<std::string> names;
    for (std::size_t port = 0; port < parameters_[index].size(); ++port) {
      if (parameters_[index][port].optional) {
        names.insert(functions_->at(index).input(static_cast<int>(port)));
      }
    }
    return names;
  }

  Model open(std::size_t index, const std::set<std::string>& optional) {
    const onnx::FunctionProto& function = functions_->at(index);
    onnx::ModelProto proto = functions_->file;
    Opsets opsets = imports_of(function);
    opsets.insert(storage_of(model_->graph).opsets.begin(), storage_of(model_->graph).opsets.end());
    for (const auto& [domain, version] : opsets) {
      auto& entry = *proto.add_opset_import();
      entry.set_domain(domain);
      entry.set_version(version);
    }
    onnx::GraphProto& graph = *proto.mutable_graph() = graph_of(function);
    each_node_proto(graph, [&](onnx::NodeProto& node) { hide_if_unbound(node, optional); });
    auto input = graph.mutable_input()->begin();
    for (const Parameter& parameter : parameters_[index]) {
      if (parameter.type && parameter.type->element != ElementType::unknown) {
        write_type(*parameter.type, *input->mutable_type());
      }
      ++input;
    }
    try {
      Model body = from_proto(std::move(proto));
      // The calls fix a function's inputs and outputs, as a Loop does for its body.
      storage_of(body.graph).is_body = true;
      return body;
    } catch (const ModelError& error) {
      throw ModelError("in the local function " + in_quotes(function.name()) + ", " + error.what());
    }
  }

  /// Returns why the function has to stay as it was, if it does.
  std::string store(std::size_t index, const Model& body) {
    Exporter exported = export_model(body);
    for (const auto& [proto, tensor] : exported.pending) {
      write_data(*tensor, *proto);
    }
    onnx::FunctionProto function = functions_->at(index);
    set_body(function, *exported.proto.mutable_graph());
    std::set<std::string> missing;
    const Opsets own = imports_of(function);
    each_node_proto(function, [&](const onnx::NodeProto& node) {
      if (!own.contains(plain_domain(node.domain()))) {
        missing.insert(plain_domain(node.domain()));
      }
    });
    Opsets opsets = storage_of(model_->graph).opsets;
    for (const auto& entry : exported.proto.opset_import()) {
      if (missing.contains(entry.domain())) {
        *function.add_opset_import() = entry;
        opsets.emplace(entry.domain(), entry.version());
      }
    }
    if (std::string conflict = functions_->opset_conflict(function, opsets); !conflict.empty()) {
      return conflict;
    }
    // The functions that the rules outlined come after the file's.
    std::vector<onnx::FunctionProto> outlined(exported.proto.functions().begin() +
                                                  functions_->file.functions_size(),
                                              exported.proto.functions().end());
    const auto is_hidden = [](const auto& item) { return item.domain() == unbound_domain; };
    for (onnx::FunctionProto& added : outlined) {
      if (std::any_of(added.node().begin(), added.node().end(), is_hidden)) {
        return "a node that depends on the call cannot move into another function";
      }
      auto& imports = *added.mutable_opset_import();
      imports.erase(std::remove_if(imports.begin(), imports.end(), is_hidden), imports.end());
    }
    functions_->at(index) = std::move(function);
    functions_->file.mutable_functions()->Add(outlined.begin(), outlined.end());
    storage_of(model_->graph).opsets = std::move(opsets);
    model_->envelope.unparsed = functions_->file.SerializeAsString();
    return {};
  }

  Model* model_;
  FunctionTable* functions_;
  /// By function. Empty for one that nothing calls.
  std::vector<std::vector<Parameter>> parameters_;
};

} // namespace qfuse::detail
