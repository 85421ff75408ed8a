// Whether the types around an edit are known, and are those that the operators' definitions allow.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/model/onnx.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

inline bool allows(const onnx::OpSchema::FormalParameter& formal, ElementType element) {
  const std::string wide = element == ElementType::float64 ? "double" : to_string(element);
  const std::string name = "tensor(" + (element == ElementType::float32 ? "float" : wide) + ")";
  return std::any_of(formal.GetTypes().begin(), formal.GetTypes().end(),
                     [&](const std::string* type) { return *type == name; });
}

/// What is wrong with the types at one node, or nothing. Types that are not known pass.
inline std::string type_fault(Node node, const onnx::OpSchema& schema) {
  std::map<std::string_view, ElementType> bound;
  std::string fault;
  const auto check = [&](const std::vector<Value>& values, const auto& formals) {
    for (std::size_t port = 0; port < values.size() && !formals.empty(); ++port) {
      const ElementType element = values[port].element_type();
      if (element == ElementType::unknown || !fault.empty()) {
        continue;
      }
      const auto& formal = formals[std::min(port, formals.size() - 1)];
      const ElementType first = bound.emplace(formal.GetTypeStr(), element).first->second;
      if (!allows(formal, element)) {
        fault = describe(node) + " cannot have " + to_string(element) + " as its " +
                in_quotes(formal.GetName()) + " at opset " +
                std::to_string(node.opset(node.op().domain()));
      } else if (formal.GetIsHomogeneous() && first != element) {
        fault = describe(node) + " mixes " + to_string(first) + " and " + to_string(element) +
                ", at its " + in_quotes(formal.GetName());
      }
    }
  };
  check(node.inputs(), schema.inputs());
  check(node.outputs(), schema.outputs());
  return fault;
}

/// The first type error at a node that was edited or reads a new node. After any such node, the
/// producers of graph outputs are checked too, since inference does not change their declared
/// types.
inline std::string type_fault(const Graph& graph) {
  const Storage& storage = storage_of(graph);
  Schemas schemas(storage.opsets);
  bool edited = false;
  for (const Node node : graph.nodes()) {
    bool suspect = Access::vertex(node).edited != Edited::no;
    for (std::size_t port = 0; port < node.input_count(); ++port) {
      suspect = suspect || Access::vertex(node.input(port).producer()).edited == Edited::added;
    }
    edited = edited || suspect;
    if (suspect || (edited && node.output().is_graph_output())) {
      const onnx::OpSchema* schema = schemas[node.op()];
      if (std::string fault = schema == nullptr ? "" : type_fault(node, *schema); !fault.empty()) {
        return fault;
      }
    }
  }
  return {};
}

/// Whether an edit has left a type unknown that inference can find, and that saving needs.
inline bool awaits_inference(const Graph& graph) {
  const Storage& storage = storage_of(graph);
  for (Id id = sink + 1; id < storage.size(); ++id) {
    if (storage.is_live_node(id) && storage.at(id).has_body) {
      for (const Attribute& attribute : storage.at(id).details->attributes) {
        if (attribute.body() != nullptr && awaits_inference(*attribute.body())) {
          return true;
        }
      }
    }
    const Value value = graph[static_cast<ValueId>(id)];
    const Node producer = value.producer();
    const bool is_new =
        Access::vertex(producer).edited == Edited::added && producer.op().is_standard();
    if ((is_new && value.use_count() != 0 && value.element_type() == ElementType::unknown) ||
        (Access::vertex(value).edited != Edited::no && !value.shape())) {
      return true;
    }
  }
  return false;
}

} // namespace qfuse::detail
