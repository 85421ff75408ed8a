// Replaces calls of local functions by their nodes.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/functions/function_table.hpp"
#include "qfuse/model/importer.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/report.hpp"
#include "qfuse/rewrite/splice.hpp"
#include "qfuse/support/progress.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline bool has_outlined_call(const Graph& graph) {
  bool any = false;
  each_nested_node(graph,
                   [&](Node node) { any = any || Access::vertex(node).details->definition; });
  return any;
}

/// The attributes of a call, with the defaults that newer versions of onnx let a function have.
template <std::same_as<onnx::FunctionProto> F>
std::map<std::string, onnx::AttributeProto> arguments_of(Node call,
                                                         [[maybe_unused]] const F& function) {
  std::map<std::string, onnx::AttributeProto> arguments;
  for (const Attribute& attribute : call.attributes()) {
    write_attribute(attribute, arguments[attribute.name()]);
  }
  if constexpr (requires { function.attribute_proto(); }) {
    for (const onnx::AttributeProto& preset : function.attribute_proto()) {
      arguments.emplace(preset.name(), preset);
    }
  }
  return arguments;
}

/// A function's body as one call runs it. A reference to an attribute that has no value is dropped.
inline onnx::GraphProto bound_body(Node call, const onnx::FunctionProto& function) {
  if (std::cmp_greater(Access::vertex(call).present, function.input_size()) ||
      std::cmp_greater(call.output_count(), function.output_size())) {
    throw ModelError("it has more inputs or outputs than its function");
  }
  std::set<std::string> absent;
  for (int port = 0; port < function.input_size(); ++port) {
    if (!call.input(static_cast<std::size_t>(port))) {
      absent.insert(function.input(port));
    }
  }
  const auto arguments = arguments_of(call, function);
  onnx::GraphProto body = graph_of(function);
  each_node_proto(body, [&](onnx::NodeProto& node) {
    for (std::string& input : *node.mutable_input()) {
      input = absent.contains(input) ? "" : input;
    }
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> given;
    given.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attribute : given) {
      if (attribute.ref_attr_name().empty()) {
        *node.add_attribute() = std::move(attribute);
      } else if (const auto bound = arguments.find(attribute.ref_attr_name());
                 bound != arguments.end()) {
        (*node.add_attribute() = bound->second).set_name(attribute.name());
      }
    }
  });
  // One name for an extent would claim that it is the same in every call.
  for (onnx::ValueInfoProto& info : *body.mutable_value_info()) {
    if (info.type().tensor_type().has_shape()) {
      for (auto& dim :
           *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
        dim.clear_dim_param();
      }
    }
  }
  return body;
}

class Inliner {
public:
  explicit Inliner(FunctionTable& functions) : functions_(&functions) {}

  /// If this throws, the model is of no more use.
  RewriteReport run(Model& model) && {
    order_ = functions_->callers_first();
    import_opsets(model.graph);
    inline_calls(model.graph, 0);
    drop_uncalled(model);
    if (report_.total() != 0) {
      infer_shapes(model);
    }
    return std::move(report_);
  }

private:
  static constexpr const char* rule_name = "inline-function";

  /// Gives the model the domains that only its functions import. A graph of nothing but calls need
  /// not import the default domain either, so it takes the functions' version of that.
  void import_opsets(Graph& graph) {
    Opsets& opsets = storage_of(graph).opsets;
    bool has_standard_node = false;
    each_nested_node(graph, [&](Node node) {
      has_standard_node = has_standard_node || !functions_->find(node);
    });
    for (const std::size_t index : order_) {
      for (const auto& [domain, version] : imports_of(functions_->at(index))) {
        const std::int64_t newest = newest_opset(domain);
        std::int64_t& imported =
            opsets.emplace(domain, newest == 0 ? version : std::min(version, newest)).first->second;
        if (domain.empty() && !has_standard_node && version <= newest) {
          imported = std::max(imported, version);
        }
      }
    }
    for (std::size_t index = 0; index < functions_->size(); ++index) {
      conflicts_.push_back(functions_->opset_conflict(functions_->at(index), opsets));
    }
  }

  /// The nodes that a call leaves get higher ids, so the same sweep reaches the calls among them.
  bool inline_calls(Graph& graph, std::size_t depth) {
    if (depth > limits::body_depth) {
      throw ModelError("inlining the local functions would nest subgraphs more than " +
                       std::to_string(limits::body_depth) + " deep; leave them as functions");
    }
    bool changed = false;
    Transaction edit(graph);
    for (Id id = sink + 1; id < graph.id_limit(); ++id) {
      if (const Node node = graph[static_cast<NodeId>(id)]) {
        edit.work_at(node);
        const auto within = [&](Graph& body) { return inline_calls(body, depth + 1); };
        changed = inline_call(edit, node) || change_bodies(edit, node, within) || changed;
        edit.commit();
      }
    }
    spread_ranks(storage_of(graph));
    return changed;
  }

  bool inline_call(Transaction& edit, Node call) {
    const Body outlined = Access::vertex(call).details->definition;
    const auto callee = functions_->find(call);
    if (!outlined && !callee) {
      return false;
    }
    if (callee && (has_body(call) || !conflicts_[*callee].empty())) {
      report_.refused[rule_name] =
          has_body(call) ? describe(call) + " passes a graph to its function" : conflicts_[*callee];
      return false;
    }
    Interruptible::poll();
    if (!may_fire(rule_name, describe(call))) {
      return false;
    }
    try {
      const std::string prefix = label(call) + "/";
      if (outlined) {
        splice(edit, call, *outlined, prefix);
      } else {
        onnx::GraphProto body = bound_body(call, functions_->at(*callee));
        splice(edit, call, Importer(storage_of(edit.graph()).opsets, tensors_).read(body), prefix);
      }
    } catch (const Error& error) {
      throw ModelError("cannot inline " + describe(call) + ": " + error.what());
    }
    ++report_.fired[rule_name];
    return true;
  }

  /// Also drops the import of a domain that only held such functions.
  void drop_uncalled(Model& model) {
    std::vector<bool> called(functions_->size());
    std::set<std::string, std::less<>> used{""};
    each_nested_node(model.graph, [&](Node node) {
      used.emplace(node.op().domain());
      if (const auto callee = functions_->find(node)) {
        called[*callee] = true;
      }
    });
    for (const std::size_t index : order_) {
      if (called[index]) {
        for (const std::size_t callee : functions_->callees(index)) {
          called[callee] = true;
        }
        each_node_proto(functions_->at(index),
                        [&](const onnx::NodeProto& node) { used.insert(node.domain()); });
      }
    }
    google::protobuf::RepeatedPtrField<onnx::FunctionProto> all;
    all.Swap(functions_->file.mutable_functions());
    auto is_called = called.begin();
    for (onnx::FunctionProto& function : all) {
      if (*is_called++) {
        *functions_->file.add_functions() = std::move(function);
      } else if (!used.contains(function.domain())) {
        storage_of(model.graph).opsets.erase(function.domain());
      }
    }
    model.envelope.unparsed = functions_->file.SerializeAsString();
  }

  FunctionTable* functions_;
  std::vector<std::size_t> order_;
  /// By function, why it cannot be inlined.
  std::vector<std::string> conflicts_;
  TensorReader tensors_;
  RewriteReport report_;
};

} // namespace qfuse::detail
