// GraphProto to Graph. What the graph has no field for is kept as bytes, and written back later.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/model/attribute_proto.hpp"
#include "qfuse/model/name_table.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/sparse.hpp"
#include "qfuse/model/tensor_proto.hpp"
#include "qfuse/model/unparsed.hpp"
#include "qfuse/model/validation.hpp"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Reads one graph. Bodies get an importer of their own, which asks this one for outer names.
class Importer {
public:
  Importer(const Opsets& opsets, TensorReader& tensors) : tensors_(&tensors), schemas_(opsets) {
    storage().opsets = opsets;
  }

  /// Takes the tensors' data out of `proto`.
  Graph read(onnx::GraphProto& proto) && {
    const auto nodes = static_cast<std::size_t>(proto.node_size());
    const std::size_t values = nodes + static_cast<std::size_t>(proto.initializer_size());
    storage().reserve((values + nodes) * 5 / 4 + 64);
    values_ = NameTable(values);
    read_sources(proto);
    // Nodes may come in any order, so all are defined before any is connected.
    std::vector<Id> ids;
    ids.reserve(nodes);
    for (onnx::NodeProto& node : *proto.mutable_node()) {
      ids.push_back(define_node(node));
    }
    auto id = ids.begin();
    for (onnx::NodeProto& node : *proto.mutable_node()) {
      connect(*id++, node);
    }
    read_declarations(proto);
    if (const Node node = Access::node(storage(), spread_ranks(storage()))) {
      throw ModelError("the graph has a cycle through " + describe(node));
    }
    proto.clear_node();
    proto.clear_initializer();
    proto.clear_input();
    proto.clear_output();
    proto.clear_value_info();
    storage().unparsed = proto.SerializeAsString();
    return std::move(graph_);
  }

private:
  /// The values of this graph that the bodies of one node capture, and the port of each.
  struct Captured {
    std::vector<Id> values;
    std::unordered_map<Id, std::size_t> ports;
  };

  Storage& storage() { return storage_of(graph_); }
  Details& details(Id id) { return *storage().at(id).details; }

  Id name(Id value, const std::string& text) {
    details(value).name = text;
    if (text.empty() || !values_.insert(details(value).name, value)) {
      throw ModelError("tensor " + in_quotes(text) + " has no name, or is defined more than once");
    }
    return value;
  }

  Id define_constant(const std::string& text, Tensor tensor) {
    const Id id = name(storage().add_vertex(Role::stored), text);
    details(id).type = {tensor.element_type(), tensor.shape()};
    details(id).constant = std::make_shared<const Tensor>(std::move(tensor));
    return id;
  }

  /// Says whether the tensor became a constant. If not, `proto` still holds it.
  bool define_sparse(const std::string& text, onnx::SparseTensorProto& proto) {
    std::optional<Tensor> dense = dense_form(proto, text, *tensors_);
    if (dense) {
      details(define_constant(text, std::move(*dense))).unparsed =
          UnparsedValue{{}, {}, true}.packed();
    }
    return dense.has_value();
  }

  /// Those that do not become constants stay in the graph's unparsed bytes.
  void read_sparse_initializers(onnx::GraphProto& proto) {
    if (proto.sparse_initializer_size() == 0) {
      return;
    }
    const auto as_they_are = names_wanted_sparse(proto);
    google::protobuf::RepeatedPtrField<onnx::SparseTensorProto> all;
    all.Swap(proto.mutable_sparse_initializer());
    for (onnx::SparseTensorProto& sparse : all) {
      const std::string text = sparse.values().name();
      if (as_they_are.contains(text) || !define_sparse(text, sparse)) {
        name(storage().add_vertex(Role::stored), text);
        embed_external_data(*sparse.mutable_values(), *tensors_);
        embed_external_data(*sparse.mutable_indices(), *tensors_);
        *proto.add_sparse_initializer() = std::move(sparse);
      }
    }
  }

  void read_sources(onnx::GraphProto& proto) {
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      const Id id = define_constant(tensor.name(), tensors_->take(tensor, tensor.name()));
      clear_contents(tensor);
      details(id).unparsed = UnparsedValue{{}, tensor.SerializeAsString()}.packed();
    }
    read_sparse_initializers(proto);
    for (onnx::ValueInfoProto& input : *proto.mutable_input()) {
      if (storage().at(values_.find(input.name())).role != Role::stored) {
        storage().inputs.push_back(name(storage().add_vertex(Role::input), input.name()));
        declare(storage().inputs.back(), input, true);
      }
    }
  }

  /// A Constant node becomes a constant, and gives `nothing`.
  Id define_node(onnx::NodeProto& proto) {
    const Op op = Op::named(proto.domain(), proto.op_type());
    validate(proto, schemas_[op]);
    if (op == "Constant" && proto.attribute_size() == 1 && proto.attribute(0).has_sparse_tensor() &&
        define_sparse(proto.output(0), *proto.mutable_attribute(0)->mutable_sparse_tensor())) {
      return nothing;
    }
    Attributes attributes;
    attributes.reserve(static_cast<std::size_t>(proto.attribute_size()));
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      attributes.push_back(attribute.type() == onnx::AttributeProto::GRAPH
                               ? AttributeAccess::make(attribute.name(), Body{})
                               : read_attribute(attribute, *tensors_, label(proto)));
    }
    if (op == "Constant" && attributes.size() == 1) {
      if (auto tensor = constant_from(attributes.front())) {
        define_constant(proto.output(0), std::move(*tensor));
        return nothing;
      }
    }
    const Id node = storage().add_node(op);
    details(node).name = proto.name();
    details(node).attributes = std::move(attributes);
    for (const std::string& output : proto.output()) {
      const Id value = storage().add_output(node);
      storage().at(value).omitted = output.empty();
      if (!output.empty()) {
        name(value, output);
      }
    }
    return node;
  }

  /// A value of this graph, which is captured first if it belongs to an enclosing one; or
  /// `nothing`.
  Id find(const std::string& text) {
    if (const Id known = values_.find(text); known != nothing) {
      return known;
    }
    const Id outer = outer_ == nullptr ? nothing : outer_->find(text);
    if (outer == nothing) {
      return nothing;
    }
    const auto [entry, fresh] = captured_->ports.emplace(outer, captured_->values.size());
    if (fresh) {
      captured_->values.push_back(outer);
    }
    const Id inner = name(storage().add_vertex(Role::captured), text);
    storage().at(inner).port = static_cast<std::uint32_t>(entry->second);
    storage().captures.push_back(inner);
    details(inner).type = outer_->details(outer).type;
    details(inner).constant = outer_->details(outer).constant;
    return inner;
  }

  void connect(Id node, onnx::NodeProto& proto) {
    if (node == nothing) {
      return;
    }
    for (const std::string& input : proto.input()) {
      const Id value = input.empty() ? nothing : find(input);
      if (value == nothing && !input.empty()) {
        throw ModelError(describe(proto) + " reads " + in_quotes(input) +
                         ", which nothing defines");
      }
      storage().push_input(node, value);
    }
    Captured captured;
    auto attribute = details(node).attributes.begin();
    for (onnx::AttributeProto& source : *proto.mutable_attribute()) {
      if (source.type() == onnx::AttributeProto::GRAPH) {
        *attribute = AttributeAccess::make(source.name(), read_body(*source.mutable_g(), captured));
        storage().at(node).has_body = true;
      }
      ++attribute;
    }
    for (const Id value : captured.values) {
      storage().push_operand(node, value);
    }
    proto.clear_name();
    proto.clear_op_type();
    proto.clear_domain();
    proto.clear_input();
    proto.clear_output();
    proto.clear_attribute();
    details(node).unparsed = proto.SerializeAsString();
  }

  Body read_body(onnx::GraphProto& proto, Captured& captured) {
    if (depth_ == limits::body_depth) {
      throw ModelError("subgraphs are nested more than " + std::to_string(depth_) + " deep");
    }
    Importer inner(storage().opsets, *tensors_);
    inner.outer_ = this;
    inner.captured_ = &captured;
    inner.depth_ = depth_ + 1;
    return std::make_shared<const Graph>(std::move(inner).read(proto));
  }

  void declare(Id value, onnx::ValueInfoProto& info, bool trusted) {
    if (trusted && details(value).constant == nullptr) {
      details(value).type = read_type(info.type());
    }
    info.clear_name();
    UnparsedValue unparsed = UnparsedValue::of(details(value));
    const std::string declaration = info.SerializeAsString();
    unparsed.declaration = declaration;
    details(value).unparsed = unparsed.packed();
  }

  /// Declared shapes of inner values are often stale, and a rule that relied on one could be wrong.
  /// They are kept for saving, but used only where onnx cannot infer them.
  void read_declarations(onnx::GraphProto& proto) {
    for (onnx::ValueInfoProto& info : *proto.mutable_value_info()) {
      const Id known = values_.find(info.name());
      if (const Node producer = Access::value(storage(), known).producer()) {
        declare(known, info, schemas_[producer.op()] == nullptr);
      }
    }
    for (onnx::ValueInfoProto& output : *proto.mutable_output()) {
      const Id value = find(output.name());
      if (value == nothing) {
        throw ModelError("nothing defines the output " + in_quotes(output.name()));
      }
      storage().push_input(sink, value);
      if (storage().at(value).role != Role::input) {
        declare(value, output, storage().at(value).role == Role::computed);
      }
    }
  }

  Graph graph_;
  TensorReader* tensors_;
  Schemas schemas_;
  NameTable values_;
  Importer* outer_ = nullptr;
  Captured* captured_ = nullptr;
  std::size_t depth_ = 0;
};

} // namespace qfuse::detail
