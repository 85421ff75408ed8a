// Exporters let an output call its extents "height" and "width" though it is larger than the input
// of those names. ONNX Runtime reuses a buffer for a tensor whose extents have the same names, and
// Q/DQ or its channels-last pass gives it the chance: the quantized model then fails at run time.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/model/unparsed.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/shapes/api.hpp"

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace qfuse::detail {

/// An axis of a value, with the name that the file gives its extent.
struct NamedExtent {
  ValueId value;
  int axis;
  std::string name;
};

inline onnx::ValueInfoProto declaration_of(Value value) {
  return parsed<onnx::ValueInfoProto>(
      std::string(UnparsedValue::of(*Access::vertex(value).details).declaration));
}

/// Those of the inputs, of the inner values and of the outputs.
inline std::vector<NamedExtent> named_extents(const Graph& graph) {
  std::vector<Value> values = graph.inputs();
  for (const Node node : graph.nodes()) {
    for (const Value output : node.outputs()) {
      values.push_back(output);
    }
  }
  std::vector<NamedExtent> extents;
  for (const Value value : values) {
    const onnx::ValueInfoProto declared = declaration_of(value);
    const auto& shape = declared.type().tensor_type().shape();
    for (int axis = 0; axis < shape.dim_size(); ++axis) {
      if (!shape.dim(axis).dim_param().empty() &&
          (value.extent(axis) == dynamic || (value.producer() && value.is_graph_output()))) {
        extents.push_back({value.id(), axis, shape.dim(axis).dim_param()});
      }
    }
  }
  return extents;
}

inline void rename_extent(Graph& graph, const NamedExtent& extent) {
  const Value value = graph[extent.value];
  onnx::ValueInfoProto declared = declaration_of(value);
  declared.mutable_type()
      ->mutable_tensor_type()
      ->mutable_shape()
      ->mutable_dim(extent.axis)
      ->set_dim_param(value.name() + "_" + extent.name + "_" + std::to_string(extent.axis));
  Details& details = *storage_of(graph).at(Access::id(value)).details;
  details.unparsed =
      UnparsedValue{declared.SerializeAsString(), UnparsedValue::of(details).tensor}.packed();
}

/// A copy in which each name of an input's extent stands for another multiple of 64, plus `offset`.
/// Where the model cannot take those extents, they stay dynamic.
template <IsModel M>
Model with_trial_extents(const M& model, const std::vector<NamedExtent>& extents,
                         std::int64_t offset) {
  std::map<std::string, std::int64_t> sizes;
  M trial = model;
  for (const auto& [id, axis, name] : extents) {
    if (const Value value = trial.graph[id]; value.is_graph_input()) {
      const auto size = sizes.emplace(name, 64 * (std::ssize(sizes) + 1) + offset).first->second;
      storage_of(trial.graph).at(Access::id(value)).details->type.shape->at(axis) = size;
    }
  }
  try {
    infer_shapes(trial);
    infer_symbolic_shapes(trial);
    return trial;
  } catch (const ModelError&) {
    return model;
  }
}

/// Puts an Identity between an output and the nodes that read it, so that they do not inherit the
/// names of its extents.
inline void set_apart(Editor& edit, Value output) {
  const std::vector<Use> readers = output.readers();
  insert_keeping_name(edit, output, "Identity", {});
  reset_name_and_type(edit, output, output.type());
  for (const Use use : readers) {
    if (use.port < use.node.input_count()) {
      edit.set_input(use.node, use.port, output);
    }
  }
}

/// Gives a name of its own to each dynamic extent that differs from its namesake, and to an
/// output's spatial extent that cannot be shown to equal it. Its other extents in doubt keep their
/// names, from which some programs size their buffers.
template <IsModel M> void separate_extent_names(M& model) {
  const std::vector<NamedExtent> extents = named_extents(model.graph);
  std::map<std::string_view, const NamedExtent*> first;
  std::vector<const NamedExtent*> repeated;
  for (const NamedExtent& extent : extents) {
    if (!first.emplace(extent.name, &extent).second &&
        !model.graph[extent.value].is_graph_input()) {
      repeated.push_back(&extent);
    }
  }
  if (repeated.empty()) {
    return;
  }
  // Halving and doubling gives an even extent back, but not an odd one.
  const std::array<Model, 2> trials = {with_trial_extents(model, extents, 0),
                                       with_trial_extents(model, extents, 1)};
  std::set<ValueId> in_doubt;
  for (const NamedExtent* extent : repeated) {
    const NamedExtent& namesake = *first.at(extent->name);
    bool known = false;
    bool differs = false;
    for (const Model& trial : trials) {
      const std::int64_t own = trial.graph[extent->value].extent(extent->axis);
      const std::int64_t other = trial.graph[namesake.value].extent(namesake.axis);
      known = known || (own != dynamic && other != dynamic);
      differs = differs || (own != dynamic && other != dynamic && own != other);
    }
    const Value value = model.graph[extent->value];
    const bool misleads =
        (differs || !known) && value.is_graph_output() && !value.readers().empty();
    const bool is_wrong = value.extent(extent->axis) == dynamic &&
                          (differs || (!known && extent->axis >= 2 && value.is_graph_output()));
    // The runtime can crash on an Identity among the Casts that it puts around float16.
    if (is_wrong || (misleads && (differs || value.element_type() == ElementType::float16))) {
      rename_extent(model.graph, *extent);
    } else if (misleads && value.producer()) {
      in_doubt.insert(extent->value);
    }
  }
  edit_graph(model.graph, [&](Editor& edit) {
    for (const ValueId id : in_doubt) {
      set_apart(edit, model.graph[id]);
    }
  });
}

} // namespace qfuse::detail
