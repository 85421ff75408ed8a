// The local functions of a file: which node calls which, and each one's body as a GraphProto.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/validation.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Visits the nodes of a GraphProto or a FunctionProto, each before those of its bodies.
template <Message M, class Visit>
  requires std::is_class_v<Visit>
void each_node_proto(M& owner, const Visit& visit) {
  for (onnx::NodeProto& node : *owner.mutable_node()) {
    visit(node);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) {
        each_node_proto(*attribute.mutable_g(), visit);
      }
    }
  }
}

/// The same for a Graph.
template <std::invocable<Node> Visit>
void each_nested_node(const Graph& graph, const Visit& visit) {
  for (const Id id : live_nodes(storage_of(graph))) {
    const Node node = graph[static_cast<NodeId>(id)];
    visit(node);
    for (const Attribute& attribute : node.attributes()) {
      if (attribute.body() != nullptr) {
        each_nested_node(*attribute.body(), visit);
      }
    }
  }
}

/// Only newer versions of onnx have overloads.
template <Message M> std::string overload_of([[maybe_unused]] const M& message) {
  if constexpr (requires { message.overload(); }) {
    return message.overload();
  } else {
    return {};
  }
}

inline std::string plain_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

inline Opsets imports_of(const onnx::FunctionProto& function) {
  Opsets opsets;
  for (const auto& entry : function.opset_import()) {
    opsets[plain_domain(entry.domain())] = entry.version();
  }
  return opsets;
}

/// A function's nodes as a graph whose inputs and outputs have no types.
template <std::same_as<onnx::FunctionProto> F> onnx::GraphProto graph_of(const F& function) {
  onnx::GraphProto graph;
  *graph.mutable_node() = function.node();
  for (const std::string& name : function.input()) {
    graph.add_input()->set_name(name);
  }
  for (const std::string& name : function.output()) {
    graph.add_output()->set_name(name);
  }
  if constexpr (requires { function.value_info(); }) {
    *graph.mutable_value_info() = function.value_info();
  }
  return graph;
}

/// onnx 1.12 fails on a call that leaves an input out. So the model that it is given for inference
/// lacks the functions of such calls, which it then takes for unknown operators.
inline void drop_functions_with_absent_inputs(onnx::ModelProto& model) {
  std::map<std::pair<std::string, std::string>, std::ptrdiff_t> fewest;
  const auto note = [&](const onnx::NodeProto& node) {
    const auto given =
        std::find(node.input().begin(), node.input().end(), "") - node.input().begin();
    std::ptrdiff_t& known =
        fewest.try_emplace({node.domain(), node.op_type()}, given).first->second;
    known = std::min<std::ptrdiff_t>(known, given);
  };
  each_node_proto(*model.mutable_graph(), note);
  auto& functions = *model.mutable_functions();
  for (onnx::FunctionProto& function : functions) {
    each_node_proto(function, note);
  }
  const auto lacks_input = [&](const onnx::FunctionProto& function) {
    const auto found = fewest.find({function.domain(), function.name()});
    return found != fewest.end() && found->second < function.input_size();
  };
  functions.erase(std::remove_if(functions.begin(), functions.end(), lacks_input), functions.end());
}

class FunctionTable {
public:
  using Index = std::optional<std::size_t>;

  explicit FunctionTable(const Model& model)
      : file(parsed<onnx::ModelProto>(model.envelope.unparsed)) {
    for (std::size_t index = 0; index < size(); ++index) {
      const onnx::FunctionProto& function = at(index);
      indices_.emplace(
          Key{Op::named(function.domain(), function.name()).name(), overload_of(function)}, index);
    }
  }

  /// The ModelProto without its graph.
  onnx::ModelProto file;

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(file.functions_size()); }

  onnx::FunctionProto& at(std::size_t index) {
    return *file.mutable_functions(static_cast<int>(index));
  }

  /// The function that a node with this operator and these other fields calls.
  [[nodiscard]] Index find(Op op, const onnx::NodeProto& fields) const {
    const auto found = indices_.find({std::string(op.name()), overload_of(fields)});
    return found == indices_.end() || op.is_standard() ? Index() : found->second;
  }

  [[nodiscard]] Index find(const onnx::NodeProto& node) const {
    return find(Op::named(node.domain(), node.op_type()), node);
  }

  [[nodiscard]] Index find(Node node) const {
    const Details& details = *Access::vertex(node).details;
    return node.op().is_standard() || details.definition
               ? Index()
               : find(node.op(), parsed<onnx::NodeProto>(details.unparsed));
  }

  /// One entry for each call in a function.
  std::vector<std::size_t> callees(std::size_t index) {
    std::vector<std::size_t> called;
    each_node_proto(at(index), [&](const onnx::NodeProto& node) {
      if (const Index callee = find(node)) {
        called.push_back(*callee);
      }
    });
    return called;
  }

  /// All functions, each before those that it calls.
  std::vector<std::size_t> callers_first() {
    std::vector<std::size_t> callers(size());
    for (std::size_t index = 0; index < size(); ++index) {
      for (const std::size_t callee : callees(index)) {
        ++callers[callee];
      }
    }
    std::vector<std::size_t> order;
    for (std::size_t index = 0; index < size(); ++index) {
      if (callers[index] == 0) {
        order.push_back(index);
      }
    }
    for (std::size_t done = 0; done < order.size(); ++done) {
      for (const std::size_t callee : callees(order[done])) {
        if (--callers[callee] == 0) {
          order.push_back(callee);
        }
      }
    }
    for (std::size_t index = 0; index < size(); ++index) {
      if (callers[index] != 0) {
        throw ModelError("the local function " + in_quotes(at(index).name()) +
                         " is reached by recursion, which ONNX forbids; export the model again");
      }
    }
    return order;
  }

  /// Throws if the calls in a graph stand for more nodes than the limit.
  void refuse_explosion(const Graph& graph) {
    if (size() == 0) {
      return;
    }
    const std::vector<std::size_t> order = callers_first();
    std::vector<double> sizes(size());
    for (auto index = order.rbegin(); index != order.rend(); ++index) {
      each_node_proto(at(*index), [&](const onnx::NodeProto& node) {
        const Index callee = find(node);
        sizes[*index] += 1 + (callee ? sizes[*callee] : 0);
      });
    }
    double total = 0;
    each_nested_node(graph, [&](Node node) {
      const Index callee = find(node);
      total += callee ? sizes[*callee] : 0;
    });
    if (total > limits::called_nodes) {
      throw ModelError("the calls of its local functions stand for more nodes than the limit of " +
                       std::to_string(limits::called_nodes) + "; export repeated work as a Loop");
    }
  }

  /// Why a function's nodes cannot stand in a graph of these opsets; empty if they can.
  std::string opset_conflict(onnx::FunctionProto& function, const Opsets& opsets) const {
    const Opsets own = imports_of(function);
    std::string conflict;
    each_node_proto(function, [&](const onnx::NodeProto& node) {
      const Op op = Op::named(node.domain(), node.op_type());
      const auto inside = own.find(op.domain());
      const auto outside = opsets.find(op.domain());
      if (inside == own.end() || outside == opsets.end() || inside->second == outside->second ||
          op == "Constant" || find(node)) {
        return;
      }
      const onnx::OpSchema* schema = find_schema(op, own);
      if (schema == nullptr || schema != find_schema(op, opsets) ||
          inside->second > newest_opset(inside->first)) {
        conflict = "the local function " + in_quotes(function.name()) + " has " + describe(node) +
                   " at opset " + std::to_string(inside->second) + ", and the model has opset " +
                   std::to_string(outside->second);
      }
    });
    return conflict;
  }

private:
  /// An operator and an overload.
  using Key = std::pair<std::string, std::string>;

  std::map<Key, std::size_t> indices_;
};

} // namespace qfuse::detail
