// Types and shapes, from onnx's inference on a copy of the model that has no weights.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/exporter.hpp"
#include "qfuse/model/functions/function_table.hpp"
#include "qfuse/model/inference_parts.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/shape_rules.hpp"
#include "qfuse/support/progress.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Adds to `known` what `found` knows. Where they disagree, `found` is right.
inline void refine(Type& known, Type found) {
  if (found.element == ElementType::unknown) {
    return;
  }
  if (!found.shape) {
    found.shape = std::move(known.shape);
  } else if (known.shape && known.shape->size() == found.shape->size()) {
    std::transform(found.shape->begin(), found.shape->end(), known.shape->begin(),
                   found.shape->begin(),
                   [](auto now, auto before) { return now == dynamic ? before : now; });
  }
  known = std::move(found);
}

/// Inference stops at an operator that onnx does not know. After it, element types are still
/// propagated between the inputs and outputs of a node that share a type constraint.
inline void unify_element_types(Storage& graph, Id node, const onnx::OpSchema& schema) {
  std::vector<std::pair<Id, const std::string*>> ends;
  const auto add = [&](Id value, std::size_t port, const auto& formals) {
    const auto& formal = formals[std::min(port, formals.size() - 1)];
    if (value != nothing && formal.GetIsHomogeneous() && formal.GetTypeStr().size() <= 2) {
      ends.emplace_back(value, &formal.GetTypeStr());
    }
  };
  for (std::size_t port = 0; port < graph.at(node).arity && !schema.inputs().empty(); ++port) {
    add(graph.operand(node, port), port, schema.inputs());
  }
  for (std::size_t port = 0; port < graph.fan_out(node) && !schema.outputs().empty(); ++port) {
    add(graph.output(node, port), port, schema.outputs());
  }
  std::unordered_map<std::string_view, ElementType> bound;
  for (const auto& [value, variable] : ends) {
    if (const ElementType type = graph.at(value).details->type.element;
        type != ElementType::unknown) {
      bound.emplace(*variable, type);
    }
  }
  for (const auto& [value, variable] : ends) {
    ElementType& type = graph.at(value).details->type.element;
    type = type == ElementType::unknown ? bound[*variable] : type;
  }
}

inline bool has_untyped_end(Node node) {
  for (std::size_t port = 0; port < node.input_count(); ++port) {
    if (node.input(port) && node.input(port).element_type() == ElementType::unknown) {
      return true;
    }
  }
  return node.output().element_type() == ElementType::unknown;
}

/// Copies what inference wrote into `proto` back to the graph that it was exported from.
inline void absorb_types(Graph& graph, const onnx::GraphProto& proto) {
  std::unordered_map<std::string_view, const onnx::TypeProto*> found;
  found.reserve(static_cast<std::size_t>(proto.value_info_size()));
  for (const auto* list : {&proto.output(), &proto.value_info()}) {
    for (const auto& info : *list) {
      found.emplace(info.name(), &info.type());
    }
  }
  Storage& storage = storage_of(graph);
  Schemas schemas(storage.opsets);
  auto written = proto.node().begin();
  for (const Node node : graph.nodes()) {
    const Id id = Access::id(node);
    for (std::size_t port = 0; port < node.output_count(); ++port) {
      if (const auto type = found.find(written->output(static_cast<int>(port)));
          type != found.end()) {
        refine(storage.at(storage.output(id, port)).details->type, read_type(*type->second));
      }
    }
    if (const auto* schema = schemas[node.op()]; schema != nullptr && has_untyped_end(node)) {
      unify_element_types(storage, id, *schema);
    }
    auto source = written->attribute().begin();
    for (Attribute& attribute : storage.at(id).details->attributes) {
      if (attribute.body() != nullptr) {
        auto body = std::make_shared<Graph>(open_body(node, *attribute.body()));
        absorb_types(*body, source->g());
        attribute = AttributeAccess::make(attribute.name(), Body(std::move(body)));
      }
      ++source;
    }
    ++written;
  }
}

inline void infer_once(Model& model, bool follow_shape_arithmetic) {
  Storage& storage = storage_of(model.graph);
  Interruptible::poll();
  const Names names(storage, Names::Unique::in_model);
  storage.names_are_settled = names.are_as_given();
  Exporter skeleton(model, Exporter::Purpose::inference, names);
  if (onnx::IR_VERSION <= 8 && skeleton.proto.functions_size() != 0) {
    drop_functions_with_absent_inputs(skeleton.proto);
  }
  SchemasWithRules schemas(model, *skeleton.proto.mutable_graph());
  try {
    InferenceInParts::run(skeleton.proto, [&](onnx::ModelProto& part) {
      onnx::shape_inference::InferShapes(
          part, &schemas, onnx::ShapeInferenceOptions(false, 0, follow_shape_arithmetic));
    });
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw ModelError("the model's types or shapes contradict each other: " +
                     first_line(error.what()));
  }
  schemas.rethrow();
  absorb_types(model.graph, skeleton.proto.graph());
}

/// onnx's data propagation keeps a record for each element of every vector that it meets, so it is
/// enabled only where it can help and no vector is long.
inline bool shape_arithmetic_is_worth_following(const Graph& graph) {
  const Storage& storage = storage_of(graph);
  bool computes_shapes = false;
  for (Id id = sink + 1; id < storage.size(); ++id) {
    const Value value = graph[static_cast<ValueId>(id)];
    if (value.rank() == 1 && value.extent(0) > 1 << 14) {
      return false;
    }
    computes_shapes = computes_shapes || value.producer().is("Shape");
  }
  return computes_shapes && onnx::IR_VERSION > 8;
}

inline void fix_input_shape(Graph& graph, const std::string& name, const Shape& shape) {
  std::string names;
  for (const Value input : graph.inputs()) {
    append_item(names, in_quotes(input.name()));
    if (input.name() != name) {
      continue;
    }
    bool fits = element_count(shape).has_value() && shape.size() <= limits::rank &&
                (!input.shape() || input.rank() == std::ssize(shape));
    for (std::int64_t axis = 0; fits && axis < input.rank(); ++axis) {
      fits = input.extent(axis) == dynamic ||
             input.extent(axis) == shape[static_cast<std::size_t>(axis)];
    }
    if (!fits) {
      throw OptionError("the shape " + to_string(shape) + " does not fit input " + in_quotes(name) +
                        ", which is " + to_string(input.type()));
    }
    storage_of(graph).at(Access::id(input)).details->type.shape = shape;
    return;
  }
  throw OptionError("a shape is given for " + in_quotes(name) + ", but the inputs are " + names);
}

/// A copy whose shapes are those that follow from these input shapes. It is for making decisions:
/// a rewrite that relied on it would be wrong for other shapes.
inline Model specialized(Model model, const InputShapes& shapes) {
  for (const auto& [name, shape] : shapes) {
    fix_input_shape(model.graph, name, shape);
  }
  if (!shapes.empty()) {
    infer_shapes(model);
  }
  return model;
}

} // namespace qfuse::detail
