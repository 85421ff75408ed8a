// Raising a model's opset without changing its results. onnx's own converter drops metadata and
// changes what linear Upsample and Resize compute, so each step is a rule in opset_steps.hpp.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/model/opsets/opset_steps.hpp"
#include "qfuse/rewrite/firings.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse {
namespace detail {
namespace upgrade {

inline constexpr std::int64_t oldest = 7;

/// The rank of a node's result, where onnx infers none unless an operand is constant.
inline std::int64_t evident_rank(Node node) {
  if (node.is("Reshape") || node.is("ConstantOfShape")) {
    return node.input(node.is("Reshape") ? 1 : 0).extent(0);
  }
  const std::int64_t axes = node.input(0).rank();
  if (node.is("Expand")) {
    const std::int64_t length = node.input(1).extent(0);
    return axes == dynamic || length == dynamic ? dynamic : std::max(axes, length);
  }
  return axes;
}

inline bool lacks_rank(Value value) { return !value.shape() && value.use_count() != 0; }

/// A copy with more ranks, which is of use only for reading them. Inference takes the type of an
/// unknown operator's result as given, so such a node stands for each whose rank is evident.
template <IsModel M> M with_evident_ranks(M model) {
  using shaping = all_of<op<"Reshape|Expand|ConstantOfShape|Slice|Pad|Tile|Resize|Upsample|TopK">,
                         where<lacks_rank>>;
  const auto ranking = rule<"find-rank", shaping>([](const auto& match, Editor& edit) {
    const Node node = match.root();
    if (const std::int64_t axes = evident_rank(node);
        axes != dynamic && std::cmp_less_equal(axes, limits::rank)) {
      const Value ranked = edit.add("qfuse::Ranked", node.inputs());
      edit.set_type(ranked, {node.output().element_type(), Shape(axes, dynamic)});
      edit.replace(node.output(), ranked);
    }
  });
  while (rewrite(model.graph, ranking).total() != 0) {
    infer_shapes(model);
  }
  return model;
}

/// A Softmax on the last axis needs no Flatten and Reshape, but only the rank tells that it is one.
/// Those get the axis -1. Returns whether any rank was missing.
template <IsModel M> bool find_last_axes(M& model) {
  // Nodes of two bodies can agree in id and name. Then both must be on their last axis.
  std::map<std::pair<NodeId, std::string>, bool> is_last;
  const auto each_softmax = [](Graph& graph, const std::function<void(Editor&, Node)>& visit) {
    const auto visiting = rule<"softmax-axis", op<softmaxes>>(
        [&](const auto& match, Editor& edit) { visit(edit, match.root()); });
    rewrite(graph, visiting, {.once = true});
  };
  const auto in_doubt = [](Node node) { return !is_on_last_axis(node) && !node.input(0).shape(); };
  bool any = false;
  each_softmax(model.graph, [&](Editor& /*edit*/, Node node) { any = any || in_doubt(node); });
  if (!any) {
    return false;
  }
  M ranked = with_evident_ranks(model);
  each_softmax(ranked.graph, [&](Editor& /*edit*/, Node node) {
    is_last.try_emplace({node.id(), label(node)}, true).first->second &= is_on_last_axis(node);
  });
  each_softmax(model.graph, [&](Editor& edit, Node node) {
    if (in_doubt(node) && is_last[{node.id(), label(node)}]) {
      edit.set_attribute(node, {"axis", -1});
    }
  });
  return true;
}

[[noreturn]] inline void refuse_function(std::string_view name, std::int64_t opset,
                                         const std::string& why) {
  throw ModelError("cannot raise the opset of the local function " + in_quotes(name) + " (" + why +
                   "); inline it, or export the model at opset " + std::to_string(opset));
}

/// Looks into the functions that `Editor::outline` made. `function` names the one that `graph` is.
inline void check_outlined(const Storage& graph, Versions versions,
                           std::string_view function = {}) {
  for (const Id id : live_nodes(graph)) {
    const Node node = Access::node(graph, id);
    if (!function.empty() && may_change(node.op(), versions)) {
      refuse_function(function, versions.to, describe(node) + " changes");
    }
    if (const Body& definition = graph.at(id).details->definition) {
      check_outlined(storage_of(*definition), versions, node.op().type());
    }
    for (const Attribute& attribute : node.attributes()) {
      if (attribute.body() != nullptr) {
        check_outlined(storage_of(*attribute.body()), versions);
      }
    }
  }
}

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// A model of one node, whose inputs have no types.
inline Model model_of(const onnx::NodeProto& node, std::int64_t opset) {
  onnx::ModelProto proto;
  proto.add_opset_import()->set_version(opset);
  onnx::GraphProto& graph = *proto.mutable_graph();
  *graph.add_node() = node;
  for (const auto& attribute : node.attribute()) {
    if (!attribute.ref_attr_name().empty()) {
      throw ModelError(describe(node) + " takes its attribute " + in_quotes(attribute.name()) +
                       " from the caller");
    }
  }
  std::set<std::string> seen{""};
  for (const bool input : {true, false}) {
    for (const std::string& name : input ? node.input() : node.output()) {
      if (seen.insert(name).second) {
        (input ? graph.add_input() : graph.add_output())->set_name(name);
      }
    }
  }
  return from_proto(std::move(proto));
}

/// Appends the nodes of a model that replaces `node`. Its constants become Constant nodes, since a
/// function has no initializers, and its inner values get names that start with `prefix`.
inline void splice(const Model& model, const onnx::NodeProto& node, const std::string& prefix,
                   NodeProtos& nodes) {
  Exporter exported(model, Exporter::Purpose::file, Names(storage_of(model.graph)));
  for (const auto& [proto, tensor] : exported.pending) {
    write_data(*tensor, *proto);
  }
  for (const onnx::TensorProto& tensor : exported.proto.graph().initializer()) {
    onnx::NodeProto& source = *nodes.Add();
    source.set_op_type("Constant");
    source.add_output(prefix + tensor.name());
    onnx::AttributeProto& value = *source.add_attribute();
    value.set_name("value");
    value.set_type(onnx::AttributeProto::TENSOR);
    *value.mutable_t() = tensor;
  }
  std::set<std::string> outer{""};
  outer.insert(node.input().begin(), node.input().end());
  outer.insert(node.output().begin(), node.output().end());
  for (onnx::NodeProto& inner : *exported.proto.mutable_graph()->mutable_node()) {
    for (auto* names : {inner.mutable_input(), inner.mutable_output()}) {
      for (std::string& name : *names) {
        name = outer.contains(name) ? name : prefix + name;
      }
    }
    if (!inner.name().empty() && inner.name() != node.name()) {
      inner.set_name(prefix + inner.name());
    }
    *nodes.Add() = std::move(inner);
  }
}

/// A local function of the file is not a Graph, so each node that changes is raised on its own.
template <IsModel M> void raise_nodes(NodeProtos& nodes, Versions versions) {
  NodeProtos raised;
  for (onnx::NodeProto& node : nodes) {
    if (may_change(Op::named(node.domain(), node.op_type()), versions)) {
      M alone = model_of(node, versions.from);
      raise_opset(alone, versions.to);
      splice(alone, node, node.output(0) + "/opset" + std::to_string(versions.to) + "/", raised);
      continue;
    }
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) {
        raise_nodes<M>(*attribute.mutable_g()->mutable_node(), versions);
      }
    }
    *raised.Add() = std::move(node);
  }
  nodes.Swap(&raised);
}

template <IsModel M> void raise_functions(M& model, Versions versions) {
  check_outlined(storage_of(model.graph), versions);
  auto envelope = parsed<onnx::ModelProto>(model.envelope.unparsed);
  for (auto& function : *envelope.mutable_functions()) {
    for (auto& entry : *function.mutable_opset_import()) {
      if (!entry.domain().empty() && entry.domain() != "ai.onnx") {
        continue;
      }
      try {
        raise_nodes<M>(*function.mutable_node(), {entry.version(), versions.to});
      } catch (const ModelError& error) {
        refuse_function(function.name(), versions.to, error.what());
      }
      entry.set_version(versions.to);
    }
  }
  model.envelope.unparsed = envelope.SerializeAsString();
}

/// With `at_least`, 13 becomes 14 if a Softmax may meet an empty tensor, or if its rank is
/// missing: from 14 on onnx infers a Reshape to a computed shape, and placement needs those shapes.
template <IsModel M> void raise(M& model, std::int64_t opset, Manner manner) {
  const Mandatory all_steps;
  Versions versions{model.graph.opset(), opset};
  if (versions.from < oldest) {
    throw ModelError("the model's opset " + std::to_string(versions.from) + " is older than " +
                     std::to_string(oldest) + "; export it again, or use onnx.version_converter");
  }
  if (opset > newest_opset()) {
    throw ModelError("this needs opset " + std::to_string(opset) +
                     ", and the linked onnx knows only up to " + std::to_string(newest_opset()) +
                     "; build qfuse with a newer onnx");
  }
  if (versions.from < 13) {
    type_experimental_ops(model);
    manner = opset > 13 ? Manner::at_least : manner;
    const bool lacked_ranks = versions.cross(13) && find_last_axes(model);
    if (raise_up_to_13(model, versions, manner) || (lacked_ranks && manner == Manner::at_least)) {
      versions.to = std::max<std::int64_t>(opset, 14);
    }
    replace_experimental_ops(model, opset);
  }
  if (versions.to > 13) {
    raise_beyond_13(model, versions);
  }
  raise_functions(model, versions);
  storage_of(model.graph).opsets[""] = versions.to;
  infer_shapes(model);
}

} // namespace upgrade

template <IsModel M> void require_opset(M& model, std::int64_t least) {
  if (model.graph.opset() < least) {
    upgrade::raise(model, least, upgrade::Manner::at_least);
  }
}

} // namespace detail

template <IsModel M> void raise_opset(M& model, std::int64_t opset) {
  if (model.graph.opset() < opset) {
    M raised = model;
    detail::upgrade::raise(raised, opset, detail::upgrade::Manner::exact);
    model = std::move(raised);
  }
}

} // namespace qfuse
